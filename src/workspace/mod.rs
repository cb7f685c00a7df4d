//! A directory that is made from a snapshot, and the state of the attempt in it.
//!
//! A command may leave anything in a workspace. So no state is guessed from its files, and
//! none is kept there: all of it is in the [record](WorkspaceRecord), in the store.

mod checkpoint;
pub(crate) mod engine;
mod foreign_git;
pub(crate) mod guard;
mod layer;
mod locked;
mod mount_point;
mod mounts;
mod opened;
mod record;
mod runner;
pub(crate) mod running;
mod task_places;

use std::path::Path;

use self::engine::{Goal, Mtimes, NewTime, Old, Report, RestoreContext, Scope, Standard};
pub(crate) use self::foreign_git::is_foreign_git;
pub(crate) use self::locked::LockedDir;
pub(crate) use self::mount_point::{MountPoint, inspect as inspect_mount_point};
pub(crate) use self::opened::Opened;
use self::record::refuse_damaged;
pub(crate) use self::record::{record_at, refuse_delivered, refuse_moved_tag, refuse_unfinished};
pub(crate) use self::runner::{Lasting, Runner};
use crate::base::{Code, Context, Control, Error, RelPath, Result, Timestamp, json};
use crate::fs::Subfolder;
use crate::model::{Entry, Id, Manifest, MountMode, Role};
use crate::sandbox::RESET_HINT;
use crate::snapshot::Template;
use crate::store::{HiddenFiles, Maker, Store, WorkspaceRecord};
use crate::sys::clock;

/// A locked directory and its record.
pub(crate) struct Workspace<'a> {
    pub(crate) dir: LockedDir,
    store: Option<&'a Store>,
    record: WorkspaceRecord,
    /// Whether the store has a record of this directory.
    is_recorded: bool,
    control: &'a Control,
}

impl<'a> Workspace<'a> {
    /// Takes any directory, for `restore` or `materialize`.
    pub(crate) fn new(
        dir: LockedDir,
        store: Option<&'a Store>,
        control: &'a Control,
    ) -> Result<Self> {
        let record = store.map(|store| store.workspace(&dir.dir, &dir.path)).transpose()?.flatten();
        record.iter().try_for_each(|record| refuse_damaged(record, &dir.path))?;
        Ok(Self::with_record(dir, store, record, control))
    }

    fn with_record(
        dir: LockedDir,
        store: Option<&'a Store>,
        record: Option<WorkspaceRecord>,
        control: &'a Control,
    ) -> Self {
        let is_recorded = record.is_some();
        let record = record.unwrap_or_else(|| WorkspaceRecord::new(Maker::User));
        Self { dir, store, record, is_recorded, control }
    }

    /// Takes the directory at a resolved path for `exec`, and makes it if it is missing.
    /// Only a directory that was empty when `exec` first saw it is accepted.
    pub(crate) fn claim(
        path: &Path,
        store: &'a Store,
        will_reset: bool,
        control: &'a Control,
    ) -> Result<Self> {
        let dir = LockedDir::create(path, control)?;
        let record = store.workspace(&dir.dir, path)?;
        let mut workspace = Self::with_record(dir, Some(store), record, control);
        if workspace.is_disposable() {
            if !will_reset {
                refuse_damaged(&workspace.record, path)?;
            }
            workspace.record.is_damaged = false;
            return Ok(workspace);
        }
        if workspace.dir.dir.is_empty().cannot("list", path)? {
            workspace.record = WorkspaceRecord::new(Maker::Exec);
            workspace.is_recorded = false;
            return Ok(workspace);
        }
        workspace.dir.close_again();
        refuse_damaged(&workspace.record, path)?;
        let problem = "is not empty, and is not a workspace that exec made with this store";
        Err(Error::about(Code::NotAWorkspace, path, problem)
            .with_hint("name a new or empty directory"))
    }

    /// Takes an empty directory that goes when the job ends, and so needs no record.
    pub(crate) fn private(folder: Subfolder, control: &'a Control) -> Self {
        let dir = LockedDir { dir: folder.dir, path: folder.path, closed_mode: None };
        Self::with_record(dir, None, Some(WorkspaceRecord::new(Maker::Exec)), control)
    }

    /// Whether `exec` made it, so that all in it belongs to an attempt.
    pub(crate) fn is_disposable(&self) -> bool {
        self.record.maker == Maker::Exec
    }

    /// The record, if the store has one.
    pub(crate) fn record(&self) -> Option<&WorkspaceRecord> {
        self.is_recorded.then_some(&self.record)
    }

