//! Processes that hold a file open for writing, and the flags that choose the evidence.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{CAPTURE, Traced, after_call, after_copying, filled, world};
use crate::support::{Run, World, has, is_root, skip};

/// A process that has done something to `src/a`, and lives until it is dropped.
pub struct Holder(Child);

impl Holder {
    pub fn python(world: &World, script: &str) -> Option<Self> {
        let script = format!("import os, sys\n{script}\nprint(flush=True)\nsys.stdin.read()");
        let mut command = has("python3").then(|| world.command("python3"))?;
        command.args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let ready = BufReader::new(child.stdout.take().unwrap()).lines().next();
        assert!(ready.is_some(), "{script}");
        Some(Self(child))
    }

    pub fn writing(world: &World) -> Option<Self> {
        Self::python(world, "os.open('src/a', os.O_WRONLY)")
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn pid(&self) -> String {
        format!("(pid {})", self.0.id())
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // A test that fails may leave it stopped.
        let _ = kill_process(Pid::from_child(&self.0), Signal::CONT);
        let _ = self.0.wait();
    }
}

#[test]
fn an_open_writer_is_busy_and_is_named() {
    let mapped_and_closed = "import ctypes
descriptor = os.open('src/a', os.O_RDWR)
ctypes.CDLL(None).mmap(None, ctypes.c_size_t(1), 3, 1, descriptor, ctypes.c_long(0))
os.close(descriptor)";
    let idle_sqlite = "import sqlite3
os.remove('src/a')
database = sqlite3.connect('src/a')
database.execute('create table t (c)')";
    for script in ["os.open('src/a', os.O_WRONLY)", mapped_and_closed, idle_sqlite] {
        let Some(world) = World::stamping().map(filled) else { return };
        let Some(holder) = Holder::python(&world, script) else { return };
        let outcome = world.run(CAPTURE).fails(3, "open_for_writing").naming(&["a"]);
        outcome.saying("by python").saying(&holder.pid()).saying("--allow-writers");
        world.assert_nothing_at("snap");
    }
}

#[test]
fn a_reader_is_not_a_writer() {
    let Some(world) = World::stamping().map(filled) else { return };
    let _reader = std::fs::File::open(world.path("src/a")).unwrap();
    assert_eq!(world.run(CAPTURE).ok()["evidence"], "stamps");
}

#[test]
fn our_own_output_in_the_tree_is_called_that() {
    let world = filled(World::new());
    assert_eq!(world.sh(&format!("$STILLFRAME {CAPTURE} > src/log 2>&1 || echo $?")), "3\n");
    assert!(world.read("src/log").contains("it is this command's own output"));
}

#[test]
fn a_change_names_the_process_that_still_has_the_file() {
    let Some(world) = world() else { return };
    let mut capture = after_copying(&world, 2, "--no-lease");
    let script = "os.write(os.open('src/a', os.O_WRONLY), b'1')";
    let Some(holder) = Holder::python(&world, script) else { return };
    capture.outcome().fails(3, "changed_after_copying").naming(&["a"]).saying(&holder.pid());
}

#[test]
fn an_idle_writer_passes_on_a_second_reading_if_allowed() {
    for flag in ["--allow-writers", "--no-lease"] {
        let world = filled(World::new());
        let Some(_holder) = Holder::writing(&world) else { return };
        assert_eq!(world.run(&format!("{CAPTURE} {flag}")).ok()["evidence"], "reread");
    }
}

#[test]
fn an_allowed_writer_may_not_write_even_unstamped() {
    // Only the first store to a page moves the stamps.
    let script = "import mmap
mapped = mmap.mmap(os.open('src/a', os.O_RDWR), 0)
mapped[0] += 1
print(flush=True)
open('go').read()
mapped[0] += 1
open('done', 'w').close()
os._exit(0)";
    for flag in ["--allow-writers", "--no-lease"] {
        let Some(world) = world() else { return };
        world.sh("mkfifo go done");
        let Some(_holder) = Holder::python(&world, script) else { return };
        let mut capture = after_copying(&world, 2, flag);
        world.sh(": > go; cat done");
        assert_eq!(capture.outcome().status, Some(3));
        world.assert_nothing_at("snap");
    }
}

#[test]
fn the_flags_choose_how_often_a_file_is_probed_and_read() {
    let Some(world) = world() else { return };
    for (flag, probes, reads, evidence) in
        [("-q", 1, 1, "stamps"), ("--reread", 2, 2, "reread"), ("--no-lease", 0, 2, "reread")]
    {
        let line = format!("capture src a -o snap{flag} --no-sync {flag}");
        let mut capture = Traced::start(&world, &line, &[]);
        assert_eq!(capture.outcome().ok()["evidence"], evidence);
        let calls = capture.calls();
        let of_a = || calls.lines().filter(|call| call.contains("/src/a>"));
        let count = |word: &str| of_a().filter(|call| call.contains(word)).count();
        assert_eq!((count("F_RDLCK"), count("pread64")), (probes, reads), "{flag}");
    }
}

#[test]
fn another_users_files_are_read_twice() {
    if !is_root() {
        return skip("making another user's file needs root");
    }
    let world = filled(World::unprivileged());
    let mut capture = world.stillframe(format!("--json {CAPTURE}").split(' '));
    std::os::unix::fs::chown(world.path("src/a"), Some(0), Some(0)).unwrap();
    assert_eq!(capture.outcome().ok()["evidence"], "reread");
}

#[test]
fn a_writer_that_breaks_our_lease_does_not_kill_us() {
    let Some(world) = world() else { return };
    let mut capture = after_call(&world, "fcntl", "F_RDLCK");
    let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NONBLOCK;
    let opened = rustix::fs::open(world.path("src/a"), flags, rustix::fs::Mode::empty());
    assert_eq!(opened.err(), Some(rustix::io::Errno::AGAIN));
    capture.outcome().ok();
    assert!(capture.calls().contains("--- SIGURG"));
}

#[test]
fn a_write_lease_is_waited_for_briefly() {
    for (on_break, is_released) in
        [("lambda *_: os.close(descriptor)", true), ("signal.SIG_IGN", false)]
    {
        let world = filled(World::new());
        let script = format!(
            "import fcntl, signal
descriptor = os.open('src/a', os.O_RDWR)
signal.signal(signal.SIGIO, {on_break})
fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)"
        );
        let Some(holder) = Holder::python(&world, &script) else { return };
        match is_released {
            true => drop(world.run(CAPTURE).ok()),
            false => drop(world.run(CAPTURE).fails(3, "open_for_writing").saying(&holder.pid())),
        }
    }
}
