//! Trades freshly copied files for links to equal ones in recent snapshots. This
//! finds what no cache can: another task's `node_modules`, or a moved file.

use std::collections::HashMap;

use super::Store;
use crate::base::{Result, pool};
use crate::fs::{Cursor, Input, Reader, StagingName, Tree, Writer};
use crate::model::{Algorithm, Entry, FileNode, Hash, Modes};
use crate::snapshot::{MANIFEST, Snapshot};
use crate::sys::{self, Kind};

/// Manifests are read up to this size in all, or a share of the bytes to be saved.
const MIN_MANIFEST_BUDGET: u64 = 8 << 20;
const BYTES_SAVED_PER_MANIFEST_BYTE: u64 = 16;
const MAX_SNAPSHOTS: usize = 64;

type Key = (Hash, u32, i128);

fn key(file: &FileNode) -> Key {
    (file.hash, Modes::Frozen.of_file(file.mode), file.mtime_on_disk().as_nanos())
}

/// Whatever fails here leaves the fresh copy in place.
pub(crate) fn share(
    store: &Store,
    fresh: &[&Entry],
    algorithm: Algorithm,
    tree: &Tree,
) -> Result<()> {
    let bytes: u64 = fresh.iter().filter_map(|entry| entry.file()).map(|file| file.size).sum();
    let mut budget = MIN_MANIFEST_BUDGET.max(bytes / BYTES_SAVED_PER_MANIFEST_BYTE);
    let mut wanted: Vec<_> =
        fresh.iter().copied().filter(|entry| entry.file().is_some_and(|f| f.size > 0)).collect();
    for (id, _) in store.ids()?.into_iter().take(MAX_SNAPSHOTS) {
        if wanted.is_empty() {
            break;
        }
        let Ok(snapshot) = store.open_id(id) else { continue };
        let size = snapshot.dir.stat_child(MANIFEST).map_or(u64::MAX, |stat| stat.identity.size);
        if let Some(left) = budget.checked_sub(size) {
            budget = left;
            wanted = share_with(&snapshot, wanted, algorithm, tree)?;
        }
    }
    Ok(())
}

/// Gives the entries that are still unshared.
fn share_with<'m>(
    snapshot: &Snapshot,
    wanted: Vec<&'m Entry>,
    algorithm: Algorithm,
    tree: &Tree,
) -> Result<Vec<&'m Entry>> {
    let (Ok(manifest), Ok(theirs)) = (snapshot.manifest(), snapshot.tree()) else {
        return Ok(wanted);
    };
    let offered: HashMap<_, _> =
        manifest.entries.iter().filter_map(|entry| Some((key(entry.file()?), entry))).collect();
    let start =
        || (Cursor::new(&theirs), tree.writer(), Reader::new(algorithm, tree.control), Vec::new());
    let workers = pool::each(
        tree.control.threads(),
        &wanted,
        start,
        |(cursor, writer, reader, left), &entry| {
            let twin = entry.file().and_then(|file| Some((file, offered.get(&key(file))?)));
            if !twin.is_some_and(|(file, twin)| {
                adopt(cursor, twin, (entry, file), writer, reader) == Ok(true)
            }) {
                left.push(entry);
            }
            tree.control.check()
        },
    )?;
    Ok(workers.into_iter().flat_map(|(.., left)| left).collect())
}

fn adopt(
    theirs: &mut Cursor,
    twin: &Entry,
    (entry, node): (&Entry, &FileNode),
    writer: &mut Writer,
    reader: &mut Reader,
) -> sys::Result<bool> {
    let (dir, name) = theirs.parent_of(&twin.path)?;
    let file = dir.open_file(name)?;
    let stat = file.stat()?;
    let found = stat.identity;
    // We never saw this file written, so nothing short of its hash will do.
    let is_equal = found.kind() == Kind::File
        && stat.owner == sys::process::user()
        && (found.mode & 0o7777, found.size, found.mtime)
            == (Modes::Frozen.of_file(node.mode), node.size, node.mtime_on_disk())
        && reader
            .hash(Input { file: &file, stat: &stat, path: &twin.path })
            .is_ok_and(|hash| hash == Some(node.hash));
    if is_equal {
        let spare = StagingName::random();
        writer.with_parent(&entry.path, |into, ours| {
            dir.hard_link(name, into, spare.as_name())?;
            into.rename_over(spare.as_name(), into, ours)
                .inspect_err(|_| _ = into.remove_file(spare.as_name()))
        })?;
    }
    Ok(is_equal)
}
