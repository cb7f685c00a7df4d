//! `--no-share`: no file of the snapshot has a second name, whatever is stored before or after.

use std::fs;
use std::path::{Path, PathBuf};

use super::{inode, store, verify};
use crate::support::*;

#[track_caller]
fn assert_unshared(world: &World, snapshot: &Path) {
    verify(world, snapshot).ok();
    let linked =
        world.command("find").arg(snapshot).args(["-type", "f", "-links", "+1"]).succeeds();
    assert_eq!(linked, "");
}

fn path_of(result: &serde_json::Value) -> PathBuf {
    result["path"].as_str().unwrap().into()
}

#[test]
fn it_takes_no_file_from_an_earlier_snapshot() {
    let world = World::new().with_sample();
    world.sh("cp -a src twin; echo more > twin/more");
    store(&world, "src");
    world.write("src/new", "new");
    // The first has a cache to resume from, and the second has only equal files to find.
    for root in ["src", "twin"] {
        assert_unshared(&world, &store(&world, &format!("{root} --no-share")).0);
    }
}

#[test]
fn it_gives_no_file_to_a_later_capture_unpack_or_undo() {
    let world = World::new().with_sample();
    let (snapshot, _) = store(&world, "src --no-share --tag t");
    for script in [
        "$STILLFRAME restore t work; echo edit > work/data.txt; $STILLFRAME restore t work",
        "echo 1 > src/new; $STILLFRAME capture src",
        "cp -a src twin; echo 2 > twin/new; $STILLFRAME capture twin",
        "echo 3 > src/new; $STILLFRAME capture src -o out; $STILLFRAME pack out -o - | $STILLFRAME unpack -",
    ] {
        // With no other snapshot there, this one is all that could be shared with.
        world.sh(&format!("$STILLFRAME gc --keep 0; {script}"));
        assert_eq!(world.run("list").ok()["snapshots"].as_array().unwrap().len(), 2, "{script}");
        assert_unshared(&world, &snapshot);
    }
}

#[test]
fn a_snapshot_that_is_stored_shared_gets_a_copy_which_its_id_and_tags_open() {
    let world = World::new().with_sample();
    world.sh("ssh-keygen -qt ed25519 -N '' -f other");
    let (shared, _) = store(&world, "src --tag t");
    let (unshared, reused) = store(&world, "src --no-share");
    assert!(!reused && inode(&shared, "data.txt") != inode(&unshared, "data.txt"));
    for flags in ["--no-share", ""] {
        assert_eq!(store(&world, &format!("src {flags}")), (unshared.clone(), true));
    }
    store(&world, "src --key other");
    assert_unshared(&world, &unshared);
    verify(&world, &shared).ok();
    assert_eq!(path_of(&world.run("verify t").ok()), unshared);

    // The sample has 23 bytes, and now there are two copies of them.
    world.run("tag --delete t").ok();
    assert_eq!(world.run("gc --keep-bytes 46").ok()["kept"], 1);
    assert_eq!(world.run("gc --keep-bytes 45").ok()["kept"], 0);
    assert!(!shared.exists() && !unshared.exists());
}

#[test]
fn a_repair_links_nothing_in_either_direction() {
    for flags in ["--no-share", ""] {
        let world = World::new().with_sample();
        let (shared, _) = store(&world, "src");
        let (unshared, _) = store(&world, "src --no-share");
        for damaged in [&[&unshared][..], &[&shared, &unshared]] {
            for snapshot in damaged {
                tamper(&snapshot.join("tree/data.txt"), |path| write(path, "HELLO"));
            }
            store(&world, &format!("src --reread {flags}"));
            assert_unshared(&world, &unshared);
            verify(&world, &shared).ok();
            world.assert_no_staging();
        }
    }
}

#[test]
fn a_link_that_someone_else_made_is_broken_by_the_next_capture() {
    let world = World::new().with_sample();
    let (snapshot, _) = store(&world, "src --no-share");
    fs::hard_link(snapshot.join("tree/data.txt"), world.path("link")).unwrap();
    assert_eq!(store(&world, "src --no-share"), (snapshot.clone(), false));
    assert_unshared(&world, &snapshot);
}

#[test]
fn it_holds_for_every_task_and_its_hidden_files() {
    let world = World::new().with_sample();
    world.write("oracles/test", "hidden");
    world.write(
        "tasks.yaml",
        "- id: a
  repo: src
  sandbox_assets: [data.txt]
  stillframe: {hidden: [{from: oracles, source: test, target: a}]}
- id: b
  repo: src
  sandbox_assets: [data.txt, bin]
  stillframe: {hidden: [{from: oracles, source: test, target: b}]}
",
    );
    world.run("capture --tasks tasks.yaml --tag {task} --no-sync").ok();
    world.run("capture --tasks tasks.yaml --tag {task} --no-sync --no-share").ok();
    for tag in ["a", "b", "a.hidden", "b.hidden"] {
        assert_unshared(&world, &path_of(&world.run_args(["verify", tag]).ok()));
    }
}

#[test]
fn outside_a_store_it_warns_that_it_cannot_bind_later_jobs() {
    let world = World::new().with_sample();
    let captured = world.run("capture src -o snap --no-share --no-sync").ok();
    assert!(captured["warnings"][0].as_str().unwrap().contains("only in a store"));
}
