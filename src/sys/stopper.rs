//! Stops processes, and sees to it that they run again even if we are killed.
//!
//! A watchdog process is told each pid before that process is stopped. When our end
//! of its socket closes, which the kernel does however we die, it resumes them all.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::{mem, ptr};

use libc::{c_int, pid_t};

use super::procfs::Pid;
use super::{OsError, Result, checked, keeper};

/// The watchdog cannot allocate, so it has room for only this many at a time.
const MAX_STOPPED: usize = 1 << 16;

/// Tells the watchdog that every process so far has been resumed.
const FORGET_ALL: Pid = 0;

/// Dropping it resumes every process that it has stopped.
pub(crate) struct Stopper {
    watchdog: pid_t,
    socket: UnixStream,
    stopped: Vec<Pid>,
}

impl Stopper {
    pub(crate) fn new() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut room = vec![0; MAX_STOPPED];
        // SAFETY: all zeroes is a valid `sigset_t`, and the pointers outlive the calls.
        // The child makes only async-signal-safe calls, uses no descriptor but the one
        // that it keeps, and never returns.
        let watchdog = unsafe {
            // The child inherits this mask, so nothing but SIGKILL can end it.
            let (mut all, mut usual): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut usual);
            let pid = libc::fork();
            if pid == 0 {
                // A kill aimed at our process group, or at our name, must miss it.
                libc::setsid();
                libc::prctl(libc::PR_SET_NAME, c"pause-watchdog".as_ptr());
                watch(keeper::close_all_but(theirs.as_raw_fd()), &mut room);
                libc::_exit(0);
            }
            let forked = checked(pid);
            libc::pthread_sigmask(libc::SIG_SETMASK, &usual, ptr::null_mut());
            forked.map(|()| pid)?
        };
        drop(theirs);
        let mut stopper = Self { watchdog, socket, stopped: Vec::new() };
        // Until it says that it is ready, it may still be in our process group.
        stopper.socket.read_exact(&mut [0])?;
        Ok(stopper)
    }

    /// Whether we may stop the process at all. Gives `NotFound` if it has gone.
    pub(crate) fn check(pid: Pid) -> Result<()> {
        send(pid, 0)
    }

    /// Sends the signal, which takes a moment to act. Gives `NotFound` if the process has gone.
    pub(crate) fn stop(&mut self, pid: Pid) -> io::Result<()> {
        if self.stopped.len() == MAX_STOPPED {
            return Err(io::Error::other(format!("at most {MAX_STOPPED} processes can be paused")));
        }
        self.socket.write_all(&pid.to_ne_bytes())?;
        self.stopped.push(pid);
        Ok(send(pid, libc::SIGSTOP)?)
    }

    pub(crate) fn resume_all(&mut self) {
        resume(&mem::take(&mut self.stopped));
        // If the watchdog has gone, the next `stop` fails.
        let _ = self.socket.write_all(&FORGET_ALL.to_ne_bytes());
    }
}

impl Drop for Stopper {
    fn drop(&mut self) {
        self.resume_all();
        let _ = self.socket.shutdown(Shutdown::Both);
        // SAFETY: a null status pointer is allowed, and the watchdog is our child.
        let wait = || checked(unsafe { libc::waitpid(self.watchdog, ptr::null_mut(), 0) });
        let _ = rustix::io::retry_on_intr(wait);
    }
}

/// The watchdog's whole life. It runs after `fork`, so it may not allocate, lock or panic.
fn watch(socket: BorrowedFd, room: &mut [Pid]) {
    let mut count = 0;
    let mut message = [0; size_of::<Pid>()];
    let _ = rustix::io::write(socket, &[1]);
    while rustix::io::retry_on_intr(|| rustix::io::read(socket, &mut message)) == Ok(message.len())
    {
        match (Pid::from_ne_bytes(message), room.get_mut(count)) {
            (FORGET_ALL, _) => count = 0,
            (pid, Some(slot)) => (*slot, count) = (pid, count + 1),
            (_, None) => {}
        }
    }
    resume(room.get(..count).unwrap_or_default());
}

/// Children were stopped last and are resumed first, so no parent finds a child stopped.
fn resume(pids: &[Pid]) {
    for &pid in pids.iter().rev() {
        let _ = send(pid, libc::SIGCONT);
    }
}

fn send(pid: Pid, signal: c_int) -> Result<()> {
    // To `kill`, zero and negative numbers name whole groups of processes.
    let pid @ 1.. = pid_t::try_from(pid).unwrap_or(0) else { return Err(OsError::NotFound) };
    // SAFETY: the call takes no pointers.
    match checked(unsafe { libc::kill(pid, signal) }) {
        Err(rustix::io::Errno::SRCH) => Err(OsError::NotFound),
        sent => Ok(sent?),
    }
}
