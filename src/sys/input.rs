//! Opens a file that the user named, which may be a FIFO.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags, open};
use rustix::io::Errno;

use crate::base::Control;

/// As [`File::open`], except that a signal ends the wait for a FIFO's writer.
pub(crate) fn open_path(path: &Path) -> io::Result<File> {
    loop {
        match open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::INTR) => Control::new().check().map_err(io::Error::other)?,
            opened => return Ok(opened?.into()),
        }
    }
}
