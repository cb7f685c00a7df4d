//! A file without a name on any disk, to hand bytes to a child process.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

/// A program that writes more complaints than this gets errors from its writes.
const COMPLAINT_ROOM: u64 = 16 << 20;
const MAX_COMPLAINT_BYTES: u64 = 64 << 10;

pub(crate) struct MemoryFile(File);

impl MemoryFile {
    pub(crate) fn new(content: &[u8]) -> io::Result<Self> {
        let mut file = File::from(memfd_create("stillframe", MemfdFlags::CLOEXEC)?);
        file.write_all(content).map(|()| Self(file))
    }

    /// A file for a program's stderr. It cannot grow, since it takes memory.
    pub(crate) fn for_complaints() -> io::Result<Self> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(memfd_create("stillframe", flags)?);
        // The room is a hole. Under a low `ulimit -f`, that limit bounds the file instead.
        if file.set_len(COMPLAINT_ROOM).is_ok() {
            fcntl_add_seals(&file, SealFlags::GROW)?;
        }
        Ok(Self(file))
    }

    /// The start of what a program that has ended wrote to [`Self::for_complaints`].
    pub(crate) fn complaints(&self) -> io::Result<Vec<u8>> {
        let written = (&self.0).stream_position()?;
        let mut bytes = Vec::new();
        self.rewound()?.take(written.min(MAX_COMPLAINT_BYTES)).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// A path by which our children can open it.
    pub(crate) fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()).into()
    }

    /// A second handle, with the shared position set to the start.
    pub(crate) fn rewound(&self) -> io::Result<File> {
        (&self.0).rewind()?;
        self.0.try_clone()
    }
}

impl Write for MemoryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
