//! An overlay's work directory, which must be on the workspace's file system and out
//! of the command's sight.

use std::path::{Path, PathBuf};

use crate::base::{Context, Result};
use crate::fs::{self, OutputDir, StagingName, paths};
use crate::sys::Dir;

/// A locked sibling of the workspace. It has a staging name, so a kill leaves it to a sweep.
pub(super) struct WorkFolder {
    parent: OutputDir,
    name: StagingName,
    _lock: Dir,
    threads: usize,
}

impl WorkFolder {
    pub(super) fn beside(workspace: &Path, threads: usize) -> Result<Self> {
        let path = workspace.parent().unwrap_or(workspace);
        let parent = OutputDir::existing(paths::open_dir(path)?, path.to_owned());
        fs::sweep(&parent.dir, threads);
        let (name, _lock) = fs::create_locked(&parent.dir, "").cannot("write in", path)?;
        Ok(Self { parent, name, _lock, threads })
    }

    pub(super) fn path(&self) -> PathBuf {
        self.parent.path.join(self.name.as_name())
    }
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        let _ = fs::remove(&self.parent.dir, self.name.as_name(), self.threads);
    }
}
