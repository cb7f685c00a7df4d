//! Lets unit tests force a race by acting at a named moment of a job.
//! This module is compiled into tests alone.

use std::cell::Cell;
use std::fmt;
use std::sync::Mutex;

use crate::base::{RelPath, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    /// A pass is about to start. The path is the root.
    Pass,
    /// A directory has been listed.
    Listed,
    /// An entry is about to get its stat.
    Looking,
    /// An entry has had its stat, and is about to be opened.
    Opening,
    /// A file is open and probed, and about to be read.
    Probed,
    /// One chunk of a file has been read.
    ChunkRead,
    /// A file has been read, and is about to get its last stat.
    Closing,
    /// A confirmed tree is about to be renamed into place. The path is the root.
    Publishing,
    /// A compared file is about to be read for a patch.
    Patching,
    /// A published snapshot is about to get its tags. The path is the root.
    Tagging,
}

type Action = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Seam(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each with the number of arrivals left until it runs.
    waiting: Vec<(Moment, RelPath, usize, Action)>,
    log: Vec<(Moment, RelPath)>,
    always: Option<Box<dyn FnMut() + Send>>,
    skips_sleep: bool,
}

impl Seam {
    /// Runs `action` when the job reaches `moment` at `path` for the `nth` time, from 1.
    pub(crate) fn at(
        &self,
        moment: Moment,
        path: &str,
        nth: usize,
        action: impl FnOnce() + Send + 'static,
    ) {
        let path = RelPath::exact(path.as_bytes()).unwrap();
        self.0.lock().unwrap().waiting.push((moment, path, nth, Box::new(action)));
    }

    /// Runs `action` at every moment.
    pub(crate) fn always(&self, action: impl FnMut() + Send + 'static) {
        self.0.lock().unwrap().always = Some(Box::new(action));
    }

    /// Makes the job retry at once, where a test needs many retries.
    pub(crate) fn skip_sleep(&self) {
        self.0.lock().unwrap().skips_sleep = true;
    }

    pub(crate) fn skips_sleep(&self) -> bool {
        self.0.lock().unwrap().skips_sleep
    }

    pub(crate) fn count(&self, moment: Moment, path: &str) -> usize {
        let log = &self.0.lock().unwrap().log;
        log.iter().filter(|(m, p)| *m == moment && p.spelled() == path.as_bytes()).count()
    }

    /// Whether every action has run, without which a test proves nothing.
    pub(crate) fn is_spent(&self) -> bool {
        self.0.lock().unwrap().waiting.is_empty()
    }

    pub(crate) fn reach(&self, moment: Moment, path: &RelPath) {
        let mut state = self.0.lock().unwrap();
        state.log.push((moment, path.clone()));
        state.always.iter_mut().for_each(|action| action());
        let is_due = |(m, p, left, _): &mut (Moment, RelPath, usize, Action)| {
            *left -= usize::from(*m == moment && p == path);
            *left == 0
        };
        let due: Vec<_> = state.waiting.extract_if(.., is_due).collect();
        drop(state);
        due.into_iter().for_each(|(.., action)| action());
    }
}

impl fmt::Debug for Seam {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Seam")
    }
}

thread_local! {
    /// Makes this thread see stamps as a file system that ticks every two seconds gives them.
    pub(crate) static COARSE_STAMPS: Cell<bool> = const { Cell::new(false) };
    /// Makes this thread's clock run this many seconds behind, so that stamps lie in its future.
    pub(crate) static CLOCK_LAG: Cell<i64> = const { Cell::new(0) };
}

pub(crate) fn as_stamped(stamp: Timestamp) -> Timestamp {
    if COARSE_STAMPS.get() { Timestamp { seconds: stamp.seconds & !1, nanos: 0 } } else { stamp }
}

pub(crate) fn as_clocked(now: Timestamp) -> Timestamp {
    Timestamp { seconds: now.seconds - CLOCK_LAG.get(), ..now }
}
