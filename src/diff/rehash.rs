//! Brings a snapshot's entries to the other side's hash, by reading its files.

use super::side::{Contents, Side};
use crate::control::Control;
use crate::difference::{Difference, Field};
use crate::error::{Context, Result};
use crate::manifest::{Algorithm, Entry, Node, Placed};
use crate::stage::TREE;
use crate::sys::{Errno, Kind};
use crate::walk::{Cursor, Input, Reader, pool};

/// Reads only the files that `others` has at the same size: the rest differ anyway.
pub(super) fn convert(
    side: &Side,
    entries: &mut [Entry],
    others: &[Entry],
    algorithm: Algorithm,
    control: &Control,
) -> Result<()> {
    let (snapshot, own) = match &side.contents {
        Contents::Snapshot(snapshot, manifest) if manifest.algorithm() != algorithm => {
            (snapshot, manifest.algorithm())
        }
        _ => return Ok(()),
    };
    let in_doubt = entries.iter().enumerate().filter_map(|(index, entry)| {
        let (file, other) = (entry.file()?, others[Entry::find(others, &entry.path)?].file()?);
        (file.size == other.size).then(|| (index, entry.path.clone(), file.hash))
    });
    let (in_doubt, tree) = (in_doubt.collect::<Vec<_>>(), snapshot.tree()?);
    let workers = pool::each(
        control.threads(),
        &in_doubt,
        || (Cursor::new(&tree), Reader::new(own, control), Vec::new()),
        |(cursor, reader, hashes), (index, path, listed)| {
            let damaged =
                |field| snapshot.damaged(Vec::from_iter(Difference::modified(path, vec![field])));
            let opened = cursor.parent_of(path).and_then(|(dir, name)| dir.open_file(name));
            let (stat, file) = match opened.and_then(|file| Ok((file.stat()?, file))) {
                Ok((stat, _)) if stat.identity.kind() != Kind::File => Err(damaged(Field::Kind)),
                Err(Errno::LOOP | Errno::NXIO) => Err(damaged(Field::Kind)),
                Err(Errno::NOENT | Errno::NOTDIR) => {
                    Err(snapshot.damaged(vec![Difference::removed(path)]))
                }
                opened => opened.cannot("read", snapshot.path().join(TREE).join(path)),
            }?;
            let mut hasher = algorithm.hasher();
            let found =
                reader.copy(Input { file: &file, stat: &stat, path }, &mut |_, chunk| {
                    hasher.update(chunk);
                    Ok(())
                })?;
            // The new hash stands for the listed one only if both are of the same bytes.
            if found != Some(*listed) {
                return Err(damaged(Field::Content));
            }
            hashes.push((*index, hasher.finish()));
            Ok(())
        },
    )?;
    for (index, hash) in workers.into_iter().flat_map(|(.., hashes)| hashes) {
        if let Node::File(file) = &mut entries[index].node {
            file.hash = hash;
        }
    }
    Ok(())
}
