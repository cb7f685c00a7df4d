//! Pipes that carry a stream on, without taking more of it than their reader does.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;

use rustix::net::{RecvFlags, recv};
use rustix::pipe::{SpliceFlags, fcntl_getpipe_size, fcntl_setpipe_size, tee};

/// A pipe that has room for only one piece is ready to write only when it is empty.
pub(crate) const PIECE_BYTES: usize = 4096;

pub(crate) fn hold_one_piece(pipe: &File) -> io::Result<()> {
    Ok(fcntl_setpipe_size(pipe, PIECE_BYTES).map(drop)?)
}

/// The most that can be waiting in a pipe. A terminal holds less than a usual pipe.
pub(crate) fn capacity(pipe: &File) -> usize {
    fcntl_getpipe_size(pipe).unwrap_or(1 << 16)
}

/// Copies the start of what waits in a pipe or a socket to the empty pipe `into`, and
/// leaves it waiting. Returns its length, which is 0 at the end of the stream.
pub(crate) fn offer_piece(source: &File, mut into: &File) -> io::Result<usize> {
    if source.metadata()?.file_type().is_fifo() {
        return Ok(tee(source, into, PIECE_BYTES, SpliceFlags::NONBLOCK)?);
    }
    let mut piece = [0; PIECE_BYTES];
    let (length, _) = recv(source, &mut piece, RecvFlags::PEEK | RecvFlags::DONTWAIT)?;
    into.write_all(&piece[..length]).map(|()| length)
}

pub(crate) fn waiting_bytes(stream: &File) -> io::Result<usize> {
    Ok(rustix::io::ioctl_fionread(stream)? as usize)
}
