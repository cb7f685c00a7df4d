//! `pack --base`, and the `unpack` of what it writes.

mod random;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tar::EntryType;

use crate::archives::{member, members, unpack_members};
use crate::support::*;

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/delta-1");

/// The snapshots `old` and `new`, and their delta as `a.tar`. The store is empty.
fn changed() -> World {
    let world = World::new().with_sample();
    world.sh("cd src; seq 100 > moves; seq 200 > chmod; seq 300 > goes
        $STILLFRAME capture . -o ../old --no-sync
        mv moves bin/moved; chmod +x chmod; rm goes; echo edited > data.txt; mkdir empty
        $STILLFRAME capture . -o ../new --no-sync");
    world.run("pack new --base old -o a.tar").ok();
    world
}

/// Puts `old` into the store, and returns its folder there.
fn store_old(world: &World) -> PathBuf {
    world.sh("$STILLFRAME pack old -o - | $STILLFRAME unpack -").trim().into()
}

fn path_of(result: &Value) -> PathBuf {
    result["path"].as_str().unwrap().into()
}

fn shares(old: &Path, from: &str, new: &Path, to: &str) -> bool {
    let inode = |snapshot: &Path, path| snapshot.join("tree").join(path).metadata().unwrap().ino();
    inode(old, from) == inode(new, to)
}

#[test]
fn only_new_content_is_sent_and_the_store_shares_the_rest() {
    let world = changed();
    assert_eq!(
        world.sh("tar -tf a.tar | xargs"),
        "delta.json manifest.json.delta manifest.json.sig tree/ tree/data.txt\n"
    );
    let (old, base) = (store_old(&world), world.run("verify old").ok()["id"].take());
    let packed = world.run("pack new --base old -o b.tar.zst").ok();
    assert_eq!(packed["delta"], json!({"base": base, "files": 1, "bytes": 7}));
    let unpacked = world.run("unpack b.tar.zst --tag suite/t1").ok();
    assert_eq!([&unpacked["id"], &unpacked["base"]], [&packed["id"], &base]);
    let new = path_of(&unpacked);
    assert_eq!(listing(&new.join("tree")), listing(&world.path("new/tree")));
    assert!(shares(&old, "bin/run", &new, "bin/run") && shares(&old, "moves", &new, "bin/moved"));
    assert!(!shares(&old, "chmod", &new, "chmod"));
    assert_eq!(world.run("unpack a.tar").ok()["reused"], true);
    world.run(&format!("rm {}", base.as_str().unwrap())).ok();
    world.run("verify suite/t1").ok();
}

#[test]
fn a_snapshot_outside_the_store_gets_copies() {
    let world = changed();
    let old = world.sh("$STILLFRAME pack old -o - | $STILLFRAME unpack - --store other");
    world.run("unpack a.tar -o out --store other").ok();
    world.run("verify out").ok();
    assert_eq!(world.read("out/manifest.json"), world.read("new/manifest.json"));
    assert!(!shares(Path::new(old.trim()), "bin/run", &world.path("out"), "bin/run"));
}

#[test]
fn a_base_is_not_linked_if_it_is_unshared_or_was_touched() {
    let world = World::new().with_sample();
    let unshared = path_of(&world.run("capture src --no-share --no-sync --tag old").ok());
    world.sh("$STILLFRAME pack old -o old.tar; touch src/added
        $STILLFRAME capture src -o new --no-sync; $STILLFRAME pack new --base old -o a.tar");
    assert!(!shares(&unshared, "bin/run", &path_of(&world.run("unpack a.tar").ok()), "bin/run"));

    let old = path_of(&world.run("unpack old.tar --store other").ok());
    set_mtime(&old.join("tree/bin/run"), "@5");
    let new = path_of(&world.run("unpack a.tar --store other").ok());
    assert_eq!(listing(&new.join("tree")), listing(&world.path("new/tree")));
}

#[test]
fn without_the_base_its_id_is_named() {
    let world = changed();
    let base = world.run("verify old").ok()["id"].take();
    for flags in ["", "-o made/out"] {
        let outcome = world.run(&format!("unpack a.tar {flags}"));
        outcome.fails(2, "not_found").saying(base.as_str().unwrap());
    }
    world.assert_nothing_at("made");
}

#[test]
fn damage_in_the_base_is_not_passed_on() {
    let world = changed();
    let old = store_old(&world);
    // One file would be linked, and the other copied.
    for name in ["moves", "chmod"] {
        let (path, intact) = (old.join("tree").join(name), world.read(format!("old/tree/{name}")));
        tamper(&path, |path| write(path, intact.replace('1', "2")));
        for flags in ["", "-o made/out"] {
            let outcome = world.run(&format!("unpack a.tar {flags}"));
            outcome.fails(1, "differs").naming(&[name]).saying("whole archive");
        }
        tamper(&path, |path| write(path, intact));
    }
    tamper(&old.join("manifest.json"), |path| write(path, world.read("new/manifest.json")));
    world.run("unpack a.tar").fails(1, "unexpected_digest");
    assert_eq!(names(old.parent().unwrap()).len(), 1);
    world.assert_nothing_at("made");
}

#[test]
fn a_delta_is_judged_as_a_whole_archive_is() {
    let world = changed();
    store_old(&world);
    let edited = |index: usize, from: &str, to: &str| {
        let mut all = members(&world);
        let (name, text) = (all[index].0.path().unwrap().into_owned(), all[index].1.clone());
        let text = String::from_utf8(text).unwrap();
        assert!(text.contains(from), "{from} is not in {text}");
        let text = text.replacen(from, to, 1);
        all[index] = member(EntryType::Regular, name.to_str().unwrap(), text.as_bytes());
        unpack_members(&world, all)
    };
    edited(0, "delta/1\"", "delta/2\",\"new\":1").fails(2, "unsupported_version");
    edited(0, "sha256:", "md5:").fails(2, "invalid_archive").saying("delta.json");
    edited(1, "0 ", "0 99").fails(2, "invalid_archive").saying("manifest.json.delta");
    edited(1, "empty", "emptz").fails(1, "bad_signature");
    edited(4, "edited", "forged").fails(2, "invalid_archive").saying("other content");
    let mut lacking = members(&world);
    lacking.pop();
    unpack_members(&world, lacking).fails(2, "invalid_archive").saying("lacks \"data.txt\"");
    world.run("unpack a.tar --max-entries 3").fails(4, "entry_limit");
    world.run(&format!("unpack a.tar --signer {GOLDEN}/signer.pub")).fails(1, "unknown_signer");

    // Steps that copy the base's last entry again and again.
    let text = world.read("old/manifest.json");
    let end = text.rfind(",\n").unwrap() + 2;
    let row = end - text[..end - 2].rfind('\n').unwrap() - 1;
    let steps = format!("0 {end} 0\n{}", format!("-{row} {row} 0\n").repeat(1 << 20));
    let header = members(&world).remove(0);
    let steps = member(EntryType::Regular, "manifest.json.delta", steps.as_bytes());
    unpack_members(&world, vec![header, steps]).fails(2, "invalid_manifest").saying("repeated");
    world.assert_nothing_at("made");
}

#[test]
fn an_image_of_a_delta_has_one_layer_and_survives_a_copy() {
    let world = changed();
    let id = world.run("pack new --base old --oci images:v2").ok()["id"].take();
    assert_eq!(names(&world.path("images/blobs/sha256")).len(), 3);
    world.run("unpack --oci images:v2").fails(2, "not_found").saying("is a delta");
    store_old(&world);
    if has("skopeo") {
        world.sh("skopeo copy -q oci:images:v2 oci:pulled:v2");
        assert_eq!(world.run("unpack --oci pulled:v2").ok()["id"], id);
    }
}

#[test]
fn the_manifest_costs_little_after_an_edit_a_move_or_a_fresh_clone() {
    let world = World::new();
    world.sh("mkdir src/d; cd src/d; seq 300 | split -l1 -a3");
    world.capture();
    let whole = world.read("snap/manifest.json").len();
    for (name, change, most) in [
        ("edit", "echo more >> src/d/xaba", whole / 100),
        ("move", "mv src/d src/e", whole / 6),
        ("clone", "touch src/e/*; mv src/e src/d", whole / 6),
    ] {
        let sent = world.sh(&format!(
            "{change}; $STILLFRAME capture src -o {name} --no-sync > /dev/null
            $STILLFRAME pack {name} --base snap -o - | tar -xO manifest.json.delta"
        ));
        assert!(sent.len() < most, "{name}: {} of {whole}", sent.len());
    }
}

#[test]
fn the_golden_delta_is_read_and_written_alike() {
    let world = World::new();
    let run = |line: &str| world.run(&format!("{line} --signer {GOLDEN}/signer.pub")).ok();
    run(&format!("unpack {GOLDEN}/base.tar --tag old"));
    run(&format!("unpack {GOLDEN}/delta.tar -o new"));
    assert_eq!(world.sh("cat new/tree/{data.txt,bin/moved}"), "edited\nmoves\n");
    run("pack new --base old -o again.tar");
    let golden = fs::read(Path::new(GOLDEN).join("delta.tar")).unwrap();
    assert!(fs::read(world.path("again.tar")).unwrap() == golden);
}
