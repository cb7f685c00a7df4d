//! The command's streams, its signals, and whatever it leaves running.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use stillframe::{Code, Control};

use super::{command, run};
use crate::support::*;

/// Records `script`, and returns once it has printed its first line.
fn started(world: &World, script: &str) -> Child {
    let mut command = command(world, "--update -q", script);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn is_alive(pid: &str) -> bool {
    Path::new("/proc").join(pid.trim()).exists()
}

#[test]
fn streams_pass_through_and_json_keeps_stdout() {
    let world = World::new();
    let run = "$STILLFRAME run src --contract c.json --update -q";
    let script = "-- sh -c 'cat; echo err >&2' <<< in 2> stderr";
    assert_eq!(world.sh(&format!("{run} {script}")), "in\n");
    assert_eq!(world.read("stderr"), "err\n");
    let result: Value = serde_json::from_str(&world.sh(&format!("{run} --json {script}"))).unwrap();
    assert_eq!((&result["ok"], world.read("stderr")), (&json!(true), "in\nerr\n".to_owned()));
}

#[test]
fn death_by_signal_is_not_an_exit_code() {
    let world = World::new();
    let result = run(&world, "--update", "kill -KILL $$").ok();
    assert_eq!((&result["exit_code"], &result["signal"]), (&Value::Null, &json!(9)));
    run(&world, "", "kill -KILL $$").ok();
    for other in ["exit 137", "exit 9", "kill -TERM $$"] {
        run(&world, "", other).fails(1, "contract_broken").saying("expected signal 9");
    }
}

#[test]
fn a_command_that_cannot_start_records_nothing() {
    let world = World::new();
    world.run("run src --contract c.json --update -- ./absent").fails(2, "not_found");
    world.run("run absent --contract c.json --update -- true").fails(2, "not_found");
    world.assert_nothing_at("c.json");
}

#[test]
fn an_interrupt_reaches_the_command_and_records_nothing() {
    for signal in [Signal::TERM, Signal::INT] {
        let world = World::new();
        let script =
            "trap 'touch tidied; exit' TERM INT; echo; for _ in {1..200}; do sleep .05; done";
        let mut child = started(&world, script);
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(names(&world.path("src")), ["tidied"]);
        world.assert_nothing_at("c.json");
    }
}

#[test]
fn another_signal_is_the_commands_alone() {
    let world = World::new();
    let mut child = started(&world, "echo; exec sleep 10");
    kill_process(Pid::from_child(&child), Signal::USR1).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(world.read("c.json").contains(&format!("\"signal\":{}", Signal::USR1.as_raw())));
}

#[test]
fn the_command_can_use_the_terminal_and_gets_its_interrupt() {
    if !has("script") {
        return;
    }
    let world = World::new();
    let script = "trap 'touch stopped; exit' INT; read -r word < /dev/tty; echo got $word
        for _ in {1..200}; do sleep .05; done";
    world.write("ask", script);
    let line = "exec $STILLFRAME run src --contract c.json --update -- bash ../ask";
    let mut terminal = world.command("script");
    terminal.args(["-qec", line, "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = terminal.spawn().unwrap();
    let mut keys = child.stdin.take().unwrap();
    keys.write_all(b"word\n").unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("got word")));
    keys.write_all(b"\x03").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(names(&world.path("src")), ["stopped"]);
    world.assert_nothing_at("c.json");
}

#[test]
fn the_command_does_not_outlive_a_killed_run() {
    let world = World::new();
    let mut child = started(&world, "echo; for _ in {1..200}; do sleep .05; done; echo late");
    child.kill().unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"");
}

#[test]
fn a_process_that_outlives_the_command_is_busy_and_is_ended() {
    let world = World::new();
    // In a session of its own, two levels down, and with no file open to give it away.
    let script = "setsid bash -c 'sleep 20 & echo $! > ../pid; wait; touch late' &> /dev/null &
        until [ -s ../pid ]; do sleep .01; done";
    run(&world, "--update", script).fails(3, "not_quiescent").saying("bash (pid");
    assert!(!is_alive(&world.read("pid")));
    world.assert_nothing_at("c.json");
    world.assert_nothing_at("src/late");
}

#[test]
fn a_child_that_the_run_inherited_is_left_alone() {
    let world = World::new();
    let status = world.sh("(sleep 20 &> /dev/null & echo $! > pid
        exec $STILLFRAME run src --contract c.json --update -- sh -c 'sleep 20 &') || echo $?
        cut -d ' ' -f 3 /proc/$(cat pid)/stat; kill $(cat pid)");
    assert_eq!(status, "3\nS\n");
}

#[test]
fn a_run_that_lost_sight_of_its_processes_does_not_pass() {
    let world = World::new();
    // The command ends well, and then its child kills the process above both.
    let script = "(while kill -0 $$; do :; done 2> /dev/null; kill -KILL $PPID) &";
    assert_eq!(run(&world, "--update", script).json["ok"], false);
    world.assert_nothing_at("c.json");
}

#[test]
fn cancelling_kills_the_command() {
    let (world, control) = (World::new(), Control::new());
    world.sh("mkfifo ready");
    let mut command = world.command("bash");
    command.args(["-c", "echo $$ > ../ready; for _ in {1..200}; do sleep .05; done; touch late"]);
    let job = stillframe::Run::new(world.path("src"), world.path("c.json")).update(true);
    let (result, pid) = std::thread::scope(|scope| {
        let canceller = scope.spawn(|| (world.read("ready"), control.cancel()).0);
        (job.run(command, &control), canceller.join().unwrap())
    });
    assert_eq!(result.unwrap_err().code(), Code::Interrupted);
    assert!(!is_alive(&pid));
    world.assert_nothing_at("src/late");
}
