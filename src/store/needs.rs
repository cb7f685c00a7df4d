//! The snapshots that others need: the homes and systems of built tasks.
//!
//! Whoever stores a task holds what it needs open until the task is published. A collection
//! reads the needs under its exclusive lock on the needed one, so it cannot miss any.

use std::collections::{HashMap, HashSet};
use std::io::BufReader;

use super::Store;
use super::folders::FolderName;
use crate::base::{Code, Control, Error, Result, text};
use crate::model::{Id, TaskSandbox};
use crate::snapshot::{MANIFEST, OpenSnapshot, Snapshot, Trust};

/// What each snapshot of a store needs. A manifest never changes, so each is read once.
#[derive(Default)]
pub(super) struct Needs(HashMap<Id, Vec<Id>>);

impl Needs {
    /// What the snapshots that are in `store` now need, but for those that are `going`.
    pub(super) fn of_all(&mut self, store: &Store, going: &HashSet<Id>) -> Result<HashSet<Id>> {
        let mut needed = HashSet::new();
        for name in store.folder_names()?.iter().filter(|name| !going.contains(&name.id)) {
            needed.extend(self.of(store, name));
        }
        Ok(needed)
    }

    /// A folder that we cannot read is another user's, who has folders of their own for its needs.
    pub(super) fn of(&mut self, store: &Store, name: &FolderName) -> &[Id] {
        let read = || {
            let file = store.peek(name)?.open_file(MANIFEST, u64::MAX).ok()?;
            let sandbox = TaskSandbox::in_head(BufReader::with_capacity(512, &file)).ok()?;
            Some(sandbox.iter().flat_map(TaskSandbox::needs).collect())
        };
        if !self.0.contains_key(&name.id) {
            self.0.extend(read().map(|needs| (name.id, needs)));
        }
        self.0.get(&name.id).map_or(&[], Vec::as_slice)
    }
}

impl Store {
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
            "unpack that snapshot too, or ship the task with `pack --oci`, which carries it",
        ))
    }
}
