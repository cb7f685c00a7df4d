//! A stamp proves nothing until the clock has moved past it. Before then, the next
//! write could get the very same stamp.

use std::time::Duration;

use crate::base::{Control, Result, Timestamp};
use crate::sys::clock;

const POLL: Duration = Duration::from_micros(100);
const MILLISECOND: i128 = 1_000_000;
/// Fine-grained stamps run ahead of the coarse clock, by less than this.
const LEAD: i128 = 30 * MILLISECOND;

/// Waits until any further write must get a later stamp than `ctime`.
///
/// Returns false at once if the stamp lies in the future, or if the wait would
/// be longer than `longest`.
pub(super) fn wait_out(ctime: Timestamp, longest: Duration, control: &Control) -> Result<bool> {
    while !is_past(ctime) {
        match remaining(ctime, clock::coarse_now()) {
            Some(left) if left <= longest => control.sleep(left.clamp(POLL, 10 * POLL))?,
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// Whether any further write must get a later stamp than `ctime`.
pub(super) fn is_past(ctime: Timestamp) -> bool {
    match remaining(ctime, clock::coarse_now()) {
        Some(Duration::ZERO) => true,
        // The coarse clock can lag by more than the time between a busy file's writes.
        Some(_) => {
            clock::fresh_stamp().is_some_and(|now| remaining(ctime, now) == Some(Duration::ZERO))
        }
        None => false,
    }
}

/// How long ago a file got the stamp `ctime`, or zero if that lies in the future.
pub(super) fn age(ctime: Timestamp) -> Duration {
    let nanos = clock::coarse_now().as_nanos() - ctime.as_nanos();
    Duration::from_nanos(nanos.clamp(0, u64::MAX.into()) as u64)
}

/// How long until the clock has left `ctime` behind. Gives `None` if that lies in the future.
fn remaining(ctime: Timestamp, now: Timestamp) -> Option<Duration> {
    // No call tells how fine a file system's stamps are, but round ones give it away.
    let granule = match ctime.nanos {
        0 => 2000 * MILLISECOND,
        nanos if nanos % 10_000_000 == 0 => 10 * MILLISECOND,
        _ => MILLISECOND / 1000,
    };
    let ahead = ctime.as_nanos() - now.as_nanos();
    (ahead <= LEAD).then(|| Duration::from_nanos((ahead + granule).max(0) as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_covers_the_granule_and_ignores_the_future() {
        let at = |seconds, nanos| Timestamp { seconds, nanos };
        let left = |ctime, now| remaining(ctime, now).map(|left| left.as_micros());
        assert_eq!(left(at(9, 123), at(10, 0)), Some(0));
        assert_eq!(left(at(10, 123), at(10, 123)), Some(1));
        assert_eq!(left(at(10, 3_000_123), at(10, 123)), Some(3001));
        assert_eq!(left(at(10, 20_000_000), at(10, 24_000_000)), Some(6000));
        assert_eq!(left(at(10, 0), at(11, 500_000_000)), Some(500_000));
        assert_eq!(left(at(99, 123), at(10, 0)), None);
    }
}
