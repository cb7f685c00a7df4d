//! OCI image layouts.
//!
//! An image has one gzip layer for each root, made from that root alone, so that
//! snapshots which share a root share its blob. The top layer holds the rest:
//! the manifest, its signature, and the directories above the roots.

pub(crate) mod documents;
mod read;

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) use read::Layers;

use crate::base::{Code, Error, Name, Result};
use crate::model::{Algorithm, Digest, Hasher};

pub(crate) const MARKER: Name = Name::literal("oci-layout");
pub(crate) const INDEX: Name = Name::literal("index.json");
pub(crate) const BLOBS: [Name; 2] = [Name::literal("blobs"), Name::literal("sha256")];
const DEFAULT_TAG: &str = "latest";

/// Names an image: the folder of an OCI layout, and perhaps a tag in it.
///
/// Without a tag, packing writes `latest`, and unpacking takes the layout's only
/// image, or else `latest`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    layout: PathBuf,
    tag: Option<String>,
}

impl Image {
    /// The tag must be one that a registry would take.
    pub fn new(layout: impl Into<PathBuf>, tag: Option<&str>) -> Result<Self> {
        let is_tag = |tag: &str| {
            (1..=128).contains(&tag.len())
                && !tag.starts_with(['.', '-'])
                && tag.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };
        if let Some(tag) = tag.filter(|tag| !is_tag(tag)) {
            return Err(Error::about(Code::Usage, tag, "is not a tag").with_hint(
                "use up to 128 letters, digits and _.-, and start with neither . nor -",
            ));
        }
        Ok(Self { layout: layout.into(), tag: tag.map(str::to_owned) })
    }

    /// Reads `DIR[:TAG]`. A colon that a slash follows belongs to DIR.
    pub fn parse(text: impl AsRef<OsStr>) -> Result<Self> {
        let bytes = text.as_ref().as_bytes();
        match bytes.iter().rposition(|byte| b":/".contains(byte)) {
            Some(colon) if bytes[colon] == b':' => {
                let tag = String::from_utf8_lossy(&bytes[colon + 1..]);
                Self::new(OsStr::from_bytes(&bytes[..colon]), Some(&tag))
            }
            _ => Self::new(text.as_ref(), None),
        }
    }

    pub(crate) fn layout(&self) -> &Path {
        &self.layout
    }

    pub(crate) fn tag_or_default(&self) -> &str {
        self.tag.as_deref().unwrap_or(DEFAULT_TAG)
    }
}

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
