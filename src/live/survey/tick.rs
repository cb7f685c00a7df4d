//! A stamp proves nothing until the clock has moved past it: before then, the
//! next write could get the same one.

use std::time::Duration;

use crate::base::{Control, Result, Timestamp};
use crate::sys::clock;

const MILLISECOND: i128 = 1_000_000;
/// Fine-grained stamps run ahead of the coarse clock, by less than this.
const LEAD: i128 = 30 * MILLISECOND;

/// Waits until any further write must get a later stamp than `ctime`.
///
/// Returns false at once if the stamp lies in the future, or if the wait would
/// be longer than `patience`.
pub(super) fn wait_out(ctime: Timestamp, patience: Duration, control: &Control) -> Result<bool> {
    loop {
        match remaining(ctime, clock::coarse_now()) {
            Some(Duration::ZERO) => return Ok(true),
            Some(left) if left <= patience => {
                control.sleep(left.max(Duration::from_micros(500)))?
            }
            _ => return Ok(false),
        }
    }
}

fn remaining(ctime: Timestamp, now: Timestamp) -> Option<Duration> {
    // No call tells a file system's granularity, but its stamps betray it.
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
