//! `start` and `stop`: what lasts in a sandbox, and what ends it.

mod confinement;
mod joining;
mod streams;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::*;

/// Starts a sandbox in `work` that cannot outlast the tests.
#[track_caller]
pub(super) fn start(world: &World, line: &str) -> Value {
    start_outcome(world, &format!("{line} --while {}", std::process::id())).ok()
}

fn start_outcome(world: &World, line: &str) -> Outcome {
    let mut command = world.stillframe(["--json", "start", "--no-sync"]);
    command.env("PATH", SYSTEM_PATH).args(line.split_whitespace()).outcome()
}

/// Runs a test in a world whose `work` has a sandbox, for both users.
fn with_sandbox(flags: &str, test: impl Fn(&World)) {
    for_both_users(|world| {
        start(world, &format!("t work {flags}"));
        test(world);
        world.run("stop work --no-sync").ok();
    });
}

/// Leaves a process that has a lock on `work/held` for as long as it lives. An overlay would
/// keep that lock to itself.
const HOLD: &str = "exec 3> held; flock 3; setsid sleep 600 &";

fn is_held(world: &World) -> bool {
    !Command::new("flock")
        .arg("-n")
        .arg(world.path("work/held"))
        .arg("true")
        .status()
        .unwrap()
        .success()
}

fn running_in(world: &World) -> Vec<Value> {
    let listed = world.run("list").ok();
    listed["sandboxes"].as_array().unwrap().iter().map(|sandbox| sandbox["dir"].clone()).collect()
}

fn pid_of(started: &Value) -> Pid {
    Pid::from_raw(started["pid"].as_i64().unwrap() as i32).unwrap()
}

#[test]
fn temporary_files_the_home_and_processes_last_until_stop() {
    for_both_users(|world| {
        let started = start(world, "t work --copy-mounts");
        assert_eq!((&started["restored"], &started["mount_mode"]), (&true.into(), &"copy".into()));
        sh(
            world,
            "t work",
            &format!("echo 1 | tee /tmp/a /var/tmp/a ~/a lib/deps/.cache/a > lib/deps/a; {HOLD}"),
        );
        assert_eq!(
            sh(world, "t work", "cat /tmp/a /var/tmp/a ~/a lib/deps/.cache/a | xargs"),
            "1 1 1 1\n"
        );
        assert_eq!(json(world, "t work", "true").ok()["joined"], true);
        assert!(is_held(world));
        assert_eq!(running_in(world), [serde_json::json!(world.path("work"))]);
        assert!(world.sh("$STILLFRAME list").contains("  running in /"));
        assert_eq!(world.sh("find home -type f -name a | wc -l"), "3\n", "they are not on disk");

        assert_eq!(world.run("stop work").ok()["was_running"], true);
        assert!(!is_held(world) && running_in(world).is_empty());
        world.assert_no_staging();
        assert_eq!(world.run("stop work").ok()["was_running"], false);
        assert_eq!(world.run("stop absent").ok()["was_running"], false);
        assert_eq!(start(world, "t work --copy-mounts")["restored"], false);
        sh(
            world,
            "t work",
            "test -e lib/deps/a; ! ls /tmp/a && ! ls ~/a && ! ls lib/deps/.cache/a",
        );
        world.run("stop work").ok();
    });
}

#[test]
fn nothing_else_can_have_the_workspace_or_remove_its_snapshot() {
    with_sandbox("--copy-mounts", |world| {
        sh(world, "t work", &format!("touch /tmp/kept; {HOLD}"));
        json(world, "t work --reset", "true").fails(125, "in_use").saying("stillframe stop");
        start_outcome(world, "t work").fails(3, "in_use").saying("stillframe stop");
        for line in ["restore t work", "materialize t work", "rm t"] {
            world.run(line).fails(3, "in_use");
        }
        start_outcome(world, "t work --reset --allow-read absent").fails(2, "not_found");
        world.run("gc --keep 0").ok();
        sh(world, "t work", "test -e /tmp/kept; test -e lib/deps/pkg/index.js");

        let held = std::fs::File::open(world.path("work/held")).unwrap();
        start(world, "t work --reset");
        held.try_lock().unwrap();
        sh(world, "t work", "test ! -e held; test ! -e /tmp/kept");
    });
}

#[test]
fn a_sandbox_ends_with_the_process_that_it_runs_for() {
    for_both_users(|world| {
        let mut owner = world.command("sleep").arg("600").spawn().unwrap();
        start_outcome(world, &format!("t work --while {}", owner.id())).ok();
        sh(world, "t work", HOLD);
        owner.kill().unwrap();
        world.sh("flock -w 20 work flock -n work/held true");
        assert_eq!(json(world, "t work", "true").ok()["joined"], false);
        owner.wait().unwrap();
        start_outcome(world, &format!("t work --while {}", owner.id())).fails(2, "not_found");
    });
}

#[test]
fn start_keeps_none_of_its_callers_descriptors() {
    let Some(world) = prepared(World::stamping()) else { return };
    // Each substitution ends only when no process holds its pipe.
    world.sh("echo $($STILLFRAME start t work --while $$ 2>&1 7>&1 <&1); $STILLFRAME stop work");
}

