//! Hidden files: a snapshot of their own, and in no other.

use serde_json::{Value, json};

use crate::support::*;

fn suite() -> World {
    let world = World::new();
    world.sh("umask 022; mkdir -p app/{tests,node_modules,oracles/{t1/deep,t2}} outside/t3
        cd app; echo code > main.js; echo visible | tee tests/a.js > tests/b.js
        echo dep > node_modules/dep.js; echo notes > oracles/README
        echo secret | tee oracles/t1/a.js oracles/t1/deep/c.js oracles/t2/a.js > ../outside/t3/x.js");
    world
}

fn capture(world: &World, text: &str) -> Outcome {
    world.write("t.yaml", text);
    world.run("capture --tasks t.yaml --no-sync")
}

fn paths(world: &World, result: &Value) -> String {
    world.manifest_paths(result["path"].as_str().unwrap()).join(" ")
}

/// A task that copies all of `app`, with this under `hidden`.
fn hiding(hidden: &str) -> String {
    format!("{{id: a, repo: app, sandbox_copy: ., stillframe: {{hidden: {hidden}}}}}")
}

#[test]
fn every_tasks_hidden_sources_are_left_out_of_every_snapshot() {
    let world = suite();
    let text = "- {id: t1, repo: app, sandbox_copy: ., stillframe: {hidden: [{source: oracles/t1, target: tests}]}}
- {id: t2, repo: app, sandbox_copy: 'ora*', stillframe: {hidden: {from: app/oracles, source: t2, target: tests}}}
- {id: t3, repo: app/oracles, sandbox_copy: '*'}";
    let tasks = capture(&world, text).ok()["tasks"].take();
    let all = "main.js node_modules node_modules/dep.js oracles oracles/README tests tests/a.js tests/b.js";
    assert_eq!(paths(&world, &tasks[0]), all);
    assert_eq!(paths(&world, &tasks[1]), "oracles oracles/README");
    assert_eq!(paths(&world, &tasks[2]), "README");
    assert_eq!(paths(&world, &tasks[0]["hidden"]), "tests tests/a.js tests/deep tests/deep/c.js");
    assert_eq!(paths(&world, &tasks[1]["hidden"]), "tests tests/a.js");
    assert_eq!(tasks[2].get("hidden"), None);

    // With -o, the hidden files still go to the store alone.
    let one = world.run("capture --tasks t.yaml --task t1 -o snap --store vault").ok();
    assert_eq!((&one["id"], &one["hidden"]["id"]), (&tasks[0]["id"], &tasks[0]["hidden"]["id"]));
    assert!(
        one["hidden"]["path"].as_str().unwrap().starts_with(world.path("vault").to_str().unwrap())
    );
    world.sh("! grep -r secret snap");
}

#[test]
fn no_spelling_of_a_hidden_source_lets_it_in() {
    let world = suite();
    world.sh("ln -s app/oracles shortcut; ln -s app alias; ln -s ../app home/app");
    for hidden in [
        "{from: shortcut, source: t1}",
        "{from: alias, source: ./oracles//t1/}",
        "{from: outside/../app/tests/../oracles/t1, source: ., target: tests}",
        "{from: ~/app/oracles, source: t1}",
        "'oracles/t[1]'",
        "{from: ., source: 'a*/*/*1'}",
    ] {
        for text in [hiding(hidden), hiding(hidden).replace("repo: app", "repo: alias")] {
            let found = paths(&world, &capture(&world, &text).ok()["tasks"][0]);
            assert!(!found.contains("t1") && found.contains("oracles/t2/a.js"), "{text}: {found}");
        }
    }
}

#[test]
fn a_root_that_is_itself_hidden_is_refused() {
    let world = suite();
    let other = hiding("oracles/t1");
    for (task, path) in [
        ("repo: app, sandbox_copy: oracles/t1", "oracles/t1"),
        ("repo: app, sandbox_dependencies: oracles/t1/deep", "oracles/t1/deep"),
        ("repo: app/oracles/t1/deep, sandbox_copy: c.js", "c.js"),
    ] {
        capture(&world, &format!("[{other}, {{id: b, {task}}}]")).fails(2, "usage").naming(&[path]);
    }
}

#[test]
fn hidden_files_may_come_from_several_directories() {
    let world = suite();
    let text = hiding("[{source: oracles/t2, target: tests}, {from: outside, source: 't3/*.js'}]");
    let task = capture(&world, &text).ok()["tasks"][0].take();
    assert_eq!(paths(&world, &task["hidden"]), "t3 t3/x.js tests tests/a.js");
}

#[test]
fn options_for_the_workspace_do_not_thin_the_hidden_files() {
    let world = suite();
    world.sh("cd app; git init -q; git add .; git commit -qm one");
    world.write("t.yaml", hiding("{from: outside, source: t3}"));
    let task = world.run("capture --tasks t.yaml --task a --tracked --clean --exclude *.js").ok();
    assert_eq!(paths(&world, &task["hidden"]), "t3 t3/x.js");
}

#[test]
fn hidden_files_that_could_not_be_delivered_publish_nothing() {
    let world = suite();
    world.sh("mkdir -p outside/{top/node_modules,file}; touch outside/{top/node_modules/x,file/node_modules}
        ln -s t3 outside/link");
    let task = |mount: &str, hidden: &str| {
        let keys = format!(
            "sandbox_dependencies: '{mount}', stillframe: {{hidden: {{from: outside, {hidden}}}}}"
        );
        capture(&world, &format!("{{repo: app, {keys}}}"))
    };
    task("node_modules", "source: t3, target: node_modules/x")
        .fails(2, "invalid_task")
        .saying("t.yaml:1");
    task("**/node_modules", "source: t3, target: node_modules/x").fails(2, "usage");
    task("node_modules", "source: top, target: .").fails(2, "usage").naming(&["node_modules/x"]);
    task("node_modules/dep.js", "source: file, target: .")
        .fails(2, "usage")
        .naming(&["node_modules"]);
    task("node_modules", "source: link").fails(4, "symlink").naming(&["link"]);
    task("node_modules", "source: absent").fails(2, "not_found").naming(&["absent"]);
    task("node_modules", "source: t3, scratch: x")
        .fails(2, "invalid_task")
        .saying("not a known key");
    assert_eq!(world.run("list").ok()["snapshots"], json!([]));
}

#[test]
fn a_task_file_that_hides_anything_is_left_out_too_unless_it_asks_to_stay() {
    let world = suite();
    let has_it = |more: &str| {
        let task = format!("{{id: a, sandbox_copy: ., stillframe: {{hidden: oracles, {more}}}}}");
        world.write("app/t*.yaml", task);
        let captured = world.run("capture app --tasks app/t*.yaml --task a --no-sync").ok();
        paths(&world, &captured).contains("t*.yaml")
    };
    assert_eq!([has_it(""), has_it("exclude: '!t*.yaml'")], [false, true]);
}

#[test]
fn a_snapshot_that_holds_the_task_file_is_warned_of() {
    let world = suite();
    world.write(
        "app/tests/t.yaml",
        "- {id: a, sandbox_copy: {source: tests, target: t}}\n- {id: b, sandbox_copy: oracles}",
    );
    let tasks = world.run("capture app --tasks app/tests/t.yaml --no-sync").ok()["tasks"].take();
    assert!(tasks[0]["warnings"][0].as_str().unwrap().contains(r#"task file, at "t/t.yaml""#));
    assert_eq!(tasks[1]["warnings"], json!([]));
}

#[test]
fn a_copied_git_directory_is_warned_of() {
    let world = suite();
    world.sh("cd app; git init -q; git add .; git commit -qm one");
    world.write("t.yaml", hiding("oracles/t1"));
    let task = world.run("capture --tasks t.yaml --task a --include-git --no-sync").ok();
    assert!(task["warnings"].to_string().contains("may hold hidden files"), "{task}");
}

#[test]
fn a_key_that_was_evidently_meant_for_us_is_refused_and_the_harnesses_own_pass() {
    let world = suite();
    let task = |keys: &str| format!("- id: a\n  repo: app\n  sandbox_copy: [tests]\n{keys}\n");
    for (keys, line) in [
        ("  stillframe:\n  hidden: [tests/a.js]", 5),
        ("  stillframe:\n    workdir: /w\n  hidden:\n    - tests/a.js", 6),
        ("  hidden: [{source: tests/a.js}]", 4),
        ("  stillframe.hidden: [tests/a.js]", 4),
        ("  Stillframe:\n    hidden: [tests/a.js]", 4),
        ("  still_frame: {checkout: true}", 4),
        ("  stillframe:\n  checkout: true", 5),
        (
            "  sandbox_dependencies:\n  - source: node_modules\n    stillframe: {hidden: tests/a.js}",
            6,
        ),
    ] {
        capture(&world, &task(keys)).fails(2, "invalid_task").saying(&format!("t.yaml:{line}:"));
    }
    for keys in [
        "  hidden: true\n  setup: make\n  stillframe: {workdir: /w}",
        "  hidden: [test_a, test_b]",
        "  hidden: {reason: flaky}\n  checkout: shallow",
        "  hidden: [test_a]\n  stillframe: {hidden: tests/a.js}",
    ] {
        capture(&world, &task(keys)).ok();
    }
}

#[test]
fn what_tools_made_of_a_hidden_file_is_left_out_with_it() {
    let world = World::new();
    world.sh("mkdir -p app/tests/__pycache__; cd app/tests
        touch {h,v}.py h.pyc h.py~ .h.py.swp __pycache__/{h,v}.cpython-311-pytest-9.0.pyc");
    let task = capture(&world, &hiding("tests/h.py")).ok()["tasks"][0].take();
    let left = "tests tests/__pycache__ tests/__pycache__/v.cpython-311-pytest-9.0.pyc tests/v.py";
    assert_eq!(paths(&world, &task), left);
}

#[test]
fn a_linked_worktree_below_the_root_is_left_out_and_named() {
    let world = suite();
    world.sh("cd app; git init -q; git add -A; git commit -qm 1; git worktree add -q .agents/wt");
    let task = capture(&world, &hiding("oracles")).ok()["tasks"][0].take();
    assert!(!paths(&world, &task).contains("wt"));
    let [warning] = &task["warnings"].as_array().unwrap()[..] else { panic!("{task}") };
    assert!(warning.as_str().unwrap().contains(r#"".agents/wt" is a linked worktree"#));
    let plain = capture(&world, "{id: a, repo: app, sandbox_copy: .}").ok()["tasks"][0].take();
    assert!(paths(&world, &plain).contains(".agents/wt/main.js"));
}
