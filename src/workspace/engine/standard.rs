//! How exactly an entry must match its row, beyond its kind, its content and its mode.

use super::Owner;
use crate::base::Timestamp;
use crate::store::TopInode;
use crate::sys::{Dir, Identity, Stat, Times, process};

pub(crate) const SETGID: u32 = 0o2000;

/// The atime of all that a reset leaves: 2038-01-01. Under `relatime`, reading does not move
/// an atime that lies in the future, so no attempt can tell what the last one read.
const UNREAD: Timestamp = Timestamp { seconds: 2_145_916_800, nanos: 0 };

/// The one directory flag that new directories do not inherit.
const TOP_OF_HIERARCHY_FLAG: u32 = 0x2_0000;

#[derive(Clone, Copy)]
pub(crate) enum Standard {
    /// Only what a manifest lists counts, and the owner if one is given.
    Listed { mtimes: Mtimes, owner: Option<Owner> },
    /// As `Listed` with exact times, and directories and links have `time` as their mtime.
    Dated { time: Timestamp },
    /// Nothing that a command can observe may differ from a first fill. Directories and
    /// links get `time` as their mtime.
    Fresh { time: Timestamp, top: TopInode },
}

/// What is done about the mtimes of files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mtimes {
    /// Every file gets its listed time, even if nothing else about it differs.
    Exact,
    /// The files that are written get their listed time.
    Listed,
    /// The files that are written get the present time, so that the build outputs
    /// which stay are seen to be stale.
    Present,
}

impl Standard {
    pub(super) fn mtimes(self) -> Mtimes {
        match self {
            Self::Listed { mtimes, .. } => mtimes,
            Self::Dated { .. } | Self::Fresh { .. } => Mtimes::Exact,
        }
    }

    pub(super) fn owner(self) -> Option<Owner> {
        match self {
            Self::Listed { owner, .. } => owner,
            Self::Dated { .. } | Self::Fresh { .. } => None,
        }
    }

    /// The times of directories and links, if they have any.
    pub(super) fn times_of_others(self) -> Option<Times> {
        match self {
            Self::Listed { .. } => None,
            Self::Dated { time } => Some(Times { accessed: None, modified: time }),
            Self::Fresh { time, .. } => Some(Times { accessed: Some(UNREAD), modified: time }),
        }
    }

    pub(super) fn atime(self) -> Option<Timestamp> {
        self.times_of_others().and_then(|times| times.accessed)
    }

    /// Whether the files that are written to this standard count as pristine.
    pub(super) fn is_pristine(self) -> bool {
        matches!(self, Self::Fresh { .. })
    }

    /// Whether a file may stay if its content, mode and mtime are right. Reading every
    /// file's attributes and flags would be slow, so a reset keeps only those that it wrote.
    pub(super) fn accepts_file(self, found: &Stat, is_pristine: bool) -> bool {
        match self {
            Self::Listed { .. } | Self::Dated { .. } => self.accepts_owner(found),
            Self::Fresh { .. } => is_pristine && found.accessed == UNREAD,
        }
    }

    pub(super) fn accepts_link(self, found: &Stat) -> bool {
        self.accepts_owner(found)
            && self.accepts_times(found)
            && (found.links == 1 || !self.is_pristine())
    }

    pub(super) fn accepts_owner(self, found: &Stat) -> bool {
        let wanted = match self {
            Self::Listed { owner, .. } => owner.map(|owner| (owner.user, owner.group)),
            Self::Dated { .. } => None,
            Self::Fresh { .. } => Some((process::user(), process::group())),
        };
        wanted.is_none_or(|wanted| wanted == (found.owner, found.group))
    }

    /// For a directory or a link.
    pub(super) fn accepts_times(self, found: &Stat) -> bool {
        self.times_of_others().is_none_or(|wanted| {
            wanted.modified == found.identity.mtime
                && wanted.accessed.is_none_or(|atime| atime == found.accessed)
        })
    }

    /// Whether a directory must be made anew, with all in it, because a command has changed
    /// something that its entries inherit or that cannot be changed back. `name_bytes` is
    /// about what its listing needs.
    pub(super) fn rejects_directory(
        self,
        dir: &Dir,
        found: &Stat,
        name_bytes: impl FnOnce() -> u64,
    ) -> bool {
        const BLOCK: u64 = 4096;
        let Self::Fresh { top, .. } = self else { return false };
        // On ext4, a directory never shrinks after it has held many names.
        let has_grown = found.identity.size > BLOCK
            && match name_bytes() {
                needed if needed < BLOCK - 64 => true,
                needed => found.identity.size > 3 * (needed + BLOCK),
            };
        has_grown || !self.accepts_owner(found) || dir.flags() != top.flags & !TOP_OF_HIERARCHY_FLAG
    }

    /// The mode that an existing directory must have. It may have inherited the setgid
    /// bit, by which a group shares a folder, so only a reset clears that.
    pub(super) fn mode_of_directory(self, listed: u32, found: &Identity) -> u32 {
        listed | self.inherited_mode(found)
    }

    /// The mode bits that new entries inherit from the directory `parent`.
    pub(super) fn inherited_mode(self, parent: &Identity) -> u32 {
        match self {
            Self::Listed { .. } | Self::Dated { .. } => parent.mode & SETGID,
            Self::Fresh { .. } => 0,
        }
    }

    /// The extended attributes that a directory must lose. A reset takes all that a command
    /// can set. Otherwise only an overlay's marks go, and only from what `may_be_layer`.
    pub(super) fn stale_attributes(self, dir: &Dir, may_be_layer: bool) -> Vec<Vec<u8>> {
        let prefixes: &[&[u8]] = match self {
            Self::Fresh { .. } => &[b"user.", b"trusted.overlay.", b"system.posix_acl_"],
            Self::Listed { .. } if may_be_layer => &[b"user.overlay.", b"trusted.overlay."],
            Self::Listed { .. } | Self::Dated { .. } => return Vec::new(),
        };
        let mut names = dir.attribute_names();
        names.retain(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        names
    }
}
