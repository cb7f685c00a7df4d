//! `scan`: capture's manifest and checks, without the copy.

use std::fs;

use crate::support::*;

#[test]
fn a_scan_is_the_manifest_of_a_capture_without_times() {
    let world = World::new().with_sample();
    for (out, flags) in [("a", ""), ("b", "bin --hash blake3"), ("c", "--exclude *.txt")] {
        let captured =
            world.run(&format!("capture src {flags} -o {out} --no-times --no-sync")).ok();
        let scanned = world.run(&format!("scan src {flags} -o scan.json")).ok();
        assert_eq!(world.read("scan.json"), world.read(format!("{out}/manifest.json")));
        for key in ["digest", "files", "directories", "symlinks", "bytes", "warnings"] {
            assert!(!scanned[key].is_null() && scanned[key] == captured[key], "{key}");
        }
    }
    world.assert_no_staging();
}

#[test]
fn stdout_holds_the_manifest_alone() {
    let world = World::new().with_sample();
    world.run("scan src -o scan.json").ok();
    assert_eq!(world.stillframe(["scan", "src"]).succeeds(), world.read("scan.json"));
    world.run("scan src").fails(2, "usage");
}

#[test]
fn an_output_inside_the_tree_must_be_left_out() {
    let world = World::new().with_sample();
    let plain = world.run("scan src -o scan.json").ok();
    world
        .run("scan src -o src/m.json")
        .fails(4, "output_inside_source")
        .saying("--exclude /m.json");
    world.assert_nothing_at("src/m.json");
    for _ in 0..2 {
        let inside = world.run("scan src -o src/m.json --exclude /m.json").ok();
        assert_eq!(inside["digest"], plain["digest"]);
    }
}

#[test]
fn a_failed_scan_leaves_the_old_manifest() {
    let world = World::new().with_sample();
    world.write("scan.json", "old");
    world.run("scan src -o scan.json --max-bytes 3").fails(4, "byte_limit");
    let _writer = fs::OpenOptions::new().append(true).open(world.path("src/data.txt")).unwrap();
    world.run("scan src -o scan.json").fails(3, "open_for_writing").naming(&["data.txt"]);
    assert_eq!(world.read("scan.json"), "old");
    assert_eq!(world.run("scan src -o scan.json --allow-writers").ok()["evidence"], "reread");
}
