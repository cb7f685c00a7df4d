//! The store: what a second capture reuses, and what it must not.

mod crowd;
mod refreeze;
mod retention;
mod scale;
mod signers;
mod tags;
mod unshared;
mod users;

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::support::*;

const STORE: &str = "home/.local/share/stillframe";

/// Captures into the store, and gives the snapshot's folder and whether it was there.
#[track_caller]
fn store(world: &World, arguments: &str) -> (PathBuf, bool) {
    let captured = world.run(&format!("capture {arguments} --no-sync")).ok();
    (captured["path"].as_str().unwrap().into(), captured["reused"] == true)
}

fn verify(world: &World, snapshot: &Path) -> Outcome {
    world.run_args(args!["verify", snapshot])
}

fn inode(snapshot: &Path, path: &str) -> u64 {
    snapshot.join("tree").join(path).metadata().unwrap().ino()
}

/// The names of the sample's files that a capture opens, in the source or the store.
fn opened(world: &World) -> Vec<&'static str> {
    world.sh("strace -fo trace -e trace=openat,openat2 $STILLFRAME capture src --no-sync");
    let trace = world.read("trace");
    ["data.txt", "run"].into_iter().filter(|name| trace.contains(&format!("\"{name}\""))).collect()
}

#[test]
fn capture_needs_no_arguments_and_the_store_can_be_named() {
    let world = World::new().with_sample();
    for (prefix, flags, place) in [
        ("", "", STORE),
        ("XDG_DATA_HOME=$top/data", "", "data/stillframe"),
        ("XDG_DATA_HOME=$top/data STILLFRAME_STORE=../env", "", "env"),
        ("STILLFRAME_STORE=../env", "--store ../flag", "flag"),
    ] {
        let path =
            world.sh(&format!("top=$PWD; cd src; {prefix} $STILLFRAME capture --no-sync {flags}"));
        assert_eq!(Path::new(path.trim()).parent().unwrap(), world.path(place).join("snapshots"));
    }
}

#[test]
fn only_what_changed_is_opened_and_the_rest_is_shared() {
    let Some(world) = World::stamping().map(World::with_sample) else { return };
    assert_eq!(world.run("capture src --no-sync").ok()["evidence"], "stamps");
    if !has("strace") {
        return;
    }
    let (first, reused) = store(&world, "src");
    assert!(reused && opened(&world).is_empty());
    world.write("src/data.txt", "other");
    assert_eq!(opened(&world), ["data.txt"]);
    let (second, _) = store(&world, "src");
    assert_eq!(inode(&second, "bin/run"), inode(&first, "bin/run"));
    world.run_args(args!["rm", first]).ok();
    verify(&world, &second).ok();
}

#[test]
fn a_file_that_had_to_be_read_twice_is_not_cached() {
    let world = World::new();
    let Some(_mount) = Mounted::tmpfs(&world, "src", "1m").filter(|_| has("strace")) else {
        return;
    };
    world.write("src/data.txt", "hello");
    store(&world, "src");
    assert_eq!(opened(&world), ["data.txt"]);
}

#[test]
fn every_kind_of_change_gives_what_a_fresh_capture_gives() {
    let world = World::unprivileged().with_sample();
    store(&world, "src");
    let changes = [
        "cp -p data.txt ../old; printf HELLO > data.txt; touch -r ../old data.txt",
        "chmod 600 data.txt",
        "touch -d 2001-01-01 bin/run",
        "ln -sf data.txt latest",
        "mv bin moved",
        "mv data.txt x; mv moved data.txt; mv x moved",
        "mkdir -p new/empty; chmod 555 data.txt",
        "rm moved",
    ];
    for (n, change) in changes.into_iter().enumerate() {
        world.sh(&format!("cd src; {change}"));
        let (stored, reused) = store(&world, "src");
        let (fresh, _) = store(&world, &format!("src -o fresh{n}"));
        assert!(!reused, "{change}");
        assert_eq!(world.manifest(&stored), world.manifest(&fresh), "{change}");
        assert_eq!(listing(&stored.join("tree")), listing(&fresh.join("tree")), "{change}");
    }
    world.assert_no_staging();
}

