//! `quiesce`.

use super::writers::Holder;
use super::{Traced, filled, world};
use crate::support::{World, listing};

/// Stopped between its two walks.
fn in_the_gap(world: &World, flags: &str) -> Traced {
    // Once this has passed, the clock has left every stamp behind.
    world.run("quiesce src --gap 0ms").ok();
    let line = format!("quiesce src --gap 100ms {flags}");
    Traced::stopped_at(world, line.trim_end(), "clock_nanosleep:when=1")
}

#[test]
fn a_tree_at_rest_is_neither_read_nor_written() {
    let Some(world) = world() else { return };
    let before = listing(&world.path("src"));
    let mut quiesce = Traced::start(&world, "quiesce src --gap 10ms", &[]);
    let result = quiesce.outcome().ok();
    assert_eq!((&result["files"], &result["evidence"]), (&3.into(), &"stamps".into()));
    let calls = quiesce.calls();
    let reads = |call: &&str| call.contains("read") && call.contains("/src/");
    let writes =
        |call: &&str| ["O_CREAT", "O_RDWR", "mkdir"].iter().any(|word| call.contains(word));
    assert_eq!(calls.lines().find(|call| reads(call) || writes(call)), None);
    assert_eq!(listing(&world.path("src")), before);
}

#[test]
fn everything_that_moves_in_the_gap_is_listed() {
    let Some(world) = world() else { return };
    let mut quiesce = in_the_gap(&world, "");
    world.sh("cd src; echo 1 > a; rm z; touch sub/new");
    quiesce.outcome().fails(3, "not_quiescent").naming(&["a", "sub/new", "z"]);
}

#[test]
fn a_file_that_comes_and_goes_in_the_gap_is_not_rest() {
    let Some(world) = world() else { return };
    let mut quiesce = in_the_gap(&world, "");
    world.sh("touch src/sub/lock; rm src/sub/lock");
    quiesce.outcome().fails(3, "not_quiescent").naming(&["sub"]);
}

#[test]
fn what_is_left_out_may_move_in_the_gap() {
    let Some(world) = world() else { return };
    let mut quiesce = in_the_gap(&world, "--exclude *.log");
    world.sh("touch src/a.log; ln src/a linked");
    quiesce.outcome().ok();
}

#[test]
fn with_wait_the_first_quiet_gap_ends_it() {
    let Some(world) = world() else { return };
    let mut quiesce = in_the_gap(&world, "--wait 1d");
    world.write("src/new", "");
    assert_eq!(quiesce.outcome().ok()["files"], 4);
    let calls = quiesce.calls();
    let looks_at_a = |call: &&str| call.starts_with("newfstatat(") && call.contains("\"a\"");
    assert_eq!(calls.lines().filter(looks_at_a).count(), 3);
}

#[test]
fn an_open_writer_is_named() {
    let world = filled(World::new());
    let Some(holder) = Holder::writing(&world) else { return };
    let outcome = world.run("quiesce src --gap 1ms").fails(3, "open_for_writing");
    outcome.naming(&["a"]).saying("python").saying(&holder.pid());
    assert_eq!(world.run("quiesce src --gap 1ms --allow-writers").ok()["evidence"], "reread");
}
