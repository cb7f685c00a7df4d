//! The roots of a manifest: the subtrees that a run gets, and how it gets each.
//!
//! Roots may nest. An entry belongs to the innermost root that holds its path.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Digest, Node, Placed};
use crate::base::RelPath;

/// The order of these fields is the order of the canonical bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Root {
    pub(crate) source: RelPath,
    pub(crate) target: RelPath,
    pub(crate) role: Role,
    /// Covers this root's own entries, without the roots nested in it.
    pub(crate) digest: Digest,
    /// Relative to the target.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) scratch: Vec<RelPath>,
}

impl Root {
    /// The scratch directories, relative to the top of the tree.
    pub(crate) fn scratch_paths(&self) -> impl Iterator<Item = RelPath> {
        self.scratch.iter().map(|path| self.target.join(path.borrowed()))
    }
}

impl Placed for Root {
    fn path(&self) -> &RelPath {
        &self.target
    }
}

/// How a run gets a root. Format 1 has only `Copy` and `Mount`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// It replaces whatever is at its target.
    Copy,
    /// It is bound read-only.
    Mount,
    /// The tree of the manifest's commit, delivered as a copy at `.`.
    Checkout,
    /// A `.git` that was made for the snapshot, delivered as a copy. Its bytes
    /// depend on git's version, so the whole-tree digest leaves it out.
    Git,
    /// A directory that is delivered file by file, so that its neighbours stay.
    Merge,
}

impl Role {
    /// Whether the files come from a commit. Such files record no mtime, and get
    /// the time of delivery.
    pub(crate) fn is_from_commit(self) -> bool {
        matches!(self, Self::Checkout | Self::Git)
    }
}

/// How a workspace has a snapshot's mounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MountMode {
    /// It has empty mount points, over which the snapshot's files are bound read-only.
    // The aliases are the words of the first workspace records.
    #[serde(alias = "upper_layers")]
    ReadOnly,
    /// It is the upper layer of an overlay, and so holds only what commands have changed
    /// in the mounts. A mount that is a single file is copied.
    Overlay,
    /// It has whole copies.
    #[serde(alias = "copies")]
    Copy,
}

impl MountMode {
    /// Whether the workspace has its own copy of the mount whose top entry is `node`.
    pub(crate) fn copies(self, node: &Node) -> bool {
        match self {
            Self::ReadOnly => false,
            Self::Overlay => !matches!(node, Node::Directory { .. }),
            Self::Copy => true,
        }
    }
}

/// Two roots that cannot be in one tree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Overlap<'a> {
    /// The position of the inner root in the list that was checked.
    pub(crate) index: usize,
    pub(crate) inner: &'a RelPath,
    outer: &'a RelPath,
    outer_role: Role,
}

impl<'a> Overlap<'a> {
    /// Finds the first two roots, in the order of their targets, that have the
    /// same target or of which one lies in a mount or a made `.git`.
    pub(crate) fn find(roots: impl Iterator<Item = (&'a RelPath, Role)> + Clone) -> Option<Self> {
        // A root that holds any other also holds the next one, so neighbours suffice.
        let mut neighbours = roots.clone().zip(roots.enumerate().skip(1));
        neighbours.find_map(|((outer, outer_role), (index, (inner, _)))| {
            let is_closed = matches!(outer_role, Role::Mount | Role::Git);
            let clashes = inner == outer || (is_closed && inner.is_within(outer));
            clashes.then_some(Self { index, inner, outer, outer_role })
        })
    }

    pub(crate) fn hint(&self) -> &'static str {
        match self.outer_role {
            _ if self.inner == self.outer => "name each target once",
            Role::Mount => "name only the mount, or copy it: a root may lie inside a copy",
            _ => "leave that path out",
        }
    }
}

/// What is wrong with the inner root, to follow its name.
impl fmt::Display for Overlap<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let outer = self.outer;
        match self.outer_role {
            _ if self.inner == outer => write!(f, "overlaps {outer}, the target of another root"),
            Role::Mount => write!(f, "overlaps {outer}, which is a mount"),
            _ => write!(f, "overlaps {outer}, which is made for the snapshot"),
        }
    }
}
