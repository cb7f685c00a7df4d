//! Keeps a job's output out of snapshots.

use std::path::{Path, PathBuf};

use super::Snapshot;
use crate::base::{Context, Result};
use crate::fs::{self, Output, paths};

impl Snapshot {
    /// Returns the path of `output` as a result shows it, unless that is in a snapshot.
    pub(crate) fn admit_output(&self, output: &Output) -> Result<PathBuf> {
        let Output::File(path) = output else { return Ok(output.shown()) };
        let resolved = paths::resolve(path)?;
        self.refuse_inside(&resolved).map(|()| resolved)
    }

    /// Refuses a path in any frozen snapshot, or in this one even if it is not frozen.
    pub(crate) fn refuse_inside(&self, resolved: &Path) -> Result<()> {
        let folder = self.dir.stat().cannot("stat", &self.path)?.identity.inode;
        match paths::inside(resolved, folder) {
            Some(_) => Err(fs::inside_snapshot(resolved, &self.path)),
            None => fs::refuse_frozen(resolved),
        }
    }
}
