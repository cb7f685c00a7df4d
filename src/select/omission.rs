//! Why an entry is not taken.

use std::fmt;

use serde::Serialize;

/// Why a capture leaves an entry out, with all that is below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Omission {
    /// It matches an exclusion.
    Excluded,
    /// Git ignores it.
    Ignored,
    /// Git does not track it.
    Untracked,
    /// It is a `.git`.
    Git,
    /// It is a FIFO, socket or device.
    Special,
    /// It is on another file system.
    OtherFileSystem,
    /// It is among a task's hidden files.
    Hidden,
    /// It is a scratch directory, which is captured empty.
    Scratch,
    /// Another root takes its place.
    Replaced,
    /// A capture would fail because of it.
    Refused,
    /// It is our own unfinished output, or is no match for a glob. Nobody is told of these.
    #[doc(hidden)]
    Unwanted,
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Excluded => "excluded",
            Self::Ignored => "ignored by git",
            Self::Untracked => "not tracked by git",
            Self::Git => "a .git, which --include-git takes",
            Self::Special => "a FIFO, socket or device",
            Self::OtherFileSystem => "on another file system",
            Self::Hidden => "a task's hidden file",
            Self::Scratch => "a scratch directory",
            Self::Replaced => "replaced by another root",
            Self::Refused => "refused",
            Self::Unwanted => "not asked for",
        })
    }
}
