- id: t1
  repo: app
  ref: main^
  sandbox_dependencies: [deps]
  stillframe:
    git: none
    exclude: [notes]
    env: {MODE: "test in {workdir}"}
    setup:
      - {run: "mkdir deps && cp lock deps && touch -d @1700000000 deps/lock", inputs: [lock]}
      - echo on > ~/setting && cp src/sum built && touch -d @1700000000 ~/setting built
    hidden:
      - {ref: main, source: tests}
      - {ref: main, source: old}
    solution: {ref: main}
    test:
      run: sh run-tests
      report: "*.xml"
      timeout: 90s
      network: false
      must_pass: ["tests::sum", "tests::zero"]
      protect: [fixtures/, "!tox.ini"]
