//! The mount points in a workspace, which are as the last command left them.

use super::workspace::{self, RESET_HINT, Workspace};
use crate::base::{Code, Error, RelPath, Result};
use crate::fs::Cursor;
use crate::model::{Root, SUPPLIED_MODE};
use crate::sandbox::view::below;
use crate::sys::{Kind, OsError};

/// A mount, and what its mount point holds.
pub(super) struct Point<'a> {
    pub(super) root: &'a Root,
    pub(super) kind: Kind,
    pub(super) is_empty: bool,
}

impl<'a> Point<'a> {
    /// Makes the mount point if it is missing, as after a run has moved its parent.
    pub(super) fn inspect(workspace: &Workspace, root: &'a Root, kind: Kind) -> Result<Self> {
        let failure = |path: &RelPath, cause| {
            Error::io("prepare", below(workspace.path(), path), cause).with_hint(RESET_HINT)
        };
        refuse_links(workspace, &root.target)?;
        let mut cursor = Cursor::new(workspace.dir());
        let mut size = 0;
        for path in root.target.descent() {
            let wanted = if path == root.target { kind } else { Kind::Directory };
            let found = cursor.parent_of(&path).and_then(|(dir, name)| {
                match (dir.stat_child(name), wanted) {
                    (Err(OsError::NotFound), Kind::File) => dir.create_file(name, 0o644)?.stat(),
                    (Err(OsError::NotFound), _) => {
                        dir.create_dir(name, SUPPLIED_MODE).and_then(|()| dir.stat_child(name))
                    }
                    (found, _) => found,
                }
            });
            let found = found.map_err(|cause| failure(&path, cause))?.identity;
            if found.kind() != wanted {
                let problem = format!("is in the way of the mount {}", root.target);
                return Err(Error::about(Code::MountsChanged, path, problem).with_hint(RESET_HINT));
            }
            size = found.size;
        }
        let is_empty = match kind {
            Kind::File => Ok(size == 0),
            _ => cursor.enter(root.target.borrowed()).and_then(workspace::is_empty),
        };
        Ok(Self { root, kind, is_empty: is_empty.map_err(|cause| failure(&root.target, cause))? })
    }
}

/// The last run may have put a link there, so that the next one mounts, or writes an
/// upper layer, wherever the link leads.
pub(super) fn refuse_links(workspace: &Workspace, mount_point: &RelPath) -> Result<()> {
    let mut cursor = Cursor::new(workspace.dir());
    for path in mount_point.descent() {
        let found = cursor.parent_of(&path).and_then(|(dir, name)| dir.stat_child(name));
        match found.map(|stat| stat.identity.kind()) {
            Ok(Kind::Directory) => {}
            Ok(Kind::Symlink) => {
                let problem = format!("is a link at or above the mount point {mount_point}");
                return Err(Error::about(Code::Symlink, path, problem).with_hint(RESET_HINT));
            }
            Ok(_) | Err(OsError::NotFound) => break,
            Err(cause) => {
                let shown = below(workspace.path(), &path);
                return Err(Error::io("stat", shown, cause).with_hint(RESET_HINT));
            }
        }
    }
    Ok(())
}
