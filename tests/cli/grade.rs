//! `grade`: whatever an attempt does is a verdict, and only a fix resolves the task.

use serde_json::{Value, json};

use crate::build::{HANG, kill_when_ready};
use crate::support::*;

fn built(own: Value) -> Option<Project> {
    let project = Project::new()?;
    project.built(own);
    Some(project)
}

fn patch_of(project: &Project, script: &str) -> String {
    project.attempt(&format!("{script}; git add -Af >&2; git diff --cached --binary -M"))
}

fn verdict_on_patch(project: &Project, patch: impl AsRef<[u8]>) -> Value {
    project.write("attempt.patch", patch);
    project.grade("t --patch attempt.patch")
}

#[test]
fn only_a_right_fix_resolves_the_task() {
    let Some(project) = built(json!({})) else { return };
    project.attempt(FIX);
    let before = listing(&project.path("work"));
    let right = project.grade("t work --save-patch saved.patch");
    assert_eq!(listing(&project.path("work")), before);
    assert_eq!(
        right["tests"],
        json!([{"id": "tests::sum", "outcome": "passed"}, {"id": "tests::zero", "outcome": "passed"}])
    );
    assert_eq!(right["patch_sha256"], project.sh("sha256sum saved.patch")[..64]);
    assert_eq!(
        (&right["id"], &right["hidden_id"]),
        (&project.run("verify t").ok()["id"], &project.run("verify t.hidden").ok()["id"])
    );
    assert_eq!(project.grade("t --patch saved.patch"), right);
    assert_eq!(
        project.sh("$STILLFRAME grade t --patch - < saved.patch"),
        "resolved: 2 required tests passed\n"
    );

    for (script, failed) in
        [("true", "tests::sum"), ("echo 'sum() { echo 5; }' > src/sum", "tests::zero")]
    {
        let wrong = project.verdict_on(script);
        assert_eq!(
            (&wrong["reason"], strings(&wrong["failed"])),
            (&json!("tests_failed"), vec![failed])
        );
    }
    project.assert_no_staging();
}

#[test]
fn changes_to_what_the_attempt_does_not_own_are_dropped() {
    let own = json!({"setup": "mkdir -p dist pkg/deps; echo 1 > dist/a; echo 1 > pkg/deps/a", "sandbox_dependencies": ["pkg/deps"], "hidden": [{"ref": "main", "source": "tests/sum"}, {"ref": "main", "source": "old"}]});
    let Some(project) = built(own) else { return };
    for (script, ignored) in [
        ("echo 'sum() { echo 5; }' > src/sum; : > tests/zero", &["tests/zero"][..]),
        ("echo true > tests/sum; echo > old", &["old", "tests/sum"]),
        ("sed -i s/.failure..// run-tests", &["run-tests"]),
        ("echo 2 > dist/a", &["dist/a"]),
        (
            "mkdir -p a/x.dist-info .cargo; echo > a/x.dist-info/b; echo > .cargo/c; ln -s a y.egg-info",
            &[".cargo/c", "a/x.dist-info/b", "y.egg-info"],
        ),
        ("mv tests t; ln -s t tests", &["tests", "tests/zero"]),
    ] {
        let verdict = project.verdict_on(script);
        assert_eq!(
            (&verdict["reason"], strings(&verdict["ignored"])),
            (&json!("tests_failed"), ignored.to_vec()),
            "{script}"
        );
    }
    let verdict = project.verdict_on(&format!("{FIX}; echo 2 > pkg/deps/a; echo > conftest.py"));
    assert_eq!(
        (&verdict["resolved"], strings(&verdict["ignored"])),
        (&json!(true), vec!["conftest.py", "pkg/deps"])
    );
    let verdict =
        verdict_on_patch(&project, patch_of(&project, &format!("{FIX}; echo > pkg/deps/b")));
    assert_eq!(
        (&verdict["resolved"], strings(&verdict["ignored"])),
        (&json!(true), vec!["dist/a", "pkg/deps/a", "pkg/deps/b"])
    );
}

#[test]
fn a_captured_build_output_is_dropped_too() {
    let Some(project) = Project::new() else { return };
    project.sh("mkdir app/dist; git -C app show main^:src/sum > app/dist/sum");
    let test = "test dist/sum -nt src/sum || cp src/sum dist/sum; . dist/sum; . tests/sum";
    project.built(json!({"sandbox_copy": ["dist"], "test": test}));
    assert_eq!(project.verdict_on(&FIX.replace("src/", "dist/"))["ignored"], json!(["dist/sum"]));
    assert_eq!(project.verdict_on(FIX)["resolved"], true);
}

