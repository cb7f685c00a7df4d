//! Keeps a sandboxed root from changing the machine's device nodes.
//!
//! Bubblewrap binds the machine's own `/dev/null` and its like, and root needs no capability
//! to `chmod` them. Its read-only binds would forbid opening them. But it keeps the flags
//! of a mount that it binds, so they are made read-only first, in a namespace of our own.
//! So is bubblewrap's own file, to which `/proc/1/exe` leads.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{self, FileType, Mode, OFlags, StatVfsMountFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::stdio;
use rustix::thread::{self, UnshareFlags};

use super::process;

const NULL: &CStr = c"/dev/null";
const NODES: [&CStr; 6] =
    [NULL, c"/dev/zero", c"/dev/full", c"/dev/random", c"/dev/urandom", c"/dev/tty"];

/// Made before a fork, since the child may not allocate.
pub(super) struct DeviceGuard {
    /// Set if a user namespace is needed for the right to mount.
    group_map: Option<String>,
    program: Option<CString>,
}

impl DeviceGuard {
    /// Returns `None` for any user but root, who alone owns the nodes.
    pub(super) fn new(program: &OsStr) -> Option<Self> {
        let group_map = (!process::can_mount()).then(|| format!("{0} {0} 1", process::group()));
        let program = CString::new(program.as_bytes()).ok();
        (process::user() == 0).then_some(Self { group_map, program })
    }

    /// Runs between fork and exec. Where namespaces or mounts are forbidden, it leaves the
    /// error to bubblewrap, which needs them too and says more.
    pub(super) fn enter(&self) -> io::Result<()> {
        if self.unshare().is_err() {
            return Ok(());
        }
        for node in NODES.into_iter().chain(self.program.as_deref()) {
            let Ok(volume) = fs::statvfs(node) else { continue };
            // A user namespace may not drop the flags that a mount already has.
            let kept = volume.f_flag
                & (StatVfsMountFlags::NOSUID
                    | StatVfsMountFlags::NOEXEC
                    | StatVfsMountFlags::NODEV);
            let flags = MountFlags::from_bits_retain(kept.bits() as u32)
                | MountFlags::BIND
                | MountFlags::RDONLY;
            mount::mount_bind(node, node)?;
            mount::mount_remount(node, flags, c"")?;
        }
        reopen_null_streams()
    }

    fn unshare(&self) -> rustix::io::Result<()> {
        let users =
            if self.group_map.is_some() { UnshareFlags::NEWUSER } else { UnshareFlags::empty() };
        // SAFETY: the table of descriptors is not among what is unshared.
        unsafe { thread::unshare_unsafe(UnshareFlags::NEWNS | users) }?;
        if let Some(group_map) = &self.group_map {
            let settings = [
                (c"/proc/self/uid_map", "0 0 1"),
                (c"/proc/self/setgroups", "deny"),
                (c"/proc/self/gid_map", group_map),
            ];
            for (path, text) in settings {
                rustix::io::write(
                    fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
                    text.as_bytes(),
                )?;
            }
        }
        mount::mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
    }
}

/// A standard stream that is `/dev/null` would still lead to the writable mount.
fn reopen_null_streams() -> io::Result<()> {
    let Ok(null) = fs::open(NULL, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()) else {
        return Ok(());
    };
    let device = fs::fstat(&null)?.st_rdev;
    let streams = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
    for (stream, replace) in
        streams.iter().zip([stdio::dup2_stdin, stdio::dup2_stdout, stdio::dup2_stderr])
    {
        let is_null = |found: fs::Stat| {
            FileType::from_raw_mode(found.st_mode) == FileType::CharacterDevice
                && found.st_rdev == device
        };
        if fs::fstat(stream).is_ok_and(is_null) {
            replace(&null)?;
        }
    }
    Ok(())
}
