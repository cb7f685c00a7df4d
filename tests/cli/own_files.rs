//! Keys, signatures, lists of signers and the store's own files, with anything in their
//! place. Each run has a cap on its memory.

use std::fs;

use crate::support::*;

const STORE: &str = "home/.local/share/stillframe";

/// Commands that put something else at `$f`. The large files are sparse.
const IMPOSTORS: [&str; 8] = [
    "mkfifo $f",
    "mkdir $f",
    "ln -s /dev/zero $f",
    "ln -s nowhere $f",
    "touch $f",
    "truncate -s 1M $f",
    "truncate -s 1G $f",
    "truncate -s 1T $f",
];

/// Calls `test` with each impostor in the place of every file that `glob` matches.
fn with_each_impostor(world: &World, glob: &str, mut test: impl FnMut(&str)) {
    for make in IMPOSTORS {
        world.sh(&format!("for f in {glob}; do [ -e $f -o -L $f ]; rm -rf $f; {make}; done"));
        test(make);
    }
}

fn run(world: &World, line: &str) -> Outcome {
    brief(capped(world, line).outcome())
}

fn stored() -> World {
    let world = World::new().with_sample();
    world.run("capture src --tag t --no-sync").ok();
    world
}

#[test]
fn anything_in_the_place_of_the_own_key_or_list_is_refused() {
    let world = stored();
    for (file, line) in [("key", "key"), ("allowed_signers", "verify t")] {
        with_each_impostor(&world, &format!("home/.config/stillframe/{file}"), |make| {
            assert!(matches!(run(&world, line).status, Some(1 | 2)), "{make}");
        });
    }
}

#[test]
fn the_largest_key_files_and_lists_take_little_memory() {
    let world = stored();
    let text = [&b"x "[..], &b"\xff".repeat(1 << 20), &b"x".repeat(14 << 20)].concat();
    world.write("big", text);
    run(&world, "verify t --signer big").fails(2, "invalid_key");
    run(&world, "key --key big").fails(2, "invalid_key");
    run(&world, "verify t --allowed-signers big").fails(1, "unknown_signer");
}

#[test]
fn a_list_cannot_ask_for_endless_runs_of_ssh_keygen() {
    let world = stored();
    let key = world.sh("$STILLFRAME key");
    let names: Vec<_> = (0..10_000).map(|number| format!("n{number}")).collect();
    world.write("list", format!("{} namespaces=\"git\" {key}", names.join(",")));
    chmod(&world.write("bin/ssh-keygen", "#!/bin/sh\necho >> runs; exit 1\n"), 0o755);
    let mut command = world.stillframe("verify t --allowed-signers list --json".split(' '));
    brief(command.env("PATH", world.path("bin")).outcome()).fails(2, "invalid_key");
    assert_eq!(world.read("runs").len(), 256);
}

