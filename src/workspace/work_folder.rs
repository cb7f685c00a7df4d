//! The overlays' work directories, which must be on the workspace's file system and out
//! of the command's sight.

use std::path::{Path, PathBuf};

use crate::base::{Context, Name, Result};
use crate::fs::{self, OutputDir, StagingName, paths};
use crate::sys::Dir;

/// A locked sibling of the workspace. It has a staging name, so a kill leaves it to a sweep.
pub(crate) struct WorkFolder {
    parent: OutputDir,
    name: StagingName,
    dir: Dir,
    threads: usize,
}

impl WorkFolder {
    pub(crate) fn beside(workspace: &Path, threads: usize) -> Result<Self> {
        let path = workspace.parent().unwrap_or(workspace);
        let parent = OutputDir::existing(paths::open_dir(path)?, path.to_owned());
        fs::sweep(&parent.dir, threads);
        let (name, dir) = fs::create_locked(&parent.dir, "").cannot("write in", path)?;
        Ok(Self { parent, name, dir, threads })
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.parent.path.join(self.name.as_name())
    }

    pub(crate) fn create(&self, number: usize) -> Result<PathBuf> {
        let name = number.to_string();
        let path = self.path().join(&name);
        self.dir.create_dir(Name::literal(&name), 0o700).cannot("create", &path)?;
        Ok(path)
    }
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        let _ = fs::remove(&self.parent.dir, self.name.as_name(), self.threads);
    }
}
