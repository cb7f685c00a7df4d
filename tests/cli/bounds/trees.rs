//! Every command that reads a tree which it did not write, against a petabyte of holes.

use super::{capped, capped_line};
use crate::support::*;

/// On tmpfs, which allows such a hole, and where stamps are no proof.
fn world() -> World {
    World::under("/dev/shm".as_ref()).with_sample()
}

#[test]
fn run_refuses_what_its_command_leaves_past_a_limit() {
    let world = world();
    let run = |flags: &str, script: &str| {
        let line = format!("run src --contract c.json {flags} -- bash -c");
        capped(&world, line.split_whitespace().chain([script]))
    };
    run("--update", "truncate -s 1P big").fails(4, "byte_limit").naming(&["big"]);
    // The sandbox is now past the limit from the start, so nothing is run.
    run("--update", "touch ran").fails(4, "byte_limit").saying("--exclude /big");
    world.sh("rm src/big; test ! -e src/ran");
    run("--update --max-entries 4", "touch fifth").fails(4, "entry_limit");
    run("--update --max-path-bytes 8", "touch ninebytes").fails(4, "path_limit");
    world.assert_nothing_at("c.json");
    run("--max-bytes 1K", "true").fails(2, "not_found").saying("--update");
}

#[test]
fn run_does_not_ask_a_git_that_its_command_has_set_up() {
    let world = world();
    let script = "git init -q; rm .git/HEAD; mkfifo .git/HEAD";
    let mut command = world.command("timeout");
    command.arg("60").arg(world.binary()).args(["--json", "run", "src", "--contract", "c.json"]);
    assert_eq!(command.args(["--update", "--", "bash", "-c", script]).outcome().ok()["effects"], 0);
}

#[test]
fn a_hole_is_refused_or_told_apart_by_its_size() {
    let world = world();
    world.capture();
    world.sh("cp -a src work; truncate -s 1P work/data.txt");
    for line in [
        "capture work",
        "scan work -o m.json",
        "quiesce work --gap 1ms",
        "quiesce work --gap 1ms --reread",
        "diff snap work",
        "diff src work",
        "diff snap work --patch",
    ] {
        capped_line(&world, line).fails(4, "byte_limit").naming(&["data.txt"]);
    }
    let found = capped_line(&world, "verify snap --tree work").fails(1, "differs").differences();
    assert_eq!(found, ["modified data.txt content,size"]);
    capped_line(&world, "restore snap work").fails(4, "byte_limit").saying("--discard");
    capped_line(&world, "restore snap work --discard").ok();
    assert_eq!(world.read("work/data.txt"), "hello");
}

#[test]
fn a_reset_drops_a_hole_unread() {
    let world = world();
    if !has("bwrap") {
        return;
    }
    world.capture();
    capped_line(&world, "exec snap work -- truncate -s 1P data.txt big").ok();
    capped_line(&world, "exec snap work -- true").ok();
    capped_line(&world, "exec snap work --reset -- true").ok();
    assert_eq!(world.sh("cat work/data.txt; test ! -e work/big"), "hello");
}

#[test]
fn quiesce_counts_only_the_bytes_that_it_reads() {
    let Some(world) = World::stamping() else { return };
    world.sh("truncate -s 1T src/big; echo 12345 > src/small");
    assert_eq!(capped_line(&world, "quiesce src --gap 1ms").ok()["bytes"], (1_u64 << 40) + 6);
    capped_line(&world, "quiesce src --gap 1ms --max-entries 1")
        .fails(4, "entry_limit")
        .saying("past 1 entry");
    capped_line(&world, "quiesce src small --gap 1ms --reread --max-bytes 6").ok();
    capped_line(&world, "quiesce src small --reread --max-bytes 5").fails(4, "byte_limit");
}

#[test]
fn diff_gives_differences_as_its_answer() {
    let world = world();
    world.sh("cp -a src other; touch other/new");
    for (flags, summary) in [(&[][..], "\"src\" and \"other\" differ in 1 place\n"), (&["-q"], "")]
    {
        let output = world.stillframe(["diff", "src", "other"]).args(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(
            (&*output.stdout, &*output.stderr),
            (&b"added     new\n"[..], summary.as_bytes())
        );
    }
}
