//! Lists both sides of a comparison, under one selection and one hash.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;

use super::directory::{Cache, DirectoryScan};
use super::kept::Kept;
use super::mounts::{self, Holding};
use super::side::{self, Side};
use super::{Compared, Diff, rehash, select};
use crate::base::{Code, Control, RelPath, Result, pool, text};
use crate::fs::paths;
use crate::live::HashOnly;
use crate::model::{self, Algorithm, Difference, Entry, Field, Manifest, Placed, Root};
use crate::sandbox::running::Paused;
use crate::select::{Selection, exclude_pattern};
use crate::store::{Maker, Store, WorkspaceRecord};
use crate::workspace::{self, Opened, running};

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// To list every difference.
    List,
    /// To write a patch, which covers no mount. Changed files are kept for it, side by side.
    Patch(&'a [Kept; 2]),
}

/// The entries of both sides, and how they differ.
pub(super) struct Trees<'a> {
    pub(super) entries: [Cow<'a, [Entry]>; 2],
    pub(super) algorithm: Algorithm,
    pub(super) compared: Compared,
    /// Keeps a workspace readable for as long as its files may be read again.
    pub(super) opened: Option<Opened>,
    /// The sandboxes that were running in the directories. They go on only after `opened` has
    /// put the modes back.
    pub(super) paused: Vec<Paused>,
}

