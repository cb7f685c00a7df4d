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
            Err(too_many_entries(path, max_entries))
        } else if path.as_bytes().len() > max_path_bytes {
            Err(too_long(path, max_path_bytes))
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

pub(super) fn too_long(path: &RelPath, most: usize) -> Error {
    Error::about(Code::PathLimit, path, format!("is longer than {}", text::bytes(most as u64)))
        .with_hint("raise --max-path-bytes")
}

pub(super) fn too_many_entries(path: &RelPath, most: u64) -> Error {
    Error::about(Code::EntryLimit, path, format!("takes the tree past {}", text::entries(most)))
        .with_hint("raise --max-entries")
}
