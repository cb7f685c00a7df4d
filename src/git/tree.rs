//! The entries of a commit, as `ls-tree` lists them.

use super::objects::{ObjectId, object_id};
use super::{Git, records, split_at_byte};
use crate::base::{RelPath, Result};
use crate::model::{Node, Placed};
use crate::sys::Kind;

/// A file, link or submodule of a commit.
pub(crate) struct Committed {
    pub(crate) path: RelPath,
    pub(crate) mode: Mode,
    /// The id of its blob, or of a submodule's commit.
    pub(crate) object: ObjectId,
}

/// All that git records of a kind and its permissions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Directory = 0o40000,
    File = 0o100644,
    Executable = 0o100755,
    Link = 0o120000,
    Submodule = 0o160000,
}

impl Mode {
    /// The mode that a commit must give this node, if [`list`] has it at all.
    pub(crate) fn of(node: &Node) -> Self {
        match node {
            Node::File(file) if file.mode & 0o100 != 0 => Self::Executable,
            Node::File(_) => Self::File,
            Node::Symlink { .. } => Self::Link,
            Node::Directory { .. } => Self::Submodule,
        }
    }

    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::File | Self::Executable => Kind::File,
            Self::Link => Kind::Symlink,
            Self::Directory | Self::Submodule => Kind::Directory,
        }
    }
}

impl Placed for Committed {
    fn path(&self) -> &RelPath {
        &self.path
    }
}

/// Lists `commit` in manifest order, without its directories.
pub(crate) fn list(git: &Git, commit: &str) -> Result<Vec<Committed>> {
    let listing = git.ask(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
    let row = |record| {
        let (mode, object, path) = parse(record)?;
        Some(Committed { path: RelPath::exact(path)?, mode, object })
    };
    let rows: Option<Vec<_>> = records(&listing).map(row).collect();
    let mut rows = rows.ok_or_else(|| git.failure("the commit has an invalid entry"))?;
    rows.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(rows)
}

/// Reads `MODE TYPE OBJECT\tPATH`.
pub(crate) fn parse(record: &[u8]) -> Option<(Mode, ObjectId, &[u8])> {
    let (head, path) = split_at_byte(record, b'\t')?;
    let mut fields = head.split(|&byte| byte == b' ');
    let mode = match fields.next()? {
        b"040000" => Mode::Directory,
        b"100644" => Mode::File,
        b"100755" => Mode::Executable,
        b"120000" => Mode::Link,
        b"160000" => Mode::Submodule,
        _ => return None,
    };
    Some((mode, object_id(fields.nth(1)?)?, path))
}
