//! `materialize` under kills and failing disks: nothing of the user's is lost,
//! and a second run finishes the job.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;

use serde_json::json;

use super::traced::Traced;
use crate::support::*;

const MATERIALIZE: &str = "materialize snap run";
const NO_FLAGS: &str = "renameat2:error=EINVAL";
/// `a` and `z` are replaced, the second in a read-only directory, and `new` is added.
const CLONE: &str = "mkdir -p run/{a,locked}; echo mine > run/a/own; echo mine > run/locked/z
    touch -d 2020-01-01 run/other; chmod 555 run/locked run";

fn with_roots() -> Option<World> {
    let world = has("strace").then(World::new)?;
    world.sh("cd src; mkdir -p a locked new/deep; touch a/one locked/z new/deep/two");
    world.run("capture src a locked/z new/deep -o snap --no-sync").ok();
    Some(world)
}

fn with_whole_tree() -> Option<World> {
    let world = has("strace").then(World::new)?.with_sample();
    world.capture();
    Some(world)
}

fn reset(world: &World, setup: &str) {
    let remove =
        "for top in run home/.local; do [ ! -e $top ] || { chmod -R u+w $top; rm -r $top; }; done";
    world.sh(&format!("{remove}; {setup}"));
}

/// How many of the user's two files are in `run`, or in an undo that the store lists.
fn originals(world: &World) -> usize {
    let places = "run home/.local/share/stillframe/snapshots/*/tree";
    let is_kept = |name: &&&str| {
        let script = format!("for top in {places}; do cat $top/{name} 2> /dev/null || true; done");
        world.sh(&script).contains("mine")
    };
    ["a/own", "locked/z"].iter().filter(is_kept).count()
}

fn kill(world: &World, injections: &[&str]) {
    let output = Traced::start(world, MATERIALIZE, injections).output();
    assert_eq!(output.status.signal(), Some(9), "{injections:?}: {output:?}");
}

/// Kills a job just before each call that changes the destination, and runs it again.
fn kill_everywhere(world: &World, setup: &str, always: &[&str]) {
    reset(world, setup);
    let mut whole = Traced::start(world, MATERIALIZE, always);
    whole.outcome().ok();
    let state = || (listing(&world.path("run")), mode(&world.path("run")));
    let (expected, calls, mut counts) = (state(), whole.calls(), BTreeMap::new());
    let mut kills = 0;
    for (call, arguments) in calls.lines().filter_map(|line| line.split_once('(')) {
        let nth = *counts.entry(call).and_modify(|count| *count += 1).or_insert(1);
        let changes = ["mkdirat", "fchmod", "renameat", "renameat2", "unlinkat"].contains(&call)
            || arguments.contains("O_CREAT");
        if changes && !arguments.contains(" = -1 ") {
            reset(world, setup);
            let injection = format!("{call}:signal=KILL:when={nth}");
            kill(world, &[always, &[&injection]].concat());
            assert!(setup != CLONE || originals(world) == 2, "{injection}");
            assert_eq!(world.run(MATERIALIZE).ok()["warnings"], json!([]), "{injection}");
            assert_eq!(state(), expected, "{injection}");
            kills += 1;
        }
    }
    assert!(kills > 8, "{calls}");
    world.run("gc").ok();
    world.assert_no_staging();
}

#[test]
fn a_second_run_finishes_a_clone() {
    let Some(world) = with_roots() else { return };
    kill_everywhere(&world, CLONE, &[]);
}

#[test]
fn a_second_run_finishes_where_renames_take_no_flags() {
    let Some(world) = with_roots() else { return };
    kill_everywhere(&world, "mkdir -p run/a; touch run/{a/own,locked}", &[NO_FLAGS]);
}

#[test]
fn a_second_run_finishes_a_whole_tree() {
    let Some(world) = with_whole_tree() else { return };
    kill_everywhere(&world, "mkdir run", &[]);
    kill_everywhere(&world, "", &[]);
}

#[test]
fn work_done_after_a_kill_is_refused_and_stays() {
    let Some(world) = with_whole_tree() else { return };
    for path in ["run/own", "run/bin/own", "run/bin/run"] {
        reset(&world, "mkdir run");
        kill(&world, &["renameat2:signal=KILL:when=2"]);
        world.write(path, "mine\n");
        world.run(MATERIALIZE).fails(4, "output_exists");
        assert_eq!(world.read(path), "mine\n");
    }
}

/// Each rename that a whole run makes, as the start of an injection that fails it.
fn renames(world: &World, setup: &str) -> Vec<String> {
    reset(world, setup);
    let mut whole = Traced::start(world, MATERIALIZE, &[]);
    whole.outcome().ok();
    let calls = whole.calls();
    let each = |call: &'static str| {
        let count = calls.lines().filter(|line| line.starts_with(&format!("{call}("))).count();
        (1..=count).map(move |nth| format!("{call}:error=EIO:when={nth}"))
    };
    ["renameat", "renameat2"].into_iter().flat_map(each).collect()
}

#[test]
fn one_failed_rename_leaves_the_destination_as_it_was() {
    for (world, setup) in [(with_roots(), CLONE), (with_whole_tree(), "mkdir run")] {
        let Some(world) = world else { return };
        let mut failures = 0;
        for injection in renames(&world, setup) {
            reset(&world, setup);
            let before = listing(&world.path("run"));
            // A cache that cannot be written fails no job.
            if Traced::start(&world, MATERIALIZE, &[&injection]).outcome().status != Some(0) {
                assert_eq!(listing(&world.path("run")), before, "{injection}");
                failures += 1;
            }
        }
        assert!(failures >= 3);
    }
}

#[test]
fn a_failed_rollback_names_the_undo_that_puts_all_back() {
    let Some(world) = with_roots() else { return };
    let mut named = 0;
    for injection in renames(&world, CLONE) {
        reset(&world, CLONE);
        let before = listing(&world.path("run"));
        let outcome = Traced::start(&world, MATERIALIZE, &[&format!("{injection}+")]).outcome();
        let hint = outcome.json["error"]["hint"].as_str().unwrap_or_default();
        if let Some(undo) = hint.split(' ').find(|word| word.starts_with("sha256:")) {
            world.run(&format!("restore {undo} run")).ok();
            named += 1;
        }
        assert!(outcome.status == Some(0) || listing(&world.path("run")) == before, "{injection}");
    }
    assert!(named > 0);
}

#[test]
fn a_live_job_keeps_another_out() {
    let Some(world) = with_roots() else { return };
    reset(&world, "mkdir run");
    let mut first = Traced::stopped_at(&world, MATERIALIZE, "renameat2:when=1");
    world.run("materialize snap run --only a").fails(3, "in_use");
    first.outcome().ok();
    world.run("verify snap --tree run").ok();
    world.assert_no_staging();
}

#[test]
fn descriptors_do_not_grow_with_the_roots() {
    let world = World::new();
    world.sh("cd src; mkdir {1..600}; touch {1..600}/file
        $STILLFRAME capture . */file -o ../snap --no-sync; cd ..; ulimit -n 32
        $STILLFRAME materialize snap run; $STILLFRAME materialize snap run");
    world.run("verify snap --tree run").ok();
    world.assert_no_staging();
}
