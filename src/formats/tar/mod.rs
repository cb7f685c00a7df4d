//! Snapshots in transit: tar archives and OCI images.
//!
//! Both hold a snapshot's folder as tar members: `manifest.json`, its signature,
//! `tree/`, and then the entries. A reader trusts the manifest before it writes
//! anything, and takes from the members nothing but the bytes of listed files.

mod compression;
mod contents;
mod frames;
mod read;
mod write;

use std::fmt;
use std::path::Path;

pub use compression::Compression;
pub(crate) use compression::is_archive;
pub(crate) use read::{Member, Members};
pub(crate) use write::TarWriter;

use crate::base::{Code, Error};

pub(crate) fn invalid(origin: &Path, problem: impl fmt::Display) -> Error {
    Error::about(Code::InvalidArchive, origin, problem)
        .with_hint("get an undamaged copy, or make one with `stillframe pack`")
}
