//! The clock that stamps files.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;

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
    static FILE: OnceLock<Option<OwnedFd>> = OnceLock::new();
    let file = FILE.get_or_init(|| memfd_create("clock", MemfdFlags::CLOEXEC).ok()).as_ref()?;
    let stamp = || fchown(file, None, None).and_then(|()| fstat(file)).ok();
    stamp()?;
    Some(Stat::from(stamp()?).identity.ctime)
}
