//! Mounts: read-only, under overlays, and copied.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

const WRITABLE: &str = "t work --writable-mounts";
const CHANGE: &str = "echo changed >> lib/deps/pkg/index.js; echo new > lib/deps/new";
const SHOW: &str = "cat lib/deps/pkg/index.js lib/deps/new";

fn stored_file(world: &World) -> PathBuf {
    Path::new(world.run("verify t").ok()["path"].as_str().unwrap())
        .join("tree/lib/deps/pkg/index.js")
}

fn layer_file(world: &World) -> PathBuf {
    let [layer] = &names(&store(world, "layers"))[..] else { panic!("not one layer") };
    store(world, "layers").join(layer).join("tree/lib/deps/pkg/index.js")
}

#[test]
fn a_mount_is_read_only_but_for_its_scratch_which_starts_empty() {
    for_both_users(|world| {
        let script = "ls -A lib/deps/.cache; touch lib/deps/.cache/x; cat lib/deps/pkg/index.js";
        for line in ["t work", "t work", WRITABLE, WRITABLE] {
            assert_eq!(sh(world, line, script), "dep\n");
        }
        assert_ne!(json(world, "t work", "chmod u+w lib/deps/pkg/index.js").status, Some(0));
        assert_eq!(names(&world.path("work/lib/deps")), [""; 0]);
    });
}

#[test]
fn changes_stay_in_the_workspace_and_are_never_hidden() {
    for_both_users(|world| {
        assert_eq!(json(world, WRITABLE, CHANGE).ok()["mount_mode"], "overlay");
        assert_eq!(sh(world, WRITABLE, SHOW), "dep\nchanged\nnew\n");
        assert_eq!(world.read("work/lib/deps/new"), "new\n");
        assert_eq!(
            sh(world, "t other --writable-mounts", "ls lib/deps; cat lib/deps/*/*"),
            "pkg\ndep\n"
        );
        json(world, "t work", "true")
            .fails(125, "mounts_changed")
            .naming(&["lib/deps"])
            .saying("--writable-mounts");
        sh(world, "t other --writable-mounts", "rm -r lib/deps/pkg");
        json(world, "t other", "true").fails(125, "mounts_changed");
        world.run("verify t").ok();
        world.assert_no_staging();
    });
}

#[test]
fn a_link_at_or_above_a_mount_point_is_refused() {
    let Some(world) = prepared(World::stamping()) else { return };
    world.write("outside/deps/kept", "");
    let before = listing(&world.path("outside"));
    sh(&world, "t work", "mv lib moved; ln -s ../outside lib");
    for line in ["t work", WRITABLE] {
        json(&world, line, CHANGE).fails(125, "symlink").naming(&["lib"]).saying("--reset");
    }
    world.sh("rm work/lib; mkdir work/lib; ln -s ../../outside work/lib/deps");
    json(&world, WRITABLE, CHANGE).fails(125, "symlink").naming(&["lib/deps"]);
    world.sh("rm -r work/lib; touch work/lib");
    json(&world, WRITABLE, CHANGE).fails(125, "mounts_changed").naming(&["lib"]);
    assert_eq!(listing(&world.path("outside")), before);

    fs::remove_file(world.path("work/lib")).unwrap();
    assert_eq!(sh(&world, WRITABLE, "cat lib/deps/pkg/index.js"), "dep\n");
}

#[test]
fn damage_never_reaches_a_command() {
    let Some(world) = prepared(World::stamping()) else { return };
    let (stored, read) = (stored_file(&world), "cat lib/deps/pkg/index.js");
    // The cache knows both trees by now, and the damage keeps size, mode and mtime.
    sh(&world, "t work", read);
    sh(&world, WRITABLE, read);
    tamper(&layer_file(&world), |path| write(path, "bad\n"));
    assert_eq!(sh(&world, WRITABLE, read), "dep\n");
    world.run("gc").ok();
    world.assert_no_staging();

    tamper(&stored, |path| write(path, "bad\n"));
    let refused = json(&world, "t work", read).fails(125, "differs");
    assert_eq!(refused.differences(), ["modified lib/deps/pkg/index.js content"]);
    fs::remove_dir_all(store(&world, "layers")).unwrap();
    json(&world, WRITABLE, read).fails(125, "differs");
}

#[test]
fn files_that_did_not_change_are_not_opened() {
    let Some(world) = prepared(World::stamping()).filter(|_| has("strace")) else { return };
    for flags in ["--reset", "--reset --writable-mounts"] {
        let opened = || {
            let exec = format!("$STILLFRAME exec t work {flags} -- /bin/true");
            world.sh(&format!("strace -f -o trace -e trace=open,openat,openat2 {exec}"));
            ["index.js\"", "code.txt\""].map(|name| world.read("trace").contains(name))
        };
        assert!(opened()[0]);
        assert_eq!(opened(), [false, false], "{flags}");
    }
}

