//! A destination that exists. Its directories are opened one at a time, as they
//! are needed, so the number of open descriptors does not depend on the roots.

use std::path::{Path, PathBuf};

use crate::base::{Context, Name, RelPath, Result};
use crate::fs::{self, Cursor, WritableDir};
use crate::sys::{self, Dir, OsError};

pub(super) struct Workspace<'a> {
    top: &'a Dir,
    cursor: Cursor<'a>,
    path: &'a Path,
    pub(super) threads: usize,
}

impl<'a> Workspace<'a> {
    pub(super) fn new(top: &'a Dir, path: &'a Path, threads: usize) -> Self {
        Self { top, cursor: Cursor::new(top), path, threads }
    }

    /// The absolute form of `path`, for messages.
    pub(super) fn shown(&self, path: &RelPath) -> PathBuf {
        self.path.join(path).components().collect()
    }

    pub(super) fn enter(&mut self, directory: &RelPath) -> sys::Result<&Dir> {
        self.cursor.enter(directory.borrowed())
    }

    /// Opens a directory whatever its mode, and does not keep the handle: one that was
    /// opened without the right to read could not list it later.
    pub(super) fn handle(&mut self, directory: &RelPath) -> sys::Result<Dir> {
        if directory.is_root() {
            return self.top.share();
        }
        self.cursor.parent_of(directory).and_then(|(dir, name)| dir.open_dir(name))
    }

    /// Calls `act` with a directory, which is writable until it returns.
    pub(super) fn writing_in<T>(
        &mut self,
        directory: &RelPath,
        act: impl FnOnce(&Dir) -> sys::Result<T>,
    ) -> sys::Result<T> {
        act(WritableDir::new(self.enter(directory)?).dir)
    }

    /// As [`Self::writing_in`] the parent of `path`. `act` also gets the last name.
    pub(super) fn writing_at<T>(
        &mut self,
        path: &RelPath,
        act: impl FnOnce(&Dir, Name) -> sys::Result<T>,
    ) -> sys::Result<T> {
        let (parent, name) = path.split_last().ok_or(OsError::WrongKind)?;
        self.writing_in(&parent.to_path(), |dir| act(dir, name))
    }

    /// Removes `name` and all below it from a directory. Either may be gone already.
    pub(super) fn remove(&mut self, directory: &RelPath, name: Name) -> Result<()> {
        let threads = self.threads;
        match self.enter(directory).and_then(|dir| dir.stat_child(name)) {
            Err(OsError::NotFound | OsError::NotADirectory | OsError::IsALink) => Ok(()),
            _ => self
                .writing_in(directory, |dir| Ok(fs::remove(dir, name, threads)))
                .cannot("write in", self.shown(directory))?,
        }
    }
}
