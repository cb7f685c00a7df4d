//! Waits for a sandbox to end, and passes signals on to the command in it.
//!
//! The processes are: the keeper, bubblewrap, the first process of the new pid namespace,
//! and the command. Bubblewrap passes on no signal, and would die of any.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::Program;
use crate::base::{Code, Control, Error, Result};
use crate::sys::procfs::{self, Pid};
use crate::sys::signal::{self, Relay, SIGCONT, SIGSTOP, SIGTERM, SIGWINCH};
use crate::sys::wait::{self, Ready};
use crate::sys::{Job, JobEvent};

pub(super) const POLL: Duration = Duration::from_millis(20);

pub(super) enum Supervised {
    /// Bubblewrap has ended in this way.
    Ended(ExitStatus),
    TimedOut,
}

/// The processes of a sandbox whose command has started.
struct Processes {
    bubblewrap: Pid,
    /// The namespace's first process, which leads the command's process group.
    first: Pid,
    command: Pid,
}

/// Returns once no process of the job is left.
pub(super) fn supervise(
    mut job: Job,
    program: &Program,
    relay: &mut Relay,
    control: &Control,
) -> io::Result<Supervised> {
    let start = Instant::now();
    let mut sent = Vec::new();
    let mut typed = Vec::new();
    loop {
        if program.gets_signals {
            sent.extend(relay.arrived());
            typed.extend(relay.typed());
        }
        let is_late = program.timeout.is_some_and(|timeout| start.elapsed() >= timeout);
        // A signal that comes before the command exists waits for it.
        if (is_late || !sent.is_empty() || !typed.is_empty())
            && let Some(processes) = Processes::find(&job)
        {
            if is_late {
                return processes.terminate(job, program.kill_after, control);
            }
            // As a terminal would, this signals the group that the command started in.
            typed.extend(sent.extract_if(.., |number| *number == SIGWINCH));
            typed.drain(..).for_each(|number| signal::send_to_group(processes.first, number));
            sent.drain(..).for_each(|number| signal::send(processes.command, number));
        }
        // After a signal, the command decides when to stop.
        if control.check().is_err() && !(program.gets_signals && signal::caught().is_some()) {
            job.kill();
        }
        match job.next_event(POLL)? {
            JobEvent::None => {}
            // Dropping the job kills the rest, and waits for it.
            JobEvent::CommandEnded(status) => return Ok(Supervised::Ended(status)),
            JobEvent::AllEnded => return Err(io::Error::other("its exit status was lost")),
        }
    }
}

/// Waits until a read of one of `sources` would return, but not through a cancellation.
/// Returns the position of the first such.
pub(super) fn await_readable(sources: &[BorrowedFd], control: &Control) -> Result<usize> {
    let failure = |cause| Error::new(Code::Io, format!("cannot wait for the sandbox: {cause}"));
    let awaited: Vec<_> = sources.iter().copied().map(Ready::ToRead).collect();
    loop {
        match wait::first(&awaited, Some(POLL)).map_err(failure)? {
            Some(first) => return Ok(first),
            None => control.check()?,
        }
    }
}

/// Returns false if bubblewrap ends first. If it was killed early, its child waits for it for
/// ever, and so `input` would never end.
pub(super) fn await_input(input: impl AsFd, bubblewrap: &Job, control: &Control) -> Result<bool> {
    Ok(await_readable(&[input.as_fd(), bubblewrap.as_fd()], control)? == 0)
}

impl Processes {
    /// The namespace's first process also adopts orphans, but the command is its oldest child.
    fn find(job: &Job) -> Option<Self> {
        let oldest_child = |parent| {
            let children = procfs::children_of(&[parent]).into_iter();
            children.min_by_key(|child| child.started).map(|child| child.pid)
        };
        let bubblewrap = oldest_child(job.keeper())?;
        let first = oldest_child(bubblewrap)?;
        Some(Self { bubblewrap, first, command: oldest_child(first)? })
    }

    /// Sends SIGTERM to every process in the sandbox, and kills those that outlast `grace`.
    fn terminate(
        &self,
        mut job: Job,
        grace: Duration,
        control: &Control,
    ) -> io::Result<Supervised> {
        // Bubblewrap kills everything once the command has ended, and its children need time too.
        signal::send(self.bubblewrap, SIGSTOP);
        for pid in procfs::descendants_of(&[self.first]) {
            signal::send(pid, SIGTERM);
            signal::send(pid, SIGCONT);
        }
        let start = Instant::now();
        while start.elapsed() < grace
            && control.check().is_ok()
            && !procfs::children_of(&[self.first]).is_empty()
            && matches!(job.next_event(POLL)?, JobEvent::None)
        {}
        // Dropping the job kills all that is left, and waits for it.
        Ok(Supervised::TimedOut)
    }
}
