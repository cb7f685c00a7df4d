//! The clock that stamps files.

use rustix::time::{ClockId, clock_gettime};

use crate::base::Timestamp;

/// The time as of the last timer tick. No later write gets an earlier stamp.
pub(crate) fn coarse_now() -> Timestamp {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    Timestamp { seconds: now.tv_sec, nanos: now.tv_nsec as u32 }
}
