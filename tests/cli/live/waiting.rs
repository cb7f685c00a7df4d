//! `capture --wait`.

use std::fs::File;

use super::{CAPTURE, Traced, after_copying, world};
use crate::support::World;

#[test]
fn only_what_changed_is_copied_again() {
    let Some(world) = world() else { return };
    let mut capture = after_copying(&world, 3, "--wait 1m");
    world.sh("echo -n 1 > src/a; echo -n 2 > src/new");
    capture.outcome().ok();
    let calls = capture.calls();
    let copies = |name: &str| {
        let target = format!("/tree/{name}>");
        calls.lines().filter(|call| call.starts_with("pwrite64(") && call.contains(&target)).count()
    };
    assert_eq!(["a", "new", "z", "sub/file"].map(copies), [2, 1, 1, 1]);
}

#[test]
fn the_snapshot_is_the_tree_as_it_came_to_rest() {
    for script in [
        "mv a sub/a",
        "rm -r sub",
        "mv sub moved",
        "rm -r sub; echo file > sub",
        "rm a; mkdir -p a/b; echo deep > a/b/c",
        "mv sub ../outside; ln -s ../outside sub",
        "mv sub ../old; mkdir sub; echo other > sub/file",
        "mv a t; mv z a; mv t z; chmod 700 sub",
    ] {
        let Some(world) = world() else { return };
        let mut capture = after_copying(&world, 3, "--wait 1m");
        world.sh(&format!("cd src; {script}"));
        let id = capture.outcome().ok()["id"].clone();
        assert_eq!(world.run("capture src -o quiet --no-sync").ok()["id"], id, "{script}");
        world.run("verify snap --allow-unsigned").ok();
    }
}

#[test]
fn the_budget_counts_the_snapshot_and_not_the_retries() {
    let Some(world) = world() else { return };
    let mut capture = after_copying(&world, 2, "--wait 1m --max-bytes 3 --max-entries 4");
    // The first pass meets this file twice.
    world.sh("echo -n 1 > src/z; mv src/a src/sub/a");
    assert_eq!(capture.outcome().ok()["bytes"], 3);
}

#[test]
fn a_refusal_is_not_waited_out() {
    let world = World::new().with_sample();
    let _writer = File::create(world.path("src/log")).unwrap();
    let run = |flags: &str| world.run(&format!("{CAPTURE} --wait 1d {flags}"));
    run("--max-bytes 5").fails(4, "byte_limit");
    run("--max-entries 2").fails(4, "entry_limit");
    run("--symlinks reject").fails(4, "symlink");
    run("log missing").fails(2, "not_found");
    world.sh("mkfifo src/fifo");
    run("").fails(4, "special_file").naming(&["fifo"]);
    world.assert_nothing_at("snap");
}

#[test]
fn a_refusal_stands_though_the_directories_above_it_never_rest() {
    let Some(world) = world() else { return };
    world.sh("mkfifo src/sub/fifo");
    // Each pass stops as it starts to list the root, and again at `sub`.
    let mut capture = Traced::stopped_at(&world, &format!("{CAPTURE} --wait 1d"), "lseek");
    let mut rounds = 0..60;
    while {
        let round = rounds.next().expect("the refusal never stood");
        world.write(format!("src/{round}"), "");
        world.write(format!("src/sub/{round}"), "");
        capture.try_advance()
    } {}
    capture.outcome().fails(4, "special_file").naming(&["sub/fifo"]);
}

#[test]
fn a_path_that_is_missing_in_the_middle_of_a_rename_gets_a_second_look() {
    let Some(world) = world() else { return };
    world.sh("mv src/a a");
    // The first such call is for the output. Having missed `a`, the pass goes on to probe `z`.
    let mut capture = Traced::stopped_at(&world, &format!("{CAPTURE} a z"), "fstatfs:when=2");
    assert!(capture.calls().lines().any(|call| call.contains("\"a\"") && call.contains("ENOENT")));
    world.sh("mv a src/a");
    capture.outcome().fails(3, "changed_after_copying");
}

#[test]
fn a_copy_is_confirmed_at_once_however_long_the_wait_has_been() {
    let Some(world) = world() else { return };
    let mut capture = Traced::stopped_at(&world, &format!("{CAPTURE} a --wait 1m"), "pwrite64");
    for round in 1..=4 {
        world.write("src/a", round.to_string());
        capture.advance();
    }
    capture.outcome().ok();
    // Between two copies there is a back-off, in sleeps of 20 ms, only every other time.
    let calls = capture.calls();
    let backs_off = |calls: &str| calls.contains("{tv_sec=0, tv_nsec=20000000}");
    let pauses: Vec<_> = calls.split("pwrite64(").skip(2).map(backs_off).collect();
    assert_eq!(pauses, [false, true, false, false], "{calls}");
}

#[test]
fn a_writer_that_closes_is_waited_for() {
    let Some(world) = world() else { return };
    let writer = File::options().append(true).open(world.path("src/a")).unwrap();
    let mut capture = after_copying(&world, 2, "--wait 1m");
    std::io::Write::write_all(&mut &writer, b"1").unwrap();
    drop(writer);
    capture.outcome().ok();
    assert_eq!(world.read("snap/tree/a"), "01");
}

#[test]
fn at_the_deadline_the_hint_is_ready_to_paste() {
    let world = World::new().with_sample();
    let _writer = File::create(world.path("src/bin/it's [a] *log")).unwrap();
    let outcome = world.run(&format!("{CAPTURE} --wait 50ms")).fails(3, "open_for_writing");
    let outcome = outcome.naming(&["bin/it's [a] *log"]).saying("still busy after 50ms");
    let hint = outcome.json["error"]["hint"].as_str().unwrap();
    let flags = hint.split_once(" with ").unwrap().1.split(';').next().unwrap();
    world.sh(&format!("$STILLFRAME {CAPTURE} {flags}"));
    assert_eq!(world.manifest_paths("snap"), ["bin", "bin/run", "data.txt", "latest"]);
}

#[test]
fn a_tree_that_never_rests_is_not_quiescent() {
    let Some(world) = world() else { return };
    let mut capture = Traced::stopped_at(&world, &format!("{CAPTURE} --wait 200ms"), "pwrite64");
    for round in 1.. {
        world.write("src/a", format!("{round}"));
        if !capture.try_advance() {
            break;
        }
    }
    capture.outcome().fails(3, "not_quiescent").naming(&["a"]).saying("--exclude /a");
    world.assert_nothing_at("snap");
}
