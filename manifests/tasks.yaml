# A harness's task file. Stillframe reads id, repo, ref, sandbox_copy,
# sandbox_dependencies and the mapping stillframe, and passes over every other key.
defaults: &node
  repo: app
  timeout: .inf
  sandbox_dependencies:
    - source: node_modules
      scratch: [.vite-temp]
      exclude: [.modules.yaml]

tasks:
  - <<: *node
    id: fix-parser
    ref: v1.4.0
    prompt: The parser drops the last token. Fix it.
    sandbox_copy:
      - .index/graph.db
      - {source: oracles/parser, target: tests/hidden}

  - <<: *node
    id: 007
    prompt: Add a --verbose flag.
