//! Why a system call failed. Error numbers are given their meaning here, since
//! one number can mean several things, and no other layer sees them.

use std::io;

use rustix::io::Errno;

pub(crate) type Result<T> = std::result::Result<T, OsError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OsError {
    NotFound,
    AlreadyExists,
    NotADirectory,
    IsADirectory,
    /// The name is a link, and links are not followed.
    IsALink,
    /// The entry is not of the kind that the call needs, such as a regular file.
    WrongKind,
    /// The entry's mode does not allow it.
    Denied,
    /// Only the owner or root may do it.
    NotPermitted,
    /// Something is mounted there.
    Busy,
    /// Another process holds a lease on the file.
    WouldBlock,
    /// A rename or link would cross file systems, or layers of an overlay.
    CrossDevice,
    NameTooLong,
    TooLarge,
    /// The file system has no locks, or the directory is not ours to read.
    NoLocks,
    Other(Errno),
}

const NAMED: [(Errno, OsError); 12] = [
    (Errno::NOENT, OsError::NotFound),
    (Errno::EXIST, OsError::AlreadyExists),
    (Errno::NOTDIR, OsError::NotADirectory),
    (Errno::ISDIR, OsError::IsADirectory),
    (Errno::LOOP, OsError::IsALink),
    (Errno::ACCESS, OsError::Denied),
    (Errno::PERM, OsError::NotPermitted),
    (Errno::BUSY, OsError::Busy),
    (Errno::AGAIN, OsError::WouldBlock),
    (Errno::XDEV, OsError::CrossDevice),
    (Errno::NAMETOOLONG, OsError::NameTooLong),
    (Errno::FBIG, OsError::TooLarge),
];

impl OsError {
    /// Whether a directory could not be removed because something is in it.
    pub(crate) fn is_not_empty(self) -> bool {
        matches!(self, Self::AlreadyExists | Self::Other(Errno::NOTEMPTY))
    }

    /// Whether something else is at the name now, or nothing is.
    pub(crate) fn is_gone_or_replaced(self) -> bool {
        use OsError::*;
        matches!(self, NotFound | NotADirectory | IsALink | WrongKind | Other(Errno::STALE))
    }
}

impl From<Errno> for OsError {
    fn from(errno: Errno) -> Self {
        NAMED.iter().find(|(number, _)| *number == errno).map_or(Self::Other(errno), |row| row.1)
    }
}

impl From<OsError> for io::Error {
    fn from(error: OsError) -> Self {
        let errno = match error {
            OsError::Other(errno) => errno,
            OsError::NoLocks => Errno::NOLCK,
            _ => match NAMED.iter().find(|(_, named)| *named == error) {
                Some((errno, _)) => *errno,
                None => {
                    return Self::new(io::ErrorKind::InvalidInput, "it is another kind of file");
                }
            },
        };
        errno.into()
    }
}

/// The outcome of a libc call that returns -1 on failure.
pub(super) fn checked(status: libc::c_int) -> rustix::io::Result<()> {
    match status {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        _ => Ok(()),
    }
}