#[test]
fn a_layer_is_shared_and_goes_with_its_last_snapshot() {
    for_both_users(|world| {
        world.write("src/code.txt", "other\n");
        capture(world, "u");
        sh(world, WRITABLE, "true");
        sh(world, "u other --writable-mounts", "true");
        assert_eq!(mode(&layer_file(world)), mode(&world.path("src/lib/deps/pkg/index.js")));
        world.run("rm t").ok();
        world.run("tag --delete u").ok();
        world.run("gc --keep 0 --dry-run").ok();
        assert!(layer_file(world).exists());
        world.run("gc --keep 0").ok();
        assert_eq!(names(&store(world, "layers")), [""; 0]);

        capture(world, "t");
        sh(world, "t work --reset --writable-mounts", "true");
        chmod(&world.path("src/lib/deps/pkg/index.js"), 0o600);
        capture(world, "u");
        sh(world, "u other --reset --writable-mounts", "true");
        assert_eq!(names(&store(world, "layers")).len(), 2);
        world.run("rm u").ok();
        assert_eq!(names(&store(world, "layers")).len(), 1);
    });
}

#[test]
fn a_single_file_is_bound_or_copied() {
    let Some(world) = prepared(World::stamping()) else { return };
    world.run("capture src lib --mount code.txt -o snap").ok();
    assert_eq!(sh(&world, "snap work", "test ! -w code.txt; cat code.txt"), "code\n");
    assert_eq!(sh(&world, "snap work --writable-mounts", "cat code.txt"), "code\n");
    sh(&world, "snap work", "true");
    sh(&world, "snap work --writable-mounts", "echo more >> code.txt");
    json(&world, "snap work", "true").fails(125, "mounts_changed");
    assert_eq!(sh(&world, "snap work --writable-mounts", "cat code.txt"), "code\nmore\n");
}

#[test]
fn the_whole_tree_can_be_a_mount_and_any_path_a_workspace() {
    let Some(world) = prepared(World::stamping()) else { return };
    world.write("task.yaml", "id: t\nrepo: src\nsandbox_dependencies: [.]\n");
    capture(&world, "t");
    // An overlay's options are separated by these characters.
    let line = "t a,b:c\\d=e";
    assert_eq!(sh(&world, line, "test ! -w .; cat code.txt"), "code\n");
    let writable = format!("{line} --writable-mounts");
    assert_eq!(json(&world, &writable, "echo more >> code.txt").ok()["mount_mode"], "overlay");
    assert_eq!(sh(&world, &writable, "cat code.txt"), "code\nmore\n");
    json(&world, line, "true").fails(125, "mounts_changed");
    assert_eq!(sh(&world, &format!("{line} --reset"), "cat code.txt"), "code\n");
}

/// Checks a whole attempt in `dir`, where no overlay is to be had for `reason`.
fn check_copies(world: &World, dir: &str, path: &str, reason: &str) {
    let run = |flags: &str, script: &str| {
        command(world, &format!("--json t {dir} {flags}"), script).env("PATH", path).outcome()
    };
    run("", "true").ok();
    let first = run("--writable-mounts", CHANGE).ok();
    assert_eq!(first["mount_mode"], "copy");
    let warning = first["warnings"].to_string();
    assert!(warning.contains("copied") && warning.contains(reason), "{warning}");
    run("--writable-mounts", "grep changed lib/deps/pkg/index.js; rm -r lib/deps/pkg").ok();
    // Even where overlays have become possible, the deleted files must not come back.
    sh(world, &format!("t {dir} --writable-mounts"), "test ! -e lib/deps/pkg");
    run("", "true").fails(125, "mounts_changed");
    run("--reset --writable-mounts", "test -e lib/deps/pkg; test ! -e lib/deps/new").ok();
    run("", "test ! -w lib/deps").ok();
}

#[test]
fn mounts_are_copied_under_a_bubblewrap_without_overlays() {
    let Some(world) = prepared(World::stamping()) else { return };
    let old = wrapped_bubblewrap(&world, "[ $1 != --help ] || exit 0");
    check_copies(&world, "work", &old, "bubblewrap");
    assert!(!store(&world, "layers").exists());

    sh(&world, "t other --writable-mounts", CHANGE);
    let outcome =
        command(&world, "--json t other --writable-mounts", SHOW).env("PATH", old).outcome();
    outcome.fails(125, "mounts_changed").saying("--reset");
}

#[test]
fn mounts_are_copied_where_the_workspace_cannot_hold_an_upper_layer() {
    let Some(world) = prepared(World::stamping()) else { return };
    let Some(_overlay) = Mounted::overlay(&world, "lower", "container") else { return };
    check_copies(&world, "container/work", SYSTEM_PATH, "overlayfs");
    let Some(_volume) = Mounted::tmpfs(&world, "volume", "4m") else { return };
    check_copies(&world, "volume", SYSTEM_PATH, "mount point");
}

#[test]
fn mounts_are_copied_where_the_overlay_is_refused() {
    let Some(world) = prepared(World::stamping()) else { return };
    let refuse = "if [ $1 = --args ] && grep -qze --overlay /proc/$$/fd/$2; then
                      echo 'bwrap: no such device' >&2; exit 1
                  fi";
    check_copies(&world, "work", &wrapped_bubblewrap(&world, refuse), "no such device");
}

#[test]
fn mounts_are_copied_where_the_workspaces_parent_is_read_only() {
    let Some(world) = prepared(World::stamping_unprivileged()) else { return };
    world.sh("mkdir -p shut/work; chmod 555 shut");
    check_copies(&world, "shut/work", SYSTEM_PATH, "work directory");
}
