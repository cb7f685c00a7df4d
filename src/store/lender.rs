//! The last snapshot of a source, which lends the files that have not changed.
//!
//! A stored file is lent only while its inode, size, mode and mtime are as we
//! left them. Deeper damage is for `verify` and `materialize` to find.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Cache, Note, Store};
use crate::base::{Control, RelPath, Result, pool};
use crate::fs::{Cursor, Input, Reader, Tree};
use crate::live::{Baseline, Confirmed, Live};
use crate::model::{Algorithm, Entry, Id, Manifest};
use crate::snapshot::{Contents, MANIFEST, Snapshot};
use crate::sys::{Dir, Identity, Kind};

/// The mark of an entry that is not there, or was never meant to be.
const ABSENT: u64 = 0;

pub(crate) struct Lender {
    pub(crate) snapshot: Snapshot,
    tree: Dir,
    pub(crate) note: Note,
    /// Every entry is as we left it.
    is_untouched: bool,
}

impl Lender {
    /// Gives the baseline to start from, in which only what can be lent counts as read.
    pub(crate) fn open(
        store: &Store,
        cache: &Cache,
        live: &Live,
        control: &Control,
    ) -> Option<(Self, Baseline)> {
        let (note, then, mut baseline) = cache.load(live)?;
        let snapshot = store.open_id(note.id).ok()?;
        let tree = snapshot.tree().ok()?;
        let now = marks(&tree, &baseline.targets(), control).ok()?;
        baseline.forget_files(|index| then.get(index) != Some(&now[index]) || now[index] == ABSENT);
        Some((Self { snapshot, tree, note, is_untouched: then == now }, baseline))
    }

    /// Notes what `snapshot` was made from, for the next capture.
    pub(crate) fn remember(
        cache: &Cache,
        snapshot: &Snapshot,
        note: Note,
        confirmed: &Confirmed,
        control: &Control,
    ) {
        let marks = snapshot.tree().and_then(|tree| marks(&tree, &confirmed.targets(), control));
        if let Ok(marks) = marks {
            cache.save(note, &marks, confirmed);
        }
    }

    /// Whether this is the snapshot `id`, as we left it.
    pub(crate) fn is(&self, id: Id, control: &Control) -> bool {
        let manifest_hash = || {
            let file = self.snapshot.dir.open_file(MANIFEST).ok()?;
            let input = Input { file: &file, stat: &file.stat().ok()?, path: &MANIFEST.into() };
            Reader::new(Algorithm::Sha256, control).hash(input).ok()?
        };
        self.note.id == id && self.is_untouched && manifest_hash() == Some(id.0)
    }

    /// Links every file that `tree` lacks, and gives those that it had already.
    pub(crate) fn lend<'m>(&self, manifest: &'m Manifest, tree: &Tree) -> Result<Vec<&'m Entry>> {
        let start = || (Cursor::new(&self.tree), tree.writer(), Vec::new());
        let workers = pool::each(
            tree.control.threads(),
            &manifest.entries,
            start,
            |(ours, writer, fresh), entry| {
                let (Some(node), path) = (entry.file(), &entry.path) else {
                    return tree.control.check();
                };
                match writer.with_parent(path, |into, name| {
                    ours.parent_of(path)?.0.hard_link(name, into, name)
                }) {
                    Ok(()) => {}
                    Err(_) if writer.with_parent(path, Dir::stat_child).is_ok() => {
                        fresh.push(entry)
                    }
                    // The file has too many links, or the file system has none.
                    Err(_) => Contents::new(&self.snapshot, &self.tree, manifest, tree.control)
                        .copy(path, node, writer)?,
                }
                Ok(())
            },
        )?;
        Ok(workers.into_iter().flat_map(|(.., fresh)| fresh).collect())
    }
}

/// For each target, a number that changes when its entry in `tree` is touched.
fn marks(tree: &Dir, targets: &[RelPath], control: &Control) -> Result<Vec<u64>> {
    let mut marks = vec![ABSENT; targets.len()];
    let runs = targets
        .chunks(4 * crate::base::pool::BATCH)
        .zip(marks.chunks_mut(4 * crate::base::pool::BATCH));
    pool::run(
        control.threads(),
        runs.collect(),
        || Cursor::new(tree),
        |cursor, (targets, marks), _| {
            for (target, mark) in targets.iter().zip(marks) {
                let found = match target.is_root() {
                    true => tree.stat(),
                    false => cursor.parent_of(target).and_then(|(dir, name)| dir.stat_child(name)),
                };
                *mark = found.map_or(ABSENT, |stat| mark_of(stat.identity));
            }
            control.check()
        },
    )?;
    Ok(marks)
}

fn mark_of(identity: Identity) -> u64 {
    let mut hasher = DefaultHasher::new();
    // Lending a file moves its ctime.
    let stamp = if identity.kind() == Kind::File { identity.mtime } else { identity.ctime };
    (identity.inode.number, identity.size, identity.mode, stamp.as_nanos()).hash(&mut hasher);
    hasher.finish()
}
