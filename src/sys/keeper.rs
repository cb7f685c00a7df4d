//! The process that stands between us and a command.
//!
//! It is a subreaper, so whatever the command starts stays its descendant, even
//! after `setsid` or a double fork, and it has no other children. It reports the
//! command's wait status on a socket, and exits once it has no child left. It
//! alone sends signals, because the pid of a child that it has not yet reaped
//! cannot have been given to another process.
//!
//! All of this runs after `fork`, so nothing here may allocate, lock or panic.

use std::os::fd::{BorrowedFd, RawFd};
use std::{io, mem, ptr};

use libc::{c_int, pid_t, sigset_t};
use rustix::fs::{Mode, OFlags};

use super::{checked, signal};

/// Asks for a signal to be sent: a pid, [`COMMAND`] or [`GROUP`], and the signal.
pub(super) type Request = [[u8; 4]; 2];

pub(super) const COMMAND: pid_t = 0;
/// The process group that the command leads.
pub(super) const GROUP: pid_t = -1;

/// What the keeper does once its parent has died, or has closed the socket.
#[derive(Clone, Copy)]
pub(super) enum Cleanup {
    KillCommand,
    /// Kills every descendant, and keeps this descriptor open until the last has ended.
    KillAll {
        lock: RawFd,
    },
}

/// Forks. The child returns, to become the command. The parent becomes the keeper.
pub(super) fn split(socket: RawFd, cleanup: Cleanup) -> io::Result<()> {
    signal::wake_on(libc::SIGCHLD);
    // SAFETY: all zeroes is a valid `sigset_t`, and the pointers outlive the calls.
    // This process has one thread, and both halves make only async-signal-safe calls.
    unsafe {
        checked(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong))?;
        let (mut blocked, mut usual): (sigset_t, sigset_t) = mem::zeroed();
        libc::sigfillset(&mut blocked);
        libc::sigprocmask(libc::SIG_SETMASK, &blocked, &mut usual);
        let command = libc::fork();
        if command > 0 {
            libc::sigdelset(&mut blocked, libc::SIGCHLD);
            let socket = match cleanup {
                Cleanup::KillCommand => close_all_but(socket),
                Cleanup::KillAll { lock } => keep_only(&[socket, lock]),
            };
            libc::_exit(keep(command, socket, cleanup, &blocked));
        }
        checked(command)?;
        Ok(checked(libc::sigprocmask(libc::SIG_SETMASK, &usual, ptr::null_mut()))?)
    }
}

/// A pipe or a lock that stayed open here would outlast its owner's use of it.
///
/// # Safety
/// The caller may use no other descriptor afterwards.
pub(super) unsafe fn close_all_but(socket: RawFd) -> BorrowedFd<'static> {
    // SAFETY: the caller's promise is the same.
    unsafe { keep_only(&[socket]) }
}

/// Moves `kept` to descriptor 0 and those after it, closes the rest, and returns the first.
///
/// # Safety
/// As for [`close_all_but`]. None of `kept` may have a number that one before it gets.
pub(super) unsafe fn keep_only(kept: &[RawFd]) -> BorrowedFd<'static> {
    // SAFETY: no pointers are passed, and descriptor 0 is never closed again.
    unsafe {
        kept.iter().zip(0..).for_each(|(&from, to)| _ = libc::dup2(from, to));
        if libc::syscall(libc::SYS_close_range, kept.len(), libc::c_uint::MAX, 0) != 0 {
            descriptors_from(kept.len()).for_each(|descriptor| _ = libc::close(descriptor));
        }
        BorrowedFd::borrow_raw(0)
    }
}

/// Every descriptor that may be open, for kernels that lack `close_range`.
pub(super) fn descriptors_from(first: usize) -> impl Iterator<Item = RawFd> {
    (first..super::process::descriptor_limit().min(1 << 20)).map(|number| number as RawFd)
}

/// Gives the keeper's exit code, which is 0 only if no descendant is left.
fn keep(command: pid_t, socket: BorrowedFd, cleanup: Cleanup, while_waiting: &sigset_t) -> c_int {
    let mut command = Some(command);
    loop {
        let mut status = 0;
        // SAFETY: the pointer outlives the call.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            -1 => return 0,
            0 => {}
            pid => {
                if command.take_if(|command| *command == pid).is_some() {
                    let _ = rustix::io::write(socket, &status.to_ne_bytes());
                }
                continue;
            }
        }
        let mut watched = libc::pollfd { fd: 0, events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointers outlive the call, and a null timeout means none.
        if unsafe { libc::ppoll(&mut watched, 1, ptr::null(), while_waiting) } != 1 {
            continue;
        }
        let mut request = Request::default();
        if rustix::io::read(socket, request.as_flattened_mut()) != Ok(size_of::<Request>()) {
            // Our parent is gone, so nobody would check what the command does.
            signal_child(command, libc::SIGKILL);
            match (cleanup, command) {
                (Cleanup::KillAll { .. }, _) => kill_descendants(),
                // A pid namespace cannot end while one of its processes is a zombie.
                // SAFETY: the status may be null.
                (_, Some(command)) => _ = unsafe { libc::waitpid(command, ptr::null_mut(), 0) },
                (_, None) => {}
            }
            return 1;
        }
        match request.map(c_int::from_ne_bytes) {
            [COMMAND, signal] => signal_child(command, signal),
            [GROUP, signal] => {
                command.into_iter().for_each(|leader| signal::send_to_group(leader as u32, signal))
            }
            [pid, signal] => signal_child(Some(pid), signal),
        }
    }
}

/// The children of each killed process become ours, so this ends only when none is left.
fn kill_descendants() {
    loop {
        let mut list = [0; 256];
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let length = rustix::fs::open(c"/proc/thread-self/children", flags, Mode::empty())
            .and_then(|file| rustix::io::read(file, &mut list));
        for digits in list[..length.unwrap_or(0)].split(|&byte| byte == b' ') {
            let pid = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            signal_child(pid, libc::SIGKILL);
        }
        // SAFETY: the status may be null. Every signal is blocked, so none interrupts this.
        if unsafe { libc::waitpid(-1, ptr::null_mut(), 0) } == -1 {
            return;
        }
    }
}

/// Does nothing unless `pid` is a child of this process.
fn signal_child(pid: Option<pid_t>, signal: c_int) {
    let Some(pid @ 1..) = pid else { return };
    let peek = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: all zeroes is a valid `siginfo_t`, and the pointer outlives the call.
    unsafe {
        if libc::waitid(libc::P_PID, pid as libc::id_t, &mut mem::zeroed(), peek) == 0 {
            libc::kill(pid, signal);
        }
    }
}
