//! The options that say what to take from a tree.

use std::ffi::OsString;
use std::str::FromStr;
use std::sync::Arc;

use super::additions::AdditionRules;
use crate::base::{Code, Error, Result};

/// What to take from a tree. By default, everything but `.git`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Selection {
    /// Patterns in gitignore syntax, relative to the root, for what to leave out.
    pub exclude: Vec<OsString>,
    /// Leave out what git ignores.
    pub gitignore: bool,
    /// Take only what git tracks.
    pub tracked: bool,
    /// Take `.git` too, unless it points out of the root.
    pub include_git: bool,
    /// Leave out FIFOs, sockets and devices rather than refuse them.
    pub skip_special: bool,
    /// The policy for links. Unset, it is `Contained` for mounts and for a
    /// task's roots, and otherwise `Keep`.
    pub symlinks: Option<Symlinks>,
    /// Keep directories on other file systems, but not what is in them.
    pub one_file_system: bool,
    /// Takes a `.git` wherever it points. In a sandbox, an absolute path leads to no source.
    pub(crate) keeps_git_pointers: bool,
    /// Takes the place of `gitignore` and `tracked` in a comparison with a manifest.
    pub(crate) additions: Option<Arc<AdditionRules>>,
}

impl Selection {
    /// Adds to [`exclude`](field@Self::exclude).
    pub fn exclude(mut self, glob: impl Into<OsString>) -> Self {
        self.exclude.push(glob.into());
        self
    }

    /// Sets [`gitignore`](field@Self::gitignore).
    pub fn gitignore(self, gitignore: bool) -> Self {
        Self { gitignore, ..self }
    }

    /// Sets [`tracked`](field@Self::tracked).
    pub fn tracked(self, tracked: bool) -> Self {
        Self { tracked, ..self }
    }

    /// Sets [`include_git`](field@Self::include_git).
    pub fn include_git(self, include_git: bool) -> Self {
        Self { include_git, ..self }
    }

    /// Sets [`skip_special`](field@Self::skip_special).
    pub fn skip_special(self, skip_special: bool) -> Self {
        Self { skip_special, ..self }
    }

    /// Sets [`symlinks`](field@Self::symlinks).
    pub fn symlinks(self, symlinks: Symlinks) -> Self {
        Self { symlinks: Some(symlinks), ..self }
    }

    /// Sets [`one_file_system`](field@Self::one_file_system).
    pub fn one_file_system(self, one_file_system: bool) -> Self {
        Self { one_file_system, ..self }
    }

    /// Refuses [`Symlinks::Follow`] for a `job` that works on the links themselves.
    pub(crate) fn refuse_following(&self, job: &str) -> Result<()> {
        if self.symlinks != Some(Symlinks::Follow) {
            return Ok(());
        }
        Err(Error::new(Code::Usage, format!("{job} cannot follow links"))
            .with_hint("leave out --symlinks follow"))
    }

    /// Whether git has a say in what is taken.
    pub(crate) fn uses_git(&self) -> bool {
        self.gitignore || self.tracked
    }
}

/// What to do about symbolic links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Symlinks {
    /// Store all, and warn of those that lead out of the tree.
    Keep,
    /// Refuse those that lead out of the tree.
    Contained,
    /// Refuse all.
    Reject,
    /// Take what each leads to, in its place. Refuse those that are absolute, leave the root,
    /// dangle, loop, or lead to something that is left out.
    Follow,
}

impl FromStr for Symlinks {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word {
            "keep" => Ok(Self::Keep),
            "contained" => Ok(Self::Contained),
            "reject" => Ok(Self::Reject),
            "follow" => Ok(Self::Follow),
            _ => Err(Error::about(Code::Usage, word, "is not keep, contained, reject or follow")),
        }
    }
}
