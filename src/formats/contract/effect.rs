//! What a command did to one path, and how two lists of that differ.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;

use itertools::EitherOrBoth::{self, Both, Left, Right};
use itertools::merge_join_by;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::base::{RelPath, json, text};
use crate::model::{Change, Difference, Entry, Node, differing_fields};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Created,
    Modified,
    Deleted,
    /// Created under a name that is known only by its pattern.
    Leftover,
}

impl Action {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
            Self::Leftover => "leftover",
        }
    }
}

/// One row of a contract: what happened to a path, and what it then held.
///
/// Displays as `created file 0644 5 B 2cf24dba5fb0`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    pub(crate) action: Action,
    /// For a deletion, as it was before.
    pub(crate) entry: Entry,
    /// How many leftovers are alike. Otherwise 1.
    pub(crate) count: u64,
}

/// A row that a contract has and a run has not, or the reverse, or that differs.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Breach {
    /// The path or leftover pattern, and how the run's row differs from the contract's.
    #[serde(flatten)]
    pub difference: Difference,
    /// The contract's row.
    pub expected: Option<Effect>,
    /// The run's row.
    pub found: Option<Effect>,
}

impl Effect {
    pub(crate) fn new(action: Action, entry: Entry) -> Self {
        Self { action, entry, count: 1 }
    }

    /// Rows that share a place are compared with each other.
    fn place(&self) -> (&RelPath, bool) {
        (&self.entry.path, self.action == Action::Leftover)
    }

    /// The order of a contract's rows, in which no two are equal.
    pub(crate) fn order(&self, other: &Self) -> Ordering {
        fn content(node: &Node) -> (u8, &[u8], u64, u32) {
            match node {
                Node::Directory { mode } => (0, &[], 0, *mode),
                Node::File(file) => (1, &file.hash.0, file.size, file.mode),
                Node::Symlink { link } => (2, link, 0, 0),
            }
        }
        self.place().cmp(&other.place()).then_with(|| match self.action {
            Action::Leftover => content(&self.entry.node).cmp(&content(&other.entry.node)),
            _ => Ordering::Equal,
        })
    }
}

/// Both lists are in [`Effect::order`]. The result is in path order.
pub(crate) fn breaches(expected: &[Effect], found: &[Effect]) -> Vec<Breach> {
    let mut paired = Vec::new();
    let mut missing = Vec::new();
    let mut surplus = Vec::new();
    for pair in merge_join_by(expected, found, |a, b| a.order(b)) {
        match pair {
            Both(expected, found) if expected == found => {}
            Left(expected) => missing.push(expected),
            Right(found) => surplus.push(found),
            both => paired.push(both),
        }
    }
    // A leftover with other content is one difference, not two.
    paired.extend(merge_join_by(missing, surplus, |a, b| a.place().cmp(&b.place())));
    let mut breaches: Vec<_> = paired.into_iter().map(Breach::new).collect();
    breaches.sort_by(|a, b| a.difference.path.cmp(&b.difference.path));
    breaches
}

impl Breach {
    fn new(pair: EitherOrBoth<&Effect, &Effect>) -> Self {
        let (difference, expected, found) = match pair {
            Left(row) => (Difference::removed(&row.entry.path), Some(row), None),
            Right(row) => (Difference::added(&row.entry.path), None, Some(row)),
            Both(expected, found) => {
                let fields = differing_fields(&expected.entry.node, &found.entry.node);
                let change = match found.count.cmp(&expected.count) {
                    Ordering::Greater if fields.is_empty() => Change::Added,
                    Ordering::Less if fields.is_empty() => Change::Removed,
                    _ => Change::Modified,
                };
                let path = found.entry.path.as_ref().to_owned();
                (Difference { path, change, fields }, Some(expected), Some(found))
            }
        };
        Self { difference, expected: expected.cloned(), found: found.cloned() }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.action == Action::Leftover {
            write!(f, "{} ", self.count)?;
        }
        write!(f, "{} ", self.action.name())?;
        match &self.entry.node {
            Node::Directory { mode } => write!(f, "directory {mode:04o}"),
            Node::File(file) => {
                write!(f, "file {:04o} {} B {:.12}", file.mode, file.size, file.hash.to_hex())
            }
            Node::Symlink { link } => write!(f, "link to {}", text::quote(OsStr::from_bytes(link))),
        }
    }
}

impl Serialize for Effect {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("effect", self.action.name())?;
        if self.action == Action::Leftover {
            map.serialize_entry("count", &self.count)?;
        }
        match &self.entry.node {
            Node::Directory { mode } => {
                map.serialize_entry("kind", "directory")?;
                map.serialize_entry("mode", &format!("{mode:04o}"))?;
            }
            Node::File(file) => {
                map.serialize_entry("kind", "file")?;
                map.serialize_entry("mode", &format!("{:04o}", file.mode))?;
                map.serialize_entry("size", &file.size)?;
                map.serialize_entry("sha256", &file.hash.to_hex())?;
            }
            Node::Symlink { link } => {
                map.serialize_entry("kind", "symlink")?;
                map.serialize_entry("link", &json::Bytes(link.as_ref().into()))?;
            }
        }
        map.end()
    }
}
