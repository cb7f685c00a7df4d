//! Read locks on single bytes of a directory, so that one descriptor can hold many locks.
//!
//! They belong to the open descriptor and not to the process. So closing another
//! descriptor of the directory drops none, and the process sees its own.

use std::mem;
use std::os::fd::AsRawFd;

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_UNLCK, F_WRLCK, c_int};

use super::{Dir, Result, checked};

impl Dir {
    /// Every offset is below this.
    pub(crate) const LOCKABLE_BYTES: u64 = libc::off_t::MAX as u64;

    /// Never waits, since nobody can have a write lock on a directory.
    pub(crate) fn lock_byte(&self, offset: u64) -> Result<()> {
        self.byte_lock(F_OFD_SETLK, F_RDLCK, offset).map(drop)
    }

    pub(crate) fn unlock_byte(&self, offset: u64) -> Result<()> {
        self.byte_lock(F_OFD_SETLK, F_UNLCK, offset).map(drop)
    }

    /// Whether another descriptor has locked the byte. Where there are no locks, none has.
    pub(crate) fn is_byte_locked(&self, offset: u64) -> bool {
        self.byte_lock(F_OFD_GETLK, F_WRLCK, offset).is_ok_and(|found| found != F_UNLCK)
    }

    /// Returns the kind of lock that the kernel reports.
    fn byte_lock(&self, command: c_int, kind: c_int, offset: u64) -> Result<c_int> {
        // SAFETY: all zeroes is a valid `flock`, which counts from the start of the file.
        let mut lock: libc::flock = unsafe { mem::zeroed() };
        (lock.l_type, lock.l_start, lock.l_len) = (kind as _, offset as _, 1);
        // SAFETY: both commands take a pointer to a `flock`, which outlives the call.
        checked(unsafe { libc::fcntl(self.0.as_raw_fd(), command, &raw mut lock) })?;
        Ok(lock.l_type.into())
    }
}
