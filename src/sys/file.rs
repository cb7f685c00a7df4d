//! An open regular file.

use std::io;
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd};

use rustix::fs::{self, Mode};
use rustix::io::{Errno, retry_on_intr};
use rustix::ioctl::{Opcode, Updater, ioctl, opcode};

use super::{OsError, Result, Stat, Times, Volume, checked};

/// The same on every Linux architecture, and missing from the libc crate.
const F_SETSIG: libc::c_int = 10;

#[derive(Debug)]
pub(crate) struct File(pub(super) OwnedFd);

/// What a read lease tells of a file's writers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Probe {
    NoWriter,
    Writer,
    /// Leases are for the owner or `CAP_LEASE`, and some kernels have none.
    Unknown,
}

pub(crate) struct Lease<'a>(&'a File);

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // If this fails, closing the file drops the lease.
        let _ = self.0.fcntl(libc::F_SETLEASE, libc::F_UNLCK);
    }
}

impl File {
    pub(crate) fn stat(&self) -> Result<Stat> {
        Ok(fs::fstat(&self.0).map(Stat::from)?)
    }

    pub(crate) fn volume(&self) -> Result<Volume> {
        Volume::of(self.0.as_fd())
    }

    /// Takes a read lease and drops it at once.
    pub(crate) fn probe(&self) -> Probe {
        match self.lease() {
            Ok(_) => Probe::NoWriter,
            Err(OsError::WouldBlock) => Probe::Writer,
            Err(_) => Probe::Unknown,
        }
    }

    /// Takes a read lease. The kernel refuses one while anyone has the file open or mapped
    /// for writing, and makes whoever opens it for writing wait until the lease is dropped.
    pub(crate) fn lease(&self) -> Result<Lease<'_>> {
        // If a writer opens the file during the lease, the kernel sends us SIGIO, which
        // kills. SIGURG is ignored by default. Each unlock resets this choice.
        self.fcntl(F_SETSIG, libc::SIGURG).map_err(|_| OsError::NoLocks)?;
        self.fcntl(libc::F_SETLEASE, libc::F_RDLCK).map(|()| Lease(self))
    }

    fn fcntl(&self, command: libc::c_int, argument: libc::c_int) -> Result<()> {
        // SAFETY: the descriptor is open, and our commands take an integer.
        Ok(checked(unsafe { libc::fcntl(self.0.as_raw_fd(), command, argument) })?)
    }

    /// Writes the file's dirty pages to disk, and so makes them read-only in every mapping.
    ///
    /// This asks for the file's extents with `FIEMAP_FLAG_SYNC`. Unlike the sync calls,
    /// that reaches the real file under any overlay, and fails where it does nothing.
    pub(crate) fn write_back(&self) -> Result<()> {
        /// `struct fiemap`, with room for no extents.
        #[repr(C)]
        struct Request {
            start: u64,
            length: u64,
            flags: u32,
            mapped_extents: u32,
            extent_count: u32,
            reserved: u32,
        }
        const FS_IOC_FIEMAP: Opcode = opcode::read_write::<Request>(b'f', 11);
        const FIEMAP_FLAG_SYNC: u32 = 1;

        // The whole file is written back, however short the range.
        let mut request = Request {
            start: 0,
            length: 1,
            flags: FIEMAP_FLAG_SYNC,
            mapped_extents: 0,
            extent_count: 0,
            reserved: 0,
        };
        // SAFETY: the opcode takes a `struct fiemap`, and with a count of 0 the kernel
        // writes nothing past its end.
        Ok(unsafe { ioctl(&self.0, Updater::<FS_IOC_FIEMAP, _>::new(&mut request)) }?)
    }

    pub(crate) fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        Ok(retry_on_intr(|| rustix::io::pread(&self.0, &mut *buffer, offset))?)
    }

    /// Reads until `buffer` is full or the file ends, and gives the count.
    pub(crate) fn fill_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }

    /// Sets blocks aside for `size` bytes. Only a hint: the writes report errors.
    pub(crate) fn reserve(&self, size: u64) {
        let _ = fs::fallocate(&self.0, fs::FallocateFlags::KEEP_SIZE, 0, size);
    }

    pub(crate) fn write_all_at(&self, mut bytes: &[u8], mut offset: u64) -> Result<()> {
        while !bytes.is_empty() {
            match retry_on_intr(|| rustix::io::pwrite(&self.0, bytes, offset))? {
                0 => return Err(Errno::IO.into()),
                written => (bytes, offset) = (&bytes[written..], offset + written as u64),
            }
        }
        Ok(())
    }

    /// Makes this file a reflink of `source`.
    pub(crate) fn clone_from(&self, source: &Self) -> Result<()> {
        Ok(fs::ioctl_ficlone(&self.0, &source.0)?)
    }

    pub(crate) fn set_len(&self, size: u64) -> Result<()> {
        Ok(retry_on_intr(|| fs::ftruncate(&self.0, size))?)
    }

    pub(crate) fn set_mode(&self, mode: u32) -> Result<()> {
        Ok(fs::fchmod(&self.0, Mode::from_raw_mode(mode))?)
    }

    pub(crate) fn set_times(&self, times: Times) -> Result<()> {
        Ok(fs::futimens(&self.0, &times.into())?)
    }

    /// Asks the disk to start on the dirty pages. Only a hint: the sync reports errors.
    pub(crate) fn start_writeback(&self) {
        // SAFETY: the descriptor is open, and the call takes no pointers.
        unsafe { libc::sync_file_range(self.0.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }

    pub(crate) fn sync(&self) -> Result<()> {
        Ok(fs::fsync(&self.0)?)
    }

    /// Unlike a drop, reports the failed writes that NFS and FUSE hold back until now.
    pub(crate) fn close(self) -> Result<()> {
        // SAFETY: we own the descriptor, and give it up here.
        match checked(unsafe { libc::close(self.0.into_raw_fd()) }) {
            Err(Errno::INTR) => Ok(()),
            closed => Ok(closed?),
        }
    }

    /// The whole of a small file; `TooLarge` past `limit` bytes, and `WrongKind` for
    /// anything that is not a regular file.
    pub(crate) fn read_whole(&self, limit: u64) -> Result<Vec<u8>> {
        let identity = self.stat()?.identity;
        if identity.kind() != super::Kind::File {
            return Err(OsError::WrongKind);
        } else if identity.size > limit {
            return Err(OsError::TooLarge);
        }
        let mut bytes = super::with_huge_pages(vec![0; identity.size as usize]);
        let length = self.fill_at(&mut bytes, 0)?;
        bytes.truncate(length);
        Ok(bytes)
    }
}

impl io::Read for &File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, buffer)?)
    }
}

impl io::Write for &File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(&self.0, bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
