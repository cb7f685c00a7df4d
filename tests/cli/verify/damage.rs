//! What `verify` says of a damaged snapshot. Each test runs the very command that it is given.

use std::fs;
use std::os::unix::ffi::OsStrExt;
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

/// Runs the hint's command, which starts with `program`, and returns the folder that it made.
#[track_caller]
fn follow(world: &World, outcome: &Outcome, program: &str) -> PathBuf {
    let hint = outcome.json["error"]["hint"].as_str().unwrap();
    let command = hint.lines().last().unwrap().trim();
    assert!(command.starts_with(program) && !command.contains(char::is_control), "{hint}");
    world.sh(&format!("stillframe() {{ $STILLFRAME \"$@\"; }}; {command}"));
    world.path(names(&world.path("")).iter().find(|name| name.starts_with("intact-")).unwrap())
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
fn the_advice_delivers_every_intact_file_and_no_other() {
    // With many neighbours, the parts are too many to name on one line.
    for (neighbours, program) in [(2, "stillframe materialize"), (100, "mkdir")] {
        let world = World::unprivileged().with_sample();
        let odd = ["deps/-it's *", "deps/a\n\u{1b}\\n`é"].map(PathBuf::from);
        let not_utf8 = Path::new(std::ffi::OsStr::from_bytes(b"deps/\xff"));
        for name in odd.iter().map(PathBuf::as_path).chain([not_utf8]) {
            world.write(Path::new("src").join(name).join("bad"), "good");
            world.write(Path::new("src").join(name).join("good"), "good");
        }
        for name in ["gone", "shut/in", "loose/in", "swapped/in", "other/gone", "-it's x/bad"] {
            world.write(format!("src/deps/{name}"), name);
        }
        (0..neighbours).for_each(|number| drop(world.write(format!("src/deps/{number}"), "x")));
        world.sh("ssh-keygen -qt ed25519 -N '' -f key");
        let (snapshot, _) = store(&world, "src . --mount deps --key key --tag t");
        let mut expected = listing(&world.path("src"));
        for name in odd.iter().map(PathBuf::as_path).chain([not_utf8]) {
            spoil(&snapshot, name.join("bad"));
            expected.remove(&name.join("bad"));
        }
        world.sh(&format!(
            "cd {}/tree/deps; chmod u+w . loose loose/in swapped; rm -rf gone swapped
            ln -s loose swapped; mkfifo added; chmod 0 shut; chmod u-w .",
            snapshot.display()
        ));
        let is_lost = |path: &Path| {
            ["deps/gone", "deps/shut", "deps/swapped"].iter().any(|lost| path.starts_with(lost))
        };
        expected.retain(|path, _| !is_lost(path));

        let outcome = world.run("verify t --signer key.pub").fails(1, "differs");
        let delivered = follow(&world, &outcome, program);
        assert!(listing(&delivered).keys().eq(expected.keys()), "{outcome:#?}");
        for path in expected.keys() {
            let read = |top: &Path| fs::read(top.join(path)).ok();
            assert_eq!(read(&delivered), read(&world.path("src")));
        }
    }
}

#[test]
fn the_advice_keeps_to_what_was_checked() {
    let world = World::new().with_sample();
    world.write("src/bin/good", "good");
    world.capture();
    ["data.txt", "bin/run"].iter().for_each(|path| spoil(&world.path("snap"), path));
    let outcome = world.run("verify snap --only bin").fails(1, "differs");
    let delivered = listing(&follow(&world, &outcome, "stillframe"));
    assert!(delivered.keys().eq(["bin", "bin/good"].map(Path::new)));
    let nothing_left = world.run("verify snap --only data.txt").fails(1, "differs");
    assert!(!nothing_left.json.to_string().contains("intact"));
}

#[test]
fn with_too_much_damage_to_name_the_advice_says_what_to_delete() {
    let world = World::new();
    let name = |number| format!("{}{number}", "n".repeat(200));
    (0..12).for_each(|number| drop(world.write(format!("src/{}", name(number)), "good")));
    world.capture();
    (0..6).for_each(|number| spoil(&world.path("snap"), name(number)));
    let outcome =
        world.run("verify snap").fails(1, "differs").saying("delete the paths that differ");
    assert_eq!(names(&follow(&world, &outcome, "mkdir")).len(), 12);
}
