//! Changes the owner of an entry that is held open, so that no name can redirect the change.

use rustix::fs::{self, AtFlags, Gid, Uid};

use super::{Dir, Result};

impl Dir {
    /// Works on any handle, and on a link's handle changes the link itself.
    pub(crate) fn set_owner(&self, user: u32, group: u32) -> Result<()> {
        let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
        Ok(fs::chownat(&self.0, "", user, group, AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Whether the entry has no other hard link.
    pub(crate) fn has_one_name(&self) -> Result<bool> {
        Ok(fs::fstat(&self.0)?.st_nlink == 1)
    }
}
