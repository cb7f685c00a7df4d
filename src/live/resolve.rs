//! Finds where a link leads, one name at a time from the root's descriptor. The kernel is
//! never asked to follow a link, so no race can lead out of the root.
//!
//! Every link and directory on the way is part of the instant. To rename, replace or retarget
//! one of them gives it a new inode or ctime. So a [`Trail`] sums up their identities, and two
//! equal trails show that the link led to the same place for all the time between them.

use super::survey::{Refusal, codec};
use crate::base::{Name, RelPath, Timestamp};
use crate::fs::Cursor;
use crate::model::links::MAX_FOLLOWED;
use crate::sys::{self, Kind, OsError, Stat, Volume};

/// What was passed on the way to a link's target.
pub(super) struct Trail {
    identities: blake3::Hasher,
    pub(super) latest_ctime: Timestamp,
    /// A volume on the way that is not local, if there is one.
    pub(super) volume: Volume,
    /// The mode and group of each directory that had to be entered.
    pub(super) gates: Vec<(u32, u32)>,
}

/// The real path of what a link leads to, and its stat.
pub(super) type Target = (RelPath, Stat);

impl Default for Trail {
    fn default() -> Self {
        let (identities, latest_ctime, gates) = Default::default();
        Self { identities, latest_ctime, volume: Volume::Stamping, gates }
    }
}

impl Trail {
    pub(super) fn sum(&self) -> blake3::Hash {
        self.identities.finalize()
    }

    fn add(&mut self, stat: &Stat) {
        self.identities.update(&codec::encode_identity(&stat.identity));
        self.latest_ctime = self.latest_ctime.max(stat.identity.ctime);
    }

    /// Resolves `text` from the real directory `start`. The caller confirms `start` and the
    /// directories above it, so they are left out of the trail.
    ///
    /// An error that says "gone or replaced" means that the way changed as we went along it.
    pub(super) fn resolve(
        &mut self,
        cursor: &mut Cursor,
        start: &RelPath,
        text: &[u8],
    ) -> sys::Result<Result<Target, Refusal>> {
        let parts = |text: &[u8]| text.rsplit(|&byte| byte == b'/').map(Vec::from).collect();
        let mut ahead: Vec<Vec<u8>> = parts(text);
        let mut at = start.clone();
        let mut followed = 0;
        while let Some(part) = ahead.pop() {
            if part == b".." {
                let Some(parent) = at.parent() else { return Ok(Err(Refusal::LeavesRoot)) };
                at = parent;
            }
            let Some(name) = Name::new(&part) else { continue };
            let dir = cursor.enter(at.borrowed())?;
            if self.volume.is_local() {
                self.volume = dir.volume()?;
            }
            let stat = match dir.stat_child(name) {
                Err(OsError::NotFound | OsError::NameTooLong) => {
                    // With these stamps, a name that is only away for a moment is no refusal.
                    self.add(&dir.stat()?);
                    return Ok(Err(Refusal::Dangles));
                }
                stat => stat?,
            };
            let path = at.child(name);
            match stat.identity.kind() {
                Kind::Symlink => {
                    let text = dir.read_link(name)?;
                    // No descriptor ties the text to the stat, so stat again.
                    if dir.stat_child(name)?.identity != stat.identity {
                        return Err(OsError::NotFound);
                    }
                    self.add(&stat);
                    self.identities.update(&text);
                    followed += 1;
                    if text.starts_with(b"/") {
                        return Ok(Err(Refusal::LeavesRoot));
                    } else if followed > MAX_FOLLOWED {
                        return Ok(Err(Refusal::Loops));
                    }
                    ahead.append(&mut parts(&text));
                }
                Kind::Directory if start.is_within(&path) => at = path,
                Kind::Directory => {
                    // The next name is looked up in this handle, so its stat is the one to note.
                    let entered = cursor.enter(path.borrowed())?.stat()?;
                    self.add(&entered);
                    self.gates.push((entered.identity.mode, entered.group));
                    at = path;
                }
                Kind::File | Kind::Special => {
                    self.add(&stat);
                    return Ok(if ahead.is_empty() {
                        Ok((path, stat))
                    } else {
                        Err(Refusal::Dangles)
                    });
                }
            }
        }
        let stat = cursor.enter(at.borrowed())?.stat()?;
        // A directory that is taken keeps its own mode, so it is no gate.
        self.gates.pop_if(|gate| *gate == (stat.identity.mode, stat.group));
        Ok(Ok((at, stat)))
    }
}
