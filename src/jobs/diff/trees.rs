//! Lists both sides of a comparison, under one selection and one hash.

use std::path::PathBuf;

use super::directory::{Cache, DirectoryScan};
use super::kept::Kept;
use super::mounts::{self, MountPoint};
use super::side::{self, Side};
use super::{Compared, Diff, rehash, select};
use crate::base::{Control, RelPath, Result, pool, text};
use crate::live::HashOnly;
use crate::model::{self, Algorithm, Difference, Entry, Field, Manifest, Placed, Root};
use crate::select::{Selection, exclude_pattern};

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
        let mut trees =
            Self { entries: Default::default(), algorithm, compared: Compared::empty(sides) };
        // Manifests come first, so that a scan can tell which of its files have changed.
        let select = || -> Result<()> {
            for (entries, side) in trees.entries.iter_mut().zip(sides) {
                if let Some(manifest) = side.manifest() {
                    *entries = select::selected(&manifest.entries, selection, directory, control)?;
                }
            }
            Ok(())
        };
        let load = || Cache::load(diff, listed.and(directory)?, algorithm);
        let count = listed.map_or(0, |(_, manifest)| manifest.entries.len());
        let (selected, cache) = pool::join(control.threads(), count, select, load);
        selected?;
        let made = manifests().flat_map(Manifest::git_roots).map(|root| root.target.clone());
        let mut left_out: Vec<_> = made.collect();
        let mut upper_layers = Vec::new();
        if let Some(((_, manifest), directory)) = listed.zip(directory) {
            for (target, state) in mounts::look_at(manifest, directory, diff.store.as_ref())? {
                if trees.passes_over(manifest, target, state, purpose) {
                    left_out.push(target.clone());
                    upper_layers.extend((state == MountPoint::UpperLayer).then_some(target));
                }
            }
        }
        let Self { entries, compared, .. } = &mut trees;
        for path in &left_out {
            entries.iter_mut().for_each(|entries| remove(entries, path));
        }

        for this in (0..2).filter(|&this| sides[this].manifest().is_none()) {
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
            let (left_out, cache) = (&left_out, cache.as_ref());
            let scan = DirectoryScan {
                diff,
                path,
                selection,
                left_out,
                manifest,
                cache,
                algorithm,
                control,
            };
            let scanned = match purpose {
                // Of two directories, the first has nothing yet to tell its changed files by.
                Purpose::Patch(kept) if this == 1 || listed.is_some() => {
                    scan.run(|| kept[this].keeper(&entries[1 - this]))?
                }
                _ => scan.run(|| HashOnly)?,
            };
            compared.paused_ms = scanned.paused_ms.map(|ms| ms + compared.paused_ms.unwrap_or(0));
            compared.warnings.extend(scanned.warnings);
            entries[this] = scanned.entries;
        }
        let [old, new] = entries;
        rehash::convert(sides[0], old, new, algorithm, control)?;
        rehash::convert(sides[1], new, old, algorithm, control)?;
        compared.differences = model::differences(&*old, &*new);
        if let Purpose::List = purpose {
            let changed = |target| Difference::modified(target, vec![Field::Content]);
            compared.differences.extend(upper_layers.into_iter().filter_map(changed));
            compared.differences.sort_by(|a, b| a.path.cmp(&b.path));
        }

        manifests().flat_map(mounts::of).for_each(|mount| trees.judge(mount, purpose));
        trees.compared.mounts_changed.sort();
        trees.compared.mounts_changed.dedup();
        Ok(trees)
    }

    /// Whether to leave a mount point out of the comparison. If so, this notes what it holds.
    fn passes_over(
        &mut self,
        manifest: &Manifest,
        target: &RelPath,
        state: MountPoint,
        purpose: Purpose,
    ) -> bool {
        if self.entries.iter().all(|selected| Entry::find(selected, target).is_none()) {
            return false;
        }
        let Compared { mounts_changed, warnings, .. } = &mut self.compared;
        match (state, purpose) {
            (MountPoint::Filled, _) | (MountPoint::Other, Purpose::List) => return false,
            (MountPoint::UpperLayer | MountPoint::Other, _) => mounts_changed.push(owned(target)),
            (MountPoint::Empty | MountPoint::Unused, Purpose::Patch(_)) => {}
            // Programs that were written for format 1 rely on this to find an emptied copy.
            (MountPoint::Empty, Purpose::List) if manifest.is_format_one() => {
                let pattern = text::shell_word(&exclude_pattern(target)).to_string();
                warnings.push(format!(
                    "{target} is empty; if it is only a mount point, add --exclude {pattern}"
                ));
                return false;
            }
            (MountPoint::Empty | MountPoint::Unused, Purpose::List) => {
                warnings.push(format!("{target} is an empty mount point, so it was not compared"));
            }
        }
        true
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
