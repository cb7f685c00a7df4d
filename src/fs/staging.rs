//! Locked hidden folders, and the sweep of those that crashes left.

use std::hash::{BuildHasher, RandomState};

use super::{OutputDir, remove};
use crate::base::{Context, Error, Name, Result};
use crate::sys::{self, Dir, ListBuffer, Lock, OsError};

/// Starts the name of everything that is being built or removed.
pub(crate) const STAGING_PREFIX: &str = ".stillframe-";

const NAME_LENGTH: usize = STAGING_PREFIX.len() + 16;

/// The name of a staging folder, or of a companion that the folder's lock guards.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StagingName(String);

impl StagingName {
    pub(crate) fn random() -> Self {
        Self(format!("{STAGING_PREFIX}{:016x}", RandomState::new().hash_one(())))
    }

    fn recognise(name: Name) -> Option<Self> {
        let text = str::from_utf8(name.as_bytes()).ok()?;
        let (digits, suffix) = text.strip_prefix(STAGING_PREFIX)?.split_at_checked(16)?;
        let is_companion = suffix.strip_prefix('.').is_some_and(|n| n.parse::<usize>().is_ok());
        let is_ours =
            digits.bytes().all(|b| b.is_ascii_hexdigit()) && (suffix.is_empty() || is_companion);
        is_ours.then(|| Self(text.to_owned()))
    }

    pub(crate) fn companion(&self, number: usize) -> Self {
        Self(format!("{}.{number}", self.0))
    }

    fn guard(&self) -> Self {
        Self(self.0[..NAME_LENGTH].to_owned())
    }

    pub(crate) fn as_name(&self) -> Name<'_> {
        Name::literal(&self.0)
    }
}

/// A private, locked folder, which is removed with all in it unless published.
pub(crate) struct Staging<'a> {
    pub(crate) output_dir: &'a OutputDir,
    pub(crate) name: StagingName,
    pub(crate) dir: Dir,
    threads: usize,
}

impl<'a> Staging<'a> {
    pub(crate) fn create(output_dir: &'a OutputDir, threads: usize) -> Result<Self> {
        // Until we hold the lock, a sweeper may take the folder for a leftover.
        for _ in 0..16 {
            let name = StagingName::random();
            output_dir
                .dir
                .create_dir(name.as_name(), 0o700)
                .cannot("write in", &output_dir.path)?;
            match claim(&output_dir.dir, name.as_name()) {
                Ok(Some(dir)) => return Ok(Self { output_dir, name, dir, threads }),
                Ok(None) | Err(OsError::NotFound) => {}
                Err(cause) => {
                    let _ = output_dir.dir.remove_dir(name.as_name());
                    return Err(cause).cannot("write in", &output_dir.path);
                }
            }
        }
        Err(Error::io("write in", &output_dir.path, OsError::Busy))
    }

    /// Makes a private directory inside, and finds which mode bits the umask or
    /// a default ACL takes from new entries.
    pub(crate) fn create_dir(&self, name: Name) -> Result<(Dir, u32)> {
        let create = || {
            self.dir.create_dir(name, 0o777)?;
            let dir = self.dir.open_dir(name)?;
            let umask = 0o777 & !dir.stat()?.identity.mode;
            dir.set_mode(0o700)?;
            sys::Result::Ok((dir.reopen()?, umask))
        };
        create().cannot("write in", &self.output_dir.path)
    }
}

/// The lock is shared, so that it can stay on a snapshot once it is published.
fn claim(parent: &Dir, name: Name) -> sys::Result<Option<Dir>> {
    let dir = parent.open_dir(name)?;
    dir.set_mode(0o700)?;
    let dir = dir.reopen()?;
    let locked = match dir.try_lock(Lock::Shared) {
        // Where there are no locks, no sweeper gets one either.
        Err(OsError::NoLocks) => true,
        locked => locked?,
    };
    Ok((locked && parent.still_holds(name, &dir)?).then_some(dir))
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        // Whatever stays is left to the next sweep.
        if self.output_dir.dir.still_holds(self.name.as_name(), &self.dir) == Ok(true) {
            let _ = remove(&self.output_dir.dir, self.name.as_name(), self.threads);
        }
    }
}

/// Removes what dead processes left in `parent`, as far as we are allowed to.
pub(crate) fn sweep(parent: &Dir, threads: usize) {
    let mut found = Vec::new();
    let _ = parent.list(&mut ListBuffer::default(), |name, _, _| {
        found.extend(StagingName::recognise(name));
    });
    found.sort_unstable_by(|a, b| b.cmp(a));
    for name in found {
        let guard = name.guard();
        let lock = parent.open_dir(guard.as_name());
        let is_abandoned = match &lock {
            // Its maker may have published it since we opened it.
            Ok(dir) => {
                dir.try_lock(Lock::Exclusive) == Ok(true)
                    && parent.still_holds(guard.as_name(), dir) == Ok(true)
            }
            Err(cause) => *cause == OsError::NotFound,
        };
        if is_abandoned {
            let _ = remove(parent, name.as_name(), threads);
        }
    }
}
