//! Brings a snapshot's entries to the other side's hash, by reading its files.

use std::borrow::Cow;

use super::side::Side;
use crate::base::{Control, Result, pool};
use crate::model::{Algorithm, Entry, Node, Placed};
use crate::snapshot::Contents;

/// Reads only the files that `others` has at the same size: the rest differ anyway.
pub(super) fn convert(
    side: &Side,
    entries: &mut Cow<[Entry]>,
    others: &[Entry],
    algorithm: Algorithm,
    control: &Control,
) -> Result<()> {
    let listed = side.snapshot().zip(side.manifest());
    let Some((snapshot, manifest)) = listed.filter(|(_, it)| it.algorithm() != algorithm) else {
        return Ok(());
    };
    let same_size = entries.iter().enumerate().filter_map(|(index, entry)| {
        let file = entry.file()?;
        let other = others[Entry::find(others, &entry.path)?].file()?;
        (file.size == other.size).then(|| (index, entry.path.clone(), *file))
    });
    let same_size = same_size.collect::<Vec<_>>();
    let tree = snapshot.tree()?;
    let workers = pool::each(
        control.threads(),
        &same_size,
        || (Contents::new(snapshot, &tree, manifest, control).under(side.changes()), Vec::new()),
        |(contents, hashes), (index, path, file)| {
            hashes.push((*index, contents.rehash(path, file, algorithm)?));
            Ok(())
        },
    )?;
    for (index, hash) in workers.into_iter().flat_map(|(.., hashes)| hashes) {
        if let Node::File(file) = &mut entries.to_mut()[index].node {
            file.hash = hash;
        }
    }
    Ok(())
}
