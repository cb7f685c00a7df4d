//! One subtree to take, and where it goes.

use std::borrow::Cow;

use super::{Patterns, Symlinks};
use crate::base::{PathRef, RelPath};
use crate::model::Role;

/// One subtree to take, and where it goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RootPlan {
    pub(crate) source: RelPath,
    pub(crate) target: RelPath,
    pub(crate) role: Role,
    pub(crate) symlinks: Symlinks,
    /// Relative to the source.
    pub(crate) excludes: Patterns,
    /// Relative to the source. Whatever is there is left out.
    pub(crate) scratch: Vec<RelPath>,
}

impl RootPlan {
    /// Where a source path goes. What lies above the source goes nowhere.
    pub(crate) fn target_of<'p>(&self, path: &'p RelPath) -> Option<Cow<'p, RelPath>> {
        if self.source == self.target {
            return path.is_within(&self.source).then_some(Cow::Borrowed(path));
        }
        path.rebased(&self.source, &self.target).map(Cow::Owned)
    }

    /// Whether this root's own rules leave out `inside`, a path relative to its source.
    pub(super) fn leaves_out(&self, inside: PathRef, is_directory: bool) -> bool {
        self.excludes.excludes(inside.as_bytes(), is_directory) == Some(true)
            || self.scratch.iter().any(|scratch| scratch.borrowed() == inside)
    }

    pub(super) fn may_leave_out(&self) -> bool {
        !(self.excludes.is_empty() && self.scratch.is_empty())
    }

    /// Takes `path` as it is, where it is.
    pub(crate) fn plain(path: RelPath) -> Self {
        let (excludes, scratch) = Default::default();
        let (role, symlinks) = (Role::Copy, Symlinks::Keep);
        Self { source: path.clone(), target: path, role, symlinks, excludes, scratch }
    }
}
