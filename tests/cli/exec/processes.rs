//! Signals, locks, the terminal, and the end of every process.

use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::*;

#[test]
fn no_process_outlives_the_command() {
    for_both_users(|world| {
        let script = "exec 3> held; flock 3; setsid sleep 60 & echo ready";
        let mut child = started(command(world, "t work", script));
        assert!(child.wait().unwrap().success());
        Command::new("flock").arg("-n").arg(world.path("work/held")).arg("true").succeeds();
    });
}

#[test]
fn no_process_outlives_our_sigkill_and_the_workspace_is_locked_until_then() {
    for_both_users(|world| {
        // An overlay keeps a lock to itself, so this file is outside the workspace.
        world.write("held", "");
        for kill in [kill_process, kill_process_group] {
            let script =
                "exec 3> ../held; flock 3; trap '' TERM HUP; setsid sleep 60 & echo ready; wait";
            let mut run = command(world, "t work --writable-mounts --allow-write held", script);
            run.process_group(0);
            let mut child = started(run);
            kill(Pid::from_child(&child), Signal::KILL).unwrap();
            world.sh("flock -w 20 work flock -n held true");
            assert!(all_end(&mut child));
            child.wait().unwrap();
        }
        sh(world, "t work --writable-mounts", "true");
        world.assert_no_staging();
    });
}

/// Bubblewrap's own `--die-with-parent` takes effect only late in its start.
#[test]
fn a_sandbox_that_is_still_starting_dies_with_us_too() {
    let Some(world) = prepared(World::stamping()) else { return };
    let mut run = command(&world, "t work", "true");
    run.env("PATH", wrapped_bubblewrap(&world, "setsid sleep 60 & echo ready; wait"));
    let mut child = started(run);
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(all_end(&mut child));
}

#[test]
fn signals_reach_the_command_which_decides_how_we_end() {
    let Some(world) = prepared(World::stamping()) else { return };
    let end = |script: &str, signal| {
        let mut child = started(command(&world, "t work", script));
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap()
    };
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::USR1] {
        let trapping = "trap 'exit 7' TERM INT HUP USR1; sleep 60 & echo ready; wait";
        assert_eq!(end(trapping, signal).code(), Some(7));
    }
    assert_eq!(end("echo ready; exec sleep 60", Signal::TERM).signal(), Some(15));
    // The command's process group holds nothing of ours.
    assert_eq!(json(&world, "t work", "trap '' TERM; kill 0; exit 5").status, Some(5));
}

#[test]
fn a_signal_that_our_caller_had_blocked_is_passed_on() {
    let Some(world) = prepared(World::stamping()) else { return };
    let mut exec = world.command("env");
    exec.env("PATH", SYSTEM_PATH).arg("--block-signal=TERM").arg(world.binary());
    exec.args(["exec", "t", "work", "--", "sh", "-c", "echo ready; exec sleep 60"]);
    let mut child = started(exec);
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(15));
}

#[test]
fn the_terminal_is_not_the_commands_but_its_interrupt_key_works() {
    let Some(world) = prepared(World::stamping()).filter(|_| has("script")) else { return };
    // A process can type into a terminal only if that is its controlling one.
    let script = "test -t 0 || exit 1; (: < /dev/tty) 2> /dev/null && exit 2
                  trap 'exit 7' INT; sh -c 'echo ready; exec sleep 60'; exit 3";
    let mut terminal = world.command("script");
    terminal.env("PATH", SYSTEM_PATH).env("SCRIPT", script);
    terminal.args(["-qec", "exec $STILLFRAME exec t work -- sh -c \"$SCRIPT\"", "/dev/null"]);
    let start = std::time::Instant::now();
    let mut child = started(terminal);
    child.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(7));
    assert!(start.elapsed().as_secs() < 60, "the key did not reach the command's child");
}

#[test]
fn the_workspace_the_snapshot_and_the_layer_are_held_while_the_command_runs() {
    let Some(world) = prepared(World::stamping()) else { return };
    let script = "echo ready; read line; cat lib/deps/pkg/index.js";
    let mut child = started(command(&world, "t work --writable-mounts", script));
    json(&world, "t work --reset", "true").fails(125, "in_use");
    world.run("restore t work").fails(3, "in_use");
    world.run("rm t").fails(3, "in_use");
    // Even a layer whose snapshots are all gone stays while it is in use.
    let layers = names(&store(&world, "layers"));
    world.sh("rm home/.local/share/stillframe/layers/*/snapshots/*; $STILLFRAME gc");
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"dep\n");
    assert_eq!(names(&store(&world, "layers")), layers);
}

#[test]
fn a_resized_terminal_is_passed_on() {
    let Some(world) = prepared(World::stamping()) else { return };
    let script = "trap 'exit 9' WINCH; echo ready; sleep 60 & wait";
    let mut child = started(command(&world, "t work", script));
    kill_process(Pid::from_child(&child), Signal::WINCH).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(9));
}
