//! One id under several signatures: everyone gets what they asked for, and keeps it.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{STORE, inode, store, verify};
use crate::support::*;

fn with_keys() -> World {
    let world = World::unprivileged().with_sample();
    world.sh("for key in one two; do ssh-keygen -qt ed25519 -N '' -f $key; done");
    world
}

fn id_of(snapshot: &Path) -> &str {
    &snapshot.file_name().unwrap().to_str().unwrap()[..64]
}

/// By path, by id, after `cp -a`, after `pack` by id, and for `ssh-keygen`.
#[track_caller]
fn assert_signed_by(world: &World, snapshot: &Path, key: &str) {
    let (id, path) = (id_of(snapshot), snapshot.display());
    world.sh(&format!(
        "copy=$(mktemp -dp .); cp -a {path} $copy/a
        $STILLFRAME pack {id} --signer {key}.pub -o $copy/b.tar
        $STILLFRAME unpack $copy/b.tar --signer {key}.pub -o $copy/b
        for it in {path} {id} $copy/a; do $STILLFRAME verify $it --signer {key}.pub; done
        echo me $(cat {key}.pub) > $copy/signers
        ssh-keygen -Y verify -f $copy/signers -I me -n stillframe -s {path}/manifest.json.sig \\
            < {path}/manifest.json"
    ));
}

#[test]
fn each_capture_gets_its_signature_and_disturbs_no_other() {
    let world = with_keys();
    let (snapshot, _) = store(&world, "src --unsigned");
    assert_eq!(store(&world, "src"), (snapshot.clone(), true));
    verify(&world, &snapshot).ok();

    let (other, reused) = store(&world, "src --key one");
    assert!(reused && other != snapshot);
    assert_eq!(inode(&other, "data.txt"), inode(&snapshot, "data.txt"));
    let unsigned = world.run("capture src --unsigned").ok();
    let bare = PathBuf::from(unsigned["path"].as_str().unwrap());
    assert!(unsigned["signer"].is_null() && !bare.join("manifest.json.sig").exists());

    verify(&world, &snapshot).ok();
    world.run_args(["verify", id_of(&snapshot)]).ok();
    assert_signed_by(&world, &other, "one");
    for name in [bare.to_str().unwrap(), id_of(&bare)] {
        world.run(&format!("verify {name} --allow-unsigned --signer two.pub")).ok();
    }
    verify(&world, &other).fails(1, "unknown_signer");
    world.run(&format!("verify {} --signer two.pub", id_of(&other))).fails(1, "unknown_signer");
    for (flags, folder) in [("", &snapshot), ("--key one", &other), ("--unsigned", &bare)] {
        assert_eq!(store(&world, &format!("src {flags}")), (folder.clone(), true));
        assert!(is_frozen_tree(folder));
    }
    world.assert_no_staging();
}

#[test]
fn an_unsigned_snapshot_gains_no_signature_that_its_owner_would_refuse() {
    let world = with_keys();
    let (bare, _) = store(&world, "src --unsigned");
    let (signed, _) = store(&world, "src --key one");
    world.run_args(args!["verify", bare, "--allow-unsigned"]).ok();
    assert_signed_by(&world, &signed, "one");
}

#[test]
fn unpack_adds_its_signature_and_displaces_none() {
    let world = with_keys();
    let (first, _) = store(&world, "src --key one");
    store(&world, "src --key two -o snap");
    world.run("pack snap --signer two.pub -o a.tar").ok();
    let unpacked = world.run("unpack a.tar --signer two.pub").ok();
    assert_signed_by(&world, Path::new(unpacked["path"].as_str().unwrap()), "two");
    assert_signed_by(&world, &first, "one");
}

#[test]
fn replacing_a_damaged_snapshot_keeps_every_signature() {
    for repair in ["--key one", "--key two", "--unsigned", ""] {
        let world = with_keys();
        let [one, two] = ["one", "two"].map(|key| store(&world, &format!("src --key {key}")).0);
        tamper(&one.join("tree/data.txt"), |path| write(path, "HELLO"));
        assert!(!store(&world, &format!("src --reread {repair}")).1, "{repair}");
        assert_signed_by(&world, &one, "one");
        assert_signed_by(&world, &two, "two");
        world.assert_no_staging();
    }
}

#[test]
fn a_damaged_signature_is_replaced() {
    let world = with_keys();
    for key in ["one", "two"] {
        let (snapshot, _) = store(&world, &format!("src --key {key}"));
        tamper(&snapshot.join("manifest.json.sig"), |path| write(path, "garbled"));
        assert_eq!(store(&world, &format!("src --key {key}")).0, snapshot);
        assert_signed_by(&world, &snapshot, key);
    }
}

#[test]
fn the_folders_of_an_id_are_listed_kept_and_removed_as_one() {
    let world = with_keys();
    let folders = || names(&world.path(STORE).join("snapshots")).len();
    let both = || ["one", "two"].map(|key| store(&world, &format!("src --key {key}")).0);
    let [one, two] = both();
    set_mtime(&one, "9 days ago");
    assert_eq!(world.run("list").ok()["snapshots"].as_array().unwrap().len(), 1);
    assert_eq!(world.run("gc --keep 1 --older-than 1d --keep-bytes 23").ok()["kept"], 1);
    let user = File::open(&two).unwrap();
    user.lock_shared().unwrap();
    world.run("gc --keep 0").ok();
    world.run_args(["rm", id_of(&one)]).fails(3, "in_use");
    assert_eq!(folders(), 2);
    drop(user);

    world.run_args(args!["rm", one]).ok();
    assert_signed_by(&world, &two, "two");
    for removal in [format!("rm {}", &id_of(&one)[..8]), "gc --keep 0".to_owned()] {
        both();
        world.run(&removal).ok();
        assert_eq!(folders(), 0);
    }
}
