//! What `stat` tells of an entry.

use rustix::fs::FileType;

use crate::base::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Directory,
    Symlink,
    /// A FIFO, socket or device.
    Special,
}

impl From<FileType> for Kind {
    fn from(file_type: FileType) -> Self {
        match file_type {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Directory,
            FileType::Symlink => Self::Symlink,
            _ => Self::Special,
        }
    }
}

/// Names a file while it exists. File systems reuse the numbers of dead ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Inode {
    pub(crate) device: u64,
    pub(crate) number: u64,
}

/// Everything that moves when an entry is written, replaced or renamed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) inode: Inode,
    /// The type and all twelve mode bits.
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) mtime: Timestamp,
    pub(crate) ctime: Timestamp,
}

impl Identity {
    pub(crate) fn kind(&self) -> Kind {
        FileType::from_raw_mode(self.mode).into()
    }

    /// A command can make no other device than an overlay's whiteout.
    pub(crate) fn is_character_device(&self) -> bool {
        FileType::from_raw_mode(self.mode) == FileType::CharacterDevice
    }

    /// The nine permission bits.
    pub(crate) fn permissions(&self) -> u32 {
        self.mode & 0o777
    }

    pub(crate) fn is_same_entry(&self, other: &Self) -> bool {
        self.inode == other.inode && self.kind() == other.kind()
    }

    /// Whether a directory is the same one with the same mode, whatever its entries did.
    pub(crate) fn is_same_directory(&self, other: &Self) -> bool {
        self.inode == other.inode && self.mode == other.mode
    }

    /// Also true after someone made a hard link, which moves ctime alone.
    pub(crate) fn is_same_but_for_ctime(&self, other: &Self) -> bool {
        *self == Self { ctime: self.ctime, ..*other }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stat {
    pub(crate) identity: Identity,
    pub(crate) owner: u32,
    pub(crate) group: u32,
    /// The bytes of disk in use, which are fewer than the size if there are holes.
    pub(crate) allocated: u64,
    /// How many names it has.
    pub(crate) links: u64,
    pub(crate) accessed: Timestamp,
}

impl From<rustix::fs::Stat> for Stat {
    // The widths of these fields differ between architectures.
    #[allow(clippy::unnecessary_cast)]
    fn from(raw: rustix::fs::Stat) -> Self {
        let identity = Identity {
            inode: Inode { device: raw.st_dev as u64, number: raw.st_ino as u64 },
            mode: raw.st_mode as u32,
            size: raw.st_size as u64,
            mtime: Timestamp { seconds: raw.st_mtime as i64, nanos: raw.st_mtime_nsec as u32 },
            ctime: Timestamp { seconds: raw.st_ctime as i64, nanos: raw.st_ctime_nsec as u32 },
        };
        #[cfg(test)]
        let identity = {
            let [mtime, ctime] =
                [identity.mtime, identity.ctime].map(crate::base::seam::as_stamped);
            Identity { mtime, ctime, ..identity }
        };
        let allocated = (raw.st_blocks as u64).saturating_mul(512);
        Self {
            identity,
            owner: raw.st_uid,
            group: raw.st_gid,
            allocated,
            links: raw.st_nlink as u64,
            accessed: Timestamp { seconds: raw.st_atime as i64, nanos: raw.st_atime_nsec as u32 },
        }
    }
}

/// The inode at one of the user's own paths, links followed.
pub(crate) fn inode_at(path: &std::path::Path) -> super::Result<Inode> {
    Ok(identity_at(path)?.inode)
}

/// The identity at one of the user's own paths, links followed.
pub(crate) fn identity_at(path: &std::path::Path) -> super::Result<Identity> {
    Ok(Stat::from(rustix::fs::stat(path)?).identity)
}
