//! The clock that stamps files.

use rustix::fs::{MemfdFlags, fchown, fstat, memfd_create};
use rustix::time::{ClockId, clock_gettime};

use super::Stat;
use crate::base::Timestamp;

/// The time as of the last timer tick. No later write gets an earlier stamp.
pub(crate) fn coarse_now() -> Timestamp {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    let now = Timestamp { seconds: now.tv_sec, nanos: now.tv_nsec as u32 };
    #[cfg(test)]
    let now = crate::base::seam::as_clocked(now);
    now
}

/// The precise time, since the coarse one may be behind a file that was written just now.
pub(crate) fn now() -> Timestamp {
    let now = clock_gettime(ClockId::Realtime);
    Timestamp { seconds: now.tv_sec, nanos: now.tv_nsec as u32 }
}

/// A stamp that the kernel has just issued. No later write gets an earlier one.
///
/// From Linux 6.13, a file that is changed right after a stat gets the exact time,
/// and every file system then treats that time as the earliest stamp it may give.
/// This can be several milliseconds ahead of [`coarse_now`]. Older kernels give the
/// coarse time here too.
pub(crate) fn fresh_stamp() -> Option<Timestamp> {
    // The file is not kept. Our caller could close it, and its number would then stand for
    // some other file, which the next call would stamp.
    let file = memfd_create("clock", MemfdFlags::CLOEXEC).ok()?;
    fstat(&file).and_then(|_| fchown(&file, None, None)).ok()?;
    Some(Stat::from(fstat(&file).ok()?).identity.ctime)
}

#[cfg(test)]
mod tests {
    use rustix::thread::{UnshareFlags, unshare_unsafe};

    use super::*;

    #[test]
    fn a_fresh_stamp_is_not_behind_the_clock_and_keeps_no_descriptor() {
        let alone = std::thread::spawn(|| {
            // SAFETY: no descriptor passes between this thread and another.
            unsafe { unshare_unsafe(UnshareFlags::FILES) }.unwrap();
            let open = || std::fs::read_dir("/proc/thread-self/fd").unwrap().count();
            let (before, earlier) = (open(), coarse_now());
            assert!(fresh_stamp().unwrap() >= earlier);
            assert_eq!(open(), before);
        });
        alone.join().unwrap();
    }
}
