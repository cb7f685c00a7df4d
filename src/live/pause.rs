//! Pauses the writers that leave no window.
//!
//! The tree is copied while they run. Then they are stopped, what changed is copied
//! again, and the copy is confirmed as any other is. The pause takes no check away:
//! it only makes it likely that the checks pass. Since a stopped process is between
//! two system calls, the result is what a power cut would have left, had every write
//! reached the disk.
//!
//! A file that a paused process holds open has no proof from stamps. It rests on
//! being read again while nothing that we paused can store to it, so the job fails
//! if any of those processes ran before the copy was confirmed.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use crate::base::{Code, Control, Error, Result};
use crate::sys::procfs::{self, Pid, Process, State, Thread};
use crate::sys::{OsError, Stopper};

const STOP_WITHIN: Duration = Duration::from_secs(5);
/// How long to wait for stopped threads to leave their CPUs, where nothing may say so.
const OFF_CPU_WITHIN: Duration = Duration::from_millis(20);
const POLL: Duration = Duration::from_micros(50);

/// The processes that the user named. Dropping this resumes them.
pub(crate) struct Pause {
    named: Vec<Process>,
    stopper: Option<Stopper>,
    held: Option<Held>,
    /// The length of the pauses that are over.
    total: Duration,
}

/// A pause in progress.
struct Held {
    since: Instant,
    /// Each stopped process, with its threads as they were once it had stopped.
    processes: Vec<(Process, Vec<Thread>)>,
}

impl Pause {
    /// Checks that each process can be paused, so that a mistake costs no copy.
    pub(crate) fn new(pids: &[Pid]) -> Result<Self> {
        let named = pids.iter().map(|&pid| pausable(pid)).collect::<Result<_>>()?;
        Ok(Self { named, stopper: None, held: None, total: Duration::ZERO })
    }

    /// How long the processes were stopped in all, if any were named.
    pub(super) fn total(&self) -> Option<Duration> {
        (!self.named.is_empty()).then_some(self.total)
    }

    /// Stops the processes and all their descendants, unless that has been done.
    pub(crate) fn begin(&mut self, control: &Control) -> Result<()> {
        if self.held.is_some() {
            return Ok(());
        }
        let stopper = match &mut self.stopper {
            Some(stopper) => stopper,
            none => none.insert(Stopper::new().map_err(|cause| {
                Error::new(Code::Io, format!("cannot prepare to pause: {cause}"))
            })?),
        };
        let held = self.held.insert(Held { since: Instant::now(), processes: Vec::new() });
        // One that has ended since it was named writes no more, and its pid may be another's.
        let is_alive = |named: &&Process| {
            Process::find(named.pid).is_some_and(|found| found.started == named.started)
        };
        let mut next: Vec<_> = self.named.iter().filter(is_alive).cloned().collect();
        // Parents go first. A stopped parent starts no more children, and one that is in
        // `vfork` can stop only if its child is still free to run.
        let mut stopped = Vec::new();
        let mut known = HashSet::new();
        loop {
            next.retain(|process| known.insert(process.pid));
            if next.is_empty() {
                break;
            }
            next.iter().try_for_each(|process| stop(stopper, process))?;
            next.iter().try_for_each(|process| await_stop(process, held.since, control))?;
            stopped.append(&mut next);
            next = procfs::children_of(&Vec::from_iter(known.iter().copied()));
        }
        let since = Instant::now();
        for process in stopped {
            let threads = settled_threads(&process, since, control)?;
            held.processes.push((process, threads));
        }
        Ok(())
    }

    /// Fails if a process has run, or ended, since it was stopped.
    pub(crate) fn check(&self) -> Result<()> {
        let living = |threads: &[Thread]| -> Vec<Thread> {
            threads.iter().copied().filter(|thread| thread.state != State::Ended).collect()
        };
        let has_run = |(process, then): &&(Process, Vec<Thread>)| {
            let now = living(&process.threads());
            now != living(then) || now.iter().any(|thread| thread.state == State::Active)
        };
        match self.held.iter().flat_map(|held| &held.processes).find(has_run) {
            None => Ok(()),
            Some((process, _)) => {
                let message = format!("{} ran while it was meant to be paused", shown(process));
                Err(Error::new(Code::NotQuiescent, message)
                    .with_hint("pause whatever resumes it too, or retry with --wait 30s"))
            }
        }
    }

    /// Resumes the processes that we stopped.
    pub(super) fn end(&mut self) {
        if let (Some(held), Some(stopper)) = (self.held.take(), &mut self.stopper) {
            stopper.resume_all();
            self.total += held.since.elapsed();
        }
    }
}

fn pausable(pid: Pid) -> Result<Process> {
    let process = Process::of_thread(pid).ok_or_else(|| {
        Error::new(Code::NotFound, format!("there is no process {pid} to pause"))
            .with_hint("give --pause the writer's pid, as `ps` shows it here")
    })?;
    if procfs::lineage().contains(&process.pid) {
        let message = format!("to pause {} would pause this command too", shown(&process));
        return Err(Error::new(Code::Usage, message).with_hint("give --pause the writer's own pid"));
    }
    if process.pid == 1 {
        let message = format!(
            "{} is the first process here, which Linux lets only an outer process stop",
            shown(&process)
        );
        return Err(Error::new(Code::Usage, message)
            .with_hint("give --pause the writer's own pid, or run this outside the container"));
    }
    match Stopper::check(process.pid) {
        Ok(()) | Err(OsError::NotFound) => Ok(process),
        Err(cause) => Err(cannot_pause(&process, cause.into())),
    }
}

/// A process that is stopped already gets no signal, so that we do not resume it either.
fn stop(stopper: &mut Stopper, process: &Process) -> Result<()> {
    let is_at_rest = |thread: &Thread| matches!(thread.state, State::Stopped | State::Ended);
    if process.threads().iter().all(is_at_rest) {
        return Ok(());
    }
    match stopper.stop(process.pid) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cannot_pause(process, cause)),
        _ => Ok(()),
    }
}

fn await_stop(process: &Process, since: Instant, control: &Control) -> Result<()> {
    while process.threads().iter().any(|thread| thread.state == State::Active) {
        if since.elapsed() >= STOP_WITHIN {
            let message = format!("{} did not stop within {STOP_WITHIN:?}", shown(process));
            return Err(Error::new(Code::NotQuiescent, message)
                .with_hint("it may be waiting in vfork, or for a disk; retry with --wait 30s"));
        }
        control.sleep(POLL.max(since.elapsed() / 16))?;
    }
    Ok(())
}

/// A thread shows as stopped just before its last switch is counted. Read too soon,
/// the count would later look as if the thread had run.
fn settled_threads(process: &Process, since: Instant, control: &Control) -> Result<Vec<Thread>> {
    for thread in process.threads().iter().filter(|thread| thread.state != State::Ended) {
        while !process.is_off_cpu(thread) && since.elapsed() < OFF_CPU_WITHIN {
            control.sleep(POLL)?;
        }
    }
    Ok(process.threads())
}

fn cannot_pause(process: &Process, cause: io::Error) -> Error {
    let message = format!("cannot pause {}: {cause}", shown(process));
    match cause.kind() {
        io::ErrorKind::PermissionDenied => Error::new(Code::PermissionDenied, message)
            .with_hint("run as the user that it belongs to, or as root"),
        _ => Error::new(Code::Io, message),
    }
}

pub(super) fn shown(process: &Process) -> String {
    format!("{} (pid {})", process.name, process.pid)
}
