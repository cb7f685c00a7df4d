//! `checkpoint`, and the commands that take one.

mod pausing;
mod random;

use serde_json::Value;

use super::*;

#[track_caller]
fn checkpoint(world: &World, line: &str) -> Value {
    world.run(&format!("checkpoint {line} --no-sync")).ok()
}

fn folder_of(saved: &Value) -> &str {
    saved["path"].as_str().unwrap()
}

/// The tag `t` is then a checkout with a made `.git`, and the same mount.
fn checked_out() -> Option<World> {
    let world = prepared(World::stamping())?;
    world.sh("cd src; git init -q; printf '/lib\n*.log\n' > .gitignore; echo old > old; git add -A; git commit -qm 1
              $STILLFRAME capture . --checkout --mount lib/deps --workdir /w --tag t --no-sync");
    Some(world)
}

#[test]
fn only_what_differs_is_saved_and_an_index_with_new_stat_data_does_not() {
    let Some(world) = checked_out() else { return };
    sh(&world, "t work", "echo new > code.txt; rm old; touch .gitignore; git status");
    let saved = checkpoint(&world, "work");
    assert_eq!(world.manifest_paths(folder_of(&saved)), [".git", ".gitignore", "code.txt"]);
    assert_eq!(
        world.manifest(folder_of(&saved))["checkpoint"]["absent"],
        serde_json::json!(["old"])
    );
    assert_eq!(saved["base"], world.run("verify t").ok()["id"]);
    assert_eq!(world.sh("$STILLFRAME checkpoint work").trim(), saved["id"]);
    world.run(&format!("verify {}", folder_of(&saved))).ok();
}

#[test]
fn a_staged_index_comes_back_with_stat_data_only_for_files_that_hold_their_blobs() {
    let Some(world) = checked_out() else { return };
    // `old` is as the task has it, but its blob in the index is not.
    let stage = "echo staged | tee code.txt > new; git add -A
        git update-index --cacheinfo 100644,$(echo odd | git hash-object -w --stdin),old";
    sh(&world, "t work", stage);
    checkpoint(&world, "work --tag c");
    assert_eq!(
        sh(&world, "c fork", "git diff-files --name-only; git status --short"),
        "old\nM  code.txt\nA  new\nMM old\n"
    );

    sh(&world, "t work", "echo rubbish > .git/index");
    checkpoint(&world, "work --tag c");
    assert_eq!(sh(&world, "c fork --reset", "cat .git/index"), "rubbish\n");
}

#[test]
fn changes_to_a_mount_come_back_however_it_is_provided_and_are_never_hidden() {
    for_both_users(|world| {
        let attempts = [
            "rm -r lib",
            "rm -r lib/deps; mkdir -p lib/deps/pkg; touch lib/deps/new",
            "rm -r lib/deps/pkg; ln -s elsewhere lib/deps/pkg",
            "echo more >> lib/deps/pkg/index.js; chmod 555 lib/deps/pkg",
        ];
        let look = "find . -name .cache -prune -o -printf '%p %y %m\n' | sort; cat lib/deps/pkg/index.js || :";
        for (attempt, flag) in
            attempts.iter().flat_map(|it| [(it, "--writable-mounts"), (it, "--copy-mounts")])
        {
            let seen = sh(world, &format!("t work --reset {flag}"), &format!("{attempt}; {look}"));
            checkpoint(world, "work --tag c");
            for flag in ["--writable-mounts", "--copy-mounts"] {
                assert_eq!(sh(world, &format!("c fork --reset {flag}"), look), seen, "{attempt}");
            }
        }
        json(world, "c other", "true").fails(125, "mounts_changed").saying("--writable-mounts");
        world.assert_nothing_at("other");
        // Neither a scratch directory nor a moved mount point is a change to the mount.
        for (flag, attempt) in
            [("--writable-mounts", "touch lib/deps/.cache/x"), ("", "mv lib moved")]
        {
            sh(world, &format!("t work --reset {flag}"), attempt);
            checkpoint(world, "work --tag c");
            assert_eq!(
                sh(world, "c other --reset", "cat lib/deps/pkg/*; ls lib/deps/.cache"),
                "dep\n"
            );
        }
    });
}

#[test]
fn a_file_that_an_earlier_checkpoint_holds_is_shared_and_not_read_again() {
    let Some(world) = prepared(World::stamping()).filter(|_| has("strace")) else { return };
    sh(&world, "t work", "seq 10000 > large");
    let folders = [1, 2, 3].map(|step| {
        sh(&world, "t work", &format!("echo {step} > code.txt"));
        world
            .sh("strace -f -o trace -e trace=openat $STILLFRAME checkpoint work --tag c --no-sync");
        world.run("verify c").ok()["path"].as_str().unwrap().to_owned()
    });
    assert!(!world.read("trace").contains("\"large\""));
    assert_eq!(world.sh(&format!("stat -c %h {}/tree/large", folders[0])), "3\n");
    // The same size and time must not pass for the same content.
    sh(
        &world,
        "t work",
        "cp -p large /tmp; printf X | dd of=large conv=notrunc; touch -r /tmp/large large",
    );
    checkpoint(&world, "work --tag c");
    assert_eq!(sh(&world, "c fork", "head -c1 large"), "X");
}

#[test]
fn what_a_rollback_cannot_bring_back_is_named() {
    let Some(world) = prepared(World::stamping()) else { return };
    sh(
        &world,
        "t work --writable-mounts",
        "mkfifo pipe; ln code.txt twin; install -m 4755 code.txt setuid; rm -r lib/deps/pkg",
    );
    let saved = checkpoint(&world, "work");
    let unsaved = saved["unsaved"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["path"], it["reason"]).replace('"', ""));
    assert_eq!(
        unsaved.collect::<Vec<_>>(),
        ["code.txt hard_link", "pipe special_file", "setuid special_mode", "twin hard_link"]
    );
}

