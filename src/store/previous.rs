//! The last snapshot of a source, from which the next takes the unchanged files.
//!
//! The cache holds a fingerprint of each of its entries as we left them. A file
//! whose fingerprint still holds is linked without being hashed again. Damage that
//! keeps the fingerprint is for `verify` and `materialize` to find.
//!
//! Each entry gets at most one stat in a capture. Those of the baseline, and the made files,
//! get it before the source is read, so that a file which was touched is written afresh.

use super::MadeFiles;
use super::cache::{Cache, Cached};
use super::folders::{FolderName, is_unshared};
use super::reuse::{Observed, ReuseRule, observe_missing};
use crate::base::{Control, Error, Name, RelPath, Result, pool};
use crate::fs::Durability;
use crate::fs::{Cursor, Tree};
use crate::live::Live;
use crate::model::{Entry, Manifest};
use crate::snapshot::{Contents, Snapshot};
use crate::sys::{Dir, OsError};

pub(crate) struct PreviousSnapshot {
    pub(super) name: FolderName,
    pub(super) durability: Durability,
    /// Its lock keeps the files there until they are linked.
    snapshot: Snapshot,
    /// In order.
    fingerprints: Vec<u64>,
    /// The entries that may be reused, in manifest order, as they were before the source was read.
    seen: Vec<(RelPath, Option<Observed>)>,
}

impl PreviousSnapshot {
    /// Opens the snapshot that `cache` names, and resumes `live` from its baseline.
    /// This can supply the files that `live` then leaves unread, and the made files.
    pub(crate) fn resume(
        cache: &Cache,
        live: &mut Live,
        control: &Control,
    ) -> Option<(Self, MadeFiles)> {
        let (Cached { name, durability, fingerprints }, made, mut baseline) = cache.load(live)?;
        let snapshot = cache.0.store.open_folder(&name).ok()?;
        let tree = snapshot.tree().ok()?;
        let mut targets = baseline.targets();
        let first_made = targets.len();
        targets.extend(made.iter().map(|(_, file)| file.path.clone()));
        let mut seen = vec![None; targets.len()];
        observe_missing(&tree, &mut seen, |index| &targets[index], control).ok()?;
        let seen = targets.into_iter().zip(seen).collect();
        let mut previous = Self { name, durability, snapshot, fingerprints, seen };
        let is_untouched = |index: usize| {
            let (path, found) = &previous.seen[index];
            found.is_some_and(|found| previous.is_untouched(path, &found))
        };
        baseline.forget_files(|index| !is_untouched(index));
        let made = (first_made..).zip(made).filter(|(index, _)| is_untouched(*index));
        let made = MadeFiles::new(made.map(|(_, file)| file));
        previous.seen.sort_by(|a, b| a.0.cmp(&b.0));
        live.resume(baseline);
        Some((previous, made))
    }

    pub(crate) fn tree(&self) -> Result<Dir> {
        self.snapshot.tree()
    }

    fn is_untouched(&self, path: &RelPath, found: &Observed) -> bool {
        self.fingerprints.binary_search(&found.fingerprint(path)).is_ok()
    }

    /// For each of `entries`, what has been seen at its path so far.
    pub(super) fn seen_of(&self, entries: &[Entry]) -> Vec<Option<Observed>> {
        let mut seen = self.seen.iter().peekable();
        let find = |entry: &Entry| {
            while seen.next_if(|(path, _)| *path < entry.path).is_some() {}
            seen.next_if(|(path, _)| *path == entry.path)?.1
        };
        entries.iter().map(find).collect()
    }

    /// Whether `snapshot` is this very folder, and not one that has taken its name.
    pub(super) fn is(&self, snapshot: &Snapshot) -> bool {
        let inode = |snapshot: &Snapshot| snapshot.dir.stat().map(|stat| stat.identity.inode);
        inode(snapshot).is_ok_and(|other| inode(&self.snapshot) == Ok(other))
    }

    /// Whether these fingerprints, in order, are those of the tree as we left it.
    pub(super) fn has_fingerprints(&self, fingerprints: &[u64]) -> bool {
        self.fingerprints == fingerprints
    }

    /// Gives `tree` the files that it lacks, and returns what is known of those linked.
    pub(super) fn supply(
        &self,
        manifest: &Manifest,
        tree: &Tree,
        rule: Option<&ReuseRule>,
    ) -> Result<Vec<Option<Observed>>> {
        let mut seen = self.seen_of(&manifest.entries);
        link_missing(&self.snapshot, manifest, &mut seen, tree, rule).map(|()| seen)
    }
}

/// Gives `tree` each file of `manifest` that it lacks, from the same path in `from`,
/// whose content the caller vouches for. `seen` has a stat of each entry there, and
/// is left with only those of the files that were linked.
///
/// Every file is copied if there is no `rule` for linking, or if `from` is unshared.
pub(super) fn link_missing(
    from: &Snapshot,
    manifest: &Manifest,
    seen: &mut [Option<Observed>],
    tree: &Tree,
    rule: Option<&ReuseRule>,
) -> Result<()> {
    let rule = rule.filter(|_| !is_unshared(from));
    let theirs = from.tree()?;
    let control = tree.control;
    let runs = manifest.entries.chunks(pool::BATCH).zip(seen.chunks_mut(pool::BATCH));
    let start = || (Cursor::new(&theirs), tree.writer());
    pool::run(control.threads(), runs.collect(), start, |(cursor, writer), (entries, seen), _| {
        for (entry, seen) in entries.iter().zip(seen) {
            let found = seen.take();
            let path = &entry.path;
            let Some(file) = entry.file() else { continue };
            let link =
                |into: &Dir, name: Name| cursor.parent_of(path)?.0.hard_link(name, into, name);
            if found.zip(rule).is_some_and(|(found, rule)| rule.allows_link(&found, path, file))
                && writer.with_parent(path, link).is_ok()
            {
                *seen = found;
                continue;
            }
            match writer.with_parent(path, Dir::stat_child) {
                Ok(_) => {}
                // The file breaks the rule or has too many links, or the volume has none.
                Err(OsError::NotFound) => {
                    Contents::new(from, &theirs, manifest, control).copy(path, file, writer)?;
                }
                Err(cause) => return Err(Error::io("stat", tree.shown.join(path), cause)),
            }
        }
        control.check()
    })
    .map(drop)
}
