//! Which directories are workspaces, and what a reset leaves in them.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::*;

#[test]
fn an_attempt_goes_on_until_a_reset_which_leaves_nothing_of_it() {
    for_both_users(|world| {
        assert_eq!(json(world, "t work", "true").ok()["restored"], true);
        let fresh = listing(&world.path("work"));
        let mess = "echo edited > code.txt; mkdir -p .git shut/in; mkfifo pipe; rm -r lib/deps/pkg
                    echo new > lib/deps/new; chmod 0 shut/in shut";
        sh(world, "t work --writable-mounts", mess);
        assert_eq!(
            sh(world, "t work --writable-mounts", "cat code.txt; chmod 0 lib/deps ."),
            "edited\n"
        );
        assert_eq!(sh(world, "t work --reset --writable-mounts", "ls lib/deps"), "pkg\n");
        assert_eq!(listing(&world.path("work")), fresh);
        world.assert_no_staging();
    });
}

#[test]
fn any_other_directory_is_refused_and_untouched() {
    let Some(world) = prepared(World::stamping()) else { return };
    world.write("precious/thesis.txt", "years of work");
    world.run("materialize t copy").ok();
    for dir in ["precious", "copy", "src"] {
        let before = listing(&world.path(dir));
        json(&world, &format!("t {dir} --reset"), "true").fails(125, "not_a_workspace");
        assert_eq!(listing(&world.path(dir)), before);
    }
    let inside_store = format!("t {}", store(&world, "work").display());
    assert_eq!(json(&world, &inside_store, "true").status, Some(125));
    assert!(!store(&world, "work").exists());
}

#[test]
fn a_refused_directory_keeps_even_a_mode_that_shuts_its_owner_out() {
    let Some(world) = prepared(World::stamping_unprivileged()) else { return };
    world.write("shut/thesis.txt", "years of work");
    chmod(&world.path("shut"), 0o100);
    json(&world, "t shut", "true").fails(125, "not_a_workspace");
    assert_eq!(mode(&world.path("shut")), 0o100);
}

#[test]
fn a_later_directory_with_the_same_path_and_inode_number_is_no_workspace() {
    let Some(world) = prepared(World::stamping()) else { return };
    // On a file system of its own, nothing else takes the freed number first.
    let Some(_disk) = Mounted::image(&world, "disk", 16, "mkfs.ext4 -q") else { return };
    let inode = || world.path("disk/work").metadata().unwrap().ino();
    sh(&world, "t disk/work", "true");
    let first = inode();
    fs::remove_dir_all(world.path("disk/work")).unwrap();
    world.write("disk/work/thesis.txt", "years of work");
    assert_eq!(inode(), first);
    json(&world, "t disk/work --reset", "true").fails(125, "not_a_workspace");
    assert_eq!(world.read("disk/work/thesis.txt"), "years of work");
}

#[test]
fn the_record_outlasts_the_cache_and_goes_with_its_directory() {
    let Some(world) = prepared(World::stamping()) else { return };
    sh(&world, "t work", "echo edited > code.txt");
    fs::remove_dir_all(store(&world, "cache")).unwrap();
    world.run("gc").ok();
    assert_eq!(sh(&world, "t work", "cat code.txt"), "edited\n");
    fs::remove_dir_all(world.path("work")).unwrap();
    world.run("gc").ok();
    assert_eq!(names(&store(&world, "workspaces")), [""; 0]);
}

#[test]
fn another_users_record_counts_for_nothing() {
    let Some(world) = prepared(World::stamping()) else { return };
    if !is_root() {
        return skip("giving a file away needs root");
    }
    sh(&world, "t work", "true");
    world.sh("chown -h 65534 home/.local/share/stillframe/workspaces/*");
    json(&world, "t work --reset", "true").fails(125, "not_a_workspace");
}

#[test]
fn another_snapshot_needs_a_reset() {
    let Some(world) = prepared(World::stamping()) else { return };
    sh(&world, "t work", "true");
    world.write("src/code.txt", "other\n");
    capture(&world, "u");
    json(&world, "u work", "true").fails(125, "wrong_snapshot").saying("--reset");
    assert_eq!(sh(&world, "u work --reset", "cat code.txt"), "other\n");
    json(&world, "t work", "true").fails(125, "wrong_snapshot");
}

#[test]
fn a_reset_that_failed_is_done_again_before_anything_runs() {
    let Some(world) = prepared(World::stamping()) else { return };
    sh(&world, "t work", "echo edited > code.txt");
    let path = world.run("verify t").ok()["path"].as_str().unwrap().to_owned();
    let stored = std::path::Path::new(&path).join("tree/code.txt");
    tamper(&stored, |path| write(path, "evil\n"));
    json(&world, "t work --reset", "true").fails(125, "differs");
    tamper(&stored, |path| write(path, "code\n"));
    assert_eq!(sh(&world, "t work", "cat code.txt"), "code\n");
}

#[test]
fn the_workspace_appears_at_its_workdir() {
    for_both_users(|world| {
        let own = format!("{}\n", world.path("work").display());
        assert_eq!(sh(world, "t work", "pwd"), own);
        // These lie in nothing, in a read-only directory, behind a link, and over the home.
        let home = world.path("home").display().to_string();
        for workdir in ["/src/app", "/usr/src/new/app", "/lib/app", &home] {
            let script =
                format!("cd {workdir}; touch ~/own; test ! -e own; cat code.txt lib/deps/*/*");
            assert_eq!(sh(world, &format!("t work --workdir {workdir}"), &script), "code\ndep\n");
        }
        world.sh("$STILLFRAME capture src --workdir /from/manifest -o snap");
        assert_eq!(sh(world, "snap other", "pwd"), "/from/manifest\n");
        assert_eq!(sh(world, "snap other --workdir /given", "pwd"), "/given\n");
    });
}
