//! Saves the attempt in a workspace as a checkpoint.

use std::path::Path;

use super::engine::{Goal, NewTime, Old, RestoreContext, Scope, Standard, Unsaved};
use super::{LockedDir, Workspace, refuse_damaged, refuse_delivered, refuse_unfinished};
use crate::base::{Code, Control, Error, Result};
use crate::fs::Tree;
use crate::model::{Id, Manifest};
use crate::sandbox::running::Paused;
use crate::snapshot::{OpenSnapshot, Template};
use crate::store::Store;
use crate::sys::OsError;

impl<'a> Workspace<'a> {
    /// Takes a workspace of `exec`'s that holds an attempt, at a resolved path. If a sandbox has
    /// its lock, `paused` keeps that sandbox still. Also returns the attempt's snapshot.
    pub(crate) fn of_attempt(
        path: &Path,
        store: &'a Store,
        paused: Option<&Paused>,
        control: &'a Control,
    ) -> Result<(Self, Id)> {
        let dir = if paused.is_some() {
            LockedDir::locked_by_sandbox(path)?
        } else {
            LockedDir::open(path, control)?
        };
        let dir = dir.ok_or_else(|| Error::input("open", path, OsError::NotFound))?;
        let record = store.workspace(&dir.dir, path)?;
        let workspace = Self::with_record(dir, Some(store), record, control);
        let record = &workspace.record;
        let snapshot = || {
            refuse_damaged(record, path)?;
            refuse_unfinished(record, path)?;
            refuse_delivered(record, path)?;
            record.snapshot.filter(|_| workspace.is_disposable()).ok_or_else(|| {
                Error::about(
                    Code::NotAWorkspace,
                    path,
                    "is not a workspace that exec made with this store",
                )
                .with_hint("save any other directory with `stillframe capture`")
            })
        };
        let id = snapshot().inspect_err(|_| workspace.dir.close_again())?;
        Ok((workspace, id))
    }

    /// Writes the checkpoint's files to `tree`, but for those that `previous` has at the same paths.
    pub(crate) fn save_checkpoint(
        &self,
        task: Template,
        tree: &Tree,
        previous: Option<Template>,
    ) -> Result<(Manifest, Vec<Unsaved>)> {
        let time = NewTime { is_unused: false, ..self.checkout_time(task) };
        let standard = Standard::Dated { time: time.time };
        let goal = Goal::new(task.manifest, Scope::Everything, self.record.mounts, standard, time);
        let context = RestoreContext::new(task, &self.dir, &goal, Old::Disposable, self.control)?;
        let context = RestoreContext { cache: self.store, dry_run: true, ..context };
        let (mut manifest, unsaved) = context.save_checkpoint(tree, previous)?;
        manifest.checkpoint.iter_mut().for_each(|state| state.twin = self.record.twin);
        Ok((manifest, unsaved))
    }

    /// The checkpoint that was last saved or laid here, which has most of the next one's files.
    pub(crate) fn last_checkpoint(&self) -> Option<OpenSnapshot> {
        let store = self.store?;
        let id = String::from_utf8(store.recall(("checkpoint", &self.dir.path))?).ok()?;
        store.open_trusted(id.parse().ok()?, self.control).ok()
    }

    /// This goes to the cache, since a running sandbox holds the lock on the record.
    pub(crate) fn note_checkpoint(&self, id: Option<Id>) {
        let text = id.map(|id| id.to_string()).unwrap_or_default();
        self.store.inspect(|store| store.remember(("checkpoint", &self.dir.path), text.as_bytes()));
    }
}
