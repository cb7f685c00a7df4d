//! Gives what was delivered to another user, while it still has its hidden name.

use std::path::Path;
use std::str::FromStr;

use crate::base::{Code, Error, RelPath, Result};
use crate::fs::{Cursor, Tree};
use crate::model::Entry;
use crate::snapshot::kind_of;
use crate::sys::{self, Dir, Kind, OsError};

/// A user and a group, by number. Parses from `UID:GID`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub(crate) user: u32,
    pub(crate) group: u32,
}

impl Owner {
    /// Refuses `u32::MAX`, which to the kernel means "leave it as it is".
    pub fn new(user: u32, group: u32) -> Result<Self> {
        match [user, group].contains(&u32::MAX) {
            true => Err(Error::new(Code::Usage, format!("{} is no user or group", u32::MAX))),
            false => Ok(Self { user, group }),
        }
    }

    /// `entries` have just been written to `tree`. Each directory comes after all that is
    /// in it, so that the new owner cannot change what we have yet to reach.
    pub(super) fn give_entries(self, entries: &[Entry], tree: &Tree) -> Result<()> {
        let mut cursor = Cursor::new(tree.dir);
        for Entry { path, node } in entries.iter().rev() {
            tree.control.check()?;
            self.give_entry(&mut cursor, &tree.placed(path), kind_of(node))
                .map_err(|cause| failure(&tree.shown.join(path), cause))?;
        }
        Ok(())
    }

    fn give_entry(self, cursor: &mut Cursor, path: &RelPath, kind: Kind) -> sys::Result<()> {
        let (dir, name) = cursor.parent_of(path)?;
        let entry = dir.open_mount_point(name)?;
        // Whoever can write in the destination could have put something else at this name.
        let stat = entry.stat()?;
        let is_ours = stat.identity.kind() == kind
            && stat.owner == sys::process::user()
            && (kind == Kind::Directory || stat.links == 1);
        if is_ours { entry.set_owner(self.user, self.group) } else { Err(OsError::WrongKind) }
    }

    /// `shown` is the path of `entry`.
    pub(crate) fn give(self, entry: &Dir, shown: &Path) -> Result<()> {
        entry.set_owner(self.user, self.group).map_err(|cause| failure(shown, cause))
    }
}

fn failure(path: &Path, cause: OsError) -> Error {
    let error = Error::io("set the owner of", path, cause);
    match cause {
        OsError::NotPermitted => error.with_hint("only root can give files away; or use --tar"),
        _ => error,
    }
}

impl FromStr for Owner {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split_once(':').map(|(user, group)| (user.parse(), group.parse()));
        match numbers {
            Some((Ok(user), Ok(group))) => Self::new(user, group),
            _ => Err(Error::about(Code::Usage, text, "is not UID:GID, as in 1000:1000")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn what_was_put_in_the_place_of_our_file_is_not_given_away() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        ["ours", "outside"].into_iter().for_each(|name| fs::write(at(name), "").unwrap());
        fs::hard_link(at("outside"), at("hard")).unwrap();
        std::os::unix::fs::symlink("ours", at("soft")).unwrap();
        let dir = Dir::open(folder.path()).unwrap();
        let sys::Stat { owner: user, group, .. } = dir.stat().unwrap();
        let give = |name: &str| {
            let path = RelPath::exact(name.as_bytes()).unwrap();
            Owner { user, group }.give_entry(&mut Cursor::new(&dir), &path, Kind::File)
        };
        let refused = Err(OsError::WrongKind);
        assert_eq!(["ours", "hard", "soft"].map(give), [Ok(()), refused, refused]);
    }
}
