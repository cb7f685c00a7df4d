//! The handle through which a caller sizes, watches and cancels a job.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::base::{Code, Error, Result};
use crate::sys;

/// A worker holds up to three cursors of 16 directories each, and a few files.
const DESCRIPTORS_PER_THREAD: usize = 56;
const DESCRIPTORS_RESERVED: usize = 32;
const MAX_THREADS: usize = 256;

/// Threads, progress and cancellation. Clones share all three.
#[derive(Clone, Debug, Default)]
pub struct Control(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    wanted_threads: Option<NonZeroUsize>,
    threads: OnceLock<usize>,
    cancelled: AtomicBool,
    bytes: AtomicU64,
    total_bytes: AtomicU64,
    #[cfg(test)]
    seam: crate::base::seam::Seam,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Bytes read so far, second readings included.
    pub bytes: u64,
    /// Bytes to read in all, where a manifest tells.
    pub total_bytes: Option<u64>,
}

impl Control {
    /// Uses as many threads as the CPU affinity and the container's quota allow.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses at most `threads` workers.
    pub fn with_threads(threads: NonZeroUsize) -> Self {
        Self(Arc::new(Shared { wanted_threads: Some(threads), ..Shared::default() }))
    }

    /// Makes the job clean up and return [`Code::Interrupted`].
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    /// A reading that any thread may take while the job runs.
    pub fn progress(&self) -> Progress {
        let total_bytes = Some(self.0.total_bytes.load(Relaxed)).filter(|&total| total > 0);
        Progress { bytes: self.0.bytes.load(Relaxed), total_bytes }
    }

    /// Runs `main` as the whole work of a command-line program.
    ///
    /// This changes the process: SIGINT, SIGTERM and SIGHUP cancel every job,
    /// and once `main` has returned the process dies by that signal.
    pub fn with_signals<T>(main: impl FnOnce() -> T) -> T {
        sys::signal::catch();
        let result = main();
        sys::signal::die_if_caught();
        result
    }

    /// The workers to use, which the limit on open files may hold down.
    pub(crate) fn threads(&self) -> usize {
        *self.0.threads.get_or_init(|| {
            let wanted = self.0.wanted_threads.or_else(|| thread::available_parallelism().ok());
            let wanted = wanted.map_or(1, NonZeroUsize::get).min(MAX_THREADS);
            let spare = sys::process::descriptor_limit().saturating_sub(DESCRIPTORS_RESERVED);
            wanted.min(spare / DESCRIPTORS_PER_THREAD).max(1)
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.cancelled.load(Relaxed) || sys::signal::caught().is_some() {
            return Err(Error::new(Code::Interrupted, "interrupted"));
        }
        Ok(())
    }

    /// Sleeps, but not through a cancellation.
    pub(crate) fn pause(&self, duration: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()).filter(|d| !d.is_zero()) {
            self.check()?;
            thread::sleep(left.min(Duration::from_millis(20)));
        }
        self.check()
    }

    pub(crate) fn add_bytes(&self, bytes: u64) {
        self.0.bytes.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn expect_bytes(&self, bytes: u64) {
        self.0.total_bytes.fetch_add(bytes, Relaxed);
    }

    #[cfg(test)]
    pub(crate) fn seam(&self) -> &crate::base::seam::Seam {
        &self.0.seam
    }
}

/// Lets a unit test act at a named moment. Expands to nothing in other builds.
macro_rules! reach {
    ($control:expr, $moment:ident, $path:expr) => {
        #[cfg(test)]
        $control.seam().reach($crate::base::seam::Moment::$moment, $path);
    };
}
pub(crate) use reach;
