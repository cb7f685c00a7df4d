//! The handle through which a caller sizes, watches and cancels a job.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::base::{Code, Error, Result};

const MAX_THREADS: usize = 256;
/// A disk gives its best only with many reads in flight, however few the CPUs are.
const THREADS_ON_A_COLD_CACHE: usize = 32;

/// The number of the signal that has cancelled every job, or 0. The handler sets it.
pub(crate) static CAUGHT_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// How many programs of ours may be asking something on the process's terminal.
pub(crate) static PROMPTS: AtomicU64 = AtomicU64::new(0);

/// Threads, progress and cancellation. Clones share all three.
#[derive(Clone, Debug, Default)]
pub struct Control {
    shared: Arc<Shared>,
    pub(crate) skips_sync: bool,
}

#[derive(Debug, Default)]
struct Shared {
    wanted_threads: Option<NonZeroUsize>,
    threads: OnceLock<(usize, usize)>,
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
    /// Whether a passphrase may be being asked for, so that nothing should draw on the terminal.
    pub prompting: bool,
}

impl Control {
    /// Uses as many threads as the CPU affinity and the container's quota allow, and
    /// more while they wait for a disk.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses at most `threads` workers.
    pub fn with_threads(threads: NonZeroUsize) -> Self {
        let shared = Arc::new(Shared { wanted_threads: Some(threads), ..Shared::default() });
        Self { shared, skips_sync: false }
    }

    /// With `false`, no job waits for the disk, so a power cut may lose what it has reported.
    pub fn sync(self, sync: bool) -> Self {
        Self { skips_sync: !sync, ..self }
    }

    /// Makes the job clean up and return [`Code::Interrupted`].
    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Relaxed);
    }

    /// A reading that any thread may take while the job runs.
    pub fn progress(&self) -> Progress {
        let total_bytes = Some(self.shared.total_bytes.load(Relaxed)).filter(|&total| total > 0);
        Progress {
            bytes: self.shared.bytes.load(Relaxed),
            total_bytes,
            prompting: PROMPTS.load(Relaxed) > 0,
        }
    }

    /// The workers to use on a warm cache and on a cold one, given the most that the
    /// system allows. That is asked once.
    pub(crate) fn threads_within(&self, allowed: impl FnOnce() -> usize) -> (usize, usize) {
        *self.shared.threads.get_or_init(|| {
            let cpus = || thread::available_parallelism().map_or(1, NonZeroUsize::get);
            let wanted = self.shared.wanted_threads.map(NonZeroUsize::get);
            let warm = wanted.unwrap_or_else(cpus);
            let cold = wanted.unwrap_or(warm.max(THREADS_ON_A_COLD_CACHE));
            let most = allowed().clamp(1, MAX_THREADS);
            (warm.min(most), cold.min(most))
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.shared.cancelled.load(Relaxed) || CAUGHT_SIGNAL.load(Relaxed) != 0 {
            return Err(Error::new(Code::Interrupted, "interrupted"));
        }
        Ok(())
    }

    /// Sleeps, but not through a cancellation.
    pub(crate) fn sleep(&self, duration: Duration) -> Result<()> {
        #[cfg(test)]
        let duration = if self.seam().skips_sleep() { Duration::ZERO } else { duration };
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()).filter(|d| !d.is_zero()) {
            self.check()?;
            thread::sleep(left.min(Duration::from_millis(20)));
        }
        self.check()
    }

    pub(crate) fn add_bytes(&self, bytes: u64) {
        self.shared.bytes.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn expect_bytes(&self, bytes: u64) {
        self.shared.total_bytes.fetch_add(bytes, Relaxed);
    }

    #[cfg(test)]
    pub(crate) fn seam(&self) -> &crate::base::seam::Seam {
        &self.shared.seam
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
