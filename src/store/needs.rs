//! The snapshots that others need: the homes and systems of built tasks, and the tasks
//! of checkpoints.
//!
//! Whoever stores a task holds what it needs open until the task is published. A collection
//! reads the needs under its exclusive lock on the needed one, so it cannot miss any.

use std::collections::{HashMap, HashSet};
use std::io::BufReader;

use super::Store;
use super::folders::FolderName;
use crate::base::{Code, Control, Error, Result, text};
use crate::model::{Id, Manifest, TaskSandbox};
use crate::snapshot::{MANIFEST, OpenSnapshot, Snapshot, Summary, Trust, Trusted};

/// What each snapshot of a store needs. A manifest never changes, so each is read once.
#[derive(Default)]
pub(super) struct Needs(HashMap<Id, Needed>);

/// What one snapshot needs.
pub(super) struct Needed {
    pub(super) home_and_system: Vec<Id>,
    /// Only a checkpoint has one.
    task: Option<Id>,
}

impl Needs {
    /// What the snapshots that are in `store` now need, but for those that are `going`.
    pub(super) fn of_all(&mut self, store: &Store, going: &HashSet<Id>) -> Result<HashSet<Id>> {
        let mut needed = HashSet::new();
        for name in store.folder_names()?.iter().filter(|name| !going.contains(&name.id)) {
            if let Some(Needed { home_and_system, task }) = self.of(store, name) {
                needed.extend(home_and_system.iter().chain(task));
            }
        }
        Ok(needed)
    }

    /// A folder that we cannot read is another user's, who has folders of their own for its needs.
    pub(super) fn of(&mut self, store: &Store, name: &FolderName) -> Option<&Needed> {
        let read = || {
            let snapshot = store.peek(name)?;
            let file = snapshot.open_file(MANIFEST, u64::MAX).ok()?;
            let sandbox = TaskSandbox::in_head(BufReader::with_capacity(512, &file)).ok()?;
            let home_and_system = sandbox.iter().flat_map(TaskSandbox::needs).collect();
            Some(Needed { home_and_system, task: snapshot.claimed_base() })
        };
        if !self.0.contains_key(&name.id) {
            self.0.extend(read().map(|needs| (name.id, needs)));
        }
        self.0.get(&name.id)
    }
}

/// What an attempt starts from: a task, and perhaps a checkpoint of it.
pub(crate) struct Origin {
    pub(crate) task: OpenSnapshot,
    pub(crate) checkpoint: Option<OpenSnapshot>,
    /// The task's, with the signer of what was named.
    pub(crate) summary: Summary,
}

impl Store {
    /// `trust` judges the snapshot that was named. A checkpoint names its task by id.
    pub(crate) fn open_origin(
        &self,
        named: &Snapshot,
        trust: &Trust,
        control: &Control,
    ) -> Result<Origin> {
        let Trusted { manifest, summary } = named.authenticate(trust, control)?;
        let opened = OpenSnapshot { snapshot: named.reopen()?, manifest, id: summary.id };
        if opened.manifest.checkpoint.is_none() {
            return Ok(Origin { task: opened, checkpoint: None, summary });
        }
        let task = self.open_task_of(&opened.snapshot, &opened.manifest, control)?;
        let summary =
            Summary::new(&task.manifest, task.id, task.snapshot.path().to_owned(), summary.signer);
        Ok(Origin { task, checkpoint: Some(opened), summary })
    }

    /// Opens the task of a checkpoint, whose manifest this is.
    pub(crate) fn open_task_of(
        &self,
        checkpoint: &Snapshot,
        manifest: &Manifest,
        control: &Control,
    ) -> Result<OpenSnapshot> {
        let refusal = |code, problem| Error::about(code, checkpoint.path(), problem);
        let id = manifest.base().ok_or_else(|| refusal(Code::Usage, "is not a checkpoint"))?;
        let task = self.open_needed(checkpoint, id, control)?;
        if task.manifest.checkpoint.is_some() || task.manifest.algorithm() != manifest.algorithm() {
            return Err(refusal(
                Code::InvalidManifest,
                "names a base that it cannot have been saved from",
            ));
        }
        Ok(task)
    }

    /// Opens the snapshot that has this id. Whoever knows its id needs no signature.
    pub(crate) fn open_trusted(&self, id: Id, control: &Control) -> Result<OpenSnapshot> {
        OpenSnapshot::new(self.open_id(id)?, &Trust::default().id(id), control)
    }

    /// Opens a snapshot that `task` needs, from the store that has `task` or else from this one.
    pub(crate) fn open_needed(
        &self,
        task: &Snapshot,
        id: Id,
        control: &Control,
    ) -> Result<OpenSnapshot> {
        for store in Self::of_snapshot(task).iter().chain([self]) {
            match store.open_trusted(id, control) {
                Err(error) if error.code() == Code::NotFound => {}
                opened => return opened,
            }
        }
        let problem = format!("needs {id}, which is not in the store {}", text::quote(&self.path));
        Err(Error::about(Code::NotFound, task.path(), problem).with_hint(
            "unpack that snapshot too, or ship this one with `pack --oci`, which carries it",
        ))
    }
}
