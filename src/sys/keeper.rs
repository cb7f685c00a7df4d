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

use super::{checked, signal};

/// Asks for a signal to be sent: a pid or [`COMMAND`], and the signal.
pub(super) type Request = [[u8; 4]; 2];

pub(super) const COMMAND: pid_t = 0;

/// Forks. The child returns, to become the command. The parent becomes the keeper.
pub(super) fn split(socket: RawFd) -> io::Result<()> {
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
            libc::_exit(keep(command, close_all_but(socket), &blocked));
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
    // SAFETY: no pointers are passed, and descriptor 0 is never closed again.
    unsafe {
        libc::dup2(socket, 0);
        if libc::syscall(libc::SYS_close_range, 1, libc::c_uint::MAX, 0) != 0 {
            let limit = super::process::descriptor_limit().min(1 << 20);
            (1..limit).for_each(|descriptor| _ = libc::close(descriptor as RawFd));
        }
        BorrowedFd::borrow_raw(0)
    }
}

/// Gives the keeper's exit code, which is 0 only if no descendant is left.
fn keep(command: pid_t, socket: BorrowedFd, while_waiting: &sigset_t) -> c_int {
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
            return 1;
        }
        let [pid, signal] = request.map(c_int::from_ne_bytes);
        signal_child(if pid == COMMAND { command } else { Some(pid) }, signal);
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
