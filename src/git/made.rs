//! The choice of what a made `.git` holds.

use std::str::FromStr;

use crate::base::{Code, Error, Result};

/// What the `.git` that is made for a snapshot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GitDir {
    /// No `.git` is made.
    None,
    /// The commit alone, under its real id, as in a shallow clone. If an exclusion or a hidden
    /// file takes something out of it, this is one new commit of the files that remain.
    Head,
    /// The commit, its ancestors, and the tags that point at them. It is refused if
    /// anything is taken out of the commit.
    History,
}

impl FromStr for GitDir {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word {
            "none" => Ok(Self::None),
            "head" => Ok(Self::Head),
            "history" => Ok(Self::History),
            _ => Err(Error::about(Code::Usage, word, "is not none, head or history")),
        }
    }
}
