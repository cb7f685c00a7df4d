//! What each kind of file system can be trusted to tell.

use std::os::fd::BorrowedFd;

use super::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Volume {
    /// ext4, XFS and btrfs, where every write that follows a granted lease moves the stamps.
    Stamping,
    /// overlayfs, where a lease sees open writers but not mappings.
    Overlay,
    /// tmpfs and the like. Only this kernel writes here, but a store through a mapping
    /// may leave no stamp.
    Local,
    /// Other machines write here, and a lease is refused with no writer present.
    Network,
    /// Anything else, FUSE and `/proc` included. Stamps and inotify may both miss a change.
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
            OVERLAY => Self::Overlay,
            TMPFS | RAMFS | F2FS | ZFS | BCACHEFS => Self::Local,
            NFS | CIFS | SMB2 => Self::Network,
            _ => Self::Other,
        })
    }

    /// Whether every change goes through this kernel, which then stamps and reports it.
    pub(crate) fn is_local(self) -> bool {
        matches!(self, Self::Stamping | Self::Overlay | Self::Local)
    }
}
