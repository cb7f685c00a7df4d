//! Keeps a job's output out of snapshots.

use std::path::{Path, PathBuf};

use super::Snapshot;
use crate::base::{Code, Context, Error, Result, text};
use crate::fs::{Output, paths};

impl Snapshot {
    /// Gives where `output` is, as a result shows it, unless that is in this snapshot.
    pub(crate) fn admit_output(&self, output: &Output) -> Result<PathBuf> {
        let Output::File(path) = output else { return Ok(output.shown()) };
        let resolved = paths::resolve(path)?;
        self.refuse_inside(&resolved).map(|()| resolved)
    }

    /// Read-only modes do not keep root from writing an output into the snapshot.
    pub(crate) fn refuse_inside(&self, resolved: &Path) -> Result<()> {
        let folder = self.dir.stat().cannot("stat", &self.path)?.identity.inode;
        paths::inside(resolved, folder).map_or(Ok(()), |_| {
            let problem = format!("is inside the snapshot {}", text::quote(&self.path));
            Err(Error::about(Code::OutputInsideSource, resolved, problem)
                .with_hint("keep the two apart"))
        })
    }
}
