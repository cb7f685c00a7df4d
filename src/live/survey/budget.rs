//! The limits, counted afresh by each pass so that retries cost nothing.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Purpose;
use super::record::{Refusal, Refused};
use crate::base::{Code, Error, RelPath, Result, text};
use crate::model::Limits;
use crate::sys::{Identity, Kind};

/// A tree with fewer entries than this is quick enough to walk to its end.
const QUICK_ENTRIES: u64 = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Amount {
    pub(super) entries: u64,
    pub(super) bytes: u64,
}

impl Amount {
    pub(super) fn of(entry: &Identity) -> Self {
        Self { entries: 1, bytes: if entry.kind() == Kind::File { entry.size } else { 0 } }
    }

    pub(super) fn add(&mut self, more: Self) {
        self.entries += more.entries;
        self.bytes = self.bytes.saturating_add(more.bytes);
    }
}

pub(super) struct Budget {
    limits: Limits,
    entries: AtomicU64,
    bytes: AtomicU64,
    /// The first limit to be passed, and where.
    overflow: OnceLock<(Refusal, RelPath)>,
    /// A check for rest reads few files or none, so its limit is on the bytes that it reads.
    max_read_bytes: Option<u64>,
    read_bytes: AtomicU64,
}

impl Budget {
    pub(super) fn new(mut limits: Limits, purpose: Purpose) -> Self {
        let max_read_bytes = (purpose != Purpose::Content)
            .then(|| std::mem::replace(&mut limits.max_bytes, u64::MAX));
        let (entries, bytes, overflow, read_bytes) = Default::default();
        Self { limits, entries, bytes, overflow, max_read_bytes, read_bytes }
    }

    /// Counts a file that is about to be read.
    pub(super) fn charge_reading(&self, size: u64, path: &RelPath) -> Result<()> {
        let Some(most) = self.max_read_bytes else { return Ok(()) };
        let sum = |before: u64| before.checked_add(size).filter(|&sum| sum <= most);
        self.read_bytes.fetch_update(Relaxed, Relaxed, sum).map(drop).map_err(|_| {
            let problem = format!("takes the reading past {}", text::bytes(most));
            Error::about(Code::ByteLimit, path, problem)
                .with_hint("raise --max-bytes, or leave it out with --exclude")
        })
    }

    /// Counts `amount`, and tells whether everything so far fits.
    pub(super) fn charge(&self, amount: Amount, path: &RelPath) -> bool {
        let add = |counter: &AtomicU64, more: u64| {
            let sum = |before: u64| before.saturating_add(more);
            let updated = counter.fetch_update(Relaxed, Relaxed, |before| Some(sum(before)));
            sum(updated.unwrap_or_else(|before| before))
        };
        let entries = add(&self.entries, amount.entries);
        let total = Amount { entries, bytes: add(&self.bytes, amount.bytes) };
        let excess = self.excess(total, 1);
        excess.map(|refusal| self.overflow.get_or_init(|| (refusal, path.clone()))).is_none()
    }

    /// Whether to stop walking. That is so if the tree is large and more than twice a
    /// limit, since a rename can at most count its entries twice.
    pub(super) fn is_hopeless(&self) -> bool {
        self.overflow.get().is_some() && {
            let entries = self.entries.load(Relaxed);
            let bytes = self.bytes.load(Relaxed);
            entries >= QUICK_ENTRIES && self.excess(Amount { entries, bytes }, 2).is_some()
        }
    }

    /// A rename can count a file twice, so a limit stands only if the `unmoved` entries
    /// alone exceed it.
    pub(super) fn verdict(&self, unmoved: Amount) -> Option<Refused> {
        let (first, path) = self.overflow.get()?.clone();
        let standing = self.excess(unmoved, 1).or(self.is_hopeless().then_some(first));
        Some(Refused { path, refusal: standing.unwrap_or(first), stands: standing.is_some() })
    }

    fn excess(&self, amount: Amount, factor: u64) -> Option<Refusal> {
        if amount.entries > self.limits.max_entries.saturating_mul(factor) {
            Some(Refusal::TooManyEntries)
        } else if amount.bytes > self.limits.max_bytes.saturating_mul(factor) {
            Some(Refusal::TooManyBytes)
        } else {
            None
        }
    }
}