impl<'a> Trees<'a> {
    pub(super) fn read(
        diff: &Diff,
        sides: [&'a Side; 2],
        selection: &Selection,
        purpose: Purpose,
        control: &Control,
    ) -> Result<Self> {
        sides.iter().try_for_each(|side| side.refuse_bare_checkpoint())?;
        let paused = pause_sandboxes(diff, sides, control)?;
        // A paused process may have a file open for writing, but cannot write.
        let allow_writers = diff.stillness.allow_writers || !paused.is_empty();
        let diff = &diff.clone().stillness(diff.stillness.clone().allow_writers(allow_writers));
        let trees = Self::read_still(diff, sides, selection, purpose, control);
        // A sandbox that has run explains any other failure too.
        paused.iter().try_for_each(|paused| paused.check(control))?;
        Ok(Self { paused, ..trees? })
    }

    fn read_still(
        diff: &Diff,
        sides: [&'a Side; 2],
        selection: &Selection,
        purpose: Purpose,
        control: &Control,
    ) -> Result<Self> {
        let directory = sides.iter().position(|side| side.manifest().is_none());
        let Some((directory, other)) = directory.map(|at| (sides[at], sides[1 - at])) else {
            return Self::read_open(diff, sides, selection, purpose, None, control);
        };
        let record = record_of(diff, directory, other)?;
        if let Some(record) = &record {
            if let Some(snapshot) = other.snapshot() {
                workspace::refuse_moved_tag(record, snapshot, &directory.name)?;
            }
            if let Purpose::Patch(_) = purpose {
                workspace::refuse_unfinished(record, &directory.name)?;
                workspace::refuse_delivered(record, &directory.name)?;
            }
        }
        let read = || Self::read_open(diff, sides, selection, purpose, record.as_ref(), control);
        // Only an attempt's modes are changed, even for a moment.
        let is_attempt = record.as_ref().is_some_and(|record| record.maker == Maker::Exec)
            || (matches!(purpose, Purpose::Patch(_)) && other.snapshot().is_some());
        let error = match read() {
            Err(error) if error.code() == Code::PermissionDenied && is_attempt => error,
            read => return read,
        };
        let opened = Opened::all_in(&directory.name, control)?;
        if opened.is_empty() {
            return Err(error);
        }
        let mut trees = read()?;
        trees.put_back_modes(usize::from(sides[0].manifest().is_some()), opened);
        Ok(trees)
    }

    /// The scan of the side `scanned` saw the modes that we had set. So its differences
    /// are found again with the command's.
    fn put_back_modes(&mut self, scanned: usize, opened: Opened) {
        opened.correct(self.entries[scanned].to_mut());
        let differences = &mut self.compared.differences;
        // The changes to an upper layer are in neither list of entries.
        differences.retain(|difference| {
            let path = RelPath::parse(&difference.path).unwrap_or_default();
            self.entries.iter().all(|entries| Entry::find(entries, &path).is_none())
        });
        differences.extend(model::differences(&*self.entries[0], &*self.entries[1]));
        differences.sort_by(|a, b| a.path.cmp(&b.path));
        self.opened = Some(opened);
    }

    /// As [`Self::read`], for a directory that can be read. `record` is that of the first.
    fn read_open(
        diff: &Diff,
        sides: [&'a Side; 2],
        selection: &Selection,
        purpose: Purpose,
        record: Option<&WorkspaceRecord>,
        control: &Control,
    ) -> Result<Self> {
        let algorithm = side::common_algorithm(sides)?;
        let manifests = || sides.into_iter().filter_map(Side::manifest);
        let directory = sides.iter().find(|side| side.manifest().is_none()).map(|side| &*side.name);
        let listed = sides.into_iter().find_map(|side| Some((side, side.manifest()?)));
        let compared = Compared::empty(sides);
        let mut trees = Self {
            entries: Default::default(),
            algorithm,
            compared,
            opened: None,
            paused: Vec::new(),
        };
        let has_additions = directory.is_some() || select::attempt_beside_task(sides).is_some();
        // Manifests come first, so that a scan can tell which of its files have changed.
        let select = || -> Result<()> {
            for (entries, side) in trees.entries.iter_mut().zip(sides) {
                if let Some(manifest) = side.manifest() {
                    *entries =
                        select::selected(&manifest.entries, selection, has_additions, control)?;
                }
            }
            if let Some((attempt, listed)) =
                select::attempt_beside_task(sides).filter(|_| selection.gitignore)
            {
                select::drop_ignored(&mut trees.entries[attempt], sides[attempt], listed)?;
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
        let mut whiteouts = Vec::new();
        if let Some(((_, manifest), directory)) = listed.zip(directory) {
            for (target, holding) in mounts::look_at(manifest, directory, record)? {
                if trees.passes_over(manifest, target, &holding, purpose) {
                    left_out.push(target.clone());
                    upper_layers.extend((holding == Holding::UpperLayer).then_some(target));
                }
                if let Holding::Other { whiteout } = holding {
                    whiteouts.extend(whiteout);
                }
            }
        }
        let Self { entries, compared, .. } = &mut trees;
        for path in &left_out {
            entries.iter_mut().for_each(|entries| remove(entries, path));
        }
        // A whiteout stands for nothing, so only the scan leaves it out.
        left_out.extend(whiteouts);

        for this in (0..2).filter(|&this| sides[this].manifest().is_none()) {
            let path = &*sides[this].name;
            let manifest = listed.map(|(_, manifest)| manifest);
            let selection = match (listed, purpose) {
                (Some((other, manifest)), Purpose::Patch(_)) if selection.gitignore => {
                    selection.for_patch(path, manifest, &other.trees()?)?
                }
                (Some((other, manifest)), _) => {
                    selection.for_comparison(path, manifest, other.tree().as_ref(), control)?
                }
                (None, _) => selection.clone(),
            };
            let scan = DirectoryScan {
                diff,
                path,
                selection,
                left_out: &left_out,
                manifest,
                cache: cache.as_ref(),
                algorithm,
                control,
            };
            let scanned = match purpose {
                // For the first of two directories, the other side is not scanned yet, so we
                // cannot tell which files to buffer.
                Purpose::Patch(kept) if this == 1 || listed.is_some() => {
                    scan.run(|| kept[this].keeper(&entries[1 - this]))?
                }
                _ => scan.run(|| HashOnly)?,
            };
            compared.paused_ms = scanned.paused_ms.map(|ms| ms + compared.paused_ms.unwrap_or(0));
            compared.warnings.extend(scanned.warnings);
            entries[this] = scanned.entries.into();
        }
        let [old, new] = entries;
        rehash::convert(sides[0], old, new, algorithm, control)?;
        rehash::convert(sides[1], new, old, algorithm, control)?;
        compared.differences = model::differences(&**old, &**new);
        if let Purpose::List = purpose {
            let changed = |target| Difference::modified(target, vec![Field::Content]);
            compared.differences.extend(upper_layers.into_iter().filter_map(changed));
            compared.differences.sort_by(|a, b| a.path.cmp(&b.path));
        }

        manifests().flat_map(Manifest::mounts).for_each(|mount| trees.judge(mount, purpose));
        trees.compared.mounts_changed.sort();
        trees.compared.mounts_changed.dedup();
        Ok(trees)
    }

    /// Whether to leave a mount point out of the comparison. If so, this notes what it holds.
    fn passes_over(
        &mut self,
        manifest: &Manifest,
        target: &RelPath,
        holding: &Holding,
        purpose: Purpose,
    ) -> bool {
        if self.entries.iter().all(|selected| Entry::find(selected, target).is_none()) {
            return false;
        }
        let Compared { mounts_changed, warnings, .. } = &mut self.compared;
        match (holding, purpose) {
            (Holding::Copy, _) | (Holding::Other { .. }, Purpose::List) => return false,
            (Holding::UpperLayer | Holding::Other { .. }, _) => mounts_changed.push(owned(target)),
            (Holding::Empty | Holding::MountPoint, Purpose::Patch(_)) => {}
            // Programs that were written for format 1 rely on this to find an emptied copy.
            (Holding::Empty, Purpose::List) if manifest.is_format_one() => {
                let pattern = text::shell_word(&exclude_pattern(target)).to_string();
                warnings.push(format!(
                    "{target} is empty; if it is only a mount point, add --exclude {pattern}"
                ));
                return false;
            }
            (Holding::Empty | Holding::MountPoint, Purpose::List) => {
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

/// The stores that may know a directory which is compared with `other`.
fn stores_for(diff: &Diff, other: &Side) -> Vec<Store> {
    let stores =
        [diff.store.clone(), other.snapshot().and_then(Store::of_snapshot), Store::from_env().ok()];
    stores.into_iter().flatten().unique_by(|store| store.path().to_owned()).collect()
}

/// The directories are taken in order, so that two comparisons never wait for each other.
fn pause_sandboxes(diff: &Diff, sides: [&Side; 2], control: &Control) -> Result<Vec<Paused>> {
    let mut directories = BTreeMap::new();
    for this in (0..2).filter(|&this| sides[this].manifest().is_none()) {
        directories.insert(paths::resolve(&sides[this].name)?, sides[1 - this]);
    }
    let mut paused = Vec::new();
    for (directory, other) in directories {
        for store in stores_for(diff, other) {
            // A comparison needs no store, so one that is not ours to read is no error.
            if store.sandbox_socket(&directory).path().exists() {
                paused.extend(running::pause(&store, &directory, control)?);
            }
        }
    }
    Ok(paused)
}

/// The record of `directory`, from the first store that has one.
fn record_of(diff: &Diff, directory: &Side, other: &Side) -> Result<Option<WorkspaceRecord>> {
    for store in &stores_for(diff, other) {
        match workspace::record_at(&directory.name, store) {
            Err(error) if error.code() == Code::Io => return Err(error),
            Ok(Some(record)) => return Ok(Some(record)),
            // A comparison needs no store, so one that is not ours to read is no error.
            Ok(None) | Err(_) => {}
        }
    }
    Ok(None)
}

fn remove(entries: &mut Cow<[Entry]>, path: &RelPath) {
    let span = Entry::span(entries, path);
    if !span.is_empty() {
        entries.to_mut().drain(span);
    }
}

fn owned(path: &RelPath) -> PathBuf {
    path.as_ref().to_owned()
}
