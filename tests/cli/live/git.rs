//! Git's answers are of the directory that is captured, and of the instant.

use super::{CAPTURE, Traced, after_copying, filled, world};
use crate::support::{World, has};

fn commit_all(world: &World, directory: &str) -> String {
    let script = format!("cd {directory}; git init -q; git add -A; git commit -qm one");
    world.sh(&format!("{script}; git rev-parse HEAD")).trim().to_owned()
}

#[test]
fn a_root_that_is_swapped_for_another_worktree_keeps_its_own_commit() {
    for flags in ["--wait 1m", "--wait 1m --clean", "--wait 1m --tracked"] {
        let Some(world) = world() else { return };
        world.write("new/other", "1");
        let (old, _) = (commit_all(&world, "src"), commit_all(&world, "new"));
        let mut capture = after_copying(&world, 1, flags);
        world.sh("mv src old; mv new src");
        assert_eq!(capture.outcome().ok()["commit"], old, "{flags}");
        assert_eq!(world.manifest_paths("snap"), ["a", "sub", "sub/file", "z"], "{flags}");
    }
}

#[test]
fn so_does_a_root_whose_parent_is_swapped() {
    if !has("strace") {
        return;
    }
    let world = filled(World::new());
    world.sh("mkdir top; mv src top/src; mkdir -p new/src; echo 1 > new/src/other");
    let (old, _) = (commit_all(&world, "top"), commit_all(&world, "new"));
    let line = CAPTURE.replace("src", "top/src");
    let mut capture = Traced::stopped_at(&world, &line, "pwrite64:when=1");
    world.sh("mv top old; mv new top");
    assert_eq!(capture.outcome().ok()["commit"], old);
}

#[test]
fn a_head_that_moves_away_and_back_around_the_busy_entries_moves_the_instant() {
    let Some(world) = world() else { return };
    let first = commit_all(&world, "src");
    world.sh("cd src; git commit -q --allow-empty -m two; git tag two; git reset -q --soft HEAD~");
    // It stops after each copy of `a`.
    let mut capture = Traced::stopped_at(&world, &format!("{CAPTURE} a --wait 1m"), "pwrite64");
    world.write("src/a", "1");
    capture.advance();
    // `a` is busy now, and git has been asked.
    world.sh("cd src; git reset -q --soft two; echo -n away > a");
    capture.advance();
    world.sh("cd src; git reset -q --soft HEAD~");
    assert_eq!(capture.outcome().ok()["commit"], first);
    // Equal answers before and after were not enough: git was asked for a new instant.
    let calls = capture.calls();
    let after_last_copy = calls.rsplit("pwrite64(").next().unwrap();
    assert!(after_last_copy.contains("/.git/HEAD\", O_RDONLY"), "{after_last_copy}");
}

#[test]
fn a_cache_that_is_newer_than_gits_answer_does_not_get_the_old_commit() {
    let Some(world) = world() else { return };
    commit_all(&world, "src");
    // It has asked git by the time that it locks its staging folder.
    let mut capture =
        Traced::stopped_at(&world, "capture src --no-sync --unsigned", "flock:when=1");
    world.write("src/a", "1");
    let second = commit_all(&world, "src");
    world.run("capture src --no-sync --unsigned").ok();
    assert_eq!(capture.outcome().ok()["commit"], second);
}
