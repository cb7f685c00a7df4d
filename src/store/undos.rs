//! Undos in the store. Each shares the files that had not changed with the snapshot
//! that was restored, so only the changed ones are copied.

use super::Store;
use super::folders::Folders;
use super::previous::link_missing;
use super::reuse::{Observed, ReuseRule, observe_missing};
use crate::base::Result;
use crate::fs::Tree;
use crate::model::{Manifest, Undo};
use crate::snapshot::{MANIFEST, Snapshot};

/// Gives `tree` each file of `manifest` that it lacks, from the same path in `restored`.
/// Returns what is known of those that were linked.
pub(super) fn supply(
    restored: &Snapshot,
    manifest: &Manifest,
    tree: &Tree,
    rule: Option<&ReuseRule>,
) -> Result<Vec<Option<Observed>>> {
    let mut seen = vec![None; manifest.entries.len()];
    let path_of = |index: usize| &manifest.entries[index].path;
    observe_missing(&restored.tree()?, &mut seen, path_of, tree.control)?;
    link_missing(restored, manifest, &mut seen, tree, rule).map(|()| seen)
}

impl Store {
    /// Reads only the start of the manifest, since `gc` asks this of every snapshot.
    pub(super) fn is_undo_or_checkpoint(&self, folders: &Folders) -> bool {
        let Some(snapshot) = self.peek(&folders.preferred(self).name) else { return false };
        let mut head = [0; Undo::HEAD_BYTES];
        let read =
            snapshot.open_file(MANIFEST, u64::MAX).and_then(|file| file.fill_at(&mut head, 0));
        (read.is_ok() && Undo::is_in_head(&head)) || snapshot.claimed_base().is_some()
    }
}
