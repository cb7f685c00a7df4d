//! Interrupts: note the signal, let the job clean up, then die by it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{mem, ptr};

pub(crate) use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM, SIGWINCH};
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, c_int, c_void, siginfo_t};

use super::procfs::Pid;
use crate::base::{CAUGHT_SIGNAL, Control};

/// What a [`Relay`] passes on. The first three are interrupts.
const RELAYED: [c_int; 7] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH];

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

static ARRIVALS: [AtomicUsize; RELAYED.len()] = [const { AtomicUsize::new(0) }; RELAYED.len()];
static FROM_TERMINAL: [AtomicUsize; RELAYED.len()] = [const { AtomicUsize::new(0) }; RELAYED.len()];
static RELAYS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn note(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: under `SA_SIGINFO` the kernel passes a valid pointer.
    let is_from_kernel = unsafe { (*info).si_code } == libc::SI_KERNEL;
    let is_from_terminal = is_from_kernel && matches!(signal, SIGINT | SIGQUIT);
    if let Some(index) = RELAYED.iter().position(|&relayed| relayed == signal) {
        let counts = if is_from_terminal { &FROM_TERMINAL } else { &ARRIVALS };
        counts[index].fetch_add(1, Relaxed);
    }
    if matches!(signal, SIGINT | SIGTERM | SIGHUP) || is_from_terminal {
        CAUGHT_SIGNAL.store(signal, Relaxed);
    }
    if matches!(signal, SIGQUIT | SIGUSR1 | SIGUSR2) && RELAYS.load(Relaxed) == 0 {
        die_by(signal);
    }
}

extern "C" fn do_nothing(_: c_int, _: *mut siginfo_t, _: *mut c_void) {}

impl Control {
    /// Runs `main` as the whole work of a command-line program.
    ///
    /// This changes the process: SIGINT, SIGTERM and SIGHUP cancel every job,
    /// and once `main` has returned the process dies by that signal.
    pub fn with_signals<T>(main: impl FnOnce() -> T) -> T {
        catch();
        let result = main();
        die_if_caught();
        result
    }
}

fn catch() {
    let note = note as Handler as libc::sighandler_t;
    for signal in RELAYED {
        let was_ignored = set_action(signal, note) == libc::SIG_IGN;
        if was_ignored && !matches!(signal, SIGINT | SIGTERM) {
            // It stays ignored, as `nohup` expects of SIGHUP.
            set_action(signal, libc::SIG_IGN);
        }
    }
    // If our parent left SIGCHLD ignored, the kernel would discard every exit status.
    set_action(libc::SIGCHLD, libc::SIG_DFL);
    // Past `ulimit -f` a write should fail, not kill. Unlike SIG_IGN, a handler
    // is not passed on to child processes.
    wake_on(libc::SIGXFSZ);
    // If our parent left one of them blocked, it would never arrive.
    unblock(RELAYED);
}

/// After a fork, gives every signal its default action, and unblocks it. An `exec` keeps ignored
/// and blocked signals, so a test could otherwise fail only because we were run under `nohup`.
pub(super) fn reset_all() {
    let all = 1..=libc::SIGRTMAX();
    all.clone().for_each(|signal| _ = set_action(signal, libc::SIG_DFL));
    unblock(all);
}

fn unblock(signals: impl IntoIterator<Item = c_int>) {
    // SAFETY: all zeroes is an empty `sigset_t`, the pointers outlive the calls, and the
    // old mask may be null.
    unsafe {
        let mut set = mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
}

/// Makes `signal` end a blocked call, and do nothing else.
pub(super) fn wake_on(signal: c_int) {
    set_action(signal, do_nothing as Handler as libc::sighandler_t);
}

/// Collects the signals that this process gets on a command's behalf.
pub(crate) struct Relay {
    sent: [usize; RELAYED.len()],
    typed: [usize; RELAYED.len()],
}

impl Relay {
    pub(crate) fn new() -> Self {
        RELAYS.fetch_add(1, Relaxed);
        let [sent, typed] =
            [&ARRIVALS, &FROM_TERMINAL].map(|all| all.each_ref().map(|count| count.load(Relaxed)));
        Self { sent, typed }
    }

    /// Those that have come since the last call, except from the terminal's keys.
    pub(crate) fn arrived(&mut self) -> impl Iterator<Item = c_int> {
        news(&mut self.sent, &ARRIVALS)
    }

    /// Those that were typed since the last call. A terminal signals the whole process
    /// group, so only a command outside ours needs them passed on.
    pub(crate) fn typed(&mut self) -> impl Iterator<Item = c_int> {
        news(&mut self.typed, &FROM_TERMINAL)
    }
}

fn news(seen: &mut [usize], counts: &'static [AtomicUsize]) -> impl Iterator<Item = c_int> {
    seen.iter_mut().zip(counts).zip(RELAYED).filter_map(|((seen, count), signal)| {
        (mem::replace(seen, count.load(Relaxed)) != *seen).then_some(signal)
    })
}

impl Drop for Relay {
    fn drop(&mut self) {
        RELAYS.fetch_sub(1, Relaxed);
    }
}

/// Signals a process, unless it has ended.
pub(crate) fn send(process: Pid, signal: c_int) {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(process as libc::pid_t, signal) };
}

/// Signals the process group of which `leader` is the leader.
pub(crate) fn send_to_group(leader: Pid, signal: c_int) {
    // SAFETY: `killpg` takes no pointers.
    unsafe { libc::killpg(leader as libc::pid_t, signal) };
}

pub(crate) fn caught() -> Option<c_int> {
    Some(CAUGHT_SIGNAL.load(Relaxed)).filter(|&signal| signal != 0)
}

/// Dying by the signal, not exiting, is what makes a calling shell stop too.
fn die_if_caught() {
    if let Some(signal) = caught() {
        die_by(signal);
    }
}

fn die_by(signal: c_int) {
    set_action(signal, libc::SIG_DFL);
    // SAFETY: `raise` takes no pointers.
    unsafe { libc::raise(signal) };
}

/// Returns the old action. A blocked call returns when the signal comes, unless the signal
/// only says that the terminal was resized.
fn set_action(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    let restart = if signal == SIGWINCH { libc::SA_RESTART } else { 0 };
    // SAFETY: all zeroes is a valid `sigaction`, both pointers outlive the call,
    // and our handlers use only atomics and async-signal-safe calls.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = mem::zeroed();
        new.sa_sigaction = handler;
        new.sa_flags = libc::SA_SIGINFO | restart;
        libc::sigaction(signal, ptr::from_ref(&new), ptr::from_mut(&mut old));
        old.sa_sigaction
    }
}
