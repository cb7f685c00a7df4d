//! OCI image layouts.
//!
//! An image has one gzip layer for each root, made from that root alone, so that
//! snapshots which share a root share its blob. The top layer holds the rest:
//! the manifest, its signature, and the directories above the roots. The image
//! of a delta has only the top layer, which is that delta.

pub(crate) mod documents;
mod listed;
mod name;
mod read;

use std::io::{self, Read, Write};

pub use name::Image;
pub(crate) use read::Layers;

use crate::base::Name;
use crate::model::{Algorithm, Digest, Hasher};

pub(crate) const MARKER: Name = Name::literal("oci-layout");
pub(crate) const INDEX: Name = Name::literal("index.json");
pub(crate) const BLOBS: [Name; 2] = [Name::literal("blobs"), Name::literal("sha256")];
/// Docker runs no image that has more.
pub(crate) const MAX_LAYERS: usize = 125;

/// Hashes and counts the bytes that pass, in either direction.
pub(crate) struct Measured<T> {
    inner: T,
    hasher: Hasher,
    size: u64,
}

impl<T> Measured<T> {
    pub(crate) fn new(inner: T) -> Self {
        Self { inner, hasher: Algorithm::Sha256.hasher(), size: 0 }
    }

    fn note(&mut self, bytes: &[u8]) -> usize {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        bytes.len()
    }

    /// The digest and size so far, after which both start again.
    pub(crate) fn take_measure(&mut self) -> (Digest, u64) {
        let hash = std::mem::replace(&mut self.hasher, Algorithm::Sha256.hasher()).finish();
        (Digest { algorithm: Algorithm::Sha256, hash }, std::mem::take(&mut self.size))
    }
}

impl<W: Write> Write for Measured<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).map(|count| self.note(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<R: Read> Read for Measured<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map(|count| self.note(&buffer[..count]))
    }
}
