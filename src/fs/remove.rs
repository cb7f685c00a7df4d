//! Removes a tree whatever its modes, following no link and entering no mount.

use std::path::Path;

use super::StagingName;
use crate::base::{Context, Error, Name, RelPath, Result, pool};
use crate::fs::Cursor;
use crate::sys::{self, Dir, Kind, ListBuffer, OsError};

/// A directory with a longer path is moved to the top first, so that paths take
/// memory in proportion to a tree's depth and not to its square.
const MOVE_UP_FROM: usize = 4096;

/// Removes the entry `name`, of any kind. That it is gone already is no error.
pub(crate) fn remove(parent: &Dir, name: Name, threads: usize) -> Result<()> {
    match parent.remove_file(name) {
        Ok(()) | Err(OsError::NotFound) => return Ok(()),
        Err(OsError::IsADirectory) => {}
        Err(cause) => return Err(cause).cannot("remove", name),
    }
    let top = make_accessible(parent, name).and_then(|dir| dir.reopen()).cannot("remove", name)?;
    let failed =
        |path: &RelPath, cause| Error::io("remove", Path::new(name.as_ref()).join(path), cause);
    let workers = pool::run(
        threads,
        vec![RelPath::root()],
        || Remover {
            top: &top,
            cursor: Cursor::new(&top),
            buffer: ListBuffer::default(),
            emptied: Vec::new(),
        },
        |remover, path, more| remover.empty(&path, more).map_err(|(at, cause)| failed(&at, cause)),
    )?;
    let mut directories: Vec<_> = workers.into_iter().flat_map(|worker| worker.emptied).collect();
    directories.sort_unstable();
    let mut cursor = Cursor::new(&top);
    for path in directories.iter().rev().filter(|path| !path.is_root()) {
        let removed = cursor.parent_of(path).and_then(|(dir, name)| dir.remove_dir(name));
        removed.map_err(|cause| failed(path, cause))?;
    }
    parent.remove_dir(name).cannot("remove", name)
}

/// Gives the owner full access to a directory; gives `Busy` if it is a mount point.
fn make_accessible(parent: &Dir, name: Name) -> sys::Result<Dir> {
    let dir = parent.open_dir(name)?;
    if dir.is_mounted_on(parent)? {
        return Err(OsError::Busy);
    }
    if dir.stat()?.identity.mode & 0o700 != 0o700 {
        dir.set_mode(0o700)?;
    }
    Ok(dir)
}

struct Remover<'a> {
    top: &'a Dir,
    cursor: Cursor<'a>,
    buffer: ListBuffer,
    emptied: Vec<RelPath>,
}

impl Remover<'_> {
    /// Unlinks all but the subdirectories, which become tasks.
    fn empty(&mut self, path: &RelPath, more: &mut Vec<RelPath>) -> Result<(), (RelPath, OsError)> {
        let dir = self.cursor.enter(path.borrowed()).map_err(|cause| (path.clone(), cause))?;
        let mut children = Vec::new();
        dir.list(&mut self.buffer, |name, kind, inode| {
            children.push((inode, path.child(name), kind))
        })
        .map_err(|cause| (path.clone(), cause))?;
        children.sort_unstable_by_key(|(inode, ..)| *inode);
        for (_, child, kind) in children {
            let Some(name) = child.name() else { continue };
            let done = match kind {
                Kind::Directory if child.as_bytes().len() < MOVE_UP_FROM => {
                    make_accessible(dir, name).map(|_| more.push(child.clone()))
                }
                Kind::Directory => {
                    let moved = StagingName::random();
                    make_accessible(dir, name)
                        .and_then(|_| dir.rename_new(name, self.top, moved.as_name()))
                        .map(|()| more.push(moved.as_name().into()))
                }
                _ => dir.remove_file(name),
            };
            match done {
                Ok(()) | Err(OsError::NotFound) => {}
                Err(cause) => return Err((child, cause)),
            }
        }
        self.emptied.push(path.clone());
        Ok(())
    }
}
