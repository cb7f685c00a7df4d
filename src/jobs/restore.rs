//! Makes a directory equal a snapshot, in place.
//!
//! | Module | Its step |
//! | --- | --- |
//! | `guard`, `locked` | Refuses a dangerous directory, and locks any other. |
//! | `goal` | Works out what must be at each path. |
//! | `survey`, `plan` | Finds where the directory differs from that. |
//! | `stage` | Writes and checks the new entries, in a hidden folder. |
//! | `undo` | Saves the old entries in the store. |
//! | `apply` | Removes the old entries, and renames the new ones into place. |
//!
//! There is no journal. Each change is one unlink, rename or chmod towards the goal,
//! so after a kill the next survey finds what is left to do.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::bindings;
use super::materialize::Mount;
use crate::base::{Control, Result, json};
use crate::fs::{self, OutputDir, paths};
use crate::model::{Difference, Id, Manifest, Placed, Workdir};
use crate::select::{Selection, UnlistedRules};
use crate::snapshot::{Signing, Snapshot, Summary, Trust, Trusted};
use crate::store::{Hold, Store};
use crate::workspace::LockedDir;
use crate::workspace::engine::goal::{Goal, Mounts, Row, Scope, Want};
use crate::workspace::engine::job::{Job, Old, Outcome, Times};
use crate::workspace::engine::undo::Unsaved;
use crate::workspace::guard::{self, refuse_dangerous};

/// Makes a directory equal a snapshot: rewrites what differs, deletes what was added
/// and empties mount points. What it changes is first saved in the store, as an undo.
///
/// It follows no link, enters no other mount and writes into no existing file.
#[derive(Clone, Debug, Default)]
pub struct Restore {
    trust: Trust,
    selection: Selection,
    only: Vec<PathBuf>,
    store: Option<Store>,
    signing: Signing,
    copy_mounts: bool,
    discard: bool,
    dry_run: bool,
}

/// What a restore did, or would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// The snapshot that was restored.
    #[serde(flatten)]
    pub summary: Summary,
    /// The directory, as an absolute path.
    #[serde(serialize_with = "json::path")]
    pub dest: PathBuf,
    /// What was added to the directory, removed from it and modified in it, in path
    /// order. A directory that came or went stands for all below it.
    pub changes: Vec<Difference>,
    /// The snapshot that puts back what was there, if one was stored. No `gc` removes it
    /// while this result or a clone of it lives.
    pub undo: Option<Id>,
    /// What the undo cannot bring back.
    pub unsaved: Vec<Unsaved>,
    /// Whether this was a dry run, which changed nothing.
    pub dry_run: bool,
    /// The roots that got only a mount point, to be bound read-only.
    pub mounts: Vec<Mount>,
    /// The absolute path at which a run must see the workspace, if the manifest has one.
    #[serde(serialize_with = "Workdir::serialize_path", skip_serializing_if = "Option::is_none")]
    pub workdir: Option<PathBuf>,
    /// What a person should know.
    pub warnings: Vec<String>,
    #[serde(skip)]
    _hold: Hold,
}

