//! The record owns an attempt's state, so no later command undoes or misreads its work.

use serde_json::json;

use super::*;

const MODES: [&str; 2] = ["--writable-mounts", "--copy-mounts"];

fn mounts_changed(world: &World) -> serde_json::Value {
    world.run("diff t work --patch").ok()["mounts_changed"].take()
}

#[test]
fn an_emptied_workspace_stays_empty() {
    for_both_users(|world| {
        world.run("capture src code.txt --tag plain --no-sync").ok();
        sh(world, "plain work", "rm -rf ./*");
        assert_eq!(sh(world, "plain work", "ls -A"), "");
    });
}

#[test]
fn a_mount_that_was_emptied_or_deleted_stays_so_and_is_reported() {
    let Some(world) = prepared(World::stamping()) else { return };
    world.run("capture src --mount code.txt --mount lib/deps --tag t --no-sync").ok();
    for flag in MODES {
        for (change, check, mount) in [
            (": > code.txt", "test ! -s code.txt", "code.txt"),
            ("rm code.txt", "test ! -e code.txt", "code.txt"),
            ("rm -r lib/deps/*", "test -z \"$(ls lib/deps)\"", "lib/deps"),
            ("rm -r lib/deps", "test ! -e lib/deps", "lib/deps"),
            ("rm -r lib", "test ! -e lib", "lib/deps"),
            ("rm -r lib; mkdir -p lib/deps", "test -z \"$(ls lib/deps)\"", "lib/deps"),
            ("rm -r lib; ln -s /usr lib", "test -L lib", "lib/deps"),
        ] {
            sh(&world, &format!("t work --reset {flag}"), change);
            sh(&world, "t work --writable-mounts", check);
            assert_eq!(mounts_changed(&world), json!([mount]), "{flag} {change}");
            world.run("diff t work").fails(1, "differs");
            json(&world, "t work", "true").fails(125, "mounts_changed");
            // A restore refuses a link above a root, which a reset replaces.
            if world.path("work/lib").is_symlink() {
                continue;
            }
            world.run("restore t work --discard").ok();
            assert_eq!(
                sh(&world, "t work --writable-mounts", "cat code.txt lib/deps/*/*"),
                "code\ndep\n"
            );
        }
    }
}

#[test]
fn an_installer_can_remove_a_mount_and_make_it_again() {
    for_both_users(|world| {
        for flag in MODES {
            let script = "rm -rf lib/deps; mkdir -p lib/deps/new; mv code.txt moved; ls lib/deps";
            assert_eq!(sh(world, &format!("t work --reset {flag}"), script), "new\n");
        }
        // Unlike `mv`, this does not fall back on a copy.
        let rename = "perl -e 'rename \"lib/deps/pkg\", \"lib/deps/other\" or die'";
        assert_ne!(json(world, "t work --reset --writable-mounts", rename).status, Some(0));
        assert_eq!(json(world, "t work --copy-mounts", rename).ok()["mount_mode"], "copy");
    });
}

#[test]
fn mounts_are_copied_where_there_are_no_extended_attributes() {
    let Some(world) = prepared(World::stamping()) else { return };
    let Some(_disk) = Mounted::mount(&world.path("disk"), ["-t", "ramfs", "ramfs"]) else { return };
    let done = json(&world, "t disk/work --writable-mounts", "rm -r lib/deps; mkdir lib/deps").ok();
    assert!(done["warnings"][0].as_str().unwrap().contains("extended attributes"), "{done}");
}

fn with_hidden_test(world: &World) {
    world.write("oracles/test", "the hidden test\n");
    world.write(
        "task.yaml",
        world.read("task.yaml") + "stillframe: {hidden: {from: oracles, source: test}}\n",
    );
    capture(world, "t");
}

#[test]
fn a_tag_that_has_moved_gives_neither_a_patch_nor_its_hidden_files() {
    let Some(world) = prepared(World::stamping()) else { return };
    with_hidden_test(&world);
    let id = json(&world, "t work", "echo edited > code.txt").ok()["id"].take();
    world.write("src/code.txt", "later\n");
    capture(&world, "t");
    capture(&world, "other");
    for line in ["diff t work --patch", "diff work t", "materialize t.hidden work"] {
        world.run(line).fails(4, "wrong_snapshot").saying(id.as_str().unwrap());
    }
    for name in [id.as_str().unwrap(), "other"] {
        world.run(&format!("diff {name} work --patch")).ok();
    }
}

#[test]
fn no_patch_is_given_from_the_delivery_of_hidden_files_until_a_reset() {
    let Some(world) = prepared(World::stamping()) else { return };
    with_hidden_test(&world);
    let id = world.run("verify t.hidden").ok()["id"].take();
    for delivery in [
        "materialize t.hidden",
        "restore t.hidden",
        &format!("materialize {}", id.as_str().unwrap()),
    ] {
        sh(&world, "t work --reset", "true");
        world.run("diff t work --patch").ok();
        world.run(&format!("{delivery} work")).ok();
        sh(&world, "t work", "test -e test");
        world.run("diff t work --patch").fails(4, "hidden_content").saying("--reset");
    }
    world.sh("$STILLFRAME materialize t plain; $STILLFRAME materialize t.hidden plain");
    world.run("diff t plain --patch").fails(4, "hidden_content");
}