    /// Whether it is new, or its last reset was cut short. Refuses an attempt on another snapshot.
    pub(crate) fn is_unfilled(&self, id: Id) -> Result<bool> {
        match self.record.snapshot {
            None => Ok(true),
            Some(held) if held == id => Ok(false),
            Some(held) => {
                let problem = format!("holds an attempt on another snapshot, {held}");
                Err(Error::about(Code::WrongSnapshot, &self.dir.path, problem)
                    .with_hint(format!("name that snapshot, or {RESET_HINT}")))
            }
        }
    }

    /// Starts a new attempt. Afterwards no command can tell the directory from a first fill.
    /// With a checkpoint, the attempt starts where that one was saved.
    pub(crate) fn reset(
        &mut self,
        template: Template,
        checkpoint: Option<Template>,
        mounts: MountMode,
        workdir: &Path,
    ) -> Result<()> {
        let state = checkpoint.and_then(Template::attempt_state);
        let own_time = self.checkout_time(template);
        let checkout_time = state
            .map(|state| state.checkout_time)
            .filter(|time| *time != own_time.time)
            .map_or(own_time, NewTime::unused);
        let held = self.record.snapshot.take();
        let top = self.record.top.map_or_else(|| self.dir.top_inode(), Ok)?;
        self.record.top = Some(top);
        match (self.save(), self.store) {
            // The last attempt may have filled the disk, and the reset will make room.
            (Err(error), Some(store)) if error.code() == Code::NoSpace && self.is_recorded => {
                store.mark_reset_begun(&self.dir.path, self.control.durability())?;
            }
            (saved, _) => saved?,
        }
        self.dir.set_top_inode(top)?;
        let standard = Standard::Fresh { time: checkout_time.time, top };
        let mut goal =
            Goal::new(template.manifest, Scope::Everything, mounts, standard, checkout_time);
        checkpoint.inspect(|checkpoint| goal.lay_over(*checkpoint, template.manifest));
        let filled = self.discard_for(template, &goal);
        // One that has turned out to be damaged must not pass its files on to the next.
        checkpoint
            .inspect(|checkpoint| self.note_checkpoint(filled.is_ok().then_some(checkpoint.id)));
        filled?;

        self.record.snapshot = held;
        self.record.hidden_files = HiddenFiles::Withheld;
        self.record.workdir = (workdir != self.dir.path).then(|| json::OwnedPath(workdir.into()));
        self.note_filled(template, mounts, checkout_time.time);
        self.record.twin = state.and_then(|state| state.twin).or(self.record.twin);
        self.save()
    }

    /// Writes the roots of `template`, or only the given paths, over whatever is in their way.
    /// The files get `time`, if one is given.
    pub(crate) fn overwrite(
        &self,
        template: Template,
        only: &[RelPath],
        time: Option<Timestamp>,
    ) -> Result<()> {
        let time = time.map_or_else(
            || self.checkout_time(template),
            |time| NewTime { is_for_all: true, ..NewTime::unused(time) },
        );
        let standard = Standard::Listed { mtimes: Mtimes::Exact, owner: None };
        let mut goal =
            Goal::new(template.manifest, Scope::Roots { only }, self.record.mounts, standard, time);
        goal.clears_the_way = true;
        self.discard_for(template, &goal)
    }

    /// Brings the directory to `goal`, and saves nothing of what was there.
    fn discard_for(&self, template: Template, goal: &Goal) -> Result<()> {
        let context =
            RestoreContext::new(template, &self.dir, goal, Old::Disposable, self.control)?;
        RestoreContext { cache: self.store, ..context }.run(&mut Report::default())
    }

    /// The mtime of the checked-out files. It stays the same for as long as the snapshot does.
    pub(crate) fn checkout_time(&self, template: Template) -> NewTime {
        match self.record.checkout_time.filter(|_| self.record.snapshot == Some(template.id)) {
            Some(time) => NewTime { is_unused: false, ..NewTime::unused(time) },
            None => new_checkout_time(template.manifest),
        }
    }

    /// The mode in which the mounts of `id` are here, if the record knows.
    pub(crate) fn mount_mode_of(&self, id: Id) -> Option<MountMode> {
        (self.record.snapshot == Some(id)).then_some(self.record.mounts)
    }

    /// Whether a delivery of the whole snapshot `id` changes the record. Another snapshot
    /// only adds files to an attempt, which goes on.
    pub(crate) fn accepts_as_its_own(&self, id: Id) -> bool {
        self.is_recorded && (!self.is_disposable() || self.record.snapshot == Some(id))
    }

