//! Locks on directories: waiting for one, and knowing whom it binds.

use std::env;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::base::{Code, Context, Control, Error, Result};
use crate::sys::{Dir, Lock, LockScope, OsError};

/// Set to 1, this is the user's word that no other host uses the file system.
const SINGLE_HOST: &str = "STILLFRAME_SINGLE_HOST";

pub(super) fn is_single_host() -> bool {
    env::var_os(SINGLE_HOST).is_some_and(|value| value == "1")
}

/// Gives `InUse` if another host could be using `dir` although we have locked it.
pub(crate) fn refuse_other_hosts(dir: &Dir, path: &Path) -> Result<()> {
    if is_single_host() || dir.lock_scope().cannot("stat", path)? == LockScope::Everyone {
        return Ok(());
    }
    let problem = "may be in use on another host, whose locks this file system does not show";
    Err(Error::about(Code::InUse, path, problem)
        .with_hint(format!("if no other host is using it, set {SINGLE_HOST}=1")))
}

/// Tries for `timeout`, then reports `path` as in use. It polls, so that an
/// interrupt ends the wait. It succeeds at once where no lock can be taken.
pub(crate) fn lock(
    dir: &Dir,
    path: &Path,
    lock: Lock,
    timeout: Duration,
    control: &Control,
) -> Result<()> {
    let start = Instant::now();
    loop {
        match dir.try_lock(lock) {
            Ok(true) | Err(OsError::NoLocks) => return Ok(()),
            Ok(false) if start.elapsed() < timeout => control.sleep(Duration::from_millis(2))?,
            Ok(false) => {
                return Err(Error::about(
                    Code::InUse,
                    path,
                    "is locked by a process that is using it",
                )
                .with_hint("try again when that process is done"));
            }
            Err(cause) => return Err(cause).cannot("lock", path),
        }
    }
}
