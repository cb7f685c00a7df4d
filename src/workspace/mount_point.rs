//! What a workspace holds where it has no copy of a mount.

use super::LockedDir;
use crate::base::{Code, Error, RelPath, Result};
use crate::fs::Cursor;
use crate::model::{Entry, Manifest, Node, Root, SUPPLIED_MODE};
use crate::sandbox::RESET_HINT;
use crate::sys::{self, Dir, Kind, OsError};

#[derive(PartialEq, Eq)]
pub(crate) enum MountPoint {
    /// It adds nothing to the mount, and hides nothing of it.
    Unchanged,
    /// It is missing, or holds what a command has changed through an overlay.
    Changed,
    /// A command has deleted this path at or above it, and the overlay has left a whiteout.
    Deleted(RelPath),
}

/// Looks at the mount point of `root`, and follows no link. It stops at the first change.
pub(crate) fn inspect(top: &Dir, manifest: &Manifest, root: &Root) -> MountPoint {
    let mut cursor = Cursor::new(top);
    for path in root.target.descent() {
        match cursor.stat(&path).map(|stat| stat.identity) {
            Ok(found) if found.kind() == Kind::Special => return MountPoint::Deleted(path),
            Ok(found) if path == root.target && matches!(manifest.top_of(root), Node::File(_)) => {
                let is_empty = found.kind() == Kind::File && found.size == 0;
                return if is_empty { MountPoint::Unchanged } else { MountPoint::Changed };
            }
            Ok(_) if cursor.enter(path.borrowed()).is_ok_and(|dir| !is_opaque(dir)) => {}
            _ => return MountPoint::Changed,
        }
    }
    // An overlay copies up the directories above a file that is written, even in a scratch one.
    let mut pending = vec![root.target.clone()];
    while let Some(path) = pending.pop() {
        let is_listed = path.is_root() || manifest.entry(&path).is_some_and(Entry::is_directory);
        let dir = cursor.enter(path.borrowed()).ok().filter(|dir| is_listed && !is_opaque(dir));
        let Some(Ok(names)) = dir.map(Dir::names) else { return MountPoint::Changed };
        pending.extend(names.iter().map(|name| path.join(name.borrowed())));
    }
    MountPoint::Unchanged
}

/// Whether the directory hides the lower layer's, because it was deleted and made again.
pub(super) fn is_opaque(dir: &Dir) -> bool {
    dir.attribute_names().iter().any(|name| name.ends_with(b".overlay.opaque"))
}

/// Makes the mount point if it is missing, as it is after a command has moved its parent.
///
/// A link on the way is refused. The last command may have put it there, so that the next
/// one gets a mount wherever the link leads.
pub(super) fn prepare(dir: &LockedDir, manifest: &Manifest, root: &Root) -> Result<()> {
    let target = &root.target;
    let mut cursor = Cursor::new(&dir.dir);
    for path in target.descent() {
        let is_file = path == *target && matches!(manifest.top_of(root), Node::File(_));
        let wanted = if is_file { Kind::File } else { Kind::Directory };
        let found = find_or_create(&mut cursor, &path, wanted);
        let found = found
            .map_err(|cause| Error::io("prepare", dir.shown(&path), cause).with_hint(RESET_HINT))?;
        let (code, problem) = match found {
            _ if found == wanted => continue,
            Kind::Symlink => {
                (Code::Symlink, format!("is a link at or above the mount point {target}"))
            }
            _ => (Code::MountsChanged, format!("is in the way of the mount {target}")),
        };
        return Err(Error::about(code, path, problem).with_hint(RESET_HINT));
    }
    Ok(())
}

fn find_or_create(cursor: &mut Cursor, path: &RelPath, kind: Kind) -> sys::Result<Kind> {
    let (parent, name) = cursor.parent_of(path)?;
    match parent.stat_child(name) {
        Err(OsError::NotFound) if kind == Kind::File => {
            parent.create_file(name, 0o644).map(|_| kind)
        }
        Err(OsError::NotFound) => parent.create_dir(name, SUPPLIED_MODE).map(|()| kind),
        found => Ok(found?.identity.kind()),
    }
}