#[test]
fn a_death_is_reported_once_whichever_process_was_killed() {
    for_both_users(|world| {
        // These are the server, the keeper, bubblewrap and the sandbox's first process.
        for generation in 0..4 {
            let mut pid = pid_of(&start(world, "t work --reset --copy-mounts"));
            sh(world, "t work", HOLD);
            for _ in 0..generation {
                let children =
                    std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
                pid = Pid::from_raw(children.trim().parse().unwrap()).unwrap();
            }
            kill_process(pid, Signal::KILL).unwrap();
            world.sh("flock -w 20 work flock -n work/held true");
            assert!(running_in(world).is_empty());
            json(world, "t work --copy-mounts", "touch ran")
                .fails(125, "sandbox_ended")
                .saying("has died");
            sh(world, "t work --copy-mounts", "test ! -e ran");
        }
        kill_process(pid_of(&start(world, "t work")), Signal::KILL).unwrap();
        start(world, "t work --reset");
        world.run("stop work").ok();
        world.run("gc").ok();
        world.assert_no_staging();
    });
}

#[test]
fn a_command_that_is_running_learns_of_a_stop() {
    with_sandbox("", |world| {
        let mut run = command(world, "t work", "echo ready; sleep 600");
        run.stderr(Stdio::piped());
        let child = started(run);
        world.run("stop work").ok();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(125));
        assert!(String::from_utf8_lossy(&output.stderr).contains("ended while it was in use"));
    });
}

#[test]
fn a_workspace_that_was_removed_is_not_taken_for_the_new_one() {
    let Some(world) = prepared(World::stamping()) else { return };
    start(&world, "t work");
    world.sh("mv work old; mkdir work");
    json(&world, "t work", "true").fails(125, "in_use").saying("stillframe stop");
    start(&world, "t work --reset");
    sh(&world, "t work", "test -e code.txt");
    world.sh("rm -rf work; $STILLFRAME stop work");
    assert!(running_in(&world).is_empty());
}

#[test]
fn start_fails_as_exec_would_and_leaves_nothing() {
    let Some(world) = prepared(World::stamping()) else { return };
    let refuse = "echo 'bwrap: no namespaces here' >&2; exit 1";
    let late = format!("! grep -qze --as-pid-1 /proc/$$/fd/$2 || {{ {refuse}; }}");
    for prelude in [refuse, &late] {
        let mut start = world.stillframe(["--json", "start", "t", "work"]);
        start
            .env("PATH", wrapped_bubblewrap(&world, prelude))
            .outcome()
            .fails(4, "cannot_confine")
            .saying("no namespaces here");
        assert!(running_in(&world).is_empty());
        world.assert_no_staging();
    }
    // Bubblewrap's child outlives it, if it is killed at the right moment.
    let killed = "! grep -qze --as-pid-1 /proc/$$/fd/$2 || { sleep 600 <&0 & kill -9 $$; }";
    let mut start = world.stillframe(["--json", "start", "t", "work"]);
    start
        .env("PATH", wrapped_bubblewrap(&world, killed))
        .outcome()
        .fails(5, "io")
        .saying("was killed");

    let no_overlay =
        "! grep -qze --overlay /proc/$$/fd/$2 || { echo 'bwrap: no such device' >&2; exit 1; }";
    let mut start = world.stillframe(["--json", "start", "t", "work", "--writable-mounts"]);
    start.env("PATH", wrapped_bubblewrap(&world, &format!("[ $1 != --args ] || {no_overlay}")));
    assert_eq!(start.outcome().ok()["mount_mode"], "copy");
    world.run("stop work").ok();
}

#[test]
fn the_library_holds_a_sandbox_up_in_a_thread() {
    use stillframe::{Code, Control, Exec, Start, Stop, Store, Trust};
    let Some(world) = prepared(World::stamping()) else { return };
    let store = &Store::new(store(&world, "")).unwrap();
    let task = &store.open_tag(&"t".parse().unwrap()).unwrap();
    let trust =
        Trust::default().allowed_signers(world.path("home/.config/stillframe/allowed_signers"));
    let work = &world.path("work");
    let control = &Control::new();
    let (ready, is_ready) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        let tell = move |_: &_| {
            ready.send(()).unwrap();
            Ok(())
        };
        let start = Start::new().store(store.clone()).trust(trust);
        scope.spawn(|| start.serve(task, work, control, tell).map(drop).unwrap());
        is_ready.recv().unwrap();
        let job = |script: &str| Exec::new("/bin/sh").args(["-c", script]).store(store.clone());
        let statuses = ["touch /tmp/a", "test -e /tmp/a"]
            .map(|script| job(script).run(task, work, control).map(|done| done.status));
        let smuggled = job("true").env("A", "\0").run(task, work, control);
        let (mut reader, writer) = std::io::pipe().unwrap();
        let cancelled = Control::new();
        let canceller = cancelled.clone();
        scope.spawn(move || {
            std::io::Read::read_exact(&mut reader, &mut [0]).map(|()| canceller.cancel())
        });
        let endless = job(&format!("{HOLD} echo; wait")).stdout(writer).run(task, work, &cancelled);
        let was_held = is_held(&world);
        assert!(Stop::new().store(store.clone()).run(work, control).unwrap().was_running);
        assert_eq!(statuses.map(Result::unwrap), [0, 0]);
        assert_eq!(smuggled.unwrap_err().code(), Code::Usage);
        assert_eq!((endless.unwrap_err().code(), was_held), (Code::Interrupted, false));
    });
}
