//! Whom a lock on a directory binds.
//!
//! NFS, SMB, 9p and FUSE do not send a directory's `flock` to their server. The
//! call succeeds, but only processes that use the same mount see the lock.

use std::fs;
use std::os::fd::BorrowedFd;

use rustix::fs::{major, minor};

use super::Result;

const FUSE: u32 = 0x6573_5546;
/// NFS, the three numbers of SMB, 9p, Ceph, the two of AFS, Lustre, GPFS, BeeGFS
/// and VirtualBox's shared folders. Some can share locks, depending on options.
const REMOTE: [u32; 12] = [
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x0102_1997,
    0x00c3_6400,
    0x5346_414f,
    0x6b41_4653,
    0x0bd0_0bd0,
    0x4750_4653,
    0x1983_0326,
    0x786f_4256,
];
/// FUSE file systems that serve only this machine: disks, and rootless containers.
const LOCAL_FUSE: [&str; 2] = ["fuseblk", "fuse.fuse-overlayfs"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LockScope {
    /// Everyone who can reach the directory.
    Everyone,
    /// Only the users of one mount. The text tells it from every other mount on
    /// any host, and is `None` if `/proc` is missing.
    Mount(Option<String>),
}

impl LockScope {
    pub(super) fn of(dir: BorrowedFd) -> Result<Self> {
        let kind = rustix::fs::fstatfs(dir)?.f_type as u32;
        if kind != FUSE && !REMOTE.contains(&kind) {
            return Ok(Self::Everyone);
        }
        let device = rustix::fs::fstat(dir)?.st_dev;
        let device = format!("{}:{}", major(device), minor(device));
        let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
        if is_local_fuse(&String::from_utf8_lossy(&mounts), &device) {
            return Ok(Self::Everyone);
        }
        // Cloned machines share a host name and a machine id, but not a boot id.
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        Ok(Self::Mount(boot.map(|boot| boot + &device)))
    }
}

/// In each line of `mounts`, the third field is the device, and the type follows " - ".
fn is_local_fuse(mounts: &str, device: &str) -> bool {
    let line = mounts.lines().find(|line| line.split(' ').nth(2) == Some(device));
    let kind = line.and_then(|line| line.split_once(" - ")?.1.split(' ').next());
    kind.is_some_and(|kind| LOCAL_FUSE.contains(&kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_fuse_types_are_local() {
        let mounts = "30 1 0:40 / / rw shared:1 - fuse.fuse-overlayfs fuse-overlayfs rw\n\
            31 30 0:4 / /far rw - fuse.sshfs fuseblk rw\n\
            32 30 8:1 / /disk rw - fuseblk /dev/sda1 rw\n";
        let found = ["0:40", "0:4", "8:1", "0:99"].map(|device| is_local_fuse(mounts, device));
        assert_eq!(found, [true, false, true, false]);
    }
}
