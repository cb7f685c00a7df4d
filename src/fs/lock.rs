//! Waiting for `flock` without becoming deaf to an interrupt.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::base::{Code, Context, Control, Error, Result};
use crate::sys::{Dir, Lock, OsError};

/// Tries for `patience`, then reports `path` as in use. Where the file system
/// has no locks, or we may not read the directory, there is nobody to wait for.
pub(crate) fn lock(
    dir: &Dir,
    path: &Path,
    lock: Lock,
    patience: Duration,
    control: &Control,
) -> Result<()> {
    let start = Instant::now();
    loop {
        match dir.try_lock(lock) {
            Ok(true) | Err(OsError::NoLocks) => {
                return Ok(());
            }
            Ok(false) if start.elapsed() < patience => control.sleep(Duration::from_millis(2))?,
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
