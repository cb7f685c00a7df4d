//! Saves what an attempt has changed, as a snapshot that names its task.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::base::{Code, Control, Result, json, text};
use crate::fs::paths;
use crate::model::Id;
use crate::snapshot::{Draft, OpenSnapshot, Signer, Signing, Snapshot, Summary, Trust};
use crate::store::{Destination, Hold, NewSnapshot, Store, Tag};
use crate::workspace::engine::Unsaved;
use crate::workspace::{Workspace, running};

/// Saves all that a reset of a workspace would discard. A running sandbox is paused meanwhile.
///
/// [`Exec`](crate::Exec) and [`Start`](crate::Start) take a checkpoint in its task's place, and
/// then roll the attempt back, or fork it into a new workspace.
///
/// ```no_run
/// use stillframe::{Checkpoint, Control, Exec, Snapshot};
///
/// # fn main() -> stillframe::Result<()> {
/// let control = Control::new();
/// let saved = Checkpoint::new().run("work", &control)?;
/// Exec::new("agent").run(&Snapshot::open(&saved.summary.path)?, "fork", &control)?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    store: Option<Store>,
    signing: Signing,
    tags: Vec<Tag>,
}

/// A checkpoint in the store. No `gc` removes it while this result or a clone of it lives.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Checkpointed {
    /// Which snapshot it is. The totals count only what differs from the task.
    #[serde(flatten)]
    pub summary: Summary,
    /// The task, which no `gc` removes while the checkpoint is there.
    pub base: Id,
    /// The workspace, as an absolute path.
    #[serde(serialize_with = "json::path")]
    pub dir: PathBuf,
    /// How many of the task's paths are gone. A directory stands for all below it.
    pub absent: u64,
    /// Whether the store had this checkpoint already.
    pub reused: bool,
    /// The tags that it was given.
    pub tags: Vec<Tag>,
    /// What a rollback cannot bring back.
    pub unsaved: Vec<Unsaved>,
    /// What a person should know.
    pub warnings: Vec<String>,
    #[serde(skip)]
    _hold: Hold,
}

impl Checkpoint {
    /// Saves in the user's own store, under the user's own key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the store that has the workspace's record, and gets the checkpoint.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Sets the key that signs it, or none.
    pub fn signing(self, signing: Signing) -> Self {
        Self { signing, ..self }
    }

    /// Adds a tag for it.
    pub fn tag(mut self, tag: Tag) -> Self {
        self.tags.push(tag);
        self
    }

    /// `dir` is a workspace that [`Exec`](crate::Exec) or [`Start`](crate::Start) made.
    pub fn run(&self, dir: impl AsRef<Path>, control: &Control) -> Result<Checkpointed> {
        let store = &self.store.clone().map_or_else(Store::from_env, Ok)?;
        let dir = paths::resolve(dir.as_ref())?;
        let paused = running::pause(store, &dir, control)?;
        let (workspace, base) = Workspace::of_attempt(&dir, store, paused.as_ref(), control)?;
        let task = open_task(&workspace, base, store, control)
            .inspect_err(|_| workspace.dir.close_again())?;
        let previous = workspace
            .last_checkpoint()
            .filter(|it| it.manifest.algorithm() == task.manifest.algorithm());
        let output_dir = Destination::Store(store.clone()).output_dir(control)?;
        let draft = Draft::begin(&output_dir, store.path(), control)?;
        let (manifest, unsaved) = workspace.save_checkpoint(
            task.template(),
            &draft.tree(),
            previous.as_ref().map(OpenSnapshot::template),
        )?;
        // The commands go on while the copy is signed and synced.
        paused.map_or(Ok(()), |paused| paused.check(control))?;

        let key = self.signing.load()?;
        let new = NewSnapshot::private(
            &manifest,
            key.as_ref().map_or(Signer::Nobody, Signer::Key),
            Some(&dir),
        );
        let stored = match &previous {
            Some(previous) => store.insert_from(draft, new, &previous.snapshot)?,
            None => store.insert(draft, new)?,
        };
        workspace.note_checkpoint(Some(stored.id));
        let mut warnings: Vec<_> =
            unsaved.iter().take(text::SCREENFUL).map(|it| it.warning("a rollback")).collect();
        for tag in &self.tags {
            warnings.extend(store.tag_synced(tag, &stored.snapshot, None, control)?.warnings);
        }
        let signer = key.map(|key| key.fingerprint());
        Ok(Checkpointed {
            summary: Summary::new(&manifest, stored.id, stored.snapshot.path().to_owned(), signer),
            base,
            dir,
            absent: manifest.checkpoint.map_or(0, |state| state.absent.len() as u64),
            reused: stored.reused,
            tags: self.tags.clone(),
            unsaved,
            warnings,
            _hold: Hold::on(&stored.snapshot),
        })
    }
}

/// A checkpoint is of no use without its task. So one that is elsewhere is copied into the store.
fn open_task(
    workspace: &Workspace,
    id: Id,
    store: &Store,
    control: &Control,
) -> Result<OpenSnapshot> {
    let elsewhere = workspace.record().and_then(|record| record.snapshot_path.as_ref());
    let path = match (store.open_trusted(id, control), elsewhere) {
        (Err(error), Some(path)) if error.code() == Code::NotFound => &path.0,
        (opened, _) => return opened,
    };
    let task = OpenSnapshot::new(Snapshot::open(path)?, &Trust::default().id(id), control)?;
    let signature = task.snapshot.signature()?;
    let output_dir = Destination::Store(store.clone()).output_dir(control)?;
    let draft = Draft::begin(&output_dir, store.path(), control)?;
    let new = NewSnapshot::private(
        &task.manifest,
        signature.as_deref().map_or(Signer::Nobody, Signer::Unchecked),
        None,
    );
    task.template().copy_files(&task.manifest.entries, &draft.tree())?;
    let snapshot = store.insert(draft, new)?.snapshot;
    Ok(OpenSnapshot { snapshot, ..task })
}
