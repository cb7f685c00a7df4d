//! stillframe under strace, which stops it, signals it or fails it at an exact call.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::{Outcome, World};

pub struct Traced {
    /// Taken when it has ended.
    strace: Option<Child>,
    log: PathBuf,
    stops: usize,
}

impl Traced {
    /// Runs the words of `line` with `--json`, on one thread so that calls come in one order.
    /// Each of `injections` is as strace reads it: `fsync:error=EIO:when=2`.
    pub fn start(world: &World, line: &str, injections: &[&str]) -> Self {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let log = world.path(format!("home/trace-{}", RUNS.fetch_add(1, Relaxed)));
        let mut strace = world.command("strace");
        strace.args(["-y", "-o"]).arg(&log);
        strace.args(injections.iter().map(|injection| format!("--inject={injection}")));
        strace.arg(world.binary()).args(["--json", "--threads", "1"]).args(line.split(' '));
        strace.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        Self { strace: Some(strace.spawn().unwrap()), log, stops: 0 }
    }

    /// Starts `line`, and returns once it has stopped after the given call: `pread64:when=2`.
    pub fn stopped_at(world: &World, line: &str, call: &str) -> Self {
        let mut traced = Self::start(world, line, &[&format!("{call}:signal=STOP")]);
        traced.await_stop();
        traced
    }

    pub fn await_stop(&mut self) {
        assert!(self.stops_again(), "it ended without stopping:\n{}", self.calls());
    }

    /// Lets it go on until it stops again.
    pub fn advance(&mut self) {
        self.signal(Signal::CONT);
        self.await_stop();
    }

    /// As [`Self::advance`], but gives false if it ends instead.
    pub fn try_advance(&mut self) -> bool {
        self.signal(Signal::CONT);
        self.stops_again()
    }

    fn stops_again(&mut self) -> bool {
        self.stops += 1;
        let start = Instant::now();
        loop {
            let calls = self.calls();
            if calls.matches("--- stopped by SIGSTOP ---").count() >= self.stops {
                return true;
            } else if calls.contains("\n+++ ") {
                return false;
            }
            assert!(start.elapsed().as_secs() < 60, "it hangs:\n{calls}");
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Until we have waited for strace, its group is no one else's.
    pub fn signal(&self, signal: Signal) {
        if let Some(strace) = &self.strace {
            let _ = kill_process_group(Pid::from_child(strace), signal);
        }
    }

    /// The trace so far, in which each descriptor is followed by its path.
    pub fn calls(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Lets it run to its end. strace ends as it does, by the same signal too.
    pub fn output(&mut self) -> Output {
        if self.stops > 0 {
            self.signal(Signal::CONT);
        }
        self.strace.take().unwrap().wait_with_output().unwrap()
    }

    pub fn outcome(&mut self) -> Outcome {
        self.output().into()
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        if let Some(mut strace) = self.strace.take() {
            let _ = strace.wait();
        }
    }
}
