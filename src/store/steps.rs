//! What builds remember, so that nothing is built twice.
//!
//! ```text
//! steps/<uid>/           a store of that user's own, with the results of setup steps
//! steps/<uid>/built/     a file for each key, which names what was built for it
//! ```
//!
//! All of it is a cache. A collection keeps the records of the tasks that the outer store
//! still has, those of their steps, and the results that these name.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Retention, Store};
use crate::base::{Context, Control, Name, RelPath, Result};
use crate::fs::{self, Durability};
use crate::model::{Hash, Id};
use crate::sys::{Dir, Lock, OsError, process};

const STEPS: Name = Name::literal("steps");
const BUILT: Name = Name::literal("built");
const MAX_RECORD_BYTES: u64 = 256 << 20;

/// The store of steps, under a shared lock that keeps collections out of it.
pub(crate) struct StepStore {
    pub(crate) store: Store,
    _lock: Dir,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BuildRecord {
    /// What a step left, as snapshots in the store of steps.
    Step { workspace: Id, home: Id, system: Option<Id> },
    /// A task that was published, and the names of its steps' records.
    Task { task: Id, twin: Id, flaky: Vec<String>, steps: Vec<String> },
}

impl Store {
    fn own_steps(&self) -> Self {
        Self { path: self.path.join(STEPS).join(process::user().to_string()) }
    }

    pub(crate) fn steps(&self, control: &Control) -> Result<StepStore> {
        let store = self.own_steps();
        let parent = self.create_subfolder(STEPS, Durability::Unsynced)?;
        let user = process::user().to_string();
        // The results hold hidden files, whatever the modes of their sources were.
        let dir = match parent.create_dir(Name::literal(&user), 0o700) {
            Ok(()) | Err(OsError::AlreadyExists) => parent.open_dir(Name::literal(&user)),
            Err(cause) => Err(cause),
        };
        let dir = dir.cannot("create", &store.path)?;
        let owner = dir.stat().cannot("stat", &store.path)?.owner;
        if owner != process::user() {
            return Err(super::folders::belongs_to_another(&store.path, owner));
        }
        fs::lock(&dir, &store.path, Lock::Shared, std::time::Duration::MAX, control)?;
        Ok(StepStore { store, _lock: dir })
    }

    /// While a build of this user's is under way, this leaves all to the next collection.
    pub(super) fn prune_steps(&self, control: &Control) -> Result<()> {
        let steps = self.own_steps();
        let is_free = |dir: &Dir| {
            fs::refuse_other_hosts(dir, &steps.path).is_ok()
                && dir.try_lock(Lock::Exclusive) == Ok(true)
        };
        let Some(_lock) = Dir::open(&steps.path).ok().filter(is_free) else { return Ok(()) };
        let stored: HashSet<_> = self.folder_names()?.iter().map(|name| name.id).collect();
        let names = steps.open_subfolder(BUILT)?.and_then(|folder| folder.names().ok());
        let names = names.unwrap_or_default();
        let mut kept_names = HashSet::new();
        for name in names.iter().filter_map(RelPath::name) {
            if let Some(BuildRecord::Task { task, steps, .. }) = steps.read_record(name)
                && stored.contains(&task)
            {
                kept_names.insert(name.as_bytes().to_owned());
                kept_names.extend(steps.into_iter().map(String::into_bytes));
            }
        }
        steps.prune_notes(BUILT, |_, name| !kept_names.contains(name.as_bytes()));
        let mut kept = HashSet::new();
        for name in kept_names.iter().filter_map(|name| Name::new(name)) {
            if let Some(BuildRecord::Step { workspace, home, system }) = steps.read_record(name) {
                kept.extend([workspace, home].into_iter().chain(system));
            }
        }
        steps.collect(None, &Retention::default().keep(0), kept, control).map(drop)
    }

    fn read_record(&self, name: Name) -> Option<BuildRecord> {
        let file = self.open_subfolder(BUILT).ok()??.open_file(name).ok()?;
        serde_json::from_slice(&file.read_whole(MAX_RECORD_BYTES).ok()?).ok()
    }
}

impl StepStore {
    pub(crate) fn record(&self, key: Hash) -> Option<BuildRecord> {
        self.store.read_record(Name::literal(&key.to_hex()))
    }

    pub(crate) fn set_record(
        &self,
        key: Hash,
        record: &BuildRecord,
        control: &Control,
    ) -> Result<()> {
        let name = key.to_hex();
        self.store.write_note(BUILT, Name::literal(&name), 0o600, control.durability(), |out| {
            Ok(serde_json::to_writer(out, record)?)
        })
    }
}
