//! A private folder for the length of one job.

use std::path::{Path, PathBuf};

use super::{OutputDir, StagingName, create_locked, create_private, remove, sweep};
use crate::base::{Context, Name, Result};
use crate::sys::Dir;

/// It is locked and has a staging name, so a kill leaves it to a sweep.
pub(crate) struct WorkFolder {
    parent: OutputDir,
    name: StagingName,
    pub(crate) dir: Dir,
    threads: usize,
}

impl WorkFolder {
    /// Also sweeps `parent`, which is at the resolved `path`.
    pub(crate) fn inside(parent: Dir, path: &Path, threads: usize) -> Result<Self> {
        sweep(&parent, threads);
        let (name, dir) = create_locked(&parent, "").cannot("write in", path)?;
        dir.drop_inherited_acls();
        Ok(Self { parent: OutputDir::existing(parent, path.to_owned()), name, dir, threads })
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.parent.path.join(self.name.as_name())
    }

    /// Makes an empty directory here, with the mode 0755.
    pub(crate) fn create_dir(&self, name: &str) -> Result<Subfolder> {
        let path = self.path().join(name);
        let (dir, umask) =
            create_private(&self.dir, Name::literal(name)).cannot("create", &path)?;
        dir.set_mode(0o755).cannot("create", &path)?;
        Ok(Subfolder { dir, path, umask })
    }
}

pub(crate) struct Subfolder {
    pub(crate) dir: Dir,
    pub(crate) path: PathBuf,
    /// The bits that creating an entry here leaves out of its mode.
    pub(crate) umask: u32,
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        let _ = remove(&self.parent.dir, self.name.as_name(), self.threads);
    }
}
