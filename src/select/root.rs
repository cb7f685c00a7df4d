//! One subtree to take, and where it goes.

use std::borrow::Cow;

use super::{HiddenPaths, Omission, Patterns, Search, Symlinks};
use crate::base::{PathRef, RelPath};
use crate::model::{Placed, Role};

/// One subtree to take, and where it goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RootPlan {
    pub(crate) source: RelPath,
    pub(crate) target: RelPath,
    pub(crate) role: Role,
    pub(crate) symlinks: Symlinks,
    /// Whether a link that is kept, and leads out of the tree, is worth a warning.
    pub(crate) warns_of_links: bool,
    /// Relative to the source.
    pub(crate) excludes: Patterns,
    /// Relative to the source, and in order. Whatever is there is left out.
    pub(crate) scratch: Vec<RelPath>,
    /// The source paths whose targets other roots fill, in order. They are left out.
    pub(crate) nested: Vec<RelPath>,
    pub(crate) hidden: HiddenPaths,
    /// Set for the root that only looks for the matches of globs. It goes nowhere.
    pub(crate) search: Option<Search>,
}

impl RootPlan {
    /// Takes `path` as it is, where it is.
    pub(crate) fn plain(path: RelPath) -> Self {
        Self {
            source: path.clone(),
            target: path,
            role: Role::Copy,
            symlinks: Symlinks::Keep,
            warns_of_links: true,
            excludes: Patterns::default(),
            scratch: Vec::new(),
            nested: Vec::new(),
            hidden: HiddenPaths::default(),
            search: None,
        }
    }

    /// Where a source path goes. What lies above the source goes nowhere.
    pub(crate) fn target_of<'p>(&self, path: &'p RelPath) -> Option<Cow<'p, RelPath>> {
        if self.is_search() {
            None
        } else if self.source == self.target {
            path.is_within(&self.source).then_some(Cow::Borrowed(path))
        } else {
            path.rebased(&self.source, &self.target).map(Cow::Owned)
        }
    }

    pub(crate) fn is_search(&self) -> bool {
        self.search.is_some()
    }

    /// Whether `path` would be a root if the globs were expanded now.
    pub(crate) fn is_new_match(&self, path: &RelPath) -> bool {
        self.search.as_ref().is_some_and(|search| search.is_new_match(path))
    }

    /// Whether another root's target lies below that of the source path `path`.
    pub(crate) fn holds_nested(&self, path: &RelPath) -> bool {
        !RelPath::span(&self.nested, path).is_empty()
    }

    /// Which of this root's own rules leaves out `inside`, a path relative to its source.
    pub(super) fn omission(&self, inside: PathRef, is_directory: bool) -> Option<Omission> {
        if !self.may_leave_out() {
            return None;
        }
        let path = self.source.join(inside);
        Some(if self.hidden.covers(&path) {
            Omission::Hidden
        } else if self.excludes.excludes(inside.as_bytes(), is_directory) == Some(true) {
            Omission::Excluded
        } else if !self.scratch.is_empty()
            && RelPath::find(&self.scratch, &inside.to_path()).is_some()
        {
            Omission::Scratch
        } else if RelPath::find(&self.nested, &path).is_some() {
            Omission::Replaced
        } else if self.search.as_ref().is_some_and(|search| !search.takes(&path, is_directory)) {
            Omission::Unwanted
        } else {
            return None;
        })
    }

    pub(super) fn may_leave_out(&self) -> bool {
        let has_paths =
            !(self.scratch.is_empty() && self.nested.is_empty() && self.hidden.is_empty());
        has_paths || !self.excludes.is_empty() || self.is_search()
    }
}
