//! Where a snapshot may go, and who may see it there.

use std::process::Stdio;

use crate::support::*;

#[test]
fn an_output_inside_the_source_is_refused_before_anything_is_made() {
    let world = World::new().with_sample();
    symlink("src/bin", &world.path("way"));
    let before = listing(&world.path(""));
    for out in [
        "src/out",
        "src/new/deep/out",
        "way/out",
        "home/../src/out",
        "way/../out",
        "missing/../src/out",
    ] {
        world.run(&format!("capture src -o {out}")).fails(4, "output_inside_source");
        assert_eq!(listing(&world.path("")), before, "{out}");
    }
}

#[test]
fn an_output_that_is_left_out_may_be_inside_the_root() {
    let world = World::new().with_sample();
    for (arguments, files) in [("--exclude /out -o src/out", 2), ("bin -o src/beside", 1)] {
        assert_eq!(world.run(&format!("capture src {arguments}")).ok()["files"], files);
    }
}

#[test]
fn an_output_that_a_bind_mount_brings_into_the_source_is_refused() {
    let world = World::new();
    world.write("outputs/note", "");
    let Some(_mount) = Mounted::bind(&world, "outputs", "src/alias") else { return };
    world.run("capture src -o outputs/out").fails(4, "output_inside_source");
    world.assert_nothing_at("outputs/out");
}

#[test]
fn an_existing_output_is_never_touched() {
    let world = World::new().with_sample();
    world.sh("mkdir empty; touch file; ln -s nowhere dangling");
    let before = listing(&world.path(""));
    for out in ["empty", "empty/", "file", "dangling", ".", "/"] {
        world.run(&format!("capture src -o {out}")).fails(4, "output_exists");
    }
    assert_eq!(listing(&world.path("")), before);
}

#[test]
fn of_rivals_for_one_output_exactly_one_wins() {
    let world = World::new().with_sample();
    let start = |_| {
        world
            .stillframe("capture src -o new/snap --json".split(' '))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let rivals: [_; 8] = std::array::from_fn(start);
    let outcomes = rivals.into_iter().map(|rival| Outcome::from(rival.wait_with_output().unwrap()));
    let losers = outcomes.filter(|outcome| outcome.status != Some(0));
    let losers: Vec<_> = losers.map(|loser| loser.fails(4, "output_exists")).collect();
    assert_eq!(losers.len(), 7);
    world.run("verify new/snap").ok();
    world.assert_no_staging();
}

#[test]
fn missing_parents_are_made_on_any_file_system_and_removed_on_failure() {
    let (world, tmpfs) = (World::new().with_sample(), World::under("/dev/shm".as_ref()));
    let out = tmpfs.path("a/b/snap");
    world.run_args(args!["capture", "src", "--max-bytes", "1", "-o", out]).fails(4, "byte_limit");
    tmpfs.assert_nothing_at("a");
    world.run_args(args!["capture", "src", "-o", out]).ok();
    world.run_args(args!["verify", out]).ok();
}

#[test]
fn the_folder_is_no_more_open_than_the_way_to_the_source_was() {
    let world = World::new().with_sample();
    for (root, bin, path, expected) in
        [(0o755, 0o700, "", 0o555), (0o750, 0o755, "", 0o550), (0o755, 0o711, "bin/run", 0o511)]
    {
        chmod(&world.path("src"), root);
        chmod(&world.path("src/bin"), bin);
        world.run(&format!("capture src {path} -o {expected}")).ok();
        assert_eq!(mode(&world.path(expected.to_string())), expected);
    }
}

#[test]
fn another_groups_access_does_not_become_our_groups() {
    if !is_root() {
        return skip("giving a directory to another group needs root");
    }
    let world = World::new().with_sample();
    world.sh("chgrp 65534 src; chmod 750 src");
    world.capture();
    assert_eq!(mode(&world.path("snap")), 0o500);
}
