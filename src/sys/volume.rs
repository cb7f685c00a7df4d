//! What each kind of file system can be trusted to tell.

use std::os::fd::BorrowedFd;

use super::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Volume {
    /// ext4, XFS, btrfs: a write that follows a granted lease moves the stamps.
    Stamping,
    /// Only this kernel writes here, but a mapped file can change unstamped:
    /// tmpfs, overlayfs and the like.
    Local,
    /// Other machines write here, and a lease is refused with no writer present.
    Network,
    /// Anything else, FUSE included: inotify may not see every change.
    Other,
}

impl Volume {
    pub(super) fn of(fd: BorrowedFd) -> Result<Self> {
        const EXT4: u32 = 0xef53;
        const XFS: u32 = 0x5846_5342;
        const BTRFS: u32 = 0x9123_683e;
        const TMPFS: u32 = 0x0102_1994;
        const RAMFS: u32 = 0x8584_58f6;
        const OVERLAY: u32 = 0x794c_7630;
        const F2FS: u32 = 0xf2f5_2010;
        const ZFS: u32 = 0x2fc1_2fc1;
        const BCACHEFS: u32 = 0xca45_1a4e;
        const NFS: u32 = 0x6969;
        const CIFS: u32 = 0xff53_4d42;
        const SMB2: u32 = 0xfe53_4d42;

        Ok(match rustix::fs::fstatfs(fd)?.f_type as u32 {
            EXT4 | XFS | BTRFS => Self::Stamping,
            TMPFS | RAMFS | OVERLAY | F2FS | ZFS | BCACHEFS => Self::Local,
            NFS | CIFS | SMB2 => Self::Network,
            _ => Self::Other,
        })
    }

    pub(crate) fn can_be_probed(self) -> bool {
        self != Self::Network
    }

    pub(crate) fn can_be_watched(self) -> bool {
        matches!(self, Self::Stamping | Self::Local)
    }
}
