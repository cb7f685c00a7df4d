//! What a directory has where a manifest has a mount.
//!
//! A command sees a mount's files, but its workspace may hold only a mount point. Whatever an
//! overlay wrote there is not the mount's content, and makes sense only on top of it.

use std::path::Path;

use crate::base::{RelPath, Result};
use crate::fs::{Cursor, paths};
use crate::model::{Difference, Entry, Field, Manifest, MountMode, Placed, Root};
use crate::store::{Maker, WorkspaceRecord};
use crate::sys::{Dir, Kind};
use crate::workspace::{self, MountPoint};

/// What is found at a mount's target.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Holding {
    /// A mount point that `exec` made, and in which nothing has changed.
    MountPoint,
    /// What a command has changed through an overlay.
    UpperLayer,
    /// A copy, or what is left of one. Without a record, it has every name of the mount's top.
    Copy,
    /// It is empty, and no record says why: it is a mount point, or a copy that was emptied.
    Empty,
    /// It is missing, or holds something else. An overlay may have left a whiteout on the way.
    Other { whiteout: Option<RelPath> },
}

/// Looks at each of the manifest's mounts in `directory`.
pub(super) fn look_at<'m>(
    manifest: &'m Manifest,
    directory: &Path,
    record: Option<&WorkspaceRecord>,
) -> Result<Vec<(&'m RelPath, Holding)>> {
    let top = paths::open_dir(directory)?;
    // A user may fill the mount points in a directory of their own.
    let is_known =
        |record: &&WorkspaceRecord| record.maker == Maker::Exec || record.mounts == MountMode::Copy;
    let mode = record.filter(is_known).map(|record| record.mounts);
    let look = |root: &'m Root| {
        let holding = match mode {
            Some(mode) => recorded(&top, manifest, root, mode),
            None => guessed(&top, manifest, root).unwrap_or(Holding::Other { whiteout: None }),
        };
        (&root.target, holding)
    };
    Ok(manifest.mounts().filter(|root| !root.target.is_root()).map(look).collect())
}

fn recorded(top: &Dir, manifest: &Manifest, root: &Root, mode: MountMode) -> Holding {
    if mode.copies(manifest.top_of(root)) {
        return Holding::Copy;
    }
    match workspace::inspect_mount_point(top, manifest, root) {
        MountPoint::Unchanged => Holding::MountPoint,
        MountPoint::Deleted(path) => Holding::Other { whiteout: Some(path) },
        MountPoint::Changed => {
            match Cursor::new(top).stat(&root.target).map(|stat| stat.identity.kind()) {
                Ok(Kind::Directory) => Holding::UpperLayer,
                Ok(Kind::File) => Holding::Copy,
                _ => Holding::Other { whiteout: None },
            }
        }
    }
}

fn guessed(top: &Dir, manifest: &Manifest, root: &Root) -> Option<Holding> {
    let (own, below) = manifest.subtree(&root.target).split_first()?;
    let mut cursor = Cursor::new(top);
    if let Some(file) = own.file() {
        let found =
            cursor.stat(&root.target).ok().filter(|stat| stat.identity.kind() == Kind::File)?;
        let is_emptied = found.identity.size == 0 && file.size > 0;
        return Some(if is_emptied { Holding::Empty } else { Holding::Copy });
    }
    let names = cursor.enter(root.target.borrowed()).and_then(Dir::names).ok()?;
    let is_listed =
        |name: &&RelPath| Entry::find(below, &root.target.join(name.borrowed())).is_some();
    if names.iter().filter(is_listed).count() == Entry::children(below, 0..below.len()).count() {
        return Some(Holding::Copy);
    }
    names.is_empty().then_some(Holding::Empty)
}

/// Whether `difference` changes what a run finds in `mount`. A bound mount shows frozen
/// modes, and runs are meant to write in its scratch directories, so neither counts.
pub(super) fn is_changed_by(mount: &Root, difference: &Difference) -> bool {
    holds(&mount.target, difference)
        && difference.fields != [Field::Mode]
        && !mount.scratch_paths().any(|scratch| holds(&scratch, difference))
}

pub(super) fn holds(path: &RelPath, difference: &Difference) -> bool {
    path.is_root() || difference.path.starts_with(path)
}
