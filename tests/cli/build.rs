//! `build`: what a task holds, what it refuses, and what it leaves behind.

mod projects;
mod proof;
mod sandbox;
mod shipping;
mod steps;

/// A built task's sandbox, once more for a command that joins it.
#[path = "build"]
#[allow(clippy::duplicate_mod)]
mod joined {
    use super::*;

    mod sandbox;
}

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

const STORE: &str = "home/.local/share/stillframe";

#[track_caller]
fn assert_nothing_is_published(project: &Project) {
    assert_eq!(project.run("list").ok()["snapshots"], json!([]));
    project.assert_no_staging();
}

#[test]
fn the_result_of_setup_is_the_baseline() {
    for git in ["head", "history"] {
        let Some(project) = Project::new() else { return };
        let setup = "mkdir deps out; echo 1 > deps/a; echo 2 > out/b; echo 3 > src/'made [*]'; \
                     echo edited >> lock; rm notes; chmod +x old; git config my.setting 1";
        project.built(json!({"setup": setup, "git": git, "sandbox_dependencies": ["dep*"]}));
        let seen = project.attempt("git status --short; git show HEAD:lock; git ls-files -s old | cut -c-6
            cat deps/a out/b src/made*; git fsck --no-dangling; git config my.setting || git rev-list --count HEAD");
        let commits = if git == "head" { 1 } else { 2 };
        assert_eq!(seen, format!("version 1\nedited\n100755\n1\n2\n3\n{commits}\n"));
        assert_eq!(
            project.sh("$STILLFRAME diff t work --gitignore --patch -q; git -C app status --short"),
            ""
        );
        project.run("verify t").ok();
        assert_eq!(
            project.built(json!({"setup": setup, "git": git, "sandbox_dependencies": ["dep*"]}))["reused"],
            true
        );
    }
}

#[test]
fn an_attempt_rebuilds_only_what_it_edits() {
    let Some(project) = Project::new() else { return };
    project.built(json!({"setup": "cp src/sum built"}));
    let is_stale = "test src/sum -nt built && echo stale || echo fresh";
    for _ in 0..2 {
        assert_eq!(
            project.attempt(&format!("{is_stale}; echo >> src/sum; {is_stale}")),
            "fresh\nstale\n"
        );
    }
    project.sh("$STILLFRAME materialize t copy; $STILLFRAME materialize t.hidden copy
        test copy/built -nt copy/src/sum -a copy/tests/zero -nt copy/built");
}

#[test]
fn only_a_task_without_setup_takes_roots_from_the_worktree() {
    let Some(project) = Project::new() else { return };
    project.write("app/deps/live", "from the worktree\n");
    project.write("data/index", "an input\n");
    let mounts = json!(["deps", {"from": "data", "source": "index"}]);
    project.built(json!({"sandbox_dependencies": mounts}));
    assert_eq!(project.attempt("ls deps; pwd"), "live\n/workspace\n");
    project.built(json!({"sandbox_dependencies": mounts, "setup": {"run": "mkdir deps; cp index deps/made", "inputs": []}}));
    assert_eq!(project.attempt("ls deps; cat deps/made index"), "made\nan input\nan input\n");
    project
        .build(json!({"sandbox_dependencies": ["deps"], "setup": "true"}))
        .fails(2, "not_found")
        .naming(&["deps"]);
}

#[test]
fn what_is_excluded_or_scratch_or_a_report_is_not_kept() {
    let Some(project) = Project::new() else { return };
    let mount = json!({"source": "deps", "scratch": ["cache"], "exclude": ["*.tmp"]});
    let setup = "mkdir -p deps/cache; touch a.log deps/a.tmp deps/cache/a deps/kept report.xml";
    project.built(
        json!({"sandbox_dependencies": [mount], "exclude": ["*.log", "notes"], "setup": setup}),
    );
    assert_eq!(
        project.attempt("echo * deps/* deps/cache/*"),
        "deps lock old run-tests src tests deps/cache deps/kept deps/cache/*\n"
    );
}

#[test]
fn hidden_changes_become_whole_files_and_deletions() {
    let Some(project) = Project::new() else { return };
    project.sh("git -C app diff main^ main -- tests old > tests.patch; git -C app diff main^ main -- src > fix.patch
        mkdir oracle; echo true > oracle/extra");
    let live = json!({"from": "oracle", "source": ".", "target": "tests"});
    let built = project.built(
        json!({"hidden": [{"patch": "tests.patch"}, live], "solution": {"patch": "fix.patch"}}),
    );
    assert_eq!(strings(&built["required"]), ["tests::extra", "tests::sum", "tests::zero"]);
    // The commit keeps its own versions, and no patch is in sight.
    assert_eq!(project.attempt("echo old tests/*; git status --short"), "old tests/zero\n");
    let search = "$STILLFRAME exec t work --allow-read . -- grep -rlsF -e 'hidden test' -e '$1 + $2' $PWD /workspace --exclude=stillframe || true";
    assert_eq!(project.sh(search), "");
    project.run("materialize t.hidden work").ok();
    assert_eq!(
        project.sh("cd work; echo ol[d] tests/*"),
        "ol[d] tests/extra tests/sum tests/zero\n"
    );
    project.run("grade t work").fails(4, "hidden_content");
}

#[test]
fn a_hidden_commit_replaces_its_path_whole() {
    let Some(project) = Project::new() else { return };
    let built = project.built(json!({"setup": "echo false > tests/stray"}));
    assert_eq!(strings(&built["required"]), ["tests::sum", "tests::zero"]);
    project
        .build(json!({"hidden": [{"ref": "main", "source": "test"}]}))
        .fails(2, "not_found")
        .naming(&["test"]);
}

#[test]
fn a_task_that_holds_its_answer_is_refused() {
    let Some(project) = Project::new() else { return };
    project.sh("mkdir shown; cp app/src/sum app/tests/sum --backup=numbered shown; git -C app diff main^ main -- src | tee fix.patch > shown/patch");
    let solution = json!({"patch": "fix.patch"});
    for (file, to, what) in [
        ("sum", "copy", "the hidden tests have"),
        ("sum.~1~", "~/copy", "the solution has"),
        ("patch", "copy", "the patch"),
    ] {
        let setup = format!("cp {}/{file} {to}", project.path("shown").display());
        let task = Project::task("t", json!({"setup": setup, "solution": solution}));
        project
            .build_all(&[task], "--allow-read shown")
            .fails(4, "hidden_content")
            .naming(&["copy"])
            .saying(what);
        assert_nothing_is_published(&project);
    }
    // The commit shows this hidden file itself.
    project.built(json!({"setup": "cp tests/zero copy"}));
    project.sh("git -C app checkout -q main^");
    project.built(json!({"sandbox_copy": ["tests"]}));
}

#[test]
fn tasks_fail_alone_and_show_the_end_of_their_log() {
    let Some(project) = Project::new() else { return };
    let tasks = [
        Project::task("bad", json!({"setup": "seq 100; echo oh > /dev/stderr; exit 7"})),
        Project::task("t", json!({})),
    ];
    let outcome = project
        .build_all(&tasks, "--jobs 2")
        .fails(1, "setup_failed")
        .saying("exited 7")
        .saying("| 100\n  | oh\n");
    assert_eq!(outcome.json["tasks"][1]["proven"], true);
    let log = std::path::PathBuf::from(outcome.json["error"]["paths"][0].as_str().unwrap());
    assert!(project.read(&log).contains("\n1\n2\n") && mode(&log) == 0o600);
    project.sh(&format!("! $STILLFRAME exec t work --allow-read . -- cat {}", log.display()));
    project.run("verify bad").fails(2, "not_found");

    let shown = project.stillframe(["build", "tasks.json"]).output().unwrap();
    let stderr = String::from_utf8(shown.stderr).unwrap();
    for line in [
        "bad: setup 1 of 1: seq 100",
        "bad: failed (1 of 2)",
        "t: proven, 2 required tests (2 of 2)",
        "error: task bad: the setup",
    ] {
        assert!(stderr.contains(line), "{stderr}");
    }
    project.run("gc").ok();
    assert!(!log.exists());
}

#[test]
fn a_capture_runs_no_command_and_names_build() {
    let Some(project) = Project::new() else { return };
    project.write("tasks.yaml", "- id: t\n  repo: app\n  stillframe:\n    setup: [touch ran]\n");
    project
        .run("capture --tasks tasks.yaml")
        .fails(2, "invalid_task")
        .saying("tasks.yaml:4: stillframe.setup")
        .saying("stillframe build");
    project.write(
        "tasks.yaml",
        "- {id: t, repo: app, stillframe: {checkout: true, git: none, exclude: [notes, src]}}",
    );
    project.run("capture --tasks tasks.yaml --task t -o snap --exclude tests").ok();
    assert_eq!(project.manifest_paths("snap"), ["lock", "run-tests"]);
}

#[test]
fn a_bad_task_file_names_its_line_and_key() {
    let world = World::new();
    for (line, message) in [
        (
            "setup: [{run: a}, {run: b, inputs: [c]}]",
            "stillframe.setup: a step with inputs follows",
        ),
        ("setup: [{inputs: [c]}]", "stillframe.setup.run: is missing"),
        ("setup: [echo a: b]", "stillframe.setup: \"echo a\" is not a known key"),
        ("setup: [{run: a, inputs: [../c]}]", "stillframe.setup.inputs: \"../c\" holds"),
        ("setup: ['']", "stillframe.setup.run: is empty"),
        ("env: [A]", "stillframe.env: expected a mapping"),
        ("env: {A=B: c}", "stillframe.env.A=B: a name must not"),
        ("env: {PATH: 'bin:$PATH'}", "stillframe.env.PATH: refers to itself"),
        ("git: all", "stillframe.git: \"all\" is not"),
        ("exclude: ['# a']", "stillframe.exclude: \"# a\" is not a pattern"),
        ("hidden: [{ref: main}]", "stillframe.hidden: expected {ref: REV, source: PATH}"),
        ("hidden: [{ref: main, source: .}]", "stillframe.hidden.source: would be the whole commit"),
        ("solution: {ref: main}", "stillframe.solution: needs a test"),
        ("test: {run: a, timeout: 30}", "stillframe.test.timeout: expected a duration"),
        ("test: {run: a, report: /r.xml}", "stillframe.test.report: \"/r.xml\" is absolute"),
        ("test: {run: a, report: r.xml}", "stillframe.test.must_pass: is missing"),
        ("test: {run: a, must_pass: [b]}", "stillframe.test.must_pass: needs a report"),
        ("test: {run: a, network: maybe}", "stillframe.test.network: expected true or false"),
        ("test: {run: a, reports: r.xml}", "stillframe.test: \"reports\" is not a known key"),
    ] {
        world.write("tasks.yaml", format!("- id: t\n  stillframe:\n    {line}\n"));
        world
            .run("build tasks.yaml")
            .fails(2, "invalid_task")
            .saying(&format!("tasks.yaml:3: {message}"));
    }
}

/// Starts stillframe, and kills it once a command of its sandbox has made `work/…/ready`.
pub fn kill_when_ready(project: &Project, arguments: &str, signal: rustix::process::Signal) {
    let mut child = project
        .stillframe(arguments.split(' '))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let ready = project.sh(&format!("timeout 60 sh -c 'until ls {STORE}/work/.stillframe-*/workspace/ready 2> /dev/null; do sleep 0.02; done'"));
    let held = std::fs::File::open(project.path(ready.trim())).unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), signal).unwrap();
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()),
        Some(signal.as_raw())
    );
    // The command and its child hold this lock for as long as either lives.
    held.lock().unwrap();
    assert!(
        BufReader::new(child.stderr.take().unwrap())
            .lines()
            .all(|line| !line.unwrap().contains("resolved"))
    );
    project.run("gc").ok();
    project.assert_no_staging();
}

/// Waits for ever, and no signal but SIGKILL ends it.
pub const HANG: &str =
    "trap '' TERM INT; exec 3> locked; flock 3; setsid sleep 600 & mv locked ready; wait";

#[test]
fn a_killed_build_leaves_nothing_once_gc_has_run() {
    use rustix::process::Signal;
    for (own, signal) in [
        (json!({"setup": ["touch first", HANG]}), Signal::KILL),
        (json!({"test": HANG}), Signal::TERM),
    ] {
        let Some(project) = Project::new() else { return };
        project.write("tasks.json", Project::task("t", own).to_string());
        kill_when_ready(&project, "build tasks.json --tag t", signal);
        assert_nothing_is_published(&project);
        assert_eq!(project.sh(&format!("cd {STORE}; find steps/*/snapshots logs -mindepth 1")), "");
    }
}

fn only_task(outcome: Outcome) -> Value {
    outcome.ok()["tasks"][0].clone()
}

/// A system that is only `sh` and its libraries.
pub fn make_system(project: &Project) {
    project.sh("mkdir -p system/{bin,etc,root,tmp}; cp -L /bin/sh system/bin; echo seed > system/root/.profile
        cp -L --parents $(ldd /bin/sh | grep -o '/[^ ]*') system");
}
