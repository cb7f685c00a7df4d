//! The lock that keeps two jobs out of one workspace.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::{Context, Control, Error, Result};
use crate::fs::{self, paths};
use crate::sys::{self, Dir, Lock, OsError};

/// A directory under an exclusive `flock`, which lasts until this is dropped.
pub(crate) struct LockedDir {
    pub(crate) dir: Dir,
    pub(crate) path: PathBuf,
    /// The mode that it had, if that kept its owner out and so was changed.
    pub(crate) closed_mode: Option<u32>,
}

impl LockedDir {
    /// Locks the directory at a resolved path, without waiting. Returns `None` if it is missing.
    pub(crate) fn open(path: &Path, control: &Control) -> Result<Option<Self>> {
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
        fs::lock(&dir, path, Lock::Exclusive, Duration::ZERO, control)?;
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
}
