//! A task that cannot tell a fix from no fix is never published.

use super::*;

fn with_test(test: Value) -> Value {
    let mut whole = json!({"run": "sh run-tests", "report": "report.xml"});
    test.as_object().unwrap().iter().for_each(|(key, value)| whole[key] = value.clone());
    json!({"test": whole})
}

#[test]
fn a_task_that_proves_nothing_is_refused() {
    let Some(project) = Project::new() else { return };
    project.write(
        "wrong.patch",
        project.sh("git -C app diff main^ main -- src").replace("+ $2", "* $2"),
    );
    project.write("fix.patch", project.sh("git -C app diff main^ main -- src"));
    project.write("stale.patch", project.sh("git -C app diff main main^ -- src"));
    for (own, words) in [
        (
            json!({"hidden": [], "solution": {"patch": "fix.patch"}}),
            "no required test fails both times",
        ),
        (json!({"solution": {"patch": "wrong.patch"}}), "no test of the task passes"),
        (json!({"solution": {"patch": "stale.patch"}}), "the solution does not apply"),
        (json!({"test": "true"}), "passes with no fix"),
        (json!({"test": "echo why; false"}), "with the solution, the test exited 1\n  | why"),
        (json!({"test": {"run": "sleep 600", "timeout": "100ms"}}), "the test timed out"),
        (with_test(json!({"report": "other.xml"})), "no regular file matches \"other.xml\""),
        (with_test(json!({"must_pass": ["tests::zero"]})), "no required test fails"),
        (with_test(json!({"must_pass": ["tests::sum", "typo"]})), "\"typo\" is in must_pass"),
        // The test must rebuild what it tests.
        (json!({"setup": "cp src/sum built", "test": ". ./built; . tests/sum"}), "must rebuild"),
    ] {
        project.build(own).fails(1, "unproven_task").saying(words);
        assert_nothing_is_published(&project);
    }
}

#[test]
fn must_pass_narrows_the_required_tests_and_stands_in_for_a_solution() {
    let Some(project) = Project::new() else { return };
    let mut own = with_test(json!({"must_pass": ["tests::sum"]}));
    for proven in [true, false] {
        let built = project.built(own.clone());
        assert_eq!(
            (&built["proven"], strings(&built["required"])),
            (&json!(proven), vec!["tests::sum"])
        );
        assert_eq!(project.verdict_on("echo 'sum() { echo 5; }' > src/sum")["resolved"], true);
        own["solution"] = Value::Null;
    }
    own["test"]["must_pass"] = json!(["tests::zero"]);
    project.build(own).fails(1, "unproven_task");
}

/// The proof runs the solution twice and then the empty patch twice. A server tells each run
/// its number.
#[test]
fn a_test_whose_runs_disagree_is_flaky_and_not_required() {
    use std::io::Write;
    let Some(project) = Project::new() else { return };
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        (1..=4).for_each(|run| writeln!(server.accept().unwrap().0, "{run}").unwrap())
    });
    project.sh("cd app; echo 'test $RUN != 2' > tests/solved; echo 'test $RUN != 3' > tests/empty; git add -A; git commit -q --amend -m Fix");
    let run = format!("RUN=$(bash -c 'head -1 < /dev/tcp/127.0.0.1/{port}') sh run-tests");
    let built = project.built(with_test(json!({"run": run, "network": true})));
    assert_eq!(strings(&built["flaky"]), ["tests::empty", "tests::solved"]);
    assert_eq!(strings(&built["required"]), ["tests::sum", "tests::zero"]);
}

#[test]
fn a_test_that_only_the_solution_adds_is_not_required() {
    let Some(project) = Project::new() else { return };
    // Each `# case: NAME` in the source is a test. Without the fix there is no report at all.
    let runner = r#"sh run-tests && sed -i "1a <!-- -->$(sed -n 's|# case: \(.*\)|<testcase classname="sum" name="\1"/>|p' src/sum | tr -d '\n' | sed s/@/_/g)" report.xml || rm report.xml"#;
    let own = with_test(json!({"run": runner}));
    let amend = |line: &str| {
        project.sh(&format!("cd app; echo '{line}' >> src/sum; git commit -qa --amend -m Fix"))
    };
    project.sh("cd app; echo '# sum zero' | tee -a tests/sum >> tests/zero");
    amend("# case: inline_one");
    assert_eq!(strings(&project.built(own.clone())["required"]), ["tests::sum", "tests::zero"]);
    assert_eq!(project.verdict_on(FIX)["resolved"], true);
    // No file spells this one's name.
    amend("# case: made@up");
    project.build(own).fails(1, "unproven_task").saying("\"sum::made_up\"").saying("must_pass");
}
