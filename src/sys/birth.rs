//! What tells a directory from a later one that was given its inode number.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::fs::{AtFlags, StatxFlags, statx};

use super::{Dir, Result, Volume};

const MAX_HANDLE_BYTES: usize = 128;

/// The kernel's `struct file_handle`, with room for the largest handle.
#[repr(C)]
struct FileHandle {
    length: u32,
    kind: i32,
    bytes: [u8; MAX_HANDLE_BYTES],
}

/// Identifies one directory across reboots and remounts. The device number is left out,
/// since it can change.
pub(crate) struct LastingId {
    number: [u8; 8],
    /// `None` if the file system keeps no birth times.
    born: Option<Vec<u8>>,
    /// Holds the inode's generation. `None` if the file system has no handles, or a
    /// seccomp filter denies the call.
    handle: Option<Vec<u8>>,
    /// An overlay without `xino` numbers its directories anew at each mount.
    has_stable_number: bool,
}

impl Dir {
    pub(crate) fn lasting_id(&self) -> Result<LastingId> {
        Ok(LastingId {
            number: self.stat()?.identity.inode.number.to_le_bytes(),
            born: birth_time(self.descriptor()),
            handle: file_handle(self.descriptor()),
            has_stable_number: self.volume()? != Volume::Overlay,
        })
    }
}

impl LastingId {
    /// The inode number, the birth time and the handle, or `None` if both of the last are missing.
    pub(crate) fn to_bytes(&self) -> Option<Vec<u8>> {
        let evidence = self.born.iter().chain(&self.handle).flatten();
        let bytes: Vec<u8> = self.number.iter().chain(evidence).copied().collect();
        (bytes.len() > self.number.len()).then_some(bytes)
    }

    /// Whether `stored` came from [`Self::to_bytes`] for this directory. Either call may
    /// have been denied then or now, so only the parts that both have are compared.
    pub(crate) fn matches(&self, stored: &[u8]) -> bool {
        let Some((number, rest)) = stored.split_first_chunk() else { return false };
        if self.has_stable_number && *number != self.number {
            return false;
        }
        let after_birth = self.born.as_ref().and_then(|born| rest.strip_prefix(&born[..]));
        match (after_birth, &self.handle) {
            (Some([]), _) | (Some(_), None) => true,
            (Some(stored), Some(handle)) => stored == handle,
            // One side has no birth time, so the handle decides.
            (None, Some(handle)) if self.born.is_some() => rest == handle,
            (None, Some(handle)) => rest.ends_with(handle),
            (None, None) => false,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn id(born: Option<u8>, handle: Option<u8>) -> LastingId {
        LastingId {
            number: [1; 8],
            born: born.map(|byte| vec![byte; 12]),
            handle: handle.map(|byte| vec![byte; 8]),
            has_stable_number: true,
        }
    }

    #[test]
    fn ids_match_if_they_share_a_part_and_differ_in_none() {
        let parts = |values: [u8; 2]| [None, Some(values[0]), Some(values[1])];
        let all = || itertools::iproduct!(parts([2, 3]), parts([4, 5]));
        for (then, now) in itertools::iproduct!(all(), all()) {
            let shared = [then.0.zip(now.0), then.1.zip(now.1)];
            let expected = shared != [None, None] && shared.iter().flatten().all(|(a, b)| a == b);
            let stored = id(then.0, then.1).to_bytes();
            let matches = stored.is_some_and(|stored| id(now.0, now.1).matches(&stored));
            assert_eq!(matches, expected, "{then:?} {now:?}");
        }
    }
}
