//! Lets a command-line program return to its caller, while its work goes on in a child.

use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::RawFd;
use std::time::Duration;

use rustix::process::{self, Signal};
use rustix::stdio;

use super::{checked, signal, wait};
use crate::base::{Code, Error, Result};

/// One half of a process that has forked.
#[doc(hidden)]
#[derive(Debug)]
pub enum Forked {
    /// The child has detached itself or ended, and the parent should exit with this status.
    Parent(u8),
    /// Until it detaches itself, it has the parent's streams and terminal, and dies with it.
    Child(Attached),
}

/// What ties a child to its parent's caller.
#[doc(hidden)]
#[derive(Debug)]
pub struct Attached {
    parent: PipeWriter,
    /// What the caller left open, beyond the standard streams.
    inherited: Vec<RawFd>,
}

impl Forked {
    /// The process must have one thread, and must not have opened anything yet.
    pub fn new() -> Result<Self> {
        Self::fork().map_err(failure)
    }

    fn fork() -> io::Result<Self> {
        if fs::read_dir("/proc/self/task")?.count() != 1 {
            return Err(io::Error::other("the process has started a thread"));
        }
        let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
        let mut inherited: Vec<RawFd> =
            names.filter_map(|name| name.to_str()?.parse().ok()).collect();
        // The listing had a descriptor of its own, which is closed by now.
        inherited.retain(|&number| {
            number > 2 && fs::read_link(format!("/proc/self/fd/{number}")).is_ok()
        });
        let (mut from_child, to_parent) = io::pipe()?;
        let parent = process::getpid();
        // SAFETY: with one thread, the child may do all that the parent could.
        let child = unsafe { libc::fork() };
        checked(child)?;
        if child == 0 {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            return match process::getppid() == Some(parent) {
                true => Ok(Self::Child(Attached { parent: to_parent, inherited })),
                false => Err(io::Error::other("the parent was killed")),
            };
        }
        drop(to_parent);
        while !wait::is_readable(&from_child, Duration::from_millis(100))? {
            signal::caught().inspect(|&caught| signal::send(child as u32, caught));
        }
        if from_child.read_exact(&mut [0]).is_ok() {
            return Ok(Self::Parent(0));
        }
        let mut status = 0;
        // SAFETY: the pointer outlives the call.
        rustix::io::retry_on_intr(|| checked(unsafe { libc::waitpid(child, &mut status, 0) }))?;
        match libc::WIFEXITED(status) {
            true => Ok(Self::Parent(libc::WEXITSTATUS(status) as u8)),
            false => Err(io::Error::other("the process that did the work was killed")),
        }
    }
}

impl Attached {
    /// Lets the parent exit 0. Nothing of its caller's stays open here, so a caller that reads
    /// our output to its end does not wait for us.
    pub fn detach(&mut self) -> Result<()> {
        let mut detach = || {
            let null = File::options().read(true).write(true).open("/dev/null")?;
            process::chdir("/")?;
            process::setsid()?;
            process::set_parent_process_death_signal(None)?;
            stdio::dup2_stdin(&null)?;
            stdio::dup2_stdout(&null)?;
            stdio::dup2_stderr(&null)?;
            // SAFETY: these were open before our first line ran, so no value of ours owns one.
            self.inherited.drain(..).for_each(|number| unsafe { rustix::io::close(number) });
            self.parent.write_all(&[0])
        };
        detach().map_err(failure)
    }
}

fn failure(cause: io::Error) -> Error {
    Error::new(Code::Io, format!("cannot go on in the background: {cause}"))
}