#[test]
fn a_rename_cannot_carry_a_change_past_the_filter() {
    let Some(project) = built(json!({"hidden": [{"ref": "main", "source": "tests/sum"}]})) else {
        return;
    };
    let wrong = "echo 'sum() { echo 5; }' > src/sum";
    let patch =
        patch_of(&project, &format!("{wrong}; git mv tests/zero moved; git mv notes tests/zz"));
    assert!(patch.contains("rename from tests/zero"));
    let verdict = verdict_on_patch(&project, patch);
    assert_eq!(verdict["tests"][1], json!({"id": "tests::zero", "outcome": "failed"}));
    assert_eq!(strings(&verdict["ignored"]), ["tests/zero", "tests/zz"]);
}

#[test]
fn the_task_and_its_solution_decide_what_is_protected() {
    let Some(project) = Project::new() else { return };
    project.sh("cd app; echo '[tool]' > setup.cfg; git add -A; git commit -q --amend -m Fix");
    project.built(json!({"test": {"run": "cd src && cd .. && sh ./run-tests && cat src/sum", "protect": ["notes", "!tox.ini"]}}));
    let verdict = project.verdict_on(&format!(
        "{FIX}; for name in setup.cfg src/setup.cfg tox.ini notes run-tests; do echo >> $name; done"
    ));
    assert_eq!(
        (&verdict["resolved"], strings(&verdict["ignored"])),
        (&json!(true), vec!["notes", "run-tests", "src/setup.cfg"])
    );
}

