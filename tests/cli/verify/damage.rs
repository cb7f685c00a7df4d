//! What `verify` says of a damaged snapshot.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

fn store(world: &World, arguments: &str) -> (PathBuf, Value) {
    let mut captured = world.run(&format!("capture {arguments} --no-sync")).ok();
    (captured["path"].as_str().unwrap().into(), captured["id"].take())
}

fn spoil(snapshot: &Path, path: impl AsRef<Path>) {
    tamper(&snapshot.join("tree").join(path), |path| write(path, "spoilt"));
}

#[test]
fn the_snapshots_that_share_a_damaged_inode_are_named_and_no_others() {
    let world = World::new().with_sample();
    world.sh("cp -a src moved; mv moved/data.txt moved/bin/renamed
        cp -a src without; rm without/data.txt; cp -a src twin; echo more > twin/more");
    let (damaged, _) = store(&world, "src --tag t");
    let (twin, twin_id) = store(&world, "twin --tag suite/twin");
    let (moved, moved_id) = store(&world, "moved");
    store(&world, "without");
    store(&world, "twin --no-share");
    spoil(&damaged, "data.txt");

    let outcome = world.run("verify t").fails(1, "differs").naming(&["data.txt"]);
    let mut expected = [
        json!({"id": twin_id, "path": twin, "tags": ["suite/twin"], "files": ["data.txt"]}),
        json!({"id": moved_id, "path": moved, "tags": [], "files": ["bin/renamed"]}),
    ];
    expected.sort_by_key(|other| other["id"].to_string());
    assert_eq!(outcome.json["shared_with"], json!(expected));
    let text = world.sh("$STILLFRAME verify t 2>&1 || true");
    for words in [twin.to_str().unwrap(), "(suite/twin)", moved.to_str().unwrap()] {
        assert!(text.contains(words), "{text}");
    }

    // The rest of the advice: each snapshot is mended by a capture of its own.
    outcome.saying("--reread");
    for (root, snapshot) in [("src", &damaged), ("twin", &twin), ("moved", &moved)] {
        world.run_args(args!["verify", snapshot]).fails(1, "differs");
        store(&world, &format!("{root} --reread"));
        world.run_args(args!["verify", snapshot]).ok();
    }
}

#[test]
fn a_file_that_was_replaced_is_shared_with_nobody() {
    let world = World::new().with_sample();
    let (snapshot, _) = store(&world, "src --tag t");
    world.write("src/more", "more");
    store(&world, "src");
    tamper(&snapshot.join("tree/data.txt"), |path| {
        fs::remove_file(path).unwrap();
        write(path, "HELLO");
    });
    assert!(world.run("verify t").fails(1, "differs").json.get("shared_with").is_none());
}

#[test]
fn the_intact_files_of_a_damaged_snapshot_can_be_delivered() {
    let world = World::new().with_sample();
    world.capture();
    spoil(&world.path("snap"), "data.txt");
    world.run("verify snap").fails(1, "differs").saying("materialize --only");
    world.run("materialize snap intact --only bin").ok();
    assert_eq!(world.read("intact/bin/run"), world.read("src/bin/run"));
}
