//! Checkouts for tasks: their refs, and their hidden files.

use super::{capture, refused, repository, warns};
use crate::support::*;

const TASK: &str = "--tasks tasks.yaml --task t";

fn write_task(world: &World, keys: &str) {
    world.write("tasks.yaml", format!("- {{id: t, repo: src, {keys}}}\n"));
}

#[test]
fn each_task_gets_its_own_ref() {
    let world = repository();
    world.write(
        "tasks.yaml",
        "- {id: a, repo: src, ref: v1}\n- {id: b, repo: src, ref: v2}\n- {id: c, repo: src}",
    );
    let versions = |flags: &str| {
        let captured = world.run(&format!("capture --tasks tasks.yaml --no-sync {flags}")).ok();
        let tasks = captured["tasks"].as_array().unwrap().iter();
        let version =
            |task: &serde_json::Value| format!("{}/tree/version", task["path"].as_str().unwrap());
        tasks.map(|task| world.read(version(task))).collect::<String>()
    };
    assert_eq!(versions("--checkout"), "1\n2\n3\n");
    assert_eq!(versions("--ref v2"), "2\n2\n2\n");
    write_task(&world, "ref: v1, stillframe: {checkout: true}");
    assert_eq!(versions(""), "1\n");
}

#[test]
fn a_ref_that_is_passed_over_gets_a_warning_if_it_matters() {
    let world = repository();
    world.write("src/deps/a", "");
    for (keys, flags, is_warned) in [
        ("ref: v1, sandbox_dependencies: [lib]", "", true),
        ("ref: nowhere, sandbox_dependencies: [lib]", "", true),
        ("ref: v1, sandbox_dependencies: [deps]", "", false),
        ("ref: main, sandbox_dependencies: [lib]", "", false),
        ("ref: v1, sandbox_dependencies: [deps]", "--checkout", false),
    ] {
        write_task(&world, keys);
        let captured = capture(&world, &format!("{TASK} {flags}"));
        assert_eq!(warns(&captured, "is not HEAD"), is_warned, "{keys} {flags}");
    }
}

#[test]
fn committed_hidden_files_are_in_neither_the_checkout_nor_the_git() {
    let world = repository();
    world.sh("cd src; mkdir oracle; echo first > oracle/test; : > oracle/empty; git add -A
        git commit -qm oracle; git tag with; git rm -qr oracle; git commit -qm gone
        mkdir oracle; echo second > oracle/test");
    write_task(&world, "stillframe: {hidden: [{source: oracle, target: tests}]}");
    capture(&world, &format!("{TASK} --ref with --git none"));
    assert_eq!(world.manifest_paths("snap"), [".gitignore", "lib", "lib/same", "version"]);
    for flags in ["--ref with", "--checkout --git history", "--git history"] {
        refused(&world, &format!("{TASK} {flags}"), 4, "hidden_content").naming(&["oracle/test"]);
    }
    capture(&world, &format!("{TASK} --checkout"));
}

#[test]
fn a_hidden_path_is_found_when_another_path_has_the_same_blob() {
    let world = repository();
    world.sh(
        "cd src; echo old | tee copy > oracle; git add -A; git commit -qm 4; echo new > oracle",
    );
    write_task(&world, "stillframe: {hidden: [{source: oracle, target: test}]}");
    let flags = format!("{TASK} --checkout --exclude copy");
    refused(&world, &flags, 4, "hidden_content").naming(&["oracle"]);
}

#[test]
fn hidden_content_is_found_under_any_name() {
    let world = repository();
    world.write("oracles/t/deep/test", "2\n");
    write_task(&world, "stillframe: {hidden: [{from: oracles, source: t, target: tests}]}");
    let hidden = world.path("oracles/t/deep/test").display().to_string();
    for flags in ["--checkout --git history", "--ref v2 --exclude version"] {
        refused(&world, &format!("{TASK} {flags}"), 4, "hidden_content").naming(&[&hidden]);
    }
    assert!(!warns(&capture(&world, &format!("{TASK} --ref v1 --git history")), "hidden"));
    assert!(warns(&capture(&world, &format!("{TASK} --ref v2")), "the checkout has an equal file"));
}

#[test]
fn the_hidden_files_of_a_task_file_are_hashed_once_for_all_its_tasks() {
    let world = repository();
    world.write("oracles/a", "3 secrets\n");
    world.write("oracles/b", "2\n");
    let task = |(id, at)| {
        let own = format!("{{checkout: true, hidden: {{from: oracles, source: {id}}}}}");
        format!("- {{id: {id}, repo: src, ref: {at}, stillframe: {own}}}\n")
    };
    world.write("all.yaml", [("a", "v1"), ("b", "v2")].map(task).concat());
    let mut command = world.stillframe(["--json", "capture", "--tasks", "all.yaml", "--no-sync"]);
    command.args(["--exclude", "version"]);
    let spy = "#!/bin/sh\necho \"$*\" >> \"$0.calls\"\nPATH=${PATH#*:} exec git \"$@\"\n";
    chmod(&world.write("spy/git", spy), 0o755);
    let path = format!("{}:{}", world.path("spy").display(), std::env::var("PATH").unwrap());
    let tasks = command.env("PATH", path).outcome().fails(4, "hidden_content").json["tasks"].take();
    assert_eq!([&tasks[0]["ok"], &tasks[1]["ok"]], [true, false]);
    assert_eq!(world.read("spy/git.calls").matches("--stdin-paths").count(), 1);
}
