//! One row of a manifest, and sorted slices of them as trees.

use std::ops::Range;

use super::Hash;
use crate::base::{RelPath, Timestamp};

/// The mode of a directory that was supplied rather than captured.
pub(crate) const SUPPLIED_MODE: u32 = 0o755;
/// The bits by which everyone may read a folder. A snapshot that lacks any of
/// them travels as its owner's alone, since groups mean nothing elsewhere.
pub(crate) const PUBLIC: u32 = 0o055;
/// On a directory, lets only their owners remove or rename the entries in it.
pub(crate) const STICKY: u32 = 0o1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) path: RelPath,
    pub(crate) node: Node,
}

/// Modes are the source's nine permission bits, and a directory's [`STICKY`] bit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Node {
    Directory { mode: u32 },
    File(FileNode),
    Symlink { link: Box<[u8]> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileNode {
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) mtime: Option<Timestamp>,
    pub(crate) hash: Hash,
}

impl FileNode {
    /// The mtime that a copy of this file gets.
    pub(crate) fn mtime_on_disk(&self) -> Timestamp {
        self.mtime.unwrap_or(Timestamp::FIXED)
    }
}

impl Entry {
    pub(crate) fn supplied(path: RelPath) -> Self {
        Self { path, node: Node::Directory { mode: SUPPLIED_MODE } }
    }

    /// Brings several sorted runs into manifest order, which the stable sort does by merging.
    pub(crate) fn sort(entries: &mut [Self]) {
        if !entries.is_sorted_by_key(|entry| &entry.path) {
            entries.sort_by(|a, b| a.path.cmp(&b.path));
        }
    }

    pub(crate) fn is_directory(&self) -> bool {
        matches!(self.node, Node::Directory { .. })
    }

    pub(crate) fn is_sticky(&self) -> bool {
        matches!(self.node, Node::Directory { mode } if mode & STICKY != 0)
    }

    /// Whether some user could not read it in its source.
    pub(crate) fn is_private(&self) -> bool {
        match &self.node {
            Node::Directory { mode } => mode & PUBLIC != PUBLIC,
            Node::File(file) => file.mode & 0o044 != 0o044,
            Node::Symlink { .. } => false,
        }
    }

    /// The length of its path, and for a link of its text too.
    pub(crate) fn name_bytes(&self) -> usize {
        let link = if let Node::Symlink { link } = &self.node { link.len() } else { 0 };
        self.path.as_bytes().len() + link
    }

    pub(crate) fn file(&self) -> Option<&FileNode> {
        match &self.node {
            Node::File(file) => Some(file),
            _ => None,
        }
    }
}

/// How a tree on disk wears the modes in its manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Modes {
    /// Without write bits, and always readable by the owner.
    Frozen,
    /// As the source had them.
    Thawed,
}

impl Modes {
    pub(crate) fn of_file(self, mode: u32) -> u32 {
        match self {
            Self::Frozen => mode & 0o555 | 0o400,
            Self::Thawed => mode,
        }
    }

    pub(crate) fn of_directory(self, mode: u32) -> u32 {
        match self {
            Self::Frozen => mode & 0o555 | 0o500,
            Self::Thawed => mode,
        }
    }
}

/// Anything kept in a slice in manifest order, which makes that slice a tree.
pub(crate) trait Placed: Sized {
    fn path(&self) -> &RelPath;

    fn find(rows: &[Self], path: &RelPath) -> Option<usize> {
        rows.binary_search_by(|row| row.path().cmp(path)).ok()
    }

    /// The rows at `path` and below it.
    fn span(rows: &[Self], path: &RelPath) -> Range<usize> {
        let start = rows.partition_point(|row| row.path() < path);
        start..start + rows[start..].partition_point(|row| row.path().is_within(path))
    }

    /// The index after the last descendant of the row at `index`.
    fn end_of(rows: &[Self], index: usize) -> usize {
        let is_below = |row: &Self| row.path().is_within(rows[index].path());
        let rest = &rows[index + 1..];
        // Most subtrees are small, and for a file one look is enough. So the search widens.
        let mut width = 1;
        while rest.get(width - 1).is_some_and(is_below) {
            width *= 2;
        }
        let unsure = &rest[width / 2..rest.len().min(width - 1)];
        index + 1 + width / 2 + unsure.partition_point(is_below)
    }

    /// The indices of the topmost rows in `range`.
    fn children(rows: &[Self], range: Range<usize>) -> impl Iterator<Item = usize> {
        let within = move |index: usize| (index < range.end).then_some(index);
        std::iter::successors(within(range.start), move |&at| within(Self::end_of(rows, at)))
    }
}

impl Placed for Entry {
    fn path(&self) -> &RelPath {
        &self.path
    }
}
