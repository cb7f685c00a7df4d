//! Gets past the modes with which a command has locked out the directory's own owner.
//!
//! Root needs none of this, so nothing is changed for it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::base::{Context, Error, Name, RelPath, Result};
use crate::fs::{self, Cursor};
use crate::sys::{self, Dir, File, OsError, Stat};
use crate::workspace::LockedDir;

/// The modes that directories must be given at the end. If this is dropped before
/// that, the directories that were opened up get their old modes back.
pub(super) struct DirModes<'a> {
    top: &'a LockedDir,
    pending: Mutex<BTreeMap<RelPath, u32>>,
}

/// What a directory is opened up for.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Reading = 0o500,
    Writing = 0o700,
}

impl<'a> DirModes<'a> {
    pub(super) fn new(top: &'a LockedDir) -> Self {
        let pending = top.closed_mode.map(|mode| (RelPath::root(), mode)).into_iter().collect();
        Self { top, pending: Mutex::new(pending) }
    }

    pub(super) fn is_closed(mode: u32, need: Need) -> bool {
        mode & need as u32 != need as u32 && sys::process::user() != 0
    }

    /// If the mode cannot be changed, the call that needed it reports the error.
    pub(super) fn open_up(&self, dir: &Dir, path: &RelPath, need: Need) {
        let Ok(mode) = dir.stat().map(|stat| stat.identity.mode & 0o7777) else { return };
        let opened = if mode & 0o500 == 0o500 { fs::lifted(mode) } else { mode | 0o700 };
        if Self::is_closed(mode, need) && dir.set_mode(opened).is_ok() {
            self.pending().entry(path.clone()).or_insert(mode);
        }
    }

    pub(super) fn set_later(&self, path: &RelPath, mode: u32) {
        self.pending().insert(path.clone(), mode);
    }

    /// The mode that the directory at `path` had before it was opened up.
    pub(super) fn own_mode(&self, path: &RelPath, now: &Stat) -> u32 {
        self.pending().get(path).copied().unwrap_or(now.identity.mode)
    }

    pub(super) fn forget(&self, path: &RelPath) {
        self.pending().remove(path);
    }

    pub(super) fn finish(&self) -> Result<()> {
        let below = self.finish_below_top();
        let top = self.pending().remove(&RelPath::root());
        let set = top.map_or(Ok(()), |mode| self.top.dir.set_mode(mode));
        below.and(set.cannot("set the mode of", &self.top.path))
    }

    /// Sets the deepest first, since a mode can close the way to those below.
    pub(super) fn finish_below_top(&self) -> Result<()> {
        let mut below = std::mem::take(&mut *self.pending());
        self.pending().extend(below.remove_entry(&RelPath::root()));
        let mut cursor = Cursor::new(&self.top.dir);
        let mut outcome = Ok(());
        for (path, mode) in below.into_iter().rev() {
            if let Err(cause) = cursor.enter(path.borrowed()).and_then(|dir| dir.set_mode(mode)) {
                outcome = Err(Error::io("set the mode of", self.top.shown(&path), cause));
            }
        }
        outcome
    }

    fn pending(&self) -> MutexGuard<'_, BTreeMap<RelPath, u32>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for DirModes<'_> {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

/// Opens the regular file that `seen` describes. `names_inside` is how many of its hard
/// links are known to be in the scope: only if that is all may its mode be changed.
pub(super) fn open_file(
    dir: &Dir,
    name: Name,
    seen: &Stat,
    names_inside: u64,
) -> sys::Result<File> {
    match dir.open_file_of(name, seen.owner) {
        Err(OsError::Denied) => dir.open_unreadable_file(name, names_inside),
        opened => opened,
    }
}
