//! Makes a read-only directory writable for a while.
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
pub(crate) struct WritableDir<'a> {
    pub(crate) dir: &'a Dir,
    mode_to_restore: Option<u32>,
}

impl<'a> WritableDir<'a> {
    /// If the mode cannot be read or changed, the write that needs it reports the error.
    pub(crate) fn new(dir: &'a Dir) -> Self {
        let Ok(stat) = dir.stat() else { return Self { dir, mode_to_restore: None } };
        let mode = stat.identity.mode & 0o7777;
        let is_lifted = mode & 0o200 == 0 && dir.set_mode(lifted(mode)).is_ok();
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
pub(crate) fn restore_mode(dir: &Dir) {
    if let Some(mode) = dir.stat().ok().and_then(|stat| unlifted(stat.identity.mode & 0o7777)) {
        let _ = dir.set_mode(mode);
    }
}

/// `mode` with the owner's write bit, and with the note if that bit had to be added.
pub(crate) fn lifted(mode: u32) -> u32 {
    mode | if mode & (LIFTED | WORLD_WRITABLE) == 0 { LIFTED } else { 0o200 }
}

/// The mode that a directory had, if `mode` bears the note.
pub(crate) fn unlifted(mode: u32) -> Option<u32> {
    (mode & (LIFTED | WORLD_WRITABLE) == LIFTED).then_some(mode & !LIFTED)
}
