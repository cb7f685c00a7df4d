//! Input whose reads end when the job is cancelled.

use std::io::{self, Read};
use std::path::Path;

use super::{Control, Error};

/// Without this, `read_exact` and decoders would read again after a signal.
///
/// Each failure is an [`Error`] inside an [`io::Error`], so that whoever reads
/// through a decoder can tell a failure of the input from one of the decoder.
pub(crate) struct Cancellable<'a, R> {
    pub(crate) input: R,
    pub(crate) origin: &'a Path,
    pub(crate) control: &'a Control,
}

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.control.check().map_err(io::Error::other)?;
            match self.input.read(buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(io::Error::other(read_failure(self.origin, cause))),
                count => return count,
            }
        }
    }
}

/// The [`Error`] inside `cause`, or else a new one that names `origin`.
pub(crate) fn read_failure(origin: &Path, cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| Error::input("read", origin, cause))
}
