//! The directory in which an output will appear.

use std::fs;
use std::path::{Path, PathBuf};

use super::Durability;
use crate::base::{Code, Context, Error, Result};
use crate::fs::paths;
use crate::sys::Dir;

/// If parents had to be made and stay empty, dropping this removes them again.
pub(crate) struct OutputDir {
    pub(crate) dir: Dir,
    pub(crate) path: PathBuf,
    created: CreatedDirs,
}

struct CreatedDirs(Vec<PathBuf>);

impl OutputDir {
    /// Opens the directory at a resolved path, making it if need be.
    pub(crate) fn create(resolved: &Path) -> Result<Self> {
        let mut created = CreatedDirs(Vec::new());
        let dir = paths::create_dirs(resolved, 0o777, &mut created.0)?;
        Ok(Self { dir, path: resolved.to_owned(), created })
    }

    pub(crate) fn existing(dir: Dir, path: PathBuf) -> Self {
        Self { dir, path, created: CreatedDirs(Vec::new()) }
    }

    /// Keeps the directories that were made, even if they are empty, and syncs the way to them.
    pub(crate) fn keep(mut self, durability: Durability) -> Result<Dir> {
        if !self.created.0.is_empty() {
            self.sync(durability)?;
        }
        self.created.0.clear();
        Ok(self.dir)
    }

    /// Refuses a resolved output path at which there is anything, even a dangling link.
    pub(crate) fn refuse_existing(out: &Path) -> Result<()> {
        out.symlink_metadata().map_or(Ok(()), |_| Err(Self::output_exists(out)))
    }

    pub(crate) fn output_exists(out: &Path) -> Error {
        Error::about(Code::OutputExists, out, "already exists")
            .with_hint("choose another output, or remove a snapshot with `stillframe rm`")
    }

    /// Makes the names in this directory durable, and the way to it.
    pub(crate) fn sync(&self, durability: Durability) -> Result<()> {
        for parent in self.created.0.iter().filter_map(|dir| dir.parent()) {
            Dir::open(parent).and_then(|dir| durability.sync_names(&dir)).cannot("sync", parent)?;
        }
        durability.sync_names(&self.dir).cannot("sync", &self.path)
    }
}

impl Drop for CreatedDirs {
    fn drop(&mut self) {
        let _ = self.0.iter().rev().try_for_each(fs::remove_dir);
    }
}
