//! Where a command of `run --confine` may write.

use std::env;
use std::path::{Path, PathBuf};

use crate::base::{Code, Context, Error, Result};
use crate::fs::{self, OutputDir, Staging, paths};
use crate::sys::Landlock;

/// What programs open for writing without meaning to keep anything. The last two
/// are what `/dev/stdout` and `/dev/stderr` lead to.
const ALWAYS_WRITABLE: [&str; 10] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/proc/self/fd/1",
    "/proc/self/fd/2",
];

/// A ruleset that denies all writes except to `writable`. It is made before the
/// sandbox is filled, so that a kernel without Landlock leaves nothing changed.
pub(crate) fn ruleset(writable: &[PathBuf]) -> Result<Landlock> {
    let mut landlock = Landlock::new().map_err(|_| {
        Error::new(Code::CannotConfine, "this kernel cannot confine writes, so nothing was run")
            .with_hint("drop --confine, or use Linux 6.2 or later with Landlock permitted")
    })?;
    for path in ALWAYS_WRITABLE {
        // A device may be missing, and a pipe neither needs nor takes a rule.
        let _ = landlock.allow(Path::new(path));
    }
    for path in writable {
        landlock.allow(path).map_err(|cause| Error::input("allow writes to", path, cause))?;
    }
    Ok(landlock)
}

/// Allows writes to `sandbox`, and to a private folder that lasts while `run` does.
pub(super) fn with_private_folder<T>(
    mut landlock: Landlock,
    sandbox: &Path,
    threads: usize,
    run: impl FnOnce(Landlock, &Path) -> Result<T>,
) -> Result<T> {
    let temp_dir = OutputDir::create(&paths::resolve(&env::temp_dir())?)?;
    fs::sweep(&temp_dir.dir, threads);
    let folder = Staging::create(&temp_dir, threads)?;
    let private = temp_dir.path.join(folder.name.as_name());
    for path in [sandbox, &private] {
        landlock.allow(path).cannot("allow writes to", path)?;
    }
    run(landlock, &private)
}
