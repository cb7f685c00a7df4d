//! Gives one run its own writable copy of a snapshot.

mod access;
mod delivery;
mod directory;
mod journal;
mod owner;
mod plan;
mod recovery;
mod swap;
mod workspace;

use std::path::{Path, PathBuf};

use serde::Serialize;

use self::delivery::Delivery;
pub use self::owner::Owner;
use crate::base::{Code, Control, Error, Result, json, text};
use crate::fs::{Existing, Output, paths};
use crate::jobs::bindings;
use crate::model::Workdir;
use crate::snapshot::{Snapshot, Summary, Trust, Trusted};
use crate::sys;

/// Delivers a snapshot's roots, with the modes and mtimes that their sources had.
/// Files from a commit get the time of delivery, so that older build outputs are
/// seen to be stale. Files arrive by reflink or copy, never by hard link, and are hashed on the way.
#[derive(Clone, Debug, Default)]
pub struct Materialize {
    trust: Trust,
    only: Vec<PathBuf>,
    copy_mounts: bool,
    touch: bool,
    owner: Option<Owner>,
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
    /// The roots that got only a mount point, to be bound read-only.
    pub mounts: Vec<Mount>,
    /// The absolute path at which a run must see the workspace, if the manifest has one.
    #[serde(serialize_with = "Workdir::serialize_path", skip_serializing_if = "Option::is_none")]
    pub workdir: Option<PathBuf>,
    /// What a person should know.
    pub warnings: Vec<String>,
}

/// A part of a snapshot to bind read-only into a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Mount {
    /// What to bind: an absolute path in the snapshot.
    #[serde(serialize_with = "json::path")]
    pub source: PathBuf,
    /// Where to bind it, relative to the destination.
    #[serde(serialize_with = "json::path")]
    pub target: PathBuf,
    /// Empty directories to cover with a tmpfs, relative to the destination.
    #[serde(serialize_with = "json::paths")]
    pub scratch: Vec<PathBuf>,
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

    /// Each root replaces what is at its target in `dest`, which is made if it
    /// is missing. Hidden files replace only files of their own names.
    /// All else there stays, and on failure `dest` is as it was.
    /// If that cannot be done, the error says where each original is kept. After a
    /// kill, the same call finishes the job.
    pub fn to_directory(
        &self,
        snapshot: &Snapshot,
        dest: impl AsRef<Path>,
        control: &Control,
    ) -> Result<Materialized> {
        let dest = paths::resolve(dest.as_ref())?;
        let fill = |delivery: &Delivery| directory::fill(delivery, &dest);
        let mut done = self.deliver(snapshot, dest.clone(), control, fill)?;
        let warning = done.workdir.as_ref().and_then(|path| bindings::workdir_warning(path, &dest));
        done.warnings.extend(warning);
        Ok(done)
    }

    /// Writes the same entries as a tar archive. A file that exists is refused.
    pub fn to_tar(
        &self,
        snapshot: &Snapshot,
        output: Output,
        control: &Control,
    ) -> Result<Materialized> {
        let shown = output.shown();
        self.deliver(snapshot, shown.clone(), control, |delivery| {
            if matches!(output, Output::Stream(_)) {
                // What has gone down a pipe cannot be taken back.
                delivery.check_copies()?;
            }
            output
                .write(Existing::Refuse, control, |out| delivery.write_tar(out, &shown))
                .map(|()| Vec::new())
        })
    }

    fn deliver(
        &self,
        snapshot: &Snapshot,
        dest: PathBuf,
        control: &Control,
        write: impl FnOnce(&Delivery) -> Result<Vec<String>>,
    ) -> Result<Materialized> {
        let Trusted { manifest, summary } = snapshot.authenticate(&self.trust, control)?;
        if dest != Path::new("-") {
            refuse_overlap(snapshot, &paths::resolve(&dest)?)?;
        }
        let delivery = Delivery::new(snapshot, &manifest, self, control)?;
        delivery.check_mounts()?;
        let warnings = write(&delivery)?;
        let workdir = manifest.workdir().map(PathBuf::from);
        Ok(Materialized { summary, dest, mounts: delivery.mounts(), workdir, warnings })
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
