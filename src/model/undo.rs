//! What makes a snapshot the undo of a restore: the scope that it puts back.

use serde::{Deserialize, Serialize};

use super::{Manifest, validate};
use crate::base::{RelPath, json};

/// The order of these fields is the order of the canonical bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Undo {
    /// The paths at which there was nothing, in order. One that holds another was
    /// made only as a parent, so it is removed only if nothing else is in it.
    pub(crate) absent: Vec<RelPath>,
    /// The paths inside the roots that the restore left alone, in order.
    pub(crate) kept: Vec<RelPath>,
    /// The patterns for additions that stay.
    pub(crate) exclude: Vec<Pattern>,
    /// Whether additions that git ignores stay.
    pub(crate) gitignore: bool,
    /// Whether the restore passed over files that differed in nothing but their time.
    pub(crate) partial: bool,
}

/// One pattern in gitignore syntax.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern(pub(crate) Vec<u8>);

impl Serialize for Pattern {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json::Bytes(self.0.as_slice().into()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        json::Bytes::deserialize(deserializer).map(|bytes| Self(bytes.0.into_owned()))
    }
}

impl Undo {
    /// Starts the second line of the canonical bytes.
    pub(super) const KEY: &[u8] = b"\n\"undo\":";
    /// An undo has no commit and no workdir, so its key lies within this many bytes.
    pub(crate) const HEAD_BYTES: usize = 256;

    /// Whether the start of a manifest's canonical bytes is that of an undo.
    pub(crate) fn is_in_head(head: &[u8]) -> bool {
        let first_line = head.iter().position(|&byte| byte == b'\n');
        first_line.is_some_and(|end| head[end..].starts_with(Self::KEY))
    }

    pub(super) fn validate(&self, manifest: &Manifest) -> Result<(), String> {
        if manifest.git.is_some() || manifest.workdir.is_some() {
            return Err("it is an undo, but has a commit or a workdir".to_owned());
        }
        self.absent.iter().chain(&self.kept).try_for_each(|path| validate::vacant(manifest, path))
    }
}
