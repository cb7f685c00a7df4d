//! A joined command: its flags, its status, its signals and its time.

use std::os::unix::process::ExitStatusExt;

use super::*;

#[test]
fn a_flag_that_contradicts_the_sandbox_is_a_usage_error() {
    let Some(world) = prepared(World::stamping()) else { return };
    world.sh("mkdir shown other");
    let flags = "--workdir /w --allow-read shown --allow-port 4000";
    start(&world, &format!("t work {flags}"));
    for same in [flags, "", "--allow-read ./shown", "--no-network --allow-port 4000"] {
        assert_eq!(sh(&world, &format!("t work {same}"), "pwd"), "/w\n");
    }
    for other in [
        "--writable-mounts",
        "--copy-mounts",
        "--workdir /x",
        "--network",
        "--no-network",
        "--allow-port 1",
        "--allow-read other",
        "--allow-write shown",
    ] {
        let flag = other.split(' ').next().unwrap();
        json(&world, &format!("t work {other}"), "true").fails(125, "usage").saying(flag);
    }
    start(&world, "t work --reset");
    json(&world, "t work --no-network", "true").fails(125, "usage");
    world.run("stop work").ok();
    json(&world, "t work --must-join", "true").fails(125, "sandbox_ended");
}

#[test]
fn another_snapshot_or_a_stricter_trust_is_refused() {
    let Some(world) = prepared(World::stamping()).filter(|_| has("ssh-keygen")) else { return };
    let id = start(&world, "t work")["id"].as_str().unwrap().to_owned();
    world.sh(
        "ssh-keygen -qt ed25519 -N '' -f key; $STILLFRAME key > own.pub; echo 2 > src/code.txt",
    );
    sh(&world, &format!("t work --id {id} --signer own.pub"), "true");
    json(&world, "t work --signer key.pub", "true").fails(125, "unknown_signer");
    json(&world, &format!("t work --id sha256:{}", "0".repeat(64)), "true")
        .fails(125, "unexpected_digest");
    capture(&world, "t");
    json(&world, "t work", "true").fails(125, "wrong_snapshot");
    sh(&world, &format!("{id} work"), "true");
    world.run("stop work").ok();
}

#[test]
fn joining_reads_no_manifest_and_no_mount() {
    let Some(world) = prepared(World::stamping()).filter(|_| has("strace")) else { return };
    world.sh("$STILLFRAME key > own.pub");
    start(&world, "t work --signer own.pub");
    for flags in ["", "--signer own.pub"] {
        world.sh(&format!(
            "strace -f -o trace -e trace=%file $STILLFRAME exec t work {flags} -- true"
        ));
        let trace = world.read("trace");
        assert!(
            trace.contains("sandboxes")
                && !trace.contains("manifest.json")
                && !trace.contains("deps"),
            "{trace}"
        );
    }
    world.run("stop work").ok();
}

#[test]
fn each_command_adds_its_own_variables_to_those_of_the_start() {
    with_sandbox("--env A=start --env B=start", |world| {
        let mut run = command(world, "t work --env B=own --env C", "echo $A $B $C $D");
        assert_eq!(run.envs([("C", "passed"), ("D", "dummy")]).succeeds(), "start own passed\n");
        assert_eq!(sh(world, "t work", "echo $A $B $C"), "start start\n");
        world.write("variables", "C=only\0");
        let bare = world.sh(
            "$STILLFRAME exec t work --environment variables -- /usr/bin/env | cut -d= -f1 | xargs",
        );
        assert_eq!(bare, "C HOME PWD\n");
    });
}

#[test]
fn the_status_is_the_commands_and_one_that_cannot_start_is_126_or_127() {
    with_sandbox("", |world| {
        for (script, status) in [("exit 127", 127), ("kill -9 $$", 137), ("kill -9 0", 137)] {
            let outcome = json(world, "t work", script);
            assert_eq!((outcome.status, &outcome.json["ok"]), (Some(status), &true.into()));
        }
        world.run("exec t work -- absent").fails(127, "command_not_found");
        world.run("exec t work -- ./code.txt").fails(126, "command_not_executable");
    });
}

