//! Waiting for descriptors, and for processes that need not be our children.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, PidfdFlags, Signal};

use super::procfs::Pid;

/// What is waited for. An error, or the other end's close, also ends the wait.
#[derive(Clone, Copy)]
pub(crate) enum Ready<'a> {
    ToRead(BorrowedFd<'a>),
    ToWrite(BorrowedFd<'a>),
}

/// The position of the first that is ready. There is none after the timeout or a signal.
pub(crate) fn first(awaited: &[Ready], timeout: Option<Duration>) -> io::Result<Option<usize>> {
    let watched = awaited.iter().map(|ready| match *ready {
        Ready::ToRead(descriptor) => PollFd::from_borrowed_fd(descriptor, PollFlags::IN),
        Ready::ToWrite(descriptor) => PollFd::from_borrowed_fd(descriptor, PollFlags::OUT),
    });
    let mut watched: Vec<_> = watched.collect();
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    match poll(&mut watched, timeout.as_ref()) {
        Ok(_) => Ok(watched.iter().position(|watched| !watched.revents().is_empty())),
        Err(Errno::INTR) => Ok(None),
        Err(cause) => Err(cause.into()),
    }
}

/// Whether a read would return within `timeout`.
pub(crate) fn is_readable(source: impl AsFd, timeout: Duration) -> io::Result<bool> {
    Ok(first(&[Ready::ToRead(source.as_fd())], Some(timeout))?.is_some())
}

/// One process, whatever later becomes of its pid. It is ready to read once that has ended.
pub(crate) struct ProcessHandle(OwnedFd);

impl ProcessHandle {
    /// Gives `NotFound` if there is no such process.
    pub(crate) fn open(pid: Pid) -> io::Result<Self> {
        let pid = pid.try_into().ok().and_then(process::Pid::from_raw).ok_or(Errno::NOENT)?;
        match process::pidfd_open(pid, PidfdFlags::empty()) {
            // The second is for a thread that is not its process's first.
            Err(Errno::SRCH | Errno::INVAL) => Err(Errno::NOENT.into()),
            opened => Ok(Self(opened?)),
        }
    }

    pub(crate) fn kill_and_wait(&self) -> io::Result<()> {
        match process::pidfd_send_signal(&self.0, Signal::KILL) {
            Ok(()) | Err(Errno::SRCH) => {}
            Err(cause) => return Err(cause.into()),
        }
        while first(&[Ready::ToRead(self.as_fd())], None)?.is_none() {}
        Ok(())
    }
}

impl AsFd for ProcessHandle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
