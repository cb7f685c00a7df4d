//! The entries of a commit.

use crate::base::{RelPath, Result};
use crate::git::{Git, records};
use crate::model::{Node, Placed};
use crate::sys::Kind;

/// A file, link or submodule of a commit.
pub(super) struct Committed {
    pub(super) path: RelPath,
    pub(super) mode: Mode,
    /// The id of its blob, or of a submodule's commit.
    pub(super) object: String,
}

/// All that git records of a kind and its permissions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    File,
    Executable,
    Link,
    Submodule,
}

impl Mode {
    /// The mode that a commit must give this node, if it lists it at all.
    pub(super) fn of(node: &Node) -> Self {
        match node {
            Node::File(file) if file.mode & 0o100 != 0 => Self::Executable,
            Node::File(_) => Self::File,
            Node::Symlink { .. } => Self::Link,
            Node::Directory { .. } => Self::Submodule,
        }
    }

    pub(super) fn kind(self) -> Kind {
        match self {
            Self::File | Self::Executable => Kind::File,
            Self::Link => Kind::Symlink,
            Self::Submodule => Kind::Directory,
        }
    }
}

impl Placed for Committed {
    fn path(&self) -> &RelPath {
        &self.path
    }
}

/// Lists `commit` in manifest order.
pub(super) fn list(git: &Git, commit: &str) -> Result<Vec<Committed>> {
    let listing = git.ask(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
    let rows: Option<Vec<_>> = records(&listing).map(parse).collect();
    let mut rows = rows.ok_or_else(|| git.failure("the commit has an invalid entry"))?;
    rows.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(rows)
}

/// A record reads `MODE TYPE OBJECT\tPATH`.
fn parse(record: &[u8]) -> Option<Committed> {
    let tab = record.iter().position(|&byte| byte == b'\t')?;
    let mut words = str::from_utf8(&record[..tab]).ok()?.split(' ');
    let mode = match words.next()? {
        "100644" => Mode::File,
        "100755" => Mode::Executable,
        "120000" => Mode::Link,
        "160000" => Mode::Submodule,
        _ => return None,
    };
    let (object, path) = (words.nth(1)?.to_owned(), RelPath::exact(&record[tab + 1..])?);
    Some(Committed { path, mode, object })
}
