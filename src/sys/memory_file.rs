//! A file without a name on any disk, to hand bytes to a child process.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use rustix::fs::{MemfdFlags, memfd_create};

pub(crate) struct MemoryFile(File);

impl MemoryFile {
    pub(crate) fn new(content: &[u8]) -> io::Result<Self> {
        let mut file = File::from(memfd_create("stillframe", MemfdFlags::CLOEXEC)?);
        file.write_all(content).map(|()| Self(file))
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