#[test]
fn several_commands_run_at_once() {
    with_sandbox("", |world| {
        // No command ends before all have started.
        sh(world, "t work", "mkfifo /tmp/go");
        let wait = "exec 3<> /tmp/go; echo ready; head -c1 <&3";
        let children: Vec<_> = (0..8).map(|_| started(command(world, "t work", wait))).collect();
        sh(world, "t work", "printf xxxxxxxx > /tmp/go");
        children
            .into_iter()
            .for_each(|child| assert_eq!(child.wait_with_output().unwrap().stdout, b"x"));
    });
}

#[test]
fn a_timeout_ends_that_commands_processes_alone() {
    with_sandbox("", |world| {
        sh(world, "t work", HOLD);
        // One is an orphan in a session of its own, and one has a namespace of its own if it may.
        let script = "exec 3> own; flock 3; trap '' TERM; (setsid sleep 600 &); unshare -Uu sleep 600 & sleep 600";
        assert_eq!(
            json(world, "t work --timeout 500ms --kill-after 10ms", script).json["timed_out"],
            true
        );
        world.sh("flock -n work/own true");
        assert!(is_held(world));
    });
}

#[test]
fn a_timeout_holds_even_if_every_new_process_is_stopped_at_once() {
    let Some(world) = prepared(World::stamping()) else { return };
    start(&world, "t work");
    sh(&world, "t work", "(sleep 0.2; while :; do kill -STOP -1 || :; done) &");
    while json(&world, "t work --timeout 300ms --kill-after 10ms", "sleep 0.1").json["timed_out"]
        != true
    {}
    world.run("stop work").ok();
}

#[test]
fn signals_reach_the_command_and_our_death_ends_all_that_it_started() {
    with_sandbox("", |world| {
        let end = |script: &str, signal| {
            let mut child = started(command(world, "t work", script));
            kill_process(Pid::from_child(&child), signal).unwrap();
            child.wait().unwrap()
        };
        for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::USR1, Signal::WINCH] {
            let trapping = "trap 'exit 7' TERM INT HUP USR1 WINCH; sleep 60 & echo ready; wait";
            assert_eq!(end(trapping, signal).code(), Some(7));
        }
        assert_eq!(end(&format!("{HOLD} echo ready; wait"), Signal::TERM).signal(), Some(15));
        assert!(!is_held(world));
        end(&format!("{HOLD} echo ready; wait"), Signal::KILL);
        world.sh("flock -w 20 work/held true");
        sh(world, "t work --must-join", "true");
    });
}

#[test]
fn orphans_are_reaped_whichever_shell_is_the_first_process() {
    let Some(world) = prepared(World::stamping()) else { return };
    for shell in ["dash", "bash", "busybox"].into_iter().filter(|shell| has(shell)) {
        let script = "$STILLFRAME start -q t work --while $$
             $STILLFRAME exec t work -- sh -ec 'for n in $(seq 1 64); do kill -$n 1 2> /dev/null || :; done'
             for round in 1 2 3; do
                 pid=$($STILLFRAME exec t work -- sh -c 'sleep 600 & echo $!')
                 $STILLFRAME exec t work --timeout 20s -- sh -c \"kill $pid; while test -e /proc/$pid; do :; done\"
             done
             $STILLFRAME stop -q work";
        // The shell takes the place of `sh` only for the first process.
        let swap = format!(
            r#"[ "$4" != /bin/sh ] || set -- "${{@:1:3}}" /usr/bin/env bash -c 'exec -a sh {shell} "$@"' - "${{@:5}}""#
        );
        world
            .command("bash")
            .env("PATH", wrapped_bubblewrap(&world, &swap))
            .args(["-ec", script])
            .succeeds();
    }
}
