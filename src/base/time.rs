//! A file's time stamp, to the nanosecond and on either side of 1970.

use serde::{Deserialize, Serialize};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// Packed, because a survey keeps two for every entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub(crate) struct Timestamp {
    pub(crate) seconds: i64,
    pub(crate) nanos: u32,
}

impl Timestamp {
    /// The mtime of files captured without times: 2000-01-01T00:00:00Z.
    /// Zip archives, and so Python wheels, cannot hold a date before 1980.
    pub(crate) const FIXED: Self = Self { seconds: 946_684_800, nanos: 0 };

    pub(crate) fn from_nanos(nanos: i128) -> Option<Self> {
        let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
        Some(Self { seconds, nanos: nanos.rem_euclid(NANOS_PER_SECOND) as u32 })
    }

    /// As [`Self::from_nanos`], without the slow division of wide numbers.
    pub(crate) fn from_unsigned_nanos(nanos: u64) -> Self {
        let per_second = NANOS_PER_SECOND as u64;
        Self { seconds: (nanos / per_second) as i64, nanos: (nanos % per_second) as u32 }
    }

    pub(crate) fn as_nanos(self) -> i128 {
        i128::from(self.seconds) * NANOS_PER_SECOND + i128::from(self.nanos)
    }
}