#[test]
fn the_cache_excuses_no_limit_or_pin() {
    let world = World::new().with_sample();
    store(&world, "src");
    world.run("capture src --max-bytes 5").fails(4, "byte_limit");
    world.run("capture src --max-entries 2").fails(4, "entry_limit");
    world.run("capture src --max-path-bytes 6").fails(4, "path_limit");
    world.run("capture src --symlinks reject").fails(4, "symlink");
    world.run(&format!("capture src --expect {}", "0".repeat(64))).fails(1, "unexpected_digest");
}

#[test]
fn equal_files_of_another_source_are_shared_unless_damaged() {
    let world = World::new().with_sample();
    let (first, _) = store(&world, "src");
    tamper(&first.join("tree/data.txt"), |path| write(path, "HELLO"));
    world.sh("mkdir other; cp -a src other/inner");
    let (second, _) = store(&world, "other");
    assert_eq!(inode(&second, "inner/bin/run"), inode(&first, "bin/run"));
    verify(&world, &second).ok();
}

#[test]
fn a_cache_that_is_lost_or_garbled_costs_only_time() {
    let world = World::new().with_sample();
    let (snapshot, _) = store(&world, "src");
    for harm in [
        "rm -r cache",
        "truncate -s 50 cache/*",
        "sed -i s/data.txt/date.txt/ cache/*",
        "rm -r cache; touch cache",
    ] {
        world.sh(&format!("cd {STORE}; {harm}"));
        assert_eq!(store(&world, "src"), (snapshot.clone(), true), "{harm}");
    }
}

#[test]
fn a_stored_snapshot_that_was_touched_is_made_again() {
    let world = World::unprivileged().with_sample();
    let (snapshot, _) = store(&world, "src");
    for harm in [
        "chmod u+w tree/data.txt",
        "chmod u+w tree/data.txt; printf HELLO > tree/data.txt; chmod u-w tree/data.txt",
        "chmod u+w tree; cd tree; printf HELLO > x; touch -r data.txt x; chmod 444 x; mv -f x data.txt; chmod u-w .",
        "chmod u+w tree/bin; touch tree/bin/extra; chmod u-w tree/bin",
        "chmod u+w tree; rm tree/latest; chmod u-w tree",
        "chmod u+w manifest.json; echo > manifest.json",
        "chmod -R u+w .; rm -r tree",
    ] {
        world.sh(&format!("cd {}; {harm}", snapshot.display()));
        assert_eq!(store(&world, "src"), (snapshot.clone(), false), "{harm}");
        verify(&world, &snapshot).ok();
    }
    world.assert_no_staging();
}

#[test]
fn reread_replaces_a_snapshot_with_deeper_damage() {
    let world = World::new().with_sample();
    let (snapshot, _) = store(&world, "src");
    tamper(&snapshot.join("tree/data.txt"), |path| write(path, "HELLO"));
    verify(&world, &snapshot).fails(1, "differs").saying("--reread");
    let user = fs::File::open(&snapshot).unwrap();
    user.lock_shared().unwrap();
    assert_eq!(store(&world, "src --reread"), (snapshot.clone(), false));
    verify(&world, &snapshot).ok();
    world.run("gc").ok();
    assert_eq!(world.sh(&format!("cat {STORE}/snapshots/.stillframe-*/tree/data.txt")), "HELLO");
    user.unlock().unwrap();
    world.run("gc").ok();
    world.assert_no_staging();
}

