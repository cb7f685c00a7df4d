//! The ways in which two trees differ.

use std::fmt;
use std::path::PathBuf;

use itertools::EitherOrBoth::{self, Both, Left, Right};
use itertools::merge_join_by;
use serde::Serialize;

use super::{Entry, Node};
use crate::base::{Attachment, Error};
use crate::base::{RelPath, json, text};

/// An entry that is not what was expected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The entry, relative to the tree.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// What happened to it.
    pub change: Change,
    /// What differs in a modified entry; otherwise empty.
    pub fields: Vec<Field>,
}

/// What happened to an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// It is there, and was not expected.
    Added,
    /// It was expected, and is not there.
    Removed,
    /// It is there, but differs.
    Modified,
}

/// A property of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Field {
    /// A file's bytes.
    Content,
    /// A file's length.
    Size,
    /// The permission bits.
    Mode,
    /// Whether it is a file, a directory, a link or something else.
    Kind,
    /// A link's text.
    Target,
    /// A file's time, which only a restore compares.
    Mtime,
    /// A file has other names, so a restore gives the workspace a copy of its own.
    Links,
    /// The owner, the flags or the extended attributes, which only a restore compares.
    Attributes,
}

impl Difference {
    pub(crate) fn added(path: &RelPath) -> Self {
        Self::new(path, Change::Added, Vec::new())
    }

    pub(crate) fn removed(path: &RelPath) -> Self {
        Self::new(path, Change::Removed, Vec::new())
    }

    /// Nothing, if no field differs.
    pub(crate) fn modified(path: &RelPath, fields: Vec<Field>) -> Option<Self> {
        (!fields.is_empty()).then(|| Self::new(path, Change::Modified, fields))
    }

    pub(crate) fn new(path: &RelPath, change: Change, fields: Vec<Field>) -> Self {
        Self { path: path.as_ref().to_owned(), change, fields }
    }
}

/// One line for a terminal, such as `modified  bin/run (content, size)`.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let word = |debug: String| debug.to_lowercase();
        write!(f, "{:9} {}", word(format!("{:?}", self.change)), text::escape(&self.path))?;
        if !self.fields.is_empty() {
            let fields: Vec<_> = self.fields.iter().map(|f| word(format!("{f:?}"))).collect();
            write!(f, " ({})", fields.join(", "))?;
        }
        Ok(())
    }
}

impl Attachment for Vec<Difference> {}

impl Error {
    /// Every difference found, if a comparison failed.
    pub fn differences(&self) -> &[Difference] {
        self.attachment::<Vec<Difference>>().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn with_differences(self, differences: Vec<Difference>) -> Self {
        self.with_paths(differences.iter().map(|difference| &difference.path)).attach(differences)
    }
}

/// What turns `before` into `after`, in path order. Both use one algorithm.
pub(crate) fn differences<'a>(
    before: impl IntoIterator<Item = &'a Entry>,
    after: impl IntoIterator<Item = &'a Entry>,
) -> Vec<Difference> {
    let differ = |pair: EitherOrBoth<&Entry, &Entry>| match pair {
        Left(gone) => Some(Difference::removed(&gone.path)),
        Right(new) => Some(Difference::added(&new.path)),
        Both(old, new) => Difference::modified(&old.path, differing_fields(&old.node, &new.node)),
    };
    merge_join_by(before, after, |old, new| old.path.cmp(&new.path)).filter_map(differ).collect()
}

/// The fields in which two entries at one path differ. Times never count.
pub(crate) fn differing_fields(before: &Node, after: &Node) -> Vec<Field> {
    let verdicts: &[(Field, bool)] = match (before, after) {
        (Node::File(old), Node::File(new)) => &[
            (Field::Content, old.hash != new.hash),
            (Field::Size, old.size != new.size),
            (Field::Mode, old.mode != new.mode),
        ],
        (Node::Directory { .. }, Node::Directory { .. }) => &[(Field::Mode, before != after)],
        (Node::Symlink { .. }, Node::Symlink { .. }) => &[(Field::Target, before != after)],
        _ => &[(Field::Kind, true)],
    };
    verdicts.iter().filter(|(_, differs)| *differs).map(|(field, _)| *field).collect()
}
