//! Makes a read-only directory writable for a while.
//!
//! A kill must not leave the mode changed for good, and nothing can be noted in
//! the directory before it is writable. So the mode itself is the note: the same
//! `chmod` sets the setuid and sticky bits, neither of which restricts the owner.

use crate::model::STICKY;

/// The owner's write bit, with the two bits that say that we added it.
const LIFTED: u32 = 0o5200;
/// People do run `chmod 7777`, so a mode with this bit is never taken for ours.
const WORLD_WRITABLE: u32 = 0o002;

/// The bits of a directory's `mode` that a manifest lists. Our note's sticky bit is not one.
pub(crate) fn listed_directory_mode(mode: u32) -> u32 {
    mode & 0o777 | unlifted(mode).unwrap_or(mode) & STICKY
}

/// `mode` with the owner's write bit, and with the note if that bit had to be added.
pub(crate) fn lifted(mode: u32) -> u32 {
    mode | if mode & (LIFTED | WORLD_WRITABLE) == 0 { LIFTED } else { 0o200 }
}

/// The mode that a directory had, if `mode` bears the note.
pub(crate) fn unlifted(mode: u32) -> Option<u32> {
    (mode & (LIFTED | WORLD_WRITABLE) == LIFTED).then_some(mode & !LIFTED)
}