#[test]
fn a_signature_is_not_quoted_at_length() {
    let world = World::new().with_sample();
    world.capture();
    world.sh("chmod u+w snap; rm -f snap/manifest.json.sig
        ssh-keygen -q -Y sign -f home/.config/stillframe/key -n $(printf %040000d 0) snap/manifest.json");
    run(&world, "verify snap").fails(1, "bad_signature").saying("was made for");
}

#[test]
fn anything_in_the_place_of_a_tag_is_reported_and_can_be_deleted() {
    let world = stored();
    with_each_impostor(&world, &format!("{STORE}/tags/t"), |_| {
        run(&world, "verify t").fails(2, "invalid_tag").saying("tag --delete t");
        run(&world, "gc --keep 0").fails(2, "invalid_tag");
        run(&world, "tag --delete t").ok();
        run(&world, "capture src --tag t --no-sync").ok();
    });
}

#[test]
fn anything_in_the_place_of_a_source_is_a_missing_one() {
    let world = stored();
    let is_missing = |make: &str| {
        assert!(run(&world, "list").ok()["snapshots"][0]["source"].is_null(), "{make}");
    };
    with_each_impostor(&world, &format!("{STORE}/sources/*"), is_missing);
    for make in ["head -c 15M /dev/zero", "yes / | tr '\\n' '\\0'", "yes / | tr -d '\\n'"] {
        world.sh(&format!(
            "f=$(echo {STORE}/sources/*); rm $f; head -c 15M <({make}) > $f; printf '\\0' >> $f"
        ));
        is_missing(make);
    }
    run(&world, "capture src --no-sync").ok();
    assert_eq!(
        run(&world, "list").ok()["snapshots"][0]["source"],
        world.path("src").to_str().unwrap()
    );
}

#[test]
fn anything_in_the_place_of_a_workspace_record_is_a_missing_one() {
    let Some(world) = has("bwrap").then(stored) else { return };
    world.run("exec t work -- /bin/true").ok();
    // The claim would let a reset mend a damaged record.
    let record = world.sh(&format!("rm {STORE}/workspaces/*.claim; echo {STORE}/workspaces/*"));
    with_each_impostor(&world, record.trim(), |_| {
        run(&world, "exec t work --reset -- /bin/true").fails(125, "not_a_workspace");
        run(&world, "gc --keep 1").ok();
        world.sh(&format!("rm -rf {0}; touch {0}", record.trim()));
    });
}

#[test]
fn anything_in_the_place_of_a_cache_is_a_missing_one() {
    let Some(world) = World::stamping().map(World::with_sample) else { return };
    let id = world.run("capture src --tag t --no-sync").ok()["id"].take();
    world.run("restore t work").ok();
    assert_eq!(names(&world.path(STORE).join("cache")).len(), 4);
    with_each_impostor(&world, &format!("{STORE}/cache/*"), |make| {
        if make.contains("1G") {
            return;
        }
        assert_eq!(run(&world, "capture src --no-sync").ok()["id"], id, "{make}");
        world.write("work/data.txt", "HELLO");
        run(&world, "diff t work").fails(1, "differs");
        run(&world, "restore t work --discard").ok();
        assert_eq!(world.read("work/data.txt"), "hello");
    });
}

#[test]
fn a_large_sparse_cache_is_a_missing_one() {
    let world = stored();
    world.run("restore t work").ok();
    for line in ["capture src --no-sync", "restore t work --discard"] {
        world.sh(&format!("truncate -s 1G {STORE}/cache/*"));
        run(&world, line).ok();
    }
}

/// The checksum stops chance damage. This forges it, to reach the decoders behind it.
#[test]
fn a_cache_with_a_good_checksum_and_bad_contents_causes_no_crash() {
    let Some(world) = World::stamping().map(World::with_sample) else { return };
    world.run("capture src --tag t --no-sync").ok();
    world.run("restore t work").ok();
    let cache = world.path(STORE).join("cache");
    let read = |name: String| (cache.join(&name), fs::read(cache.join(name)).unwrap());
    let files: Vec<_> =
        names(&cache).into_iter().filter(|name| name != "recent").map(read).collect();
    for seed in 0..16 {
        let mut random = fastrand::Rng::with_seed(seed);
        for (path, bytes) in &files {
            let mut body = bytes[..bytes.len() - 8 - blake3::OUT_LEN].to_vec();
            let at = random.usize(..=body.len());
            match seed % 4 {
                0 => body.truncate(at),
                1 => body.iter_mut().skip(at).take(8).for_each(|byte| *byte = 0xff),
                2 => body.iter_mut().skip(at).take(4).for_each(|byte| *byte = 0x7f),
                _ => body.iter_mut().skip(at).take(1).for_each(|byte| *byte = random.u8(..)),
            }
            let length = (body.len() as u64).to_le_bytes();
            write(path, [&body[..], &length, blake3::hash(&body).as_bytes()].concat());
        }
        for line in ["capture src --no-sync", "restore t work --discard"] {
            assert!(run(&world, line).status.is_some(), "seed {seed}: {line}");
        }
    }
}
