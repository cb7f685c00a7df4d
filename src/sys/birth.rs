//! What tells a directory from a later one that was given its inode number.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::fs::{AtFlags, StatxFlags, statx};

use super::{Dir, Result};

const MAX_HANDLE_BYTES: usize = 128;

/// The kernel's `struct file_handle`, with room for the largest handle.
#[repr(C)]
struct FileHandle {
    length: u32,
    kind: i32,
    bytes: [u8; MAX_HANDLE_BYTES],
}

impl Dir {
    /// The inode number, with the birth time and the file handle, which holds the inode's
    /// generation. Returns `None` if the file system has neither. The device number is left
    /// out, since it can change with a reboot.
    pub(crate) fn lasting_id(&self) -> Result<Option<Vec<u8>>> {
        let fd = self.descriptor();
        let (born, handle) = (birth_time(fd), file_handle(fd));
        if born.is_none() && handle.is_none() {
            return Ok(None);
        }
        let number = rustix::fs::fstat(fd)?.st_ino.to_le_bytes().to_vec();
        Ok(Some([number, born.unwrap_or_default(), handle.unwrap_or_default()].concat()))
    }
}

fn birth_time(fd: BorrowedFd) -> Option<Vec<u8>> {
    let found = statx(fd, "", AtFlags::EMPTY_PATH, StatxFlags::BTIME).ok()?;
    let time = found.stx_btime;
    let is_known = found.stx_mask & StatxFlags::BTIME.bits() != 0 && time.tv_sec != 0;
    is_known.then(|| [&time.tv_sec.to_le_bytes()[..], &time.tv_nsec.to_le_bytes()].concat())
}

fn file_handle(fd: BorrowedFd) -> Option<Vec<u8>> {
    let mut handle =
        FileHandle { length: MAX_HANDLE_BYTES as u32, kind: 0, bytes: [0; MAX_HANDLE_BYTES] };
    let mut mount: libc::c_int = 0;
    // SAFETY: the pointers outlive the call, and `length` says how much room there is.
    let status = unsafe {
        libc::syscall(
            libc::SYS_name_to_handle_at,
            fd.as_raw_fd(),
            c"".as_ptr(),
            &raw mut handle,
            &raw mut mount,
            libc::AT_EMPTY_PATH,
        )
    };
    handle.bytes.get(..handle.length as usize).filter(|_| status == 0).map(<[u8]>::to_vec)
}
