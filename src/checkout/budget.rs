//! Applies a capture's limits to what comes from a commit.

use crate::base::{Code, Error, RelPath, Result, text};
use crate::model::{Limits, Totals};

/// What the snapshot holds so far, its live roots included.
pub(super) struct Budget {
    pub(super) limits: Limits,
    entries: u64,
    bytes: u64,
}

impl Budget {
    pub(super) fn new(limits: Limits, live: Totals) -> Self {
        Self { limits, entries: live.files + live.directories + live.symlinks, bytes: live.bytes }
    }

    pub(super) fn add_entry(&mut self, path: &RelPath) -> Result<()> {
        let Limits { max_entries, max_path_bytes, .. } = self.limits;
        self.entries += 1;
        if self.entries > max_entries {
            Err(Limits::too_many_entries(path, max_entries))
        } else if path.as_bytes().len() > max_path_bytes {
            Err(Limits::too_long(path, max_path_bytes))
        } else {
            Ok(())
        }
    }

    pub(super) fn add_bytes(&mut self, path: &RelPath, size: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes <= self.limits.max_bytes {
            return Ok(());
        }
        let problem = format!("takes the tree past {}", text::bytes(self.limits.max_bytes));
        Err(Error::about(Code::ByteLimit, path, problem).with_hint("raise --max-bytes"))
    }

    /// Takes back bytes that were added as an estimate.
    pub(super) fn remove_bytes(&mut self, size: u64) {
        self.bytes = self.bytes.saturating_sub(size);
    }
}
