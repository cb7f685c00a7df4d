//! The user's most recent folders, in which an insert looks for files to share.
//!
//! Finding them by their mtimes takes a stat of every folder, which would make N
//! captures cost N² calls. So they are listed in the cache, one name to a line,
//! and found by their mtimes only when that list is missing.

use std::cmp::Reverse;
use std::time::Duration;

use super::Store;
use super::cache::RECENT;
use super::folders::{FolderName, Folders};
use crate::base::{Control, Result};
use crate::fs;
use crate::fs::Durability;
use crate::sys::{Dir, Lock};

const MAX_FOLDERS: usize = 64;
const MAX_BYTES: u64 = 16 << 10;
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

impl Store {
    /// The folders of `owner` that were returned last, the newest first. Some may be gone.
    pub(super) fn recent(&self, owner: u32) -> Result<Vec<FolderName>> {
        if let Some(names) = self.cache_dir().as_ref().and_then(read) {
            return Ok(names);
        }
        let all = self.all_folders()?;
        let mut own: Vec<_> =
            all.iter().flat_map(Folders::iter).filter(|folder| folder.owner == owner).collect();
        own.sort_by_key(|folder| Reverse(folder.captured_at));
        Ok(own.iter().take(MAX_FOLDERS).map(|folder| folder.name.clone()).collect())
    }

    /// Puts `name` first in the list. A failure only costs a chance to share files.
    pub(super) fn add_recent(&self, name: &FolderName, owner: u32, control: &Control) {
        let Some(cache) = self.create_cache_dir() else { return };
        // Without the lock, one of two simultaneous inserts would be forgotten.
        let _ = fs::lock(&cache, &self.path, Lock::Exclusive, LOCK_PATIENCE, control);
        let listed = read(&cache);
        if listed.as_ref().is_some_and(|names| names.first() == Some(name)) {
            return;
        }
        let Some(names) = listed.or_else(|| self.recent(owner).ok()) else { return };
        let names = [name].into_iter().chain(names.iter().filter(|other| *other != name));
        let _ = fs::replace_file(&cache, RECENT, 0o600, Durability::Unsynced, |out| {
            let mut lines = names.take(MAX_FOLDERS).map(|name| name.as_name().as_bytes());
            lines.try_for_each(|line| out.write_all(&[line, b"\n"].concat()))
        });
    }
}

fn read(cache: &Dir) -> Option<Vec<FolderName>> {
    let bytes = cache.open_file(RECENT).ok()?.read_whole(MAX_BYTES).ok()?;
    bytes.strip_suffix(b"\n")?.split(|&byte| byte == b'\n').map(FolderName::parse).collect()
}
