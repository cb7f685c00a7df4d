//! What is synced before a job reports success. This is decided here and nowhere else.
//!
//! **What a job has reported outlasts a power cut, and data reaches the disk before any name
//! that vouches for it.** So a job syncs in this order, and skips what it does not have:
//!
//! 1. New files and trees, while they still have hidden names. That includes an undo.
//! 2. The directory in which they have got their own names.
//! 3. The notes that speak of them: masks, then tags, or a workspace's record.
//!
//! A result that is found already in place is synced too, since its maker may not have waited.
//! Caches and overlay layers are never synced, because they are checked before each use.

use crate::base::Control;
use crate::sys::{self, Dir, File};

/// Whether something is, or is to be, on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Durability {
    Synced,
    Unsynced,
}

impl Control {
    pub(crate) fn durability(&self) -> Durability {
        if self.skips_sync { Durability::Unsynced } else { Durability::Synced }
    }
}

impl Durability {
    pub(crate) fn sync_file(self, file: &File) -> sys::Result<()> {
        self.run(|| file.sync())
    }

    /// Syncs the names in `dir`, and not what they lead to.
    pub(crate) fn sync_names(self, dir: &Dir) -> sys::Result<()> {
        self.run(|| dir.sync())
    }

    /// Syncs the whole file system, other processes' data too. Errors are reported only if
    /// they have happened since `dir` was opened, so it should be older than the writes.
    pub(crate) fn sync_volume(self, dir: &Dir) -> sys::Result<()> {
        self.run(|| dir.sync_volume())
    }

    fn run(self, sync: impl FnOnce() -> sys::Result<()>) -> sys::Result<()> {
        if self == Self::Synced { sync() } else { Ok(()) }
    }
}
