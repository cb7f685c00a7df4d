//! What a harness must bind, and where, to run a command in a workspace.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::base::{json, text};
use crate::fs::paths;
use crate::model::{Manifest, Root};
use crate::sandbox::below;
use crate::snapshot::{Snapshot, TREE};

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

pub(super) fn mounts(snapshot: &Snapshot, roots: &[&Root]) -> Vec<Mount> {
    let mount = |root: &&Root| Mount {
        source: below(&snapshot.path().join(TREE), &root.target),
        target: root.target.as_ref().to_owned(),
        scratch: root.scratch_paths().map(|path| path.as_ref().to_owned()).collect(),
    };
    roots.iter().map(mount).collect()
}

pub(super) fn workdir_warning(manifest: &Manifest, dest: &Path) -> Option<String> {
    let workdir = manifest.workdir()?;
    let shown = text::quote(workdir);
    (!paths::resolve(workdir).is_ok_and(|path| path == dest)).then(|| {
        format!("a run must see this workspace at {shown}, the snapshot's workdir; bind it there")
    })
}