#[test]
fn a_patch_as_people_save_it_gives_the_same_verdict() {
    let Some(project) = built(json!({})) else { return };
    let patch = patch_of(&project, FIX);
    let plain: String = patch.split_inclusive('\n').skip(2).collect();
    let utf16: Vec<_> =
        format!("\u{feff}{patch}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let broken_test = "--- a/tests/zero\n+++ b/tests/zero\n@@ -1 +1 @@\n-not there\n+new\n";
    for saved in [
        patch.trim_end().to_owned(),
        patch.replace('\n', "\r\n"),
        format!("\u{feff}{patch}"),
        format!("Here it is:\n\n{patch}"),
        format!("{broken_test}{plain}"),
    ] {
        assert_eq!(verdict_on_patch(&project, &saved)["resolved"], true, "{saved:?}");
    }
    assert_eq!(verdict_on_patch(&project, utf16)["resolved"], true);
    assert_eq!(verdict_on_patch(&project, " \n")["reason"], "tests_failed");
}

#[test]
fn a_patch_applies_whole_or_is_bad() {
    let Some(project) = built(json!({})) else { return };
    let fix = patch_of(&project, FIX);
    let new_file = |path: &str| {
        format!(
            "diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+true\n"
        )
    };
    let link = format!(
        "diff --git a/out b/out\nnew file mode 120000\n--- /dev/null\n+++ b/out\n@@ -0,0 +1 @@\n+{}\n\\ No newline at end of file\n",
        project.path("src").display()
    );
    for bad in [
        "I could not fix it.\n".to_owned(),
        fix[..fix.len() - 30].to_owned(),
        fix.clone() + &new_file("lock"),
        fix.clone() + &new_file("../escaped"),
        fix.clone() + &new_file("./conftest.py"),
        fix.clone() + &new_file(".git/hooks/post-checkout"),
        fix.clone() + &new_file(&"n".repeat(300)),
        fix.clone() + &link + &new_file("out/escaped"),
    ] {
        assert_eq!(verdict_on_patch(&project, &bad)["reason"], "bad_patch", "{bad}");
    }
    assert_eq!(project.sh("find . -name escaped"), "");
    project.sh("truncate -s 257M huge.patch");
    assert_eq!(project.grade("t --patch huge.patch")["reason"], "bad_patch");
    project.run("grade t --patch missing.patch").fails(2, "not_found");
}

#[test]
fn a_hostile_workspace_gets_a_verdict() {
    let Some(project) = Project::in_world(World::stamping_unprivileged()) else { return };
    project.built(json!({}));
    for mess in [
        "mkfifo pipe; chmod 0 src/sum src .",
        "rm -rf .git; echo '*' > .gitignore",
        "touch \"$(printf 'a\\n\\377[*')\" tests/'[*'",
    ] {
        assert_eq!(project.verdict_on(&format!("{FIX}; {mess}"))["resolved"], true, "{mess}");
    }
    for (mess, reason) in
        [("rm -rf * .git", "tests_failed"), ("truncate -s 65G sparse", "bad_patch")]
    {
        assert_eq!(project.verdict_on(mess)["reason"], reason, "{mess}");
    }
}

#[test]
fn only_a_fresh_regular_file_is_a_report() {
    let test = json!({"run": ". ./src/sum; sh run-tests; rm -rf out; mkdir out; mv report.xml out; eval \"$AFTER\"", "report": "**/r*.xml", "timeout": "2s"});
    let Some(project) = built(json!({"test": test})) else { return };
    let forged = "echo \"<testsuite><testcase classname='tests' name='sum'/><testcase classname='tests' name='zero'/></testsuite>\"";
    let verdict = project.verdict_on(&format!("{forged} > real.xml; echo exit > src/sum"));
    assert_eq!(verdict["reason"], "no_report");
    for (after, reason) in [
        ("mv out/report.xml good; ln -s ../good out/report.xml", "no_report"),
        ("mv out /tmp; ln -s /tmp/out out", "no_report"),
        ("rm out/report.xml; mkfifo out/report.xml", "no_report"),
        ("truncate -s 257M out/report.xml", "no_report"),
        ("sed -i \"1i <!DOCTYPE a>\" out/report.xml", "no_report"),
        ("sed -i /zero/d out/report.xml", "tests_failed"),
        ("sleep 600", "timed_out"),
    ] {
        let verdict =
            project.verdict_on(&format!("{FIX}; cat >> src/sum <<'END'\nAFTER='{after}'\nEND"));
        assert_eq!(verdict["reason"], reason, "{after}");
    }
    // With a report, the exit status does not count.
    assert_eq!(
        project.verdict_on(&format!("{FIX}; echo AFTER=false >> src/sum"))["resolved"],
        true
    );
}

/// The test passes only while a server of ours answers.
#[test]
fn a_broken_worker_does_not_blame_the_attempt() {
    let Some(project) = Project::new() else { return };
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let needs_server =
        format!("bash -c ': < /dev/tcp/127.0.0.1/{}'", server.local_addr().unwrap().port());
    let tasks = [
        (
            "t",
            format!("{needs_server} || echo false > tests/zero; sh run-tests"),
            json!("report.xml"),
        ),
        ("unreported", format!("{needs_server} && sh run-tests"), json!("report.xml")),
        ("status", format!("{needs_server} || exit 127; sh run-tests"), Value::Null),
    ];
    let task = |(id, run, report): &(&str, String, Value)| {
        Project::task(id, json!({"test": {"run": run, "report": report, "network": true}}))
    };
    project.build_all(&tasks.each_ref().map(task), "").ok();
    project.write("fix.patch", patch_of(&project, FIX));
    project.write("worse.patch", patch_of(&project, "echo 'kill -9 $$' > src/sum"));
    tasks.iter().for_each(|(id, ..)| {
        assert_eq!(project.grade(&format!("{id} --patch worse.patch"))["resolved"], false)
    });
    drop(server);
    for (id, ..) in tasks {
        project.run(&format!("grade {id} --patch fix.patch")).fails(4, "environment_changed");
    }
}

#[test]
fn the_twin_must_be_trusted_and_name_the_task() {
    let Some(project) = Project::new() else { return };
    let built = project
        .build_all(
            &[
                Project::task("t", json!({})),
                Project::task("u", json!({"exclude": ["notes"]})),
                Project::task("v", json!({"test": null, "solution": null})),
            ],
            "",
        )
        .ok();
    let [task, twin] =
        [&built["tasks"][0], &built["tasks"][0]["hidden"]].map(|it| it["id"].as_str().unwrap());
    project.attempt(FIX);
    project.run("grade t work --hidden u.hidden").fails(4, "wrong_snapshot");
    project.run("grade u work").fails(4, "wrong_snapshot");
    project.run("grade v work").fails(2, "usage");
    project.run(&format!("grade {task} work")).fails(2, "usage").saying("--hidden");
    assert_eq!(
        project.grade(&format!("{task} work --hidden {twin} --id {task}"))["resolved"],
        true
    );

    // A failed check is no verdict, so it does not exit 1.
    project.sh("rm home/.config/stillframe/allowed_signers");
    project.run("grade t work").fails(4, "unknown_signer");
    project.run(&format!("grade t work --id {task}")).fails(4, "unknown_signer");
    assert_eq!(project.grade(&format!("t work --id {twin}"))["resolved"], true);
    let file = format!("{}/tree/tests/sum", built["tasks"][0]["hidden"]["path"].as_str().unwrap());
    tamper(file.as_ref(), |path| std::fs::write(path, "true\n").unwrap());
    project.run(&format!("grade t work --id {twin}")).fails(4, "differs");
}

#[test]
fn a_killed_grade_leaves_nothing_once_gc_has_run() {
    let Some(project) = built(json!({})) else { return };
    project.attempt(&format!("cat > src/sum <<'END'\n{HANG}\nEND"));
    for signal in [rustix::process::Signal::KILL, rustix::process::Signal::INT] {
        kill_when_ready(&project, "grade t work", signal);
    }
}

#[test]
fn a_verdict_is_the_same_under_nohup() {
    let test = "sh run-tests && ! sh -c 'kill -HUP $$'";
    let Some(project) = built(json!({"test": test})) else { return };
    project.attempt(FIX);
    assert_eq!(project.sh("nohup $STILLFRAME grade t work"), "resolved\n");
}