#[test]
fn a_stored_file_whose_mtime_mode_or_owner_moved_is_never_passed_on() {
    let harms = ["touch -d 2001-01-01", "chmod u+s", "chmod g-r", "chown 1234"];
    for harm in harms.into_iter().filter(|harm| is_root() || !harm.starts_with("chown")) {
        // Each way in which a file of the first snapshot can get into the second.
        for next in [
            "$STILLFRAME capture src",
            "$STILLFRAME capture src --reread",
            "$STILLFRAME unpack a.tar",
            "touch src/bin/run; $STILLFRAME capture src",
            "cp -a src other; touch other/bin/run; $STILLFRAME capture other",
        ] {
            let world = World::new().with_sample();
            let (first, _) = store(&world, "src");
            let stat =
                |snapshot: &str| world.sh(&format!("stat -c '%a %u %y' {snapshot}/tree/data.txt"));
            let first = first.to_str().unwrap();
            let right = stat(first);
            world.sh(&format!("$STILLFRAME pack {first} -o a.tar; {harm} {first}/tree/data.txt"));
            assert_eq!(stat(world.sh(next).trim()), right, "{harm}; {next}");
            let after = world.sh("echo 1 > src/new; $STILLFRAME capture src --no-sync");
            assert_eq!(stat(after.trim()), right, "{harm}; {next}");
        }
    }
}

#[test]
fn a_store_that_rounds_mtimes_still_reuses_files() {
    let world = World::new().with_sample();
    let Some(_disk) = Mounted::image(&world, "disk", 8, "mkfs.ext4 -qF -I 128") else { return };
    set_mtime(&world.path("src/data.txt"), "2020-01-01 00:00:00.5");
    let (first, _) = store(&world, "src --store disk/store");
    assert_eq!(first.join("tree/data.txt").metadata().unwrap().mtime_nsec(), 0);
    assert_eq!(store(&world, "src --store disk/store"), (first.clone(), true));
    world.write("src/new", "");
    let (second, _) = store(&world, "src --store disk/store");
    assert_eq!(inode(&second, "data.txt"), inode(&first, "data.txt"));
    world.assert_no_staging();
}

#[test]
fn a_cached_file_may_be_open_for_writing_until_it_is_written() {
    let Some(world) = World::stamping().map(World::with_sample) else { return };
    let captured = world.run("capture src --no-sync").ok();
    let writer = fs::File::options().write(true).open(world.path("src/data.txt")).unwrap();
    assert_eq!(world.run("capture src --no-sync").ok()["id"], captured["id"]);
    for cold in ["-o out", "--reread"] {
        world.run(&format!("capture src {cold}")).fails(3, "open_for_writing");
    }
    let mtime = writer.metadata().unwrap().modified().unwrap();
    writer.write_all_at(b"J", 0).and_then(|()| writer.set_modified(mtime)).unwrap();
    world.run("capture src").fails(3, "open_for_writing").naming(&["data.txt"]);
}

#[test]
fn a_store_of_the_first_release_opens_and_lends_its_files() {
    let world = World::new();
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests/archives");
    let trust = format!("--signer {}/signer.pub", golden.display());
    let unpacked =
        world.run(&format!("unpack {}/snapshot.tar {trust} -o old", golden.display())).ok();
    let id = &unpacked["id"].as_str().unwrap()[7..];
    world.sh(&format!(
        "mkdir -p {STORE}/snapshots; mkdir -m 700 {STORE}/cache; cp -a old {STORE}/snapshots/{id}
        head -c 100 /dev/urandom > {STORE}/cache/{}",
        &id[..32]
    ));
    world.run(&format!("verify {id} {trust}")).ok();
    assert_eq!(
        world.run(&format!("unpack {}/snapshot.tar {trust}", golden.display())).ok()["reused"],
        true
    );
    world.sh(&format!(
        "rm {STORE}/cache/recent; $STILLFRAME materialize old run {trust}; touch run/new"
    ));
    let (new, _) = store(&world, "run");
    assert_ne!(world.sh(&format!("find {}/tree -type f -links +1", new.display())), "");
}

#[test]
fn gc_removes_what_killed_writers_left_at_once_even_in_a_store_with_no_snapshot() {
    World::new().sh("mkdir -p store/{cache,sources}; chmod 700 store/cache
        touch store/{cache,sources}/.stillframe-0123456789abcdef
        $STILLFRAME gc --store store; test -z \"$(find store -name '.stillframe-*')\"");
}
