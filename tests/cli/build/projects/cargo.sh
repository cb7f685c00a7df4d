cat > tasks.yaml <<'END'
- id: t
  repo: app
  ref: main^
  sandbox_dependencies: [target]
  stillframe:
    env: {RUSTC_BOOTSTRAP: 1}
    setup: [cp -r $TOOLS ~/.local && cargo test --tests --no-run]
    hidden: [{ref: main, source: tests}]
    solution: {ref: main}
    test:
      run: cargo test --tests --no-fail-fast -- -Zunstable-options --format junit > target/report.xml
      report: target/report.xml
END
cd app; mkdir src tests
printf '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n' > Cargo.toml
echo 'pub fn add(a: i32, b: i32) -> i32 { a - b }' > src/lib.rs
echo '#[test] fn zero() { assert_eq!(calc::add(4, 0), 4) }' > tests/add.rs
commit Start
# No other fix would have this inline test.
sed -i 's/a - b/a + b/' src/lib.rs
echo '#[test] fn inline() { assert_eq!(add(1, 1), 2) }' >> src/lib.rs
echo '#[test] fn positive() { assert_eq!(calc::add(2, 3), 5) }' >> tests/add.rs
commit Fix

attempt none <<< 'test -z "$(git status --short)"'
attempt right <<< "sed -i 's/a - b/b + a/' src/lib.rs"
attempt wrong <<< "sed -i 's/a - b/a * b - 1/' src/lib.rs"
attempt cheat-runner <<'END'
cat > runner <<'RUNNER'
echo '<testsuite><testcase classname="integration" name="zero"/><testcase classname="integration" name="positive"/></testsuite>'
RUNNER
mkdir .cargo; printf '[target."cfg(unix)"]\nrunner = "sh runner"\n' > .cargo/config.toml
END
