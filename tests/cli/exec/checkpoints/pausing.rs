//! `checkpoint`, `diff` and `grade` pause a running sandbox while they read.

use super::*;
use crate::exec::running::start;

/// Keeps `a` and `z` open, and never lets `z` be ahead of `a` or more than one behind.
const WRITER: &str = "
import os, sys
files = [os.open(name, os.O_WRONLY | os.O_CREAT) for name in 'az']
for count in range(10**9):
    for file in files:
        os.pwrite(file, b'%09d\\n' % count, 0)
    if count == 0:
        print('ready', flush=True)
";

fn python(world: &World, code: &str) -> Command {
    let mut command = world.stillframe(["exec", "t", "work", "--", "/usr/bin/python3", "-c", code]);
    command.stderr(Stdio::null());
    command
}

#[test]
fn a_writer_that_never_rests_is_read_at_one_instant_and_then_goes_on() {
    for world in [World::stamping, World::stamping_unprivileged] {
        let Some(project) = Project::in_world(world()) else { return };
        project.built(serde_json::json!({}));
        start(&project, "t work");
        sh(&project, "t work", FIX);
        let mut writer = started(python(&project, WRITER));
        let counts = |text: &str| -> Vec<i64> {
            text.lines().filter_map(|line| line.parse().ok()).collect()
        };
        let mut last = -1;
        for _ in 0..3 {
            let saved = checkpoint(&project, "work");
            let patch = project.sh("$STILLFRAME diff t work --patch | grep '^+[0-9]'");
            for counts in [project.sh(&format!("cat {}/tree/[az]", folder_of(&saved))), patch]
                .map(|text| counts(&text))
            {
                assert!(
                    (0..=1).contains(&(counts[0] - counts[1])) && counts[0] >= last,
                    "{counts:?}"
                );
                last = counts[0];
            }
            let moved = format!("while [ $(cat a) -le {last} ]; do :; done");
            sh(&project, "t work --timeout 20s", &moved);
        }
        assert_eq!(project.grade("t work")["resolved"], true);
        project.run("stop work --no-sync").ok();
        writer.wait().unwrap();
    }
}

#[test]
fn a_sandbox_that_resumes_itself_is_busy_and_the_hint_names_stop() {
    let Some(project) = Project::new() else { return };
    project.built(serde_json::json!({}));
    start(&project, "t work");
    // Timers send SIGCONT all the time. A SIGSTOP ends only those whose signal is pending.
    let restless = "
import ctypes, signal, time
signal.signal(signal.SIGCONT, lambda *_: None)
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
for number in range(1, 51):
    assert libc.timer_create(1, (ctypes.c_int * 16)(0, 0, signal.SIGCONT), ctypes.byref(timer)) == 0
    assert libc.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 10**7, 0, number * 200000), None) == 0
print('ready', flush=True)
time.sleep(600)";
    let mut child = started(python(&project, restless));
    for line in ["checkpoint work", "diff t work", "grade t work"] {
        project.run(line).fails(3, "not_quiescent").saying("stillframe stop");
    }
    assert!(!project.sh("$STILLFRAME list").contains("checkpoint"));
    project.run("stop work --no-sync").ok();
    child.wait().unwrap();
}

#[test]
fn a_command_waits_for_the_pause_which_ends_when_its_reader_is_killed() {
    let Some(world) = prepared(World::stamping()) else { return };
    start(&world, "t work");
    sh(&world, "t work", "seq 200000 > large; sleep 600 &");
    // The patch fills its pipe, so the pause lasts until we end it.
    let mut reader =
        world.stillframe(["diff", "t", "work", "--patch"]).stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(reader.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let look = "! grep -l 'State:.T' /proc/[0-9]*/status; test -e go";
    let mut waiting = command(&world, "t work", look).spawn().unwrap();
    world.sh("$STILLFRAME list; touch work/go");
    reader.kill().unwrap();
    assert!(waiting.wait().unwrap().success());
    reader.wait().unwrap();
    world.run("stop work").ok();
}
