//! Lists both sides of a comparison, under one selection and one hash.

use std::path::PathBuf;

use super::directory::DirectoryScan;
use super::kept::Kept;
use super::mounts::{self, MountPoint};
use super::side::{self, Side};
use super::{Compared, Diff, rehash, select};
use crate::base::{Control, RelPath, Result};
use crate::live::HashOnly;
use crate::model::{self, Algorithm, Entry, Manifest, Placed, Root};
use crate::select::Selection;

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// To list every difference.
    List,
    /// To write a patch, which covers no mount. Changed files are kept for it, side by side.
    Patch(&'a [Kept; 2]),
}

/// The entries of both sides, and how they differ.
pub(super) struct Trees {
    pub(super) entries: [Vec<Entry>; 2],
    pub(super) algorithm: Algorithm,
    pub(super) compared: Compared,
}

impl Trees {
    pub(super) fn read(
        diff: &Diff,
        sides: [&Side; 2],
        selection: &Selection,
        purpose: Purpose,
        control: &Control,
    ) -> Result<Self> {
        let algorithm = side::common_algorithm(sides)?;
        let manifests = || sides.into_iter().filter_map(Side::manifest);
        let directory = sides.iter().find(|side| side.manifest().is_none()).map(|side| &*side.name);
        let listed = sides.into_iter().find_map(|side| Some((side, side.manifest()?)));
        let mount_points = match listed.zip(directory) {
            Some(((_, manifest), directory)) => mounts::look_at(manifest, directory)?,
            None => Vec::new(),
        };
        let mut compared = Compared::empty(sides);
        let made = manifests().flat_map(Manifest::git_roots).map(|root| root.target.clone());
        let mut left_out: Vec<_> = made.collect();
        for &(target, state) in &mount_points {
            match (state, purpose) {
                (MountPoint::Filled, _) | (MountPoint::Other, Purpose::List) => continue,
                (MountPoint::Other, Purpose::Patch(_)) => {
                    compared.mounts_changed.push(owned(target))
                }
                (MountPoint::Empty, Purpose::Patch(_)) => {}
                (MountPoint::Empty, Purpose::List) => compared
                    .warnings
                    .push(format!("{target} is an empty mount point, so it was not compared")),
            }
            left_out.push(target.clone());
        }

        let mut entries: [Vec<Entry>; 2] = Default::default();
        // Manifests come first, so that a scan can tell which of its files have changed.
        let order = if sides[1].manifest().is_some() { [1, 0] } else { [0, 1] };
        for this in order {
            if let Some(manifest) = sides[this].manifest() {
                entries[this] = select::selected(&manifest.entries, selection, directory, control)?;
                left_out.iter().for_each(|path| remove(&mut entries[this], path));
                continue;
            }
            let (path, manifest) = (&*sides[this].name, listed.map(|(_, manifest)| manifest));
            let selection = match (listed, purpose) {
                (Some((other, manifest)), Purpose::Patch(_)) if selection.gitignore => {
                    selection.by_snapshots_rules(manifest, &other.open_files()?, control)?
                }
                (Some((other, manifest)), _) => {
                    selection.for_comparison(path, manifest, other.tree().as_ref(), control)?
                }
                (None, _) => selection.clone(),
            };
            let left_out = &left_out;
            let scan =
                DirectoryScan { diff, path, selection, left_out, manifest, algorithm, control };
            let scanned = match purpose {
                Purpose::Patch(kept) if this == order[1] => {
                    scan.run(|| kept[this].keeper(&entries[order[0]]))?
                }
                _ => scan.run(|| HashOnly)?,
            };
            compared.paused_ms = scanned.paused_ms.map(|ms| ms + compared.paused_ms.unwrap_or(0));
            compared.warnings.extend(scanned.warnings);
            entries[this] = scanned.entries;
        }
        let [old, new] = &mut entries;
        rehash::convert(sides[0], old, new, algorithm, control)?;
        rehash::convert(sides[1], new, old, algorithm, control)?;
        compared.differences = model::differences(&*old, &*new);

        let mut trees = Self { entries, algorithm, compared };
        manifests().flat_map(mounts::of).for_each(|mount| trees.judge(mount, purpose));
        trees.compared.mounts_changed.sort();
        trees.compared.mounts_changed.dedup();
        Ok(trees)
    }

    /// Notes whether the differences change `mount`. A patch then leaves them out.
    fn judge(&mut self, mount: &Root, purpose: Purpose) {
        let Compared { differences, mounts_changed, .. } = &mut self.compared;
        if differences.iter().any(|difference| mounts::is_changed_by(mount, difference)) {
            mounts_changed.push(owned(&mount.target));
        }
        if let Purpose::Patch(_) = purpose {
            differences.retain(|difference| !mounts::holds(&mount.target, difference));
            self.entries.iter_mut().for_each(|entries| remove(entries, &mount.target));
        }
    }
}

fn remove(entries: &mut Vec<Entry>, path: &RelPath) {
    entries.drain(Entry::span(entries, path));
}

fn owned(path: &RelPath) -> PathBuf {
    path.as_ref().to_owned()
}
