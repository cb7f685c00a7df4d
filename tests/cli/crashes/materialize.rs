//! `materialize` under kills and failing disks: nothing of the user's is lost,
//! and a second run finishes the job.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;

use serde_json::json;

use super::traced::Traced;
use crate::support::*;

const MATERIALIZE: &str = "materialize snap run";
const NO_EXCHANGE: &str = "renameat2:error=EINVAL";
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
    world.sh(&format!("if [ -e run ]; then chmod -R u+w run; rm -r run; fi; {setup}"));
}

fn originals(world: &World) -> usize {
    world.sh("grep -rlx mine run || true").lines().count()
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
            || arguments.contains("O_CREAT")
            || (call == "write" && arguments.contains("/plan>"));
        if changes && !arguments.contains(" = -1 ") {
            reset(world, setup);
            let injection = format!("{call}:signal=KILL:when={nth}");
            kill(world, &[always, &[&injection]].concat());
            assert_eq!(world.run(MATERIALIZE).ok()["warnings"], json!([]), "{injection}");
            assert_eq!(state(), expected, "{injection}");
            kills += 1;
        }
    }
    assert!(kills > 8, "{calls}");
    world.assert_no_staging();
}

#[test]
fn a_second_run_finishes_a_clone() {
    let Some(world) = with_roots() else { return };
    kill_everywhere(&world, CLONE, &[]);
}

#[test]
fn a_second_run_finishes_where_names_cannot_be_exchanged() {
    let Some(world) = with_roots() else { return };
    kill_everywhere(&world, "mkdir -p run/a; touch run/{a/own,locked}", &[NO_EXCHANGE]);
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

#[test]
fn a_killed_jobs_originals_stay_until_they_are_replaced() {
    let Some(world) = with_roots() else { return };
    reset(&world, CLONE);
    kill(&world, &["renameat2:signal=KILL:when=3"]);
    world.sh("chmod u+w run; $STILLFRAME capture src -o run/swept --no-sync");
    Traced::start(&world, MATERIALIZE, &["renameat2:error=EIO"]).outcome().fails(5, "io");
    let partial = world.run("materialize snap run --only new/deep").ok();
    assert_eq!((originals(&world), partial["warnings"].as_array().unwrap().len()), (2, 2));
    world.run(MATERIALIZE).ok();
    assert_eq!(originals(&world), 0);
    world.assert_no_staging();
}

#[test]
fn one_failed_rename_leaves_the_destination_as_it_was() {
    let Some(world) = with_roots() else { return };
    reset(&world, CLONE);
    let before = listing(&world.path("run"));
    for (always, call, count) in [(&[][..], "renameat2", 3), (&[NO_EXCHANGE], "renameat", 5)] {
        for nth in 1..=count {
            let injection = format!("{call}:error=EIO:when={nth}");
            let injections = [always, &[&injection]].concat();
            Traced::start(&world, MATERIALIZE, &injections).outcome().fails(5, "io");
            assert_eq!(listing(&world.path("run")), before, "{injection}");
        }
    }
}

#[test]
fn a_failed_rollback_keeps_the_originals_for_good() {
    let Some(world) = with_roots() else { return };
    for (injections, displaced) in [
        (&["renameat2:error=EIO:when=2+"][..], 1),
        (&["renameat2:error=EIO:when=3+"], 2),
        // The first three remove what was made to find the umask.
        (&["renameat2:error=EIO:when=3+", "unlinkat:error=EIO:when=4+"], 2),
        (&[NO_EXCHANGE, "renameat:error=EIO:when=2+"], 1),
        (&[NO_EXCHANGE, "renameat:error=EIO:when=4+"], 2),
    ] {
        reset(&world, CLONE);
        let outcome = Traced::start(&world, MATERIALIZE, injections).outcome();
        let outcome = outcome.fails(5, "io").saying("is kept at");
        assert_eq!(originals(&world), 2, "{injections:?}");
        let message = outcome.json["error"]["message"].as_str().unwrap();
        for hidden in world.sh("find run -name '*.swap-*' -o -name '*.old-*'").lines() {
            assert!(message.contains(hidden), "{hidden} is not in {message}");
        }
        world.run(MATERIALIZE).ok();
        world.sh("chmod u+w run; $STILLFRAME capture src -o run/swept --no-sync");
        let kept = &outcome.json["error"]["paths"].as_array().unwrap()[1..];
        assert_eq!((kept.len(), originals(&world)), (displaced, displaced), "{injections:?}");
        for path in kept {
            world.command("grep").args(["-rx", "mine", path.as_str().unwrap()]).succeeds();
        }
    }
}

#[test]
fn a_whole_tree_that_cannot_be_taken_back_can_be_finished() {
    let Some(world) = with_whole_tree() else { return };
    reset(&world, "mkdir run");
    let outcome = Traced::start(&world, MATERIALIZE, &["renameat2:error=EIO:when=2+"]).outcome();
    outcome.fails(5, "io").saying("still there");
    world.run(MATERIALIZE).ok();
    assert_eq!(listing(&world.path("run")), listing(&world.path("src")));
}

#[test]
fn a_live_job_is_not_taken_for_a_killed_one() {
    let Some(world) = with_roots() else { return };
    reset(&world, "mkdir run");
    let mut first = Traced::stopped_at(&world, MATERIALIZE, "renameat2:when=1");
    world.run("materialize snap run --only a").ok();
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
