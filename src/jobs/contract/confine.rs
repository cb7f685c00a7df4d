//! Where a confined command may write.

use std::env;
use std::path::{Path, PathBuf};

use crate::base::{Code, Context, Error, Result};
use crate::fs::{self, Site, Staging, paths};
use crate::sys::Fence;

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

/// A fence around all but `writable`. Made early, so that a refusal changes nothing.
pub(super) fn fence(writable: &[PathBuf]) -> Result<Fence> {
    let mut fence = Fence::new().map_err(|_| {
        Error::new(Code::CannotConfine, "this kernel cannot confine writes, so nothing was run")
            .with_hint("--confine needs Linux 6.2 or later, with Landlock enabled and permitted")
    })?;
    for path in ALWAYS_WRITABLE {
        // A device may be missing, and a pipe neither needs nor takes a rule.
        let _ = fence.allow(Path::new(path));
    }
    for path in writable {
        fence.allow(path).map_err(|cause| Error::input("allow writes to", path, cause))?;
    }
    Ok(fence)
}

/// Opens the fence to `sandbox`, and to a private folder that lasts while `run` does.
pub(super) fn with_private_folder<T>(
    mut fence: Fence,
    sandbox: &Path,
    threads: usize,
    run: impl FnOnce(Fence, &Path) -> Result<T>,
) -> Result<T> {
    let site = Site::create(&paths::resolve(&env::temp_dir())?)?;
    fs::sweep(&site.dir, threads);
    let folder = Staging::create(&site, threads)?;
    let private = site.path.join(folder.name.as_name());
    for path in [sandbox, &private] {
        fence.allow(path).cannot("allow writes to", path)?;
    }
    run(fence, &private)
}
