//! `list`, `rm` by id, and `gc`.

use std::fs::File;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{STORE, store};
use crate::support::*;

/// Three snapshots, of one, two and three days ago. Each has 100 bytes of its
/// own, and 1,000 that all share.
fn with_three() -> (World, [PathBuf; 3]) {
    let world = World::new();
    world.write("src/shared", [0; 1000]);
    let snapshots = [1, 2, 3].map(|days| {
        world.write("src/own", [days; 100]);
        let (snapshot, _) = store(&world, "src");
        set_mtime(&snapshot, &format!("{days} days ago"));
        snapshot
    });
    (world, snapshots)
}

fn paths(snapshots: &Value) -> Vec<PathBuf> {
    snapshots.as_array().unwrap().iter().map(|s| s["path"].as_str().unwrap().into()).collect()
}

fn listed(world: &World) -> Vec<PathBuf> {
    paths(&world.run("list").ok()["snapshots"])
}

#[test]
fn a_store_that_is_missing_is_empty_and_stays_missing() {
    let world = World::new();
    assert!(listed(&world).is_empty());
    assert_eq!(world.run("gc --keep 0").ok()["kept"], 0);
    world.assert_nothing_at("home/.local");
}

#[test]
fn list_puts_the_last_captured_first() {
    let (world, mut snapshots) = with_three();
    assert_eq!(listed(&world), snapshots);
    store(&world, "src");
    snapshots.rotate_right(1);
    assert_eq!(listed(&world), snapshots);
}

#[test]
fn an_id_or_its_start_names_a_snapshot() {
    let world = World::new().with_sample();
    let captured = world.run("capture src --no-sync").ok();
    let [id, digest] = ["id", "digest"].map(|key| captured[key].as_str().unwrap());
    for name in [id, &id[7..15], &id.to_uppercase()] {
        world.run(&format!("verify {name}")).ok();
    }
    world.run(&format!("rm {digest}")).fails(2, "not_found").saying("is a digest");
    let twin = format!("{STORE}/snapshots/{}{}", &id[7..15], "0".repeat(56));
    world.sh(&format!("cp -a {} {twin}", captured["path"]));
    world.run(&format!("rm {}", &id[..15])).fails(2, "usage").saying("2 snapshots");
    world.run(&format!("rm {id}")).ok();
    assert_eq!(listed(&world), [world.path(twin)]);
    world.run(&format!("verify {}", &id[..15])).fails(1, "unexpected_digest");
}

#[test]
fn gc_removes_what_is_past_any_limit() {
    let (world, snapshots) = with_three();
    for (limits, kept) in [
        ("", 3),
        ("--keep 2", 2),
        ("--older-than 36h", 1),
        ("--keep-bytes 1200", 2),
        ("--keep-bytes 1199", 1),
        ("--keep-bytes 0", 0),
        ("--keep 1 --older-than 7d", 1),
        ("--keep 9 --older-than 60h", 2),
    ] {
        let told = world.run(&format!("gc --dry-run {limits}")).ok();
        assert_eq!(paths(&told["removed"]), snapshots[kept..], "{limits}");
    }
    assert_eq!(listed(&world), snapshots);
    world.run("gc --keep 1").ok();
    assert_eq!(listed(&world), snapshots[..1]);
    super::verify(&world, &snapshots[0]).ok();
    assert!(names(&world.path(STORE).join("cache")).is_empty());
}

#[test]
fn unpacking_a_stored_snapshot_makes_it_young_again() {
    let (world, snapshots) = with_three();
    world.run_args(args!["pack", snapshots[2], "-o", "a.tar"]).ok();
    assert_eq!(world.run("unpack a.tar").ok()["reused"], true);
    world.run("gc --older-than 1h").ok();
    assert_eq!(listed(&world), snapshots[2..]);
}

#[test]
fn keep_bytes_counts_each_stored_file_once() {
    let world = World::new();
    world.write("src/a", [1; 1000]);
    let removed_over = |bytes: u32| {
        let told = world.run(&format!("gc --dry-run --keep-bytes {bytes}")).ok();
        told["removed"].as_array().unwrap().len()
    };
    // These differ in a write bit, which a stored file does not have.
    let (first, _) = store(&world, "src");
    world.sh("chmod u-w src/a; cp -p src/a src/b");
    let (second, _) = store(&world, "src");
    assert_eq!(["a", "b"].map(|name| super::inode(&second, name)), [super::inode(&first, "a"); 2]);
    assert_eq!([removed_over(999), removed_over(1000)], [2, 0]);
    // Alone in a store, the two equal files are two copies.
    world.run("gc --keep 0").ok();
    store(&world, "src");
    assert_eq!([removed_over(1999), removed_over(2000)], [1, 0]);
}

#[test]
fn list_shows_the_last_source_and_gc_forgets_it() {
    let world = World::new().with_sample();
    store(&world, "src");
    assert_eq!(world.run("list").ok()["snapshots"][0]["source"], json!(world.path("src")));
    world.sh("mv src $'odd\\n\\xff'; $STILLFRAME capture odd*");
    let line = world.sh("$STILLFRAME list");
    assert!(line.lines().count() == 1 && line.contains("/odd\\n"), "{line}");
    world.run("gc --keep 0").ok();
    assert!(names(&world.path(STORE).join("sources")).is_empty());
}

#[test]
fn a_shared_lock_keeps_a_snapshot_from_gc_and_rm() {
    let (world, snapshots) = with_three();
    let user = File::open(&snapshots[1]).unwrap();
    user.lock_shared().unwrap();
    for line in ["gc --keep 0 --dry-run", "gc --keep 0"] {
        let collected = world.run(line).ok();
        assert_eq!(
            (paths(&collected["in_use"]), &collected["kept"]),
            (snapshots[1..2].to_vec(), &json!(1))
        );
    }
    world.run_args(args!["rm", snapshots[1].file_name().unwrap()]).fails(3, "in_use");
    super::verify(&world, &snapshots[1]).ok();
}

#[test]
fn gc_takes_unreadable_snapshots_and_leaves_strangers() {
    let (world, snapshots) = with_three();
    tamper(&snapshots[0].join("manifest.json"), |path| write(path, "garbled"));
    world.write(format!("{STORE}/snapshots/notes/file"), "mine");
    assert_eq!(world.run("list").ok()["snapshots"][0]["digest"], json!(null));
    world.run("gc --keep 0").ok();
    assert_eq!(names(&world.path(STORE).join("snapshots")), ["notes"]);
}