#[test]
fn an_attempt_cannot_block_its_hidden_files_or_its_reset_with_a_fake_snapshot() {
    let Some(world) = prepared(World::stamping()) else { return };
    with_hidden_test(&world);
    let fake = r#"mkdir -p test/in/tree; echo '"stillframe-manifest' > test/in/manifest.json; chmod 555 test/in/tree"#;
    sh(&world, "t work", fake);
    assert_eq!(world.run("materialize t.hidden work").ok()["undo"], json!(null));
    sh(&world, "t work --reset", fake);
    sh(&world, "t work --reset", "test ! -e test");
}

#[test]
fn half_a_reset_gives_no_patch() {
    let Some(world) = prepared(World::stamping()).filter(|_| has("strace")) else { return };
    sh(&world, "t work", "touch a b");
    world.sh("! strace -o trace --inject=unlinkat:signal=KILL:when=2 $STILLFRAME exec t work --reset --threads 1 -- true");
    world.run("diff t work --patch").fails(4, "wrong_snapshot").saying("did not finish");
}

#[test]
fn a_workspace_is_captured_only_where_its_mounts_come_out_right() {
    let Some(world) = prepared(World::stamping()) else { return };
    with_hidden_test(&world);
    for flag in ["", "--writable-mounts"] {
        sh(&world, &format!("t work --reset --workdir /task {flag}"), "true");
        for roots in ["work", "work lib", "work/lib", "work/lib/deps"] {
            world.run(&format!("capture {roots}")).fails(4, "mounts_changed").naming(&["lib/deps"]);
        }
        world.run("capture work --exclude /lib/deps --no-sync").ok();
    }
    sh(&world, "t work --copy-mounts", "echo new > lib/deps/new");
    assert_eq!(world.run("capture work --tag c --no-sync").ok()["workdir"], "/task");
    let script = format!("cat lib/deps/new; cd {}; ls oracles src", world.path("").display());
    assert_eq!(sh(&world, "c other --allow-read .", &script), "new\noracles:\n\nsrc:\n");
}

#[test]
fn only_removes_what_an_attempt_added_even_outside_the_roots() {
    let Some(world) = prepared(World::stamping()) else { return };
    sh(&world, "t work", "touch conftest.py kept");
    world.run("restore t work --only conftest.py").ok();
    assert_eq!(names(&world.path("work")), ["code.txt", "kept", "lib"]);
    world.write("own/conftest.py", "");
    world.run("restore t own --only conftest.py").fails(2, "not_found");
}

#[test]
fn a_workspace_is_still_ours_when_file_handles_are_denied_or_its_overlay_is_mounted_again() {
    let Some(world) = prepared(World::stamping()).filter(|_| has("strace")) else { return };
    sh(&world, "t work", "touch mark");
    world.sh("strace -o trace --inject=name_to_handle_at:error=EPERM $STILLFRAME exec -q t work -- /bin/ls mark");

    for script in ["touch mark", "test -e mark"] {
        let Some(_overlay) = Mounted::overlay(&world, "lower", "container") else { return };
        sh(&world, "t container/work", script);
    }
}

#[test]
fn the_store_does_not_keep_what_an_attempt_or_a_killed_writer_left() {
    let Some(world) = prepared(World::stamping()) else { return };
    let cache_bytes = || {
        world
            .sh("du -sb home/.local/share/stillframe/cache | cut -f1")
            .trim()
            .parse::<u32>()
            .unwrap()
    };
    sh(&world, "t work", "seq 3000 | xargs touch");
    world.run("diff t work --patch").ok();
    assert!(cache_bytes() > 200_000);
    sh(&world, "t work --reset", "true");
    assert!(cache_bytes() < 20_000);

    for folder in ["workspaces", "sources", "masks"] {
        write(&store(&world, folder).join(".stillframe-0123456789abcdef"), "half");
    }
    world.run("gc").ok();
    world.assert_no_staging();
}

/// Each golden record is given the path and the identity of a real workspace.
#[test]
fn records_of_every_layout_open_whole() {
    let Some(world) = prepared(World::stamping()) else { return };
    let golden = [
        (include_str!("../../../manifests/workspace-1/overlay.json"), "overlay"),
        (include_str!("../../../manifests/workspace-1/copies.json"), "copy"),
        (include_str!("../../../manifests/workspace-2.json"), "overlay"),
    ];
    for (text, mount_mode) in golden {
        let flag = if mount_mode == "copy" { "--copy-mounts" } else { "--writable-mounts" };
        sh(
            &world,
            &format!("t work --reset {flag}"),
            "rm -r lib/deps/pkg; echo new > lib/deps/new",
        );
        let file = store(&world, "workspaces").join(&names(&store(&world, "workspaces"))[0]);
        let real: serde_json::Value = serde_json::from_str(&world.read(&file)).unwrap();
        let mut record: serde_json::Value = serde_json::from_str(text).unwrap();
        for pointer in ["/path", "/directory", "/record/snapshot"] {
            *record.pointer_mut(pointer).unwrap() = real.pointer(pointer).unwrap().clone();
        }
        write(&file, record.to_string());

        json(&world, "t work", "true").fails(125, "mounts_changed");
        assert_eq!(mounts_changed(&world), json!(["lib/deps"]));
        let done = json(&world, "t work --writable-mounts", "test \"$(ls lib/deps)\" = new").ok();
        assert_eq!((&done["mount_mode"], &done["restored"]), (&json!(mount_mode), &json!(false)));
        std::fs::remove_dir_all(world.path("work")).unwrap();
    }
}
