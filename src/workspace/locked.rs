//! The lock that keeps two jobs out of one workspace.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::{Code, Context, Control, Error, RelPath, Result};
use crate::fs::Durability;
use crate::fs::{self, paths};
use crate::store::TopInode;
use crate::sys::{self, Dir, Lock, OsError};

/// A directory under an exclusive `flock`, which lasts until this is dropped.
pub(crate) struct LockedDir {
    pub(crate) dir: Dir,
    pub(crate) path: PathBuf,
    /// The mode that it had, if that kept its owner out and so was changed.
    pub(crate) closed_mode: Option<u32>,
}

impl LockedDir {
    /// Syncs all that anyone has written in the directory.
    pub(crate) fn sync(&self, durability: Durability) -> Result<()> {
        durability.sync_volume(&self.dir).cannot("sync", &self.path)
    }

    /// Locks the directory at a resolved path, without waiting. Returns `None` if it is missing.
    pub(crate) fn open(path: &Path, control: &Control) -> Result<Option<Self>> {
        Self::open_within(path, Duration::ZERO, control)
    }

    /// As [`Self::open`], but waits this long for the lock.
    pub(super) fn open_within(
        path: &Path,
        patience: Duration,
        control: &Control,
    ) -> Result<Option<Self>> {
        let Some(opened) = Self::locked_by_sandbox(path)? else { return Ok(None) };
        fs::lock(&opened.dir, path, Lock::Exclusive, patience, control).map(|()| Some(opened))
    }

    /// Opens a directory whose lock a paused sandbox holds for us.
    pub(super) fn locked_by_sandbox(path: &Path) -> Result<Option<Self>> {
        let mut dir = match Dir::open(path) {
            Err(OsError::NotFound) => return Ok(None),
            opened => opened.map_err(|cause| Error::input("open", path, cause))?,
        };
        let mode = dir.stat().cannot("stat", path)?.identity.mode & 0o7777;
        // A directory that cannot be read cannot be locked.
        let closed_mode = (mode & 0o500 != 0o500 && sys::process::user() != 0).then_some(mode);
        if closed_mode.is_some() {
            dir = dir.set_mode(mode | 0o700).and_then(|()| dir.reopen()).cannot("open", path)?;
        }
        Ok(Some(Self { dir, path: path.to_owned(), closed_mode }))
    }

    /// As [`Self::open`], making the directory and its parents if they are missing.
    pub(crate) fn create(path: &Path, control: &Control) -> Result<Self> {
        if let Some(locked) = Self::open(path, control)? {
            return Ok(locked);
        }
        paths::create_dirs(path, 0o777, &mut Vec::new())?;
        Self::open(path, control)?.ok_or_else(|| Error::input("open", path, OsError::NotFound))
    }

    /// Undoes what [`Self::open`] did to get the lock, before the directory is refused.
    pub(crate) fn close_again(&self) {
        let _ = self.closed_mode.map(|mode| self.dir.set_mode(mode));
    }

    /// What a reset must give the directory itself, taken from how it is now.
    pub(super) fn top_inode(&self) -> Result<TopInode> {
        let stat = self.dir.stat().cannot("stat", &self.path)?;
        let mode = stat.identity.mode & 0o7777 | 0o700;
        Ok(TopInode { mode, group: stat.group, flags: self.dir.flags() })
    }

    /// This comes first in a reset, because new entries inherit from the directory.
    pub(super) fn set_top_inode(&mut self, top: TopInode) -> Result<()> {
        self.closed_mode = None;
        self.dir.drop_inherited_acls();
        let set = || {
            let found = self.dir.stat()?;
            if found.group != top.group {
                self.dir.set_owner(found.owner, top.group)?;
            }
            if self.dir.flags() != top.flags {
                self.dir.set_flags(top.flags)?;
            }
            match found.identity.mode & 0o7777 == top.mode {
                true => Ok(()),
                false => self.dir.set_mode(top.mode),
            }
        };
        set().cannot("reset", &self.path)
    }

    /// The absolute form of `path`, for messages.
    pub(crate) fn shown(&self, path: &RelPath) -> PathBuf {
        self.path.join(path).components().collect()
    }

    /// The error for a snapshot of a whole directory that would replace what is here.
    pub(crate) fn not_empty(&self) -> Error {
        let problem = "is not empty, and the snapshot is of a whole directory";
        Error::about(Code::OutputExists, &self.path, problem)
            .with_hint("name a new or empty folder, or make it equal the snapshot with `restore`")
    }
}
