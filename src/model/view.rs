//! A manifest's entries and roots, as callers of the library see them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{Digest, Entry, Manifest, Node, Role, Root};
use crate::base::RelPath;

/// One file, directory or link of a [`Manifest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ManifestEntry<'a>(&'a Entry);

/// One subtree of a [`Manifest`], which a run gets as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ManifestRoot<'a>(&'a Root);

/// What an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EntryKind {
    /// A directory.
    Directory,
    /// A regular file.
    File,
    /// A symbolic link.
    Symlink,
}

impl Manifest {
    /// Every entry, depth first, with siblings in byte order. The tree's top has none.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = ManifestEntry<'_>> {
        self.entries.iter().map(ManifestEntry)
    }

    /// The entry at `path`, which is relative to the tree's top.
    pub fn get(&self, path: impl AsRef<Path>) -> Option<ManifestEntry<'_>> {
        self.entry(&RelPath::parse(path.as_ref()).ok()?).map(ManifestEntry)
    }

    /// Every root, in the order of their targets. An entry belongs to the innermost
    /// root that holds its path.
    pub fn roots(&self) -> impl ExactSizeIterator<Item = ManifestRoot<'_>> {
        self.roots.iter().map(ManifestRoot)
    }
}

impl<'a> ManifestEntry<'a> {
    /// Where it is, relative to the tree's top.
    pub fn path(self) -> &'a Path {
        self.0.path.as_ref()
    }

    /// What it is.
    pub fn kind(self) -> EntryKind {
        match self.0.node {
            Node::Directory { .. } => EntryKind::Directory,
            Node::File(_) => EntryKind::File,
            Node::Symlink { .. } => EntryKind::Symlink,
        }
    }

    /// The nine permission bits that the source had, and a directory's sticky bit.
    /// A link has none.
    pub fn mode(self) -> Option<u32> {
        match self.0.node {
            Node::Directory { mode } => Some(mode),
            _ => self.0.file().map(|file| file.mode),
        }
    }

    /// A file's size in bytes.
    pub fn size(self) -> Option<u64> {
        self.0.file().map(|file| file.size)
    }

    /// A file's mtime, if one was recorded.
    pub fn mtime(self) -> Option<SystemTime> {
        let time = self.0.file()?.mtime?;
        let seconds = Duration::from_secs(time.seconds.unsigned_abs());
        let whole = match time.seconds {
            0.. => SystemTime::UNIX_EPOCH.checked_add(seconds),
            _ => SystemTime::UNIX_EPOCH.checked_sub(seconds),
        };
        whole?.checked_add(Duration::from_nanos(time.nanos.into()))
    }

    /// The hash of a file's content in hex, as `sha256sum` or `b3sum` prints it. The
    /// manifest's [`Digest::algorithm`] says which.
    pub fn hash(self) -> Option<String> {
        self.0.file().map(|file| file.hash.to_hex())
    }

    /// A link's text.
    pub fn link(self) -> Option<&'a Path> {
        let Node::Symlink { link } = &self.0.node else { return None };
        Some(Path::new(OsStr::from_bytes(link)))
    }
}

impl<'a> ManifestRoot<'a> {
    /// Where it was taken from, relative to the source's root.
    pub fn source(self) -> &'a Path {
        self.0.source.as_ref()
    }

    /// Where it is in the tree and in a workspace. The top is `.`.
    pub fn target(self) -> &'a Path {
        self.0.target.as_ref()
    }

    /// How a run gets it.
    pub fn role(self) -> Role {
        self.0.role
    }

    /// The digest of its own entries, without the roots nested in it.
    pub fn digest(self) -> Digest {
        self.0.digest
    }

    /// The directories of a mount that a run may write, relative to the target.
    pub fn scratch(self) -> impl ExactSizeIterator<Item = &'a Path> {
        self.0.scratch.iter().map(AsRef::as_ref)
    }
}
