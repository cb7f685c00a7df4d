//! Makes a read-only directory of the destination writable for a while.
//!
//! A kill must not leave the mode changed for good, and nothing can be noted in
//! the directory before it is writable. So the mode itself is the note: the same
//! `chmod` sets the setuid and sticky bits, neither of which restricts the owner.

use crate::sys::Dir;

/// The owner's write bit, with the two bits that say that we added it.
const LIFTED: u32 = 0o5200;
/// People do run `chmod 7777`, so a mode with this bit is never taken for ours.
const WORLD_WRITABLE: u32 = 0o002;

/// Puts the mode back when it is dropped.
pub(super) struct WritableDir<'a> {
    pub(super) dir: &'a Dir,
    mode_to_restore: Option<u32>,
}

impl<'a> WritableDir<'a> {
    /// If the mode cannot be read or changed, the write that needs it reports the error.
    pub(super) fn new(dir: &'a Dir) -> Self {
        let Ok(stat) = dir.stat() else { return Self { dir, mode_to_restore: None } };
        let mode = stat.identity.mode & 0o7777;
        let added = if mode & (LIFTED | WORLD_WRITABLE) == 0 { LIFTED } else { 0o200 };
        let is_lifted = mode & 0o200 == 0 && dir.set_mode(mode | added).is_ok();
        Self { dir, mode_to_restore: is_lifted.then_some(mode) }
    }
}

impl Drop for WritableDir<'_> {
    fn drop(&mut self) {
        if let Some(mode) = self.mode_to_restore {
            let _ = self.dir.set_mode(mode);
        }
    }
}

/// Makes `dir` read-only again if a killed job left it writable.
pub(super) fn restore_mode(dir: &Dir) {
    let mode = dir.stat().map_or(0, |stat| stat.identity.mode & 0o7777);
    if mode & (LIFTED | WORLD_WRITABLE) == LIFTED {
        let _ = dir.set_mode(mode & !LIFTED);
    }
}
