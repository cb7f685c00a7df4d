//! `--pause`: the writers are stopped while the copy is confirmed, and always run again.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::writers::Holder;
use super::{CAPTURE, Traced, filled, world};
use crate::support::{World, is_root, skip};

/// A thread of a grandchild rewrites `a` and then `z` without a break, and keeps both open.
const RELENTLESS: &str = "import threading
def write():
    files = [os.open(path, os.O_WRONLY) for path in ('src/a', 'src/z')]
    for count in range(10 ** 12):
        for file in files:
            os.pwrite(file, b'%012d' % count, 0)
        if count == 0:
            os.write(started, b'!')
ready, started = os.pipe()
for generation in range(2):
    if child := os.fork():
        break
else:
    open('grandchild', 'w').write(str(os.getpid()))
    threading.Thread(target=write, daemon=True).start()
if generation or not child:
    sys.stdin.read()
    os._exit(0)
os.read(ready, 1)";

fn is_stopped(pid: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.starts_with('T')
}

#[track_caller]
fn await_state(pid: u32, stopped: bool) {
    let start = Instant::now();
    while is_stopped(pid) != stopped {
        assert!(start.elapsed().as_secs() < 30, "stopped is never {stopped}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// A capture that has stopped `writer`, and is itself stopped as it reads `a` again.
fn during_the_pause(world: &World, writer: &Holder) -> Traced {
    let line = format!("{CAPTURE} a --pause {}", writer.id());
    let mut capture = Traced::stopped_at(world, &line, "pread64");
    while !(is_stopped(writer.id())
        && capture.calls().rsplit("pread64(").next().unwrap().contains("/src/a>"))
    {
        capture.advance();
    }
    capture
}

#[test]
fn a_writer_that_leaves_no_window_is_caught_with_its_descendants() {
    let world = filled(World::new());
    let Some(writer) = Holder::python(&world, RELENTLESS) else { return };
    let grandchild: u32 = world.read("grandchild").parse().unwrap();
    let outcome = world.run(&format!("{CAPTURE} --wait 50ms")).fails(3, "open_for_writing");
    outcome.naming(&["a", "z"]).saying("python").saying(&format!("--pause {grandchild}"));

    let pause = format!("--pause {}", writer.id());
    let captured = world.run(&format!("{CAPTURE} {pause}")).ok();
    assert!(captured["paused_ms"].is_u64() && captured["evidence"] == "reread", "{captured}");
    let [a, z] =
        ["a", "z"].map(|name| world.read(format!("snap/tree/{name}")).parse::<u64>().unwrap());
    assert!(a == z || a == z + 1, "{a} {z}");
    assert!(!is_stopped(writer.id()) && !is_stopped(grandchild));

    assert!(world.run(&format!("scan src -o scan.json {pause}")).ok()["paused_ms"].is_u64());
    assert!(world.run(&format!("quiesce src --gap 10ms {pause}")).ok()["paused_ms"].is_u64());
    world.sh("mkdir empty");
    let compared = world.run(&format!("diff empty src {pause}")).fails(1, "differs");
    assert!(compared.json["paused_ms"].is_u64(), "{compared:?}");
}

#[test]
fn the_writer_runs_again_before_anything_is_synced_and_its_file_is_never_cached() {
    let Some(world) = world() else { return };
    let Some(writer) = Holder::writing(&world) else { return };
    let line = format!("capture src --pause {}", writer.id());
    for _ in 0..2 {
        let mut capture = Traced::start(&world, &line, &[]);
        capture.outcome().ok();
        let calls = capture.calls();
        let (before, rest) = calls.split_once(", SIGSTOP)").unwrap();
        let (during, _) = rest.split_once(", SIGCONT)").unwrap();
        let reads_a = |calls: &str| calls.contains("/src>, \"a\", O_RDONLY");
        assert!(reads_a(before) && reads_a(during), "{calls}");
        assert!(!during.contains("fsync(") && !during.contains("syncfs("), "{during}");
    }
}

#[test]
fn the_writer_runs_again_however_we_die() {
    for last_signal in [Signal::KILL, Signal::TERM] {
        let Some(world) = world() else { return };
        let Some(writer) = Holder::writing(&world) else { return };
        let capture = during_the_pause(&world, &writer);
        // This goes to our whole process group.
        capture.signal(last_signal);
        capture.signal(Signal::CONT);
        await_state(writer.id(), false);
    }
}

#[test]
fn a_process_that_was_stopped_already_stays_stopped() {
    let world = filled(World::new());
    let Some(writer) = Holder::writing(&world) else { return };
    signal(writer.id(), Signal::STOP);
    await_state(writer.id(), true);
    let outcome = world.run(&format!("{CAPTURE} --pause {}", writer.id()));
    let stayed = is_stopped(writer.id());
    signal(writer.id(), Signal::CONT);
    outcome.ok();
    assert!(stayed);
}

#[test]
fn a_writer_that_ran_during_the_pause_is_busy_even_if_it_stopped_again() {
    for stops_again in [false, true] {
        let Some(world) = world() else { return };
        let Some(writer) = Holder::writing(&world) else { return };
        let mut capture = during_the_pause(&world, &writer);
        signal(writer.id(), Signal::CONT);
        if stops_again {
            signal(writer.id(), Signal::STOP);
            await_state(writer.id(), true);
        }
        while capture.try_advance() {}
        capture.outcome().fails(3, "not_quiescent").saying(&writer.pid()).saying("ran while");
        world.assert_nothing_at("snap");
        assert!(!is_stopped(writer.id()));
    }
}

#[test]
fn a_process_that_cannot_stop_is_busy_and_is_left_running() {
    let world = filled(World::new());
    // The parent waits in vfork for a child that cannot start until the FIFO is opened.
    let script = "os.mkfifo('gate')
action = (os.POSIX_SPAWN_OPEN, 9, 'gate', os.O_RDONLY, 0)
if not os.fork():
    os.posix_spawn('/bin/true', ['true'], {}, file_actions=[action])
    os._exit(0)";
    let Some(holder) = Holder::python(&world, script) else { return };
    let children =
        |pid: &str| world.read(format!("/proc/{pid}/task/{pid}/children")).trim().to_owned();
    let parent = children(&holder.id().to_string());
    while children(&parent).is_empty() {}
    let outcome = world.run(&format!("{CAPTURE} --pause {}", holder.id()));
    world.sh(": > gate");
    outcome.fails(3, "not_quiescent").saying(&format!("(pid {parent}) did not stop"));
    assert!(!is_stopped(holder.id()));
    world.assert_nothing_at("snap");
}

#[test]
fn only_another_living_process_of_ours_can_be_paused() {
    let world = filled(World::new());
    let pausing = |world: &World, pid: &str| world.run(&format!("{CAPTURE} --pause {pid}"));
    pausing(&world, &std::process::id().to_string()).fails(2, "usage").saying("this command too");
    for pid in ["0", "4194305", "4294967295"] {
        pausing(&world, pid).fails(2, "not_found");
    }
    world.assert_nothing_at("snap");

    if !is_root() {
        return skip("another user's process needs root");
    }
    let Some(roots) = Holder::writing(&world) else { return };
    pausing(&World::unprivileged(), &roots.id().to_string()).fails(5, "permission_denied");
}

#[test]
fn the_first_process_of_a_container_is_refused_for_that_reason() {
    let world = World::new().with_sample();
    if !is_root() {
        return skip("a new pid namespace needs root");
    }
    // As under `docker exec`, the command is no descendant of the first process.
    let said = world.sh("mkfifo ready; unshare -pfm --mount-proc --kill-child \
            sh -c 'echo > ready; exec sleep 60' & read < ready
        nsenter -p -m -t $(cat /proc/$!/task/$!/children) -- \
            $STILLFRAME quiesce $PWD/src --pause 1 2>&1 || true; kill -9 $!");
    assert!(said.contains("first process"), "{said}");
}
