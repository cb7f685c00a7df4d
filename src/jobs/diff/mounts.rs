//! What a directory has where a manifest has a mount.
//!
//! A run sees a mount's files, but its workspace holds only a mount point. Whatever an
//! overlay wrote there is not the mount's content, and makes sense only on top of it.

use std::path::Path;

use crate::base::{Name, RelPath, Result};
use crate::fs::{Cursor, paths};
use crate::model::{Difference, Entry, Field, Manifest, Placed, Role, Root};
use crate::store::{MountPoints, Store};
use crate::sys::{Kind, ListBuffer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MountPoint {
    /// It is empty, and `exec` left it so for a mount.
    Unused,
    /// It is empty: as `materialize` leaves it, or as a run leaves a copy that it has emptied.
    Empty,
    /// It has every name that the mount has at its top, so it may be a copy.
    Filled,
    /// It holds what a run has changed through the overlay of `exec`.
    UpperLayer,
    /// It is missing, or holds something else.
    Other,
}

pub(super) fn of(manifest: &Manifest) -> impl Iterator<Item = &Root> {
    manifest.roots.iter().filter(|root| root.role == Role::Mount)
}

/// Looks at the top of each of the manifest's mounts in `directory`, and no deeper.
/// If `exec` made the directory, `store` knows whether it copied the mounts.
pub(super) fn look_at<'m>(
    manifest: &'m Manifest,
    directory: &Path,
    store: Option<&Store>,
) -> Result<Vec<(&'m RelPath, MountPoint)>> {
    let (top, resolved) = (paths::open_dir(directory)?, paths::resolve(directory)?);
    let record = store.and_then(|store| store.workspace(&top, &resolved).ok()?);
    let recorded = record.map(|record| record.mounts);
    let mut cursor = Cursor::new(&top);
    let mut look =
        |target| judge(&mut cursor, manifest, target, recorded).unwrap_or(MountPoint::Other);
    let targets = of(manifest).map(|root| &root.target).filter(|target| !target.is_root());
    Ok(targets.map(|target| (target, look(target))).collect())
}

fn judge(
    cursor: &mut Cursor,
    manifest: &Manifest,
    target: &RelPath,
    recorded: Option<MountPoints>,
) -> Option<MountPoint> {
    let (own, below) = manifest.subtree(target).split_first()?;
    let empty = match recorded {
        Some(MountPoints::UpperLayers) => MountPoint::Unused,
        Some(MountPoints::Copies) => MountPoint::Other,
        None => MountPoint::Empty,
    };
    if let Some(file) = own.file() {
        let (dir, name) = cursor.parent_of(target).ok()?;
        let found = dir.stat_child(name).ok().filter(|stat| stat.identity.kind() == Kind::File)?;
        let is_mount_point = found.identity.size == 0 && file.size > 0;
        return Some(if is_mount_point { empty } else { MountPoint::Filled });
    }
    let (mut names, mut listed) = (0, 0);
    let count = |name: Name, _, _| {
        names += 1;
        listed += usize::from(Entry::find(below, &target.child(name)).is_some());
    };
    cursor.enter(target.borrowed()).ok()?.list(&mut ListBuffer::default(), count).ok()?;
    let has_every_name = listed == Entry::children(below, 0..below.len()).count();
    Some(match recorded {
        Some(MountPoints::UpperLayers) if names > 0 => MountPoint::UpperLayer,
        _ if has_every_name => MountPoint::Filled,
        _ if names == 0 => empty,
        _ => MountPoint::Other,
    })
}

/// Whether `difference` changes what a run finds in `mount`. A bound mount shows frozen
/// modes, and runs are meant to write in its scratch directories, so neither counts.
pub(super) fn is_changed_by(mount: &Root, difference: &Difference) -> bool {
    let is_scratch = |scratch: &RelPath| holds(&mount.target.join(scratch.borrowed()), difference);
    holds(&mount.target, difference)
        && difference.fields != [Field::Mode]
        && !mount.scratch.iter().any(is_scratch)
}

pub(super) fn holds(path: &RelPath, difference: &Difference) -> bool {
    path.is_root() || difference.path.starts_with(path)
}
