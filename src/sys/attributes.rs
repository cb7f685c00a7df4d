//! What an inode carries besides its content and its mode: extended attributes,
//! flags, owners and times.

use std::path::Path;

use rustix::fs::{self, AtFlags, Gid, IFlags, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use super::{Dir, Result};
use crate::base::{Name, Timestamp};

/// The flags that `chattr` can change. The others describe how the inode is stored.
const SETTABLE_FLAGS: u32 = 0x6283_c4ff;

/// The times to give an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Times {
    /// `None` leaves the atime as it is.
    pub(crate) accessed: Option<Timestamp>,
    pub(crate) modified: Timestamp,
}

impl From<Times> for Timestamps {
    fn from(times: Times) -> Self {
        let timespec =
            |time: Timestamp| Timespec { tv_sec: time.seconds, tv_nsec: time.nanos as _ };
        let omitted = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT };
        Self {
            last_access: times.accessed.map_or(omitted, timespec),
            last_modification: timespec(times.modified),
        }
    }
}

impl Dir {
    /// Stops new entries from inheriting access for named users and groups.
    pub(crate) fn drop_inherited_acls(&self) {
        for attribute in ["system.posix_acl_default", "system.posix_acl_access"] {
            // Most directories have none, and many file systems have no ACLs at all.
            let _ = fs::fremovexattr(&self.0, attribute);
        }
    }

    /// The names of this directory's extended attributes.
    pub(crate) fn attribute_names(&self) -> Vec<Vec<u8>> {
        names_from(|list| fs::flistxattr(&self.0, list))
    }

    /// The names of an entry's extended attributes. A link is not followed.
    pub(crate) fn attribute_names_of(&self, name: Name) -> Vec<Vec<u8>> {
        let path = Path::new(&self.magic_link()).join(name);
        names_from(|list| fs::llistxattr(&path, list))
    }

    pub(crate) fn remove_attribute(&self, name: &[u8]) -> Result<()> {
        Ok(fs::fremovexattr(&self.0, name)?)
    }

    /// Whether the file system can hold `user.*` attributes.
    pub(crate) fn supports_user_attributes(&self) -> bool {
        fs::fgetxattr(&self.0, "user.overlay.opaque", &mut [0u8; 8][..]) != Err(Errno::OPNOTSUPP)
    }

    /// The flags that `chattr` sets. A file system without such flags gives 0.
    pub(crate) fn flags(&self) -> u32 {
        fs::ioctl_getflags(&self.0).map_or(0, |flags| flags.bits() & SETTABLE_FLAGS)
    }

    pub(crate) fn set_flags(&self, flags: u32) -> Result<()> {
        let others = fs::ioctl_getflags(&self.0)?.bits() & !SETTABLE_FLAGS;
        Ok(fs::ioctl_setflags(&self.0, IFlags::from_bits_retain(others | flags))?)
    }

    /// Works on any handle. On a link's handle, it changes the link itself.
    pub(crate) fn set_owner(&self, user: u32, group: u32) -> Result<()> {
        let user = Some(Uid::from_raw(user));
        let group = Some(Gid::from_raw(group));
        Ok(fs::chownat(&self.0, "", user, group, AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub(crate) fn set_times(&self, times: Times) -> Result<()> {
        Ok(fs::futimens(&self.0, &times.into())?)
    }

    /// On a link, this changes the link itself.
    pub(crate) fn set_times_of(&self, name: Name, times: Times) -> Result<()> {
        Ok(fs::utimensat(&self.0, name.as_bytes(), &times.into(), AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

/// A file system without extended attributes answers with an error, which means "none".
fn names_from(list: impl Fn(&mut [u8]) -> rustix::io::Result<usize>) -> Vec<Vec<u8>> {
    // Linux lists no more than this, and allocates as much as it is offered.
    const MAX_LIST_BYTES: usize = 64 << 10;
    let mut buffer = vec![0; 256];
    let mut length = list(&mut buffer);
    if length == Err(Errno::RANGE) {
        buffer.resize(MAX_LIST_BYTES, 0);
        length = list(&mut buffer);
    }
    let names = buffer[..length.unwrap_or(0)].split(|&byte| byte == 0);
    names.filter(|name| !name.is_empty()).map(<[u8]>::to_vec).collect()
}
