//! A command and everything that it starts, all descendants of one [`keeper`] process.

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;
use std::{fs, net};

use libc::{c_int, pid_t};
use rustix::fs::Mode;

use super::devices::DeviceGuard;
use super::keeper::{self, Cleanup};
use super::procfs::Pid;
use super::{Dir, Landlock, checked, landlock, signal};
use crate::base::text;

/// Dropping it kills the command, if that still runs.
pub(crate) struct Job {
    pub(super) keeper: Child,
    pub(super) socket: UnixStream,
}

pub(crate) enum JobEvent {
    /// Nothing happened in time.
    None,
    /// The command has ended. What it started may not have.
    CommandEnded(ExitStatus),
    /// The last process of the job has ended.
    AllEnded,
}

/// A process of the job that has outlived its parent.
pub(crate) struct Orphan {
    pub(crate) pid: pid_t,
    pub(crate) name: String,
}

impl Job {
    /// The command stays in our process group, so that it can use the terminal.
    pub(crate) fn start(
        mut command: Command,
        umask: u32,
        landlock: Option<Landlock>,
    ) -> io::Result<Self> {
        let ruleset = landlock.map(Landlock::into_ruleset).transpose()?;
        let (socket, theirs) = UnixStream::pair()?;
        let prepare = move || {
            keeper::split(theirs.as_raw_fd(), Cleanup::KillCommand)?;
            rustix::process::umask(Mode::from_raw_mode(umask));
            ruleset.as_ref().map_or(Ok(()), landlock::enter)
        };
        // SAFETY: `prepare` makes only system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
        Ok(Self { keeper: command.spawn()?, socket })
    }

    /// Starts the command in a new session, so that it has no controlling terminal and no
    /// signal to our process group reaches it. Beyond the standard three, it inherits only
    /// `passed`. When the job is dropped or we die, all its processes are killed, and the
    /// lock on `locked` lasts until they have ended.
    pub(crate) fn start_detached(
        mut command: Command,
        umask: u32,
        passed: Vec<RawFd>,
        locked: &Dir,
    ) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let cleanup = Cleanup::KillAll { lock: locked.descriptor().as_raw_fd() };
        let devices = DeviceGuard::new(command.get_program());
        let prepare = move || {
            rustix::process::setsid()?;
            keeper::split(theirs.as_raw_fd(), cleanup)?;
            signal::reset_all();
            rustix::process::umask(Mode::from_raw_mode(umask));
            devices.as_ref().map_or(Ok(()), DeviceGuard::enter)?;
            inherit_only(&passed)
        };
        // SAFETY: `prepare` makes only system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
        Ok(Self { keeper: command.spawn()?, socket })
    }

    /// The command's parent.
    pub(crate) fn keeper(&self) -> Pid {
        self.keeper.id()
    }

    /// Waits for at most `timeout`, which is not zero, or until a signal comes.
    pub(crate) fn next_event(&mut self, timeout: Duration) -> io::Result<JobEvent> {
        use io::ErrorKind::{ConnectionReset, Interrupted, WouldBlock};
        let mut status = [0; 4];
        self.socket.set_read_timeout(Some(timeout))?;
        match self.socket.read(&mut status).map_err(|cause| cause.kind()) {
            Ok(4) => Ok(JobEvent::CommandEnded(ExitStatus::from_raw(c_int::from_ne_bytes(status)))),
            Err(Interrupted | WouldBlock) => Ok(JobEvent::None),
            // The reset means that the keeper exited with a request unread.
            Ok(_) | Err(ConnectionReset) => match self.keeper.wait()?.success() {
                true => Ok(JobEvent::AllEnded),
                false => Err(io::Error::other("the process that watched it was killed")),
            },
            Err(kind) => Err(kind.into()),
        }
    }

    /// Signals the command, unless it has ended.
    pub(crate) fn signal(&self, signal: c_int) {
        self.request(keeper::COMMAND, signal);
    }

    pub(crate) fn kill(&self) {
        self.signal(libc::SIGKILL);
    }

    /// Kills the keeper's children, as far as `/proc` shows them. Theirs then
    /// become the keeper's, for the next call.
    pub(crate) fn kill_orphans(&self) -> Vec<Orphan> {
        let orphan = |process: fs::DirEntry| {
            let pid = process.file_name().to_str()?.parse().ok()?;
            // It reads `pid (name) state parent …`, and a name may hold anything.
            let stat = fs::read(process.path().join("stat")).ok()?;
            let stat = String::from_utf8_lossy(&stat);
            let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
            let parent: u32 = rest.split_ascii_whitespace().nth(1)?.parse().ok()?;
            (parent == self.keeper.id())
                .then(|| Orphan { pid, name: text::one_line(name.as_bytes()) })
        };
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        processes.filter_map(orphan).inspect(|s| self.request(s.pid, libc::SIGKILL)).collect()
    }

    pub(super) fn request(&self, pid: pid_t, signal: c_int) {
        let request: keeper::Request = [pid, signal].map(c_int::to_ne_bytes);
        // This fails only if the keeper has gone, which `next_event` will tell.
        let _ = io::Write::write_all(&mut &self.socket, request.as_flattened());
    }
}

/// A descriptor that our own caller left open could lead out of a sandbox.
fn inherit_only(passed: &[RawFd]) -> io::Result<()> {
    const CLOSE_RANGE_CLOEXEC: c_int = 4;
    // SAFETY: no pointers are passed, and only the flags of descriptors change.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, CLOSE_RANGE_CLOEXEC) != 0 {
            keeper::descriptors_from(3).for_each(|descriptor| {
                _ = libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC)
            });
        }
        Ok(passed.iter().try_for_each(|&kept| checked(libc::fcntl(kept, libc::F_SETFD, 0)))?)
    }
}

/// It is ready to read when there is an event.
impl AsFd for Job {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(net::Shutdown::Both);
        let _ = self.keeper.wait();
    }
}
