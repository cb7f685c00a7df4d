//! Delivers a snapshot's roots to a directory, or as a tar archive.

mod archive;
mod directory;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::bindings::{self, Mount};
use super::only;
use crate::base::{Code, Control, Error, Result, json, text};
use crate::fs::{Output, paths};
use crate::model::{Difference, Id, MountMode, Workdir};
use crate::snapshot::{self, Signing, Snapshot, Summary, Template, Trust, Trusted};
use crate::store::{Hold, Store};
use crate::sys::{self, clock};
use crate::workspace::engine::{Goal, Mtimes, NewTime, Owner, Report, Scope, Standard, Unsaved};

/// Delivers a snapshot's roots, with the modes and mtimes that their sources had.
/// Files from a commit get the time of delivery, so that older build outputs are seen to
/// be stale. Files arrive by reflink or copy, never by hard link, and are hashed on the way.
#[derive(Clone, Debug, Default)]
pub struct Materialize {
    trust: Trust,
    only: Vec<PathBuf>,
    copy_mounts: bool,
    touch: bool,
    owner: Option<Owner>,
    store: Option<Store>,
    signing: Signing,
    discard: bool,
    is_for_grading: bool,
}

/// What was delivered.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Materialized {
    /// The snapshot that it came from.
    #[serde(flatten)]
    pub summary: Summary,
    /// The directory or archive that it went to.
    #[serde(serialize_with = "json::path")]
    pub dest: PathBuf,
    /// What was added to a directory, removed from it and modified in it, in path order.
    /// A directory that came or went stands for all below it.
    pub changes: Vec<Difference>,
    /// The snapshot that puts back what was removed or replaced, if one was stored. No `gc`
    /// removes it while this result or a clone of it lives.
    pub undo: Option<Id>,
    /// What the undo cannot bring back.
    pub unsaved: Vec<Unsaved>,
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

impl Materialize {
    /// Delivers every root, and trusts the user's own list of signers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whose snapshots are accepted.
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// Delivers only what is at the paths that are named this way, and below them.
    /// A path inside a mount is copied.
    pub fn only(mut self, path: impl Into<PathBuf>) -> Self {
        self.only.push(path.into());
        self
    }

    /// Copies mount roots too, rather than leave mount points for them.
    pub fn copy_mounts(self, copy_mounts: bool) -> Self {
        Self { copy_mounts, ..self }
    }

    /// Gives every file the time of delivery, so that older build outputs are seen to be stale.
    pub fn touch(self, touch: bool) -> Self {
        Self { touch, ..self }
    }

    /// Sets the owner of all that is delivered. Directories that were there keep theirs.
    pub fn owner(self, owner: Owner) -> Self {
        Self { owner: Some(owner), ..self }
    }

    /// Sets the store that gets the undo, and has the records of workspaces. Unset, that is
    /// the user's own.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Sets the key that signs the undo, or none.
    pub fn signing(self, signing: Signing) -> Self {
        Self { signing, ..self }
    }

    /// Saves no undo, so that what is removed or replaced is lost.
    pub fn discard(self, discard: bool) -> Self {
        Self { discard, ..self }
    }

    /// Takes the snapshot for hidden files whatever it holds, and does nothing in a workspace
    /// that already has them. The Python package grades through this.
    #[doc(hidden)]
    pub fn for_grading(self, is_for_grading: bool) -> Self {
        Self { is_for_grading, ..self }
    }

    /// Each root replaces what is at its target in `dest`, which is made if it is missing.
    /// Hidden files replace only files of their own names. All else stays, and so does a
    /// `.git` of the user's own.
    ///
    /// What is removed or replaced is first saved as an undo, unless [`Exec`](crate::Exec)
    /// made `dest`. After a failure the undo is applied, or the error names it. After a kill,
    /// the same call finishes the job.
    pub fn to_directory(
        &self,
        snapshot: &Snapshot,
        dest: impl AsRef<Path>,
        control: &Control,
    ) -> Result<Materialized> {
        let dest = paths::resolve(dest.as_ref())?;
        self.deliver(snapshot, dest.clone(), control, |delivery| {
            let (mut report, mounts) = directory::fill(delivery, &dest)?;
            report.warnings.extend(bindings::workdir_warning(delivery.template.manifest, &dest));
            Ok((report, mounts))
        })
    }

    /// Writes the same entries as a tar archive. A file that exists is refused.
    pub fn to_tar(
        &self,
        snapshot: &Snapshot,
        output: Output,
        control: &Control,
    ) -> Result<Materialized> {
        self.deliver(snapshot, output.shown(), control, |delivery| {
            archive::write(delivery, output).map(|mounts| (Report::default(), mounts))
        })
    }

    fn deliver(
        &self,
        snapshot: &Snapshot,
        dest: PathBuf,
        control: &Control,
        write: impl FnOnce(&Delivery) -> Result<(Report, Vec<Mount>)>,
    ) -> Result<Materialized> {
        let Trusted { manifest, summary } = snapshot.authenticate(&self.trust, control)?;
        snapshot.refuse_checkpoint(&manifest)?;
        if dest != Path::new("-") {
            refuse_overlap(snapshot, &paths::resolve(&dest)?)?;
        }
        let template = Template { snapshot, manifest: &manifest, id: summary.id };
        let (report, mounts) = write(&Delivery { options: self, template, control })?;
        Ok(Materialized {
            summary,
            dest,
            changes: report.changes,
            undo: report.undo,
            unsaved: report.unsaved,
            mounts,
            workdir: manifest.workdir().map(PathBuf::from),
            warnings: report.warnings,
            _hold: report.hold,
        })
    }
}

/// One call, with a manifest that is trusted.
struct Delivery<'a> {
    options: &'a Materialize,
    template: Template<'a>,
    control: &'a Control,
}

impl<'a> Delivery<'a> {
    /// Also verifies the mounts, since a run will read them where they lie in the snapshot.
    fn goal(&self, mounts: MountMode, checkout_time: NewTime) -> Result<Goal<'a>> {
        let Template { snapshot, manifest, .. } = self.template;
        let only = only::paths(manifest, &self.options.only)?;
        let time = match self.options.touch {
            true => NewTime { is_for_all: true, ..NewTime::unused(clock::now()) },
            false => checkout_time,
        };
        let standard = Standard::Listed { mtimes: Mtimes::Exact, owner: self.options.owner };
        let mut goal = Goal::new(manifest, Scope::Roots { only: &only }, mounts, standard, time);
        goal.clears_the_way = true;
        Store::check_or_refreeze(snapshot, manifest, self.control, || {
            let bound = goal.mount_points.iter().map(|root| &root.target);
            snapshot::check_each(snapshot, manifest, bound, true, self.control)
        })?;
        Ok(goal)
    }

    fn mount_mode(&self) -> MountMode {
        if self.options.copy_mounts { MountMode::Copy } else { MountMode::ReadOnly }
    }
}

fn refuse_overlap(snapshot: &Snapshot, dest: &Path) -> Result<()> {
    snapshot.refuse_inside(dest)?;
    if sys::inode_at(dest).is_ok_and(|dest| paths::inside(snapshot.path(), dest).is_some()) {
        let problem = format!("holds the snapshot {}", text::quote(snapshot.path()));
        return Err(Error::about(Code::OutputInsideSource, dest, problem)
            .with_hint("choose a destination beside the snapshot"));
    }
    Ok(())
}