#[test]
fn gc_keeps_the_task_of_a_checkpoint_and_takes_both_when_they_are_free() {
    let Some(project) = Project::new() else { return };
    project.built(serde_json::json!({"setup": "echo > ~/setting"}));
    project.attempt(FIX);
    checkpoint(&project, "work --tag c");
    assert!(project.sh("$STILLFRAME list").contains("tag:c  checkpoint of /"));
    project.sh("$STILLFRAME tag --delete t; $STILLFRAME gc --keep 0; $STILLFRAME exec c fork -- test -e /home/user/setting");
    assert_eq!(project.run("gc --tag c --keep 0").ok()["removed"].as_array().unwrap().len(), 1);
    project.sh("$STILLFRAME checkpoint work; $STILLFRAME gc --keep 0");
    assert_eq!(project.run("list").ok()["snapshots"], serde_json::json!([]));
}

#[test]
fn a_checkpoint_is_graded_as_its_workspace_is_here_and_on_another_machine() {
    let Some(project) = Project::new() else { return };
    project.built(serde_json::json!({"setup": "mkdir deps; echo 1 | tee deps/a > ~/setting", "sandbox_dependencies": "deps"}));
    project.attempt(&format!("{FIX}; echo true > tests/zero; rm notes deps/a"));
    let saved = checkpoint(&project, "work --tag c");
    let verdict = project.grade("t work");
    assert_eq!(
        (&verdict["resolved"], strings(&verdict["ignored"])),
        (&true.into(), vec!["deps", "tests/zero"])
    );
    project.attempt("true");
    let fork = project.run("exec c fork -- true").ok();
    assert_eq!((&fork["id"], &fork["hidden_id"]), (&verdict["id"], &verdict["hidden_id"]));
    for arguments in
        ["t c".to_owned(), format!("t {}", folder_of(&saved)), "t fork".into(), "c fork".into()]
    {
        assert_eq!(project.grade(&arguments), verdict, "{arguments}");
    }
    project.run("grade t t").fails(2, "usage").saying("not a checkpoint");

    project.sh("$STILLFRAME pack c --oci layout:c; $STILLFRAME pack t.hidden -o twin.tar; export STILLFRAME_STORE=far
                $STILLFRAME unpack --oci layout:c --tag c; $STILLFRAME unpack twin.tar");
    assert_eq!(project.grade("c c --store far"), verdict);
    project.built(serde_json::json!({}));
    project.run("grade t c").fails(4, "wrong_snapshot");
}

#[test]
fn a_comparison_takes_a_checkpoint_for_its_whole_workspace() {
    let Some(world) = checked_out() else { return };
    let attempt = "echo new | tee code.txt a.log b.log > lib/deps/new; rm old; git add -f b.log";
    sh(&world, "t work --copy-mounts", attempt);
    checkpoint(&world, "work --tag c");
    for flags in ["--patch", "--patch --gitignore", "--patch --tracked", "|| :"] {
        let [of_checkpoint, of_workspace] =
            ["c", "work"].map(|side| world.sh(&format!("$STILLFRAME diff t {side} {flags}")));
        assert!(
            of_checkpoint == of_workspace && of_workspace.contains("code.txt"),
            "{flags}: {of_checkpoint}"
        );
    }
    let patch = world.sh("$STILLFRAME diff t c --patch --gitignore");
    assert!(patch.contains("b.log") && !patch.contains("a.log"), "{patch}");
    world.run("diff c work").ok();
    sh(&world, "t work --copy-mounts", "echo newer > code.txt");
    checkpoint(&world, "work --tag d");
    assert!(world.sh("$STILLFRAME diff c d --patch").ends_with("-new\n+newer\n"));
    world.run("pack c -o c.tar").ok();
    world.run("diff t c.tar").fails(2, "usage").saying("unpack it");
}

#[test]
fn a_checkpoint_is_never_taken_for_a_whole_tree() {
    let Some(world) = prepared(World::stamping()) else { return };
    sh(&world, "t work", "touch new");
    checkpoint(&world, "work --tag c");
    for line in ["restore c work", "materialize c other"] {
        world.run(line).fails(2, "usage").saying("exec CHECKPOINT DIR --reset");
    }
    assert_eq!(world.read("work/code.txt"), "code\n");
}

#[test]
fn only_an_attempt_without_the_hidden_files_is_saved() {
    let Some(project) = Project::new() else { return };
    project.built(serde_json::json!({}));
    project.run("checkpoint app").fails(4, "not_a_workspace");
    project.run("checkpoint absent").fails(2, "not_found");
    let mut running = started(command(&project, "t work", "echo ready; read line"));
    project.run("checkpoint work").fails(3, "in_use");
    drop(running.stdin.take());
    running.wait().unwrap();
    project.run("materialize t.hidden work").ok();
    project.run("checkpoint work").fails(4, "hidden_content");
}

#[test]
fn a_task_outside_the_store_is_copied_into_it() {
    let Some(world) = prepared(World::stamping()) else { return };
    world.capture();
    sh(&world, "snap work", "touch new");
    checkpoint(&world, "work --tag c");
    world.run("rm snap").ok();
    assert_eq!(sh(&world, "c fork", "cat new code.txt"), "code\n");
}

#[test]
fn damage_or_a_strangers_checkpoint_reaches_no_command() {
    let Some(world) = prepared(World::stamping()) else { return };
    sh(&world, "t work", "echo mine > new");
    let saved = checkpoint(&world, "work --tag c");
    let stranger = command(&world, "--json c fork", "true")
        .env("XDG_CONFIG_HOME", world.path("other"))
        .outcome();
    stranger.fails(125, "unknown_signer");
    let stored = std::path::Path::new(folder_of(&saved)).join("tree/new");
    tamper(&stored, |path| write(path, "longer than it was\n"));
    sh(&world, "t work", "touch more");
    let saved = checkpoint(&world, "work --tag c");
    assert_eq!(sh(&world, "c fork", "cat new"), "mine\n");

    // This damage keeps the size and the time, so only a rollback finds it.
    let stored = std::path::Path::new(folder_of(&saved)).join("tree/new");
    tamper(&stored, |path| write(path, "evil\n"));
    let refused = json(&world, "c other", "true").fails(125, "differs");
    assert_eq!(refused.differences(), ["modified new content"]);
}

#[test]
fn the_golden_checkpoint_still_forks_and_a_spoilt_one_is_refused() {
    use crate::manifests::{golden, schema_judge};
    let Some(world) = prepared(World::stamping()) else { return };
    let golden = golden("checkpoint-3");
    world.sh(&format!(
        "cp -r {} golden; $STILLFRAME trust add maker golden/signer.pub
        $STILLFRAME unpack golden/task.tar; $STILLFRAME unpack golden/checkpoint.tar --tag c",
        golden.display()
    ));
    let look = "cat new/link lib/same; ls; stat -c '%a %Y' . code new new/link";
    let time = 1_700_000_000;
    assert_eq!(
        sh(&world, "c work", look),
        format!("two\nsame\ncode\nlib\nnew\n750 {time}\n644 {time}\n755 {time}\n777 {time}\n")
    );
    let text = world.read("golden/manifest.json");
    assert_eq!(
        world.read(format!("{}/manifest.json", folder_of(&checkpoint(&world, "work")))),
        text
    );

    for (from, to, words) in [
        ("manifest/3", "manifest/2", "must be stillframe-manifest/3"),
        (r#"["old"]"#, r#"["code"]"#, "in the way"),
        (r#"["old"]"#, r#"["../old"]"#, "not a plain relative path"),
        (r#"["old"]"#, r#"["lib/same"]"#, "is not listed"),
        (r#"["old"]"#, r#"["old","old/a"]"#, "overlap"),
        (r#""top_mode":"0750","#, "", "top_mode"),
    ] {
        world.write("bad.json", text.replace(from, to));
        world.run("diff bad.json c").fails(2, "invalid_manifest").saying(words);
    }
    let Some(is_valid) = schema_judge(&world, "manifest-3.schema.json") else { return };
    assert!(is_valid("golden/manifest.json") && !is_valid("bad.json"));
}
