# The keys of the mapping stillframe, with globs and nested roots.
shared: &shared
  repo: app
  sandbox_dependencies: ["**/node_modules"]

tasks:
  - <<: *shared
    id: fix-parser
    ref: v1.4.0
    stillframe:
      checkout: true
      workdir: /src/app
      hidden:
        - {from: oracles, source: parser, target: tests}
        - source: "*/*.golden"
          exclude: [old.golden]

  - <<: *shared
    id: add-flag
    sandbox_copy: [., {source: docs, target: src/docs}]
    stillframe: {checkout: false}
