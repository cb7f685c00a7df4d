//! Snapshots in transit: tar archives and OCI images.
//!
//! Both hold a snapshot's folder as tar members: `manifest.json`, its signature,
//! `tree/`, and then the entries. A reader trusts the manifest before it writes
//! anything, and takes from the members nothing but the bytes of listed files.

mod compression;
mod intake;
mod members;
mod oci;
mod pack;
mod packer;
mod unpack;

use std::fmt;
use std::path::Path;

pub use compression::Compression;
pub use oci::Image;
pub use pack::{Pack, Packed, PackedImage};
pub use unpack::{Unpack, Unpacked};

use crate::error::{Code, Error, Result};
use crate::sign::Signature;
use crate::snapshot::Trusted;
use crate::stage::SIGNATURE;

/// The bits by which everyone may read a folder. A snapshot that lacks any of
/// them travels as its owner's alone, since groups mean nothing elsewhere.
const PUBLIC: u32 = 0o055;

fn invalid(origin: &Path, problem: impl fmt::Display) -> Error {
    Error::about(Code::InvalidArchive, origin, problem)
        .with_hint("get an undamaged copy, or make one with `stillframe pack`")
}

/// Trust by id looks at no signature, but a damaged one must not be passed on.
fn refuse_unsound(signature: Option<&[u8]>, trusted: &Trusted) -> Result<()> {
    let Trusted { manifest, summary } = trusted;
    let Some(signature) = signature.filter(|_| summary.signer.is_none()) else { return Ok(()) };
    Signature::check(signature, manifest, summary.id).map(drop).map_err(|problem| {
        Error::about(Code::BadSignature, summary.path.join(SIGNATURE), problem)
            .with_hint("the signature is damaged: get a fresh copy")
    })
}
