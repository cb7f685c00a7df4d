//! Unix sockets: their files, their peers, and descriptors that travel on them.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use super::procfs::Pid;
use super::{Dir, checked};
use crate::base::Name;

/// Room for the three standard streams.
const SPACE: usize = rustix::cmsg_space!(ScmRights(3));

/// A socket's path may have only 107 bytes, so these go through the directory's descriptor.
impl Dir {
    pub(crate) fn listen_at(&self, name: Name) -> io::Result<UnixListener> {
        UnixListener::bind(Path::new(&self.magic_link()).join(name))
    }

    /// Gives `ConnectionRefused` if the file is there, but nobody listens.
    pub(crate) fn connect_to(&self, name: Name) -> io::Result<UnixStream> {
        UnixStream::connect(Path::new(&self.magic_link()).join(name))
    }
}

/// Returns how many of the bytes were sent. It does not allocate, so it may follow a fork.
pub(crate) fn send(socket: impl AsFd, bytes: &[u8], passed: &[BorrowedFd]) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !passed.is_empty() && !control.push(SendAncillaryMessage::ScmRights(passed)) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let bytes = [IoSlice::new(bytes)];
    Ok(retry_on_intr(|| sendmsg(&socket, &bytes, &mut control, SendFlags::NOSIGNAL))?)
}

/// Returns how many bytes came, and the descriptors that came with them.
pub(crate) fn receive(socket: impl AsFd, bytes: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut bytes = [IoSliceMut::new(bytes)];
    let flags = RecvFlags::CMSG_CLOEXEC;
    let count = retry_on_intr(|| recvmsg(&socket, &mut bytes, &mut control, flags))?.bytes;
    let mut passed = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            passed.extend(descriptors);
        }
    }
    Ok((count, passed))
}

/// The user and the process at the other end. The pid is 0 if it is outside our pid namespace.
pub(crate) fn peer(socket: &UnixStream) -> io::Result<(u32, Pid)> {
    let mut found = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    // SAFETY: the pointers are to a whole `ucred` and its length, and outlive the call.
    checked(unsafe {
        let found = (&raw mut found).cast();
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            found,
            &mut length,
        )
    })?;
    Ok((found.uid, found.pid as Pid))
}
