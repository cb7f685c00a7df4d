//! Checkouts for tasks: their refs, and their hidden files.

use serde_json::json;

use super::{capture, in_workspace, refused, repository, warns};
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
fn a_ref_that_is_passed_over_or_that_head_has_left_gets_a_warning() {
    let world = repository();
    world.write("src/deps/a", "");
    for (keys, flags, is_warned) in [
        ("ref: v1, sandbox_dependencies: [lib]", "", true),
        ("ref: nowhere, sandbox_dependencies: [lib]", "", true),
        ("ref: v1, sandbox_dependencies: [deps]", "", true),
        ("ref: main, sandbox_dependencies: [lib]", "", false),
        ("ref: v1, sandbox_dependencies: [deps]", "--checkout", true),
        ("ref: main, sandbox_dependencies: [deps]", "--checkout", false),
        ("ref: v1", "--checkout", false),
    ] {
        write_task(&world, keys);
        let captured = capture(&world, &format!("{TASK} {flags}"));
        assert_eq!(warns(&captured, "HEAD"), is_warned, "{keys} {flags}");
    }
}

#[test]
fn a_live_root_that_holds_a_later_version_of_a_tracked_file_is_refused() {
    let world = repository();
    world.sh("cd src; echo 'return a - b  # the bug' > calc.py; git add -A; git commit -qm bug
        mkdir venv; cp calc.py venv/old.py
        echo 'return a + b  # the fix' > calc.py; git commit -qam fix; cp calc.py venv/calc.py");
    refused(&world, "src --ref HEAD~ --mount venv", 4, "hidden_content").naming(&["venv/calc.py"]);
    capture(&world, "src --ref HEAD~ --mount venv --exclude /venv/calc.py");
    capture(&world, "src --checkout --mount venv");
}

/// How often the objects of the `.git` in `snap` hold `words`.
fn count_in_git(world: &World, words: &str) -> usize {
    let objects = "git --git-dir snap/tree/.git cat-file --batch-all-objects --batch";
    world.sh(&format!("{objects} | grep -aF '{words}' || true")).lines().count()
}

#[test]
fn committed_hidden_files_are_in_neither_the_checkout_nor_the_git() {
    let world = repository();
    world.sh("cd src; mkdir oracle; echo the first hidden test > oracle/test; : > oracle/empty
        git add -A; git commit -qm oracle; git tag with; git rm -qr oracle; git commit -qm gone
        mkdir oracle; echo the second hidden test > oracle/test");
    write_task(&world, "stillframe: {hidden: [{source: oracle, target: tests}]}");
    capture(&world, &format!("{TASK} --ref with --git none"));
    assert_eq!(world.manifest_paths("snap"), [".gitignore", "lib", "lib/same", "version"]);
    assert_eq!(capture(&world, &format!("{TASK} --ref with"))["warnings"], json!([]));
    assert_eq!(count_in_git(&world, "hidden test"), 0);
    assert_eq!(in_workspace(&world, "git status -s; git log --oneline | wc -l"), "1\n");

    for flags in ["--checkout --git history", "--git history"] {
        refused(&world, &format!("{TASK} {flags}"), 4, "hidden_content").naming(&["oracle/test"]);
    }
    let outcome = refused(&world, &format!("{TASK} --ref with --git history"), 4, "hidden_content");
    outcome.naming(&["oracle/empty", "oracle/test"]);
}

#[test]
fn a_copy_of_a_hidden_file_passes_only_where_the_commit_shows_it_anyway() {
    let world = repository();
    world.sh("mkdir -p oracles/t src/deps; echo the hidden test itself > oracles/t/test; cd src
        cp ../oracles/t/test shared; git add shared; git commit -qm shared; git tag shared
        git rm -q shared; git commit -qm gone");
    let own = "stillframe: {hidden: [{from: oracles, source: t, target: tests}]}";
    write_task(&world, own);
    let hidden = world.path("oracles/t/test").display().to_string();
    refused(&world, &format!("{TASK} --git history"), 4, "hidden_content").naming(&[&hidden]);
    let shown = capture(&world, &format!("{TASK} --ref shared --git history"));
    assert_eq!(shown["warnings"], json!([]));
    capture(&world, &format!("{TASK} --ref shared --exclude /shared"));
    assert_eq!(count_in_git(&world, "hidden test"), 0);

    world.sh("cp oracles/t/test src/deps/copy");
    write_task(&world, &format!("sandbox_dependencies: [deps], {own}"));
    for flags in ["", "--checkout", "--ref shared --exclude /shared"] {
        refused(&world, &format!("{TASK} {flags}"), 4, "hidden_content").naming(&["deps/copy"]);
    }
    world.sh("git -C src checkout -q shared");
    for flags in ["", "--checkout"] {
        capture(&world, &format!("{TASK} {flags}"));
    }
}

#[test]
fn the_hidden_files_of_a_task_file_are_hashed_once_for_all_its_tasks() {
    if !has("strace") {
        return;
    }
    let world = repository();
    world.write("oracles/only", "the one hidden test\n");
    let opens = |count: usize| {
        let own = "{checkout: true, hidden: {from: oracles, source: only}}";
        let task = |n| format!("- {{id: t{n}, repo: src, ref: v{n}, stillframe: {own}}}\n");
        world.write("all.yaml", (1..=count).map(task).collect::<String>());
        world.sh(&format!(
            "strace -f -o trace -e openat $STILLFRAME capture --tasks all.yaml --store s{count} --no-sync"
        ));
        world.read("trace").matches("\"only\"").count()
    };
    assert_eq!(opens(2), opens(1));
}
