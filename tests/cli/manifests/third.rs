//! Format 3, which keeps a directory's sticky bit.

use std::fs;

use super::{golden, replace, schema_judge};
use crate::support::*;

fn sticky() -> World {
    let world = World::new();
    world.sh("umask 022; mkdir -m 1777 src/tmp; mkdir -m 1555 src/closed; echo x > src/tmp/file");
    world.run("capture src -o snap --no-times").ok();
    world
}

#[test]
fn the_golden_manifest_is_written_alike_and_fits_its_schema() {
    let world = sticky();
    let text = fs::read_to_string(golden("snapshot-3/manifest.json")).unwrap();
    assert_eq!(world.read("snap/manifest.json"), text);
    let Some(is_valid) = schema_judge(&world, "manifest-3.schema.json") else { return };
    world.write("bad.json", text.replace("0644", "1644"));
    assert!(is_valid("snap/manifest.json") && !is_valid("bad.json"));
}

#[test]
fn a_sticky_directory_comes_back_sticky() {
    let world = sticky();
    world.sh("$STILLFRAME materialize snap made; $STILLFRAME pack snap -o - | $STILLFRAME unpack - -o got
        $STILLFRAME restore got restored
        mkdir untarred; $STILLFRAME materialize snap --tar - | tar -xpC untarred");
    for copy in ["made", "restored", "untarred"] {
        assert_eq!(world.sh(&format!("stat -c %a {copy}/tmp {copy}/closed")), "1777\n1555\n");
        world.run(&format!("verify snap --tree {copy}")).ok();
    }
    chmod(&world.path("made/tmp"), 0o777);
    for check in ["diff snap made", "verify snap --tree made"] {
        assert_eq!(world.run(check).fails(1, "differs").differences(), ["modified tmp mode"]);
    }
}

#[test]
fn an_undo_brings_a_sticky_directory_back() {
    let world = sticky();
    world.sh("mkdir -m 1770 src/mine");
    let restored = world.run("restore snap src").ok();
    assert_eq!(restored["unsaved"], serde_json::json!([]));
    world.run_args(["restore", restored["undo"].as_str().unwrap(), "src"]).ok();
    assert_eq!(world.sh("stat -c %a src/mine"), "1770\n");
}

#[test]
fn a_manifest_claims_format_three_exactly_when_it_needs_it() {
    let world = sticky();
    let text = world.read("snap/manifest.json");
    for (edited, reason) in [
        (text.replace("manifest/3", "manifest/2"), "must be stillframe-manifest/3"),
        (text.replace(r#""mode":"1"#, r#""mode":"0"#), "must be stillframe-manifest/1"),
        (text.replace("0644", "1644"), "do not fit"),
    ] {
        replace(&world, "manifest.json", edited);
        world.run("verify snap").fails(2, "invalid_manifest").saying(reason);
    }
}

#[test]
fn a_contract_lists_no_sticky_bit() {
    let world = World::new();
    world.run("run src --contract c.json --update -- mkdir -m 1777 tmp").ok();
    assert!(world.read("c.json").contains(r#""mode":"0777""#));
}
