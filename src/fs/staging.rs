//! Locked hidden folders, and the sweep of those that crashes left.

use std::hash::{BuildHasher, RandomState};

use super::lock::is_single_host;
use super::{OutputDir, remove};
use crate::base::{Context, Name, Result};
use crate::sys::{self, Dir, ListBuffer, Lock, LockScope, OsError};

/// Starts the name of everything that is being built or removed.
pub(crate) const STAGING_PREFIX: &str = ".stillframe-";

const DIGITS: usize = 16;
/// The first digits of a name that was made where locks bind only one mount. Six
/// more name the mount. The server, to which the disk is local, must know it too.
const ONE_MOUNT: &str = "ffff";

/// [`STAGING_PREFIX`] and 16 hex digits, and perhaps a suffix.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StagingName(String);

impl StagingName {
    /// A name for use inside a staging folder, or on a local disk.
    pub(crate) fn random() -> Self {
        // With the top bit clear, the digits never start as `ONE_MOUNT` does.
        Self(format!("{STAGING_PREFIX}{:016x}", RandomState::new().hash_one(()) >> 1))
    }

    /// A name in `parent` that only those who can see our locks will sweep.
    pub(crate) fn random_in(parent: &Dir) -> sys::Result<Self> {
        let mut name = Self::random();
        if let LockScope::Mount(mount) = parent.lock_scope()? {
            let start = start_for(mount.as_deref().unwrap_or(&name.0));
            name.0.replace_range(..start.len(), &start);
        }
        Ok(name)
    }

    /// Accepts the names that a sweep takes, which have no suffix.
    pub(crate) fn recognise(name: Name) -> Option<Self> {
        Self::before_suffix(name, "")
    }

    /// The rest of `name`, if it is a staging name followed by `suffix`.
    pub(crate) fn before_suffix(name: Name, suffix: &str) -> Option<Self> {
        Self::split(name).filter(|(_, found)| *found == suffix).map(|(id, _)| id)
    }

    fn split(name: Name<'_>) -> Option<(Self, &str)> {
        let text = str::from_utf8(name.as_bytes()).ok()?;
        let (digits, suffix) = text.strip_prefix(STAGING_PREFIX)?.split_at_checked(DIGITS)?;
        let is_hex = digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hex.then(|| (Self(format!("{STAGING_PREFIX}{digits}")), suffix))
    }

    /// No sweep takes a name that has a suffix.
    pub(crate) fn with_suffix(&self, suffix: &str) -> Self {
        Self(format!("{}{suffix}", self.0))
    }

    pub(crate) fn as_name(&self) -> Name<'_> {
        Name::literal(&self.0)
    }

    /// Whether we would see a lock that the maker of this name in `parent` holds.
    fn shares_our_locks(&self, parent: &Dir) -> bool {
        is_single_host()
            || match parent.lock_scope() {
                Ok(LockScope::Everyone) => !self.0[STAGING_PREFIX.len()..].starts_with(ONE_MOUNT),
                Ok(LockScope::Mount(Some(mount))) => self.0.starts_with(&start_for(&mount)),
                Ok(LockScope::Mount(None)) | Err(_) => false,
            }
    }
}

/// How the names start that are made through `mount`.
fn start_for(mount: &str) -> String {
    format!("{STAGING_PREFIX}{ONE_MOUNT}{}", &blake3::hash(mount.as_bytes()).to_hex()[..6])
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
        let (name, dir) =
            create_locked(&output_dir.dir, "").cannot("write in", &output_dir.path)?;
        Ok(Self { output_dir, name, dir, threads })
    }

    /// As [`create_private`], inside this folder.
    pub(crate) fn create_dir(&self, name: Name) -> Result<(Dir, u32)> {
        create_private(&self.dir, name).cannot("write in", &self.output_dir.path)
    }
}

/// Makes a private directory. Also returns the mode bits that the umask, or a default ACL,
/// takes from new entries there.
pub(crate) fn create_private(parent: &Dir, name: Name) -> sys::Result<(Dir, u32)> {
    parent.create_dir(name, 0o777)?;
    let dir = parent.open_dir(name)?;
    let umask = 0o777 & !dir.stat()?.identity.mode;
    dir.set_mode(0o700)?;
    Ok((dir.reopen()?, umask))
}

/// Makes a private folder, named by a new staging name and `suffix`, and locks it.
/// Returns the name without the suffix.
pub(crate) fn create_locked(parent: &Dir, suffix: &str) -> sys::Result<(StagingName, Dir)> {
    // Until we hold the lock, a sweep may take the folder for a leftover.
    for _ in 0..16 {
        let id = StagingName::random_in(parent)?;
        let name = id.with_suffix(suffix);
        match parent.create_dir(name.as_name(), 0o700) {
            Err(OsError::AlreadyExists) => continue,
            created => created?,
        }
        match claim(parent, name.as_name()) {
            Ok(Some(dir)) => return Ok((id, dir)),
            Ok(None) | Err(OsError::NotFound) => {}
            Err(cause) => {
                let _ = parent.remove_dir(name.as_name());
                return Err(cause);
            }
        }
    }
    Err(OsError::Busy)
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

/// Locks the folder `name` exclusively, if the process that made it is surely dead.
fn lock_abandoned(parent: &Dir, name: &StagingName) -> Option<Dir> {
    let dir = parent.open_dir(name.as_name()).ok().filter(|_| name.shares_our_locks(parent))?;
    // Its maker may have published it since we opened it.
    let is_abandoned = dir.try_lock(Lock::Exclusive) == Ok(true)
        && parent.still_holds(name.as_name(), &dir) == Ok(true);
    is_abandoned.then_some(dir)
}

/// Removes what dead processes left in `parent`, as far as we are allowed to.
pub(crate) fn sweep(parent: &Dir, threads: usize) {
    let mut found = Vec::new();
    let _ = parent.list(&mut ListBuffer::default(), |name, _, _| {
        found.extend(StagingName::recognise(name));
    });
    for name in found {
        if let Some(_lock) = lock_abandoned(parent, &name) {
            let _ = remove(parent, name.as_name(), threads);
        }
    }
}
