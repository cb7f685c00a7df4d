//! Interrupts: note the signal, let the job clean up, then die by it.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::{mem, ptr};

use libc::c_int;

static CAUGHT: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: c_int) {
    CAUGHT.store(signal, Relaxed);
}

extern "C" fn disregard(_: c_int) {}

pub(crate) fn catch() {
    let note = note as extern "C" fn(c_int) as libc::sighandler_t;
    set_action(libc::SIGINT, note);
    set_action(libc::SIGTERM, note);
    if set_action(libc::SIGHUP, note) == libc::SIG_IGN {
        // We run under nohup.
        set_action(libc::SIGHUP, libc::SIG_IGN);
    }
    // Past `ulimit -f` a write should fail, not kill. Unlike SIG_IGN, a handler
    // is not passed on to child processes.
    set_action(libc::SIGXFSZ, disregard as extern "C" fn(c_int) as libc::sighandler_t);
}

pub(crate) fn caught() -> Option<c_int> {
    Some(CAUGHT.load(Relaxed)).filter(|&signal| signal != 0)
}

/// Dying by the signal, not exiting, is what makes a calling shell stop too.
pub(crate) fn die_if_caught() {
    if let Some(signal) = caught() {
        set_action(signal, libc::SIG_DFL);
        // SAFETY: `raise` takes no pointers.
        unsafe { libc::raise(signal) };
    }
}

/// Returns the old action. Without `SA_RESTART`, a blocked call returns.
fn set_action(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: all zeroes is a valid `sigaction`, both pointers outlive the call,
    // and our handlers do nothing but store to an atomic.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = mem::zeroed();
        new.sa_sigaction = handler;
        libc::sigaction(signal, ptr::from_ref(&new), ptr::from_mut(&mut old));
        old.sa_sigaction
    }
}