    /// Records that all of a snapshot's roots have been written by `restore` or `materialize`.
    pub(crate) fn record_roots(
        &mut self,
        template: Template,
        mounts: MountMode,
        goal: &Goal,
        checkout_time: Timestamp,
    ) -> Result<()> {
        // Outside the roots, an attempt's hidden files are still there.
        if goal.covers_top() || !self.is_disposable() {
            self.record.hidden_files = HiddenFiles::Withheld;
        }
        self.note_filled(template, mounts, checkout_time);
        let has_checkout = template.manifest.roots.iter().any(|root| root.role.is_from_commit());
        if self.is_recorded {
            return self.save();
        }
        // Without the record, the next restore only gives the files a new checkout time.
        if has_checkout && self.store.is_some_and(|s| s.path().is_dir()) {
            let _ = self.save();
        }
        Ok(())
    }

    fn note_filled(&mut self, template: Template, mounts: MountMode, checkout_time: Timestamp) {
        let record = &mut self.record;
        let named_by = template.snapshot.named_by.as_ref();
        if named_by.is_some() || record.snapshot != Some(template.id) {
            record.tag = named_by.map(|named_by| named_by.tag.clone());
            record.twin = named_by.and_then(|named_by| named_by.hidden);
        }
        let is_elsewhere = Store::of_snapshot(template.snapshot).as_ref() != self.store;
        record.snapshot_path =
            is_elsewhere.then(|| json::OwnedPath(template.snapshot.path().into()));
        record.snapshot = Some(template.id);
        record.checkout_time = Some(checkout_time);
        self.note_mounts(template.manifest, mounts);
    }

    fn note_mounts(&mut self, manifest: &Manifest, mode: MountMode) {
        let uncopied = manifest.mounts().filter(|root| !mode.copies(manifest.top_of(root)));
        self.record.mount_points = uncopied.map(|root| root.target.clone()).collect();
        self.record.mounts = mode;
        self.record.is_copying_mounts = false;
    }

    /// Whether `template` is a task's hidden files.
    pub(crate) fn is_hidden(&self, template: Template) -> bool {
        template.snapshot.named_by.as_ref().is_some_and(|named_by| named_by.is_hidden)
            || template.manifest.is_built_twin()
            || template.manifest.roots.iter().any(|root| root.role == Role::Merge)
            || self.store.is_some_and(|store| self.is_recorded && store.is_twin(template.id))
    }

    pub(crate) fn hidden_files(&self) -> HiddenFiles {
        self.record.hidden_files
    }

    /// Refuses the twin of a tag that has moved, which belongs to another snapshot.
    pub(crate) fn begin_hidden_delivery(&mut self, template: Template) -> Result<()> {
        refuse_moved_tag(&self.record, template.snapshot, &self.dir.path)?;
        self.set_hidden_files(HiddenFiles::Arriving)
    }

    pub(crate) fn set_hidden_files(&mut self, state: HiddenFiles) -> Result<()> {
        self.record.hidden_files = state;
        match self.store {
            Some(_) if self.is_recorded => self.save(),
            // A machine that only grades may have no store, or one that is read-only.
            Some(store) if store.path().is_dir() => self.save().or(Ok(())),
            _ => Ok(()),
        }
    }

    fn save(&mut self) -> Result<()> {
        let Some(store) = self.store else { return Ok(()) };
        store.set_workspace(
            &self.dir.dir,
            &self.dir.path,
            &self.record,
            self.control.durability(),
        )?;
        self.is_recorded = true;
        Ok(())
    }
}

/// A checked-out file must be newer than every build output, since those may have been made
/// from another commit. But what a task's setup made is of this commit, and must stay fresh.
pub(crate) fn new_checkout_time(manifest: &Manifest) -> NewTime {
    if manifest.sandbox.as_ref().is_some_and(|sandbox| sandbox.setup) {
        return NewTime { is_unused: false, ..NewTime::unused(Timestamp::FIXED) };
    }
    let has_checkout = manifest.roots.iter().any(|root| root.role.is_from_commit());
    let entries = if has_checkout { &manifest.entries[..] } else { &[] };
    NewTime::unused(clock::now().max(time_after(entries)))
}

/// A time that is later than the mtime of every file among `entries`.
pub(crate) fn time_after(entries: &[Entry]) -> Timestamp {
    const MARGIN_NANOS: i128 = 1_000_000;
    let latest = entries.iter().filter_map(|entry| entry.file()?.mtime).max();
    latest
        .and_then(|time| Timestamp::from_nanos(time.as_nanos() + MARGIN_NANOS))
        .unwrap_or_default()
}
