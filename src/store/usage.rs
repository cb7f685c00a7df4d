//! Adds up the sizes of stored snapshots, counting a shared file once.

use std::collections::{HashMap, HashSet};

use super::Store;
use super::folders::{Folder, Folders};
use super::reuse::FileKey;
use crate::fs::Cursor;

pub(super) struct Usage<'a> {
    store: &'a Store,
    /// The files counted so far. Users share nothing, so each owner has a set.
    counted: HashMap<u32, HashSet<FileKey>>,
    pub(super) bytes: u64,
}

impl<'a> Usage<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        Self { store, counted: HashMap::new(), bytes: 0 }
    }

    pub(super) fn add(&mut self, folders: &Folders) {
        let mut owners = HashSet::new();
        let is_a_copy = |folder: &&Folder| folder.name.is_unshared() || owners.insert(folder.owner);
        for folder in folders.iter().filter(is_a_copy) {
            self.bytes = self.bytes.saturating_add(self.new_bytes_in(folder).unwrap_or(0));
        }
    }

    /// Returns `None` if the manifest cannot be read.
    fn new_bytes_in(&mut self, folder: &Folder) -> Option<u64> {
        let snapshot = self.store.peek(&folder.name)?;
        let manifest = snapshot.manifest().ok()?;
        let tree = snapshot.tree().ok()?;
        if folder.name.is_unshared() {
            return Some(manifest.totals().bytes);
        }
        let counted = self.counted.entry(folder.owner).or_default();
        let files = manifest.entries.iter().filter_map(|entry| Some((&entry.path, entry.file()?)));
        let new: Vec<_> = files.filter(|(_, file)| !counted.contains(&FileKey::of(file))).collect();
        let mut uses = HashMap::<_, usize>::new();
        new.iter().for_each(|(_, file)| *uses.entry(FileKey::of(file)).or_default() += 1);

        // Equal files in one snapshot may be links to one stored file, or separate copies.
        let mut cursor = Cursor::new(&tree);
        let mut inodes = HashSet::new();
        let mut bytes = 0u64;
        for (path, file) in new {
            let mut stat = || cursor.parent_of(path).and_then(|(dir, name)| dir.stat_child(name));
            if uses[&FileKey::of(file)] == 1
                || stat().is_ok_and(|s| inodes.insert(s.identity.inode))
            {
                bytes = bytes.saturating_add(file.size);
            }
        }
        counted.extend(uses.into_keys());
        Some(bytes)
    }
}