impl Restore {
    /// Restores every root, trusts the user's own list of signers, and saves the undo
    /// in the user's own store under the user's own key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whose snapshots are accepted.
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// What this leaves out stays, unless the snapshot has it. Rewritten files then get
    /// the present time, so that the build outputs which stay are seen to be stale.
    pub fn selection(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// Restores only the paths that are named this way, with all below them.
    /// Rewritten files get the present time.
    pub fn only(mut self, path: impl Into<PathBuf>) -> Self {
        self.only.push(path.into());
        self
    }

    /// Sets the store that gets the undo, and remembers which files are unchanged.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Sets the key that signs the undo, or none.
    pub fn signing(self, signing: Signing) -> Self {
        Self { signing, ..self }
    }

    /// Copies mount roots too, rather than leave mount points for them.
    pub fn copy_mounts(self, copy_mounts: bool) -> Self {
        Self { copy_mounts, ..self }
    }

    /// Saves no undo, so that what is removed or replaced is lost.
    pub fn discard(self, discard: bool) -> Self {
        Self { discard, ..self }
    }

    /// Makes every check, and only tells what would change.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Restores `dir`, which is made if it is missing. Trust and every byte to be written
    /// are checked before it is changed. After a kill, the same call finishes the job.
    pub fn run(
        &self,
        snapshot: &Snapshot,
        dir: impl AsRef<Path>,
        control: &Control,
    ) -> Result<Restored> {
        let dest = paths::resolve(dir.as_ref())?;
        let store = self.store.clone().map_or_else(Store::from_env, Ok);
        refuse_dangerous(&dest, snapshot, store.as_ref().ok())?;
        guard::refuse_holding_keys(&dest, &self.signing)?;
        fs::refuse_frozen(&dest)?;
        let Trusted { manifest, summary } = snapshot.authenticate(&self.trust, control)?;
        let mounts = if self.copy_mounts { Mounts::Copies } else { Mounts::Points };
        let goal = Goal::new(&manifest, Scope::Roots { only: &self.only }, mounts)?;

        let existing = LockedDir::open(&dest, control)?;
        let outcome = if existing.is_none() && self.dry_run {
            all_added(&goal)
        } else {
            // If the restore fails, the directories that were made for it are removed.
            let created = existing.is_none().then(|| OutputDir::create(&dest)).transpose()?;
            let dir = &existing.map_or_else(|| LockedDir::create(&dest, control), Ok)?;
            let (selection, tree) = (&self.selection_for(&manifest), snapshot.tree()?);
            let (rules, old) = match created {
                Some(_) => (UnlistedRules::default(), Old::Discarded),
                None => {
                    let rules = UnlistedRules::new(selection, &dest, &manifest, &tree, control)?;
                    (rules, self.old(&store)?)
                }
            };
            let job = Job {
                snapshot,
                manifest: &manifest,
                tree,
                dir,
                goal: &goal,
                selection,
                rules,
                times: self.times(&manifest),
                old,
                dry_run: self.dry_run,
                cache: store.as_ref().ok(),
                control,
            };
            job.run().inspect(|_| created.into_iter().for_each(OutputDir::keep))?
        };
        let Outcome { changes, undo, hold: _hold, unsaved, mut warnings } = outcome;
        let mounts = goal.mount_points.iter().map(|root| bindings::mount(snapshot, root)).collect();
        let (workdir, dry_run) = (manifest.workdir().map(PathBuf::from), self.dry_run);
        warnings.extend(workdir.as_deref().and_then(|at| bindings::workdir_warning(at, &dest)));
        Ok(Restored {
            summary,
            dest,
            changes,
            undo,
            unsaved,
            dry_run,
            mounts,
            workdir,
            warnings,
            _hold,
        })
    }

    /// Only an undo needs a store, so only then is the lack of one an error.
    fn old<'a>(&'a self, store: &'a Result<Store>) -> Result<Old<'a>> {
        match store {
            _ if self.discard => Ok(Old::Discarded),
            Ok(store) => Ok(Old::Saved { store, signing: &self.signing }),
            Err(error) => Err(error
                .clone()
                .with_hint("name one with --store, or keep no undo with --discard")),
        }
    }

    /// An undo leaves out what its restore left out, whatever the user adds to that.
    fn selection_for(&self, manifest: &Manifest) -> Selection {
        let mut selection = self.selection.clone();
        if let Some(undo) = &manifest.undo {
            let patterns = undo.exclude.iter().map(|pattern| OsString::from_vec(pattern.0.clone()));
            selection.exclude.extend(patterns);
            selection.gitignore |= undo.gitignore;
        }
        selection
    }

    fn times(&self, manifest: &Manifest) -> Times {
        let Self { only, selection, .. } = self;
        if !only.is_empty() || !selection.exclude.is_empty() || selection.uses_git() {
            Times::Present
        } else if manifest.undo.as_ref().is_some_and(|undo| undo.partial) {
            Times::Listed
        } else {
            Times::Exact
        }
    }
}

/// Leaves in `dir` only what a restore into an empty folder would, and saves nothing.
/// The caller has accepted `manifest`, and has asked [`refuse_dangerous`].
pub(crate) fn reset(
    snapshot: &Snapshot,
    manifest: &Manifest,
    dir: &LockedDir,
    mounts: Mounts,
    store: &Store,
    control: &Control,
) -> Result<()> {
    let job = Job {
        snapshot,
        manifest,
        tree: snapshot.tree()?,
        dir,
        goal: &Goal::new(manifest, Scope::Everything, mounts)?,
        selection: &Selection::default(),
        rules: UnlistedRules::default(),
        times: Times::Exact,
        old: Old::Discarded,
        dry_run: false,
        cache: Some(store),
        control,
    };
    job.run().map(drop)
}

/// What a dry run says of a directory that is missing.
fn all_added(goal: &Goal) -> Outcome {
    let tops = Row::children(&goal.rows, 1..goal.rows.len()).map(|index| &goal.rows[index]);
    let made = tops.filter(|row| !matches!(row.want, Want::Anything | Want::Nothing));
    Outcome {
        changes: made.map(|row| Difference::added(&row.path)).collect(),
        ..Outcome::default()
    }
}
