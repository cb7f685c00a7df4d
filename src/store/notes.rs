//! Folders of small files that are replaced whole: sources, masks and workspace records.
//!
//! A writer holds a shared `flock` on the folder while its file has a hidden name. So if
//! `gc` gets an exclusive one, every hidden file there was left by a killed writer.

use std::io::{self, Write};
use std::time::Duration;

use super::Store;
use crate::base::{Context, Control, Name, RelPath, Result};
use crate::fs::Durability;
use crate::fs::{self, StagingName};
use crate::sys::{Dir, Lock};

impl Store {
    pub(super) fn write_note(
        &self,
        folder: Name,
        name: Name,
        mode: u32,
        durability: Durability,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let dir = self.lock_notes(folder, durability)?;
        fs::replace_file(&dir, name, mode, durability, fill)
            .cannot("write in", self.path.join(folder))
    }

    /// Opens the folder under a writer's lock, and makes it if it is missing.
    pub(super) fn lock_notes(&self, folder: Name, durability: Durability) -> Result<Dir> {
        let dir = self.create_subfolder(folder, durability)?;
        fs::lock(&dir, &self.path.join(folder), Lock::Shared, Duration::MAX, &Control::new())?;
        Ok(dir)
    }

    /// Removes what killed writers left, and the files that `is_stale` selects. While a
    /// writer is at work, it leaves them all to the next collection.
    pub(super) fn prune_notes(&self, folder: Name, mut is_stale: impl FnMut(&Dir, Name) -> bool) {
        let Ok(Some(dir)) = self.open_subfolder(folder) else { return };
        if dir.try_lock(Lock::Exclusive) == Ok(false) {
            return;
        }
        let sees_all_locks = fs::refuse_other_hosts(&dir, &self.path).is_ok();
        let mut names = dir.names().unwrap_or_default();
        names.sort_unstable();
        for name in names.iter().filter_map(RelPath::name) {
            let is_hidden = StagingName::recognise(name).is_some();
            let is_garbage = if is_hidden { sees_all_locks } else { is_stale(&dir, name) };
            if is_garbage {
                let _ = dir.remove_file(name);
            }
        }
    }
}
