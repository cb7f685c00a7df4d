//! Replaces freshly written files with links to equal ones in other snapshots. This
//! finds what no cache can: another task's `node_modules`, another commit's files,
//! or a file that has moved.

use std::collections::HashMap;

use super::Store;
use super::folders::FolderName;
use super::reuse::{FileKey, ReuseRule};
use crate::base::{RelPath, Result, pool};
use crate::fs::{Cursor, Input, Reader, StagingName, Tree, Writer};
use crate::model::{Algorithm, FileNode};
use crate::snapshot::{MANIFEST, Snapshot};
use crate::sys;

/// The search may always read this many bytes of other snapshots' manifests.
const MIN_BUDGET: u64 = 8 << 20;
/// It may read one more for so many bytes that it could save.
const BYTES_SAVED_PER_MANIFEST_BYTE: u64 = 16;
/// It may also read this many rows for each fresh file. So a snapshot that is all
/// fresh is compared with several of its own size, however small its files are.
const ROWS_PER_FILE: u64 = 4;
/// A file's row in a manifest, not counting its path.
const ROW_BYTES: u64 = 160;

/// A file that the draft has its own copy of.
#[derive(Clone, Copy)]
pub(super) struct FreshFile<'a> {
    pub(super) path: &'a RelPath,
    pub(super) node: &'a FileNode,
}

pub(super) struct Sharing<'a, 's> {
    pub(super) tree: &'a Tree<'a>,
    pub(super) rule: &'a ReuseRule<'s>,
    pub(super) algorithm: Algorithm,
}

impl Sharing<'_, '_> {
    /// Searches `candidates` in order. Whatever fails leaves the fresh copy in place.
    pub(super) fn run(
        &self,
        mut fresh: Vec<FreshFile>,
        store: &Store,
        candidates: &[FolderName],
    ) -> Result<()> {
        fresh.retain(|file| file.node.size > 0);
        let mut budget = budget_for(&fresh);
        for name in candidates.iter().filter(|name| !name.is_unshared()) {
            if fresh.is_empty() {
                break;
            }
            let Some(snapshot) = store.peek(name) else { continue };
            let Ok(manifest) = snapshot.dir.stat_child(MANIFEST) else { continue };
            if let Some(left) = budget.checked_sub(manifest.identity.size) {
                budget = left;
                fresh = self.share_with(&snapshot, fresh)?;
            }
        }
        Ok(())
    }

    /// Returns the files that are still unshared.
    fn share_with<'f>(
        &self,
        snapshot: &Snapshot,
        fresh: Vec<FreshFile<'f>>,
    ) -> Result<Vec<FreshFile<'f>>> {
        // Every match is hashed, so the manifest's digests need no check.
        let (Ok(manifest), Ok(theirs)) = (snapshot.unchecked_manifest(), snapshot.tree()) else {
            return Ok(fresh);
        };
        let files = manifest.entries.iter().filter_map(|entry| Some((entry.file()?, &entry.path)));
        let stored: HashMap<_, _> = files.map(|(file, path)| (FileKey::of(file), path)).collect();
        let control = self.tree.control;
        let start = || Sharer {
            theirs: Cursor::new(&theirs),
            writer: self.tree.writer(),
            reader: Reader::new(self.algorithm, control),
            unshared: Vec::new(),
        };
        let sharers = pool::each(control.threads(), &fresh, start, |sharer, &file| {
            let equal = stored.get(&FileKey::of(file.node));
            if equal.is_none_or(|equal| sharer.link_if_equal(equal, file, self.rule) != Ok(true)) {
                sharer.unshared.push(file);
            }
            control.check()
        })?;
        Ok(sharers.into_iter().flat_map(|sharer| sharer.unshared).collect())
    }
}

fn budget_for(fresh: &[FreshFile]) -> u64 {
    let earned = |file: &FreshFile| {
        let row = ROW_BYTES + file.path.as_bytes().len() as u64;
        file.node.size / BYTES_SAVED_PER_MANIFEST_BYTE + ROWS_PER_FILE * row
    };
    MIN_BUDGET.max(fresh.iter().map(earned).sum())
}

/// One thread's state.
struct Sharer<'a, 'f> {
    theirs: Cursor<'a>,
    writer: Writer<'a>,
    reader: Reader<'a>,
    unshared: Vec<FreshFile<'f>>,
}

impl Sharer<'_, '_> {
    /// Replaces `fresh` with a link to the stored file at `path`, if that may be reused.
    fn link_if_equal(
        &mut self,
        path: &RelPath,
        fresh: FreshFile,
        rule: &ReuseRule,
    ) -> sys::Result<bool> {
        let (dir, name) = self.theirs.parent_of(path)?;
        let file = dir.open_file(name)?;
        let stat = file.stat()?;
        let input = Input { file: &file, stat: &stat, path };
        // We did not see this file written, so it must be hashed.
        let is_equal = rule.allows_link(&stat.into(), fresh.path, fresh.node)
            && self.reader.hash(input).is_ok_and(|hash| hash == Some(fresh.node.hash));
        if !is_equal {
            return Ok(false);
        }
        let spare = StagingName::random();
        self.writer.with_parent(fresh.path, |into, ours| {
            dir.hard_link(name, into, spare.as_name())?;
            into.rename_over(spare.as_name(), into, ours)
                .inspect_err(|_| _ = into.remove_file(spare.as_name()))
        })?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Timestamp;
    use crate::model::{Entry, Node, write_entry};

    #[test]
    fn a_large_draft_of_tiny_files_can_afford_manifests_of_its_own_size() {
        let hash = Algorithm::Sha256.hash(b"x");
        let node = FileNode { mode: 0o644, size: 1, mtime: Some(Timestamp::FIXED), hash };
        let path = |n| RelPath::exact(format!("a-file-with-the-number-{n:05}").as_bytes()).unwrap();
        let entries: Vec<_> =
            (0..80_000).map(|n| Entry { path: path(n), node: Node::File(node) }).collect();
        let mut bytes = Vec::new();
        entries.iter().for_each(|entry| write_entry(entry, Algorithm::Sha256, &mut bytes).unwrap());
        let fresh: Vec<_> =
            entries.iter().map(|entry| FreshFile { path: &entry.path, node: &node }).collect();
        assert!(bytes.len() > 13_000_000);
        assert!(budget_for(&fresh) >= 4 * bytes.len() as u64);
        assert!(budget_for(&fresh[..7]) < bytes.len() as u64);
    }
}
