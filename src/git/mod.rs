//! Running git, and one parser for each thing that it prints.

pub(crate) mod family;
pub(crate) mod index;
pub(crate) mod index_file;
mod made;
pub(crate) mod objects;
pub(crate) mod repository;
mod run;
mod stream;
pub(crate) mod tree;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use self::made::GitDir;
pub(crate) use self::run::Git;
pub(crate) use self::stream::Stream;
use crate::base::Name;

pub(crate) const DOT_GIT: Name = Name::literal(".git");

/// The records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The bytes before the first `separator`, and those after it.
pub(crate) fn split_at_byte(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|&byte| byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}
