//! The rules behind a link that is followed.
//!
//! An entry there has two paths: the one through the link, under which it is taken, and its
//! *real* one. A link must not bring in what a rule leaves out under its real path.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Filter, Omission, RootPlan, Scope};
use crate::base::{RelPath, Result};
use crate::fs::Cursor;
use crate::sys::Kind;

pub(super) struct Followed {
    /// The path under which the link's target is taken.
    path: RelPath,
    target: RelPath,
    /// The real paths of this link, and of each link above it.
    links: Vec<RelPath>,
}

impl Scope {
    /// Where the entry at `path` is on disk, given that it is in this scope.
    pub(crate) fn real<'p>(&self, path: &'p RelPath) -> Cow<'p, RelPath> {
        let real = self.followed.as_ref().and_then(|link| path.rebased(&link.path, &link.target));
        real.map_or(Cow::Borrowed(path), Cow::Owned)
    }

    /// Whether this is the scope that [`Self::following`] made for the link at `path`.
    pub(crate) fn follows(&self, path: &RelPath) -> bool {
        self.followed.as_ref().is_some_and(|link| link.path == *path)
    }

    /// Whether a link at `path` to `target` would lead a walk back to itself or to a link
    /// above it, again and again.
    pub(crate) fn loops(&self, path: &RelPath, target: &RelPath) -> bool {
        let mut above = self.followed.iter().flat_map(|link| &link.links);
        self.real(path).is_within(target) || above.any(|link| link.is_within(target))
    }

    /// Turns the scope of `target` into that of the link at `path`, which is in `outer`.
    pub(crate) fn following(self, outer: &Self, path: &RelPath, target: &RelPath) -> Self {
        let above = outer.followed.iter().flat_map(|link| &link.links).cloned();
        let links = above.chain([outer.real(path).into_owned()]).collect();
        let mut scope = self;
        scope.followed =
            Some(Arc::new(Followed { path: path.clone(), target: target.clone(), links }));
        scope
    }
}

impl Filter {
    /// The scope of the directory that holds the real path `target`, or `None` if that path is
    /// left out. The number changes when an ignore file on the way does.
    pub(crate) fn scope_of_target(
        &self,
        cursor: &mut Cursor,
        root: &Arc<RootPlan>,
        target: &RelPath,
        kind: Kind,
    ) -> Result<Option<(Scope, u64)>> {
        let reads_directories = self.selection.gitignore || self.selection.one_file_system;
        let mut scope = self.scope(root);
        let mut tokens = 0u64;
        let mut above = RelPath::root();
        for step in target.descent() {
            let dir = reads_directories.then(|| cursor.enter(above.borrowed()).ok()).flatten();
            let token;
            (scope, token) = self.enter(&scope, dir, &above)?;
            tokens = tokens.rotate_left(1) ^ token;
            let kind = if step == *target { kind } else { Kind::Directory };
            if !self.selects_real(&scope, &step, kind) {
                return Ok(None);
            }
            above = step;
        }
        Ok(Some((scope, tokens)))
    }

    /// Whether a link may bring in the entry at the real path `path`, which is in `scope`.
    pub(crate) fn selects_real(&self, scope: &Scope, path: &RelPath, kind: Kind) -> bool {
        // In a comparison, git's rules hide only additions, and go by the path that is taken.
        let git_lists = || {
            self.selection.additions.is_some()
                || self.omission_by_git(scope, path, kind == Kind::Directory).is_none()
        };
        scope.root.source.is_within(path)
            || (!scope.is_on_other_device
                && self.omission_of_real(&scope.root, path, kind).is_none()
                && git_lists())
    }

    /// Applies every rule but git's to a real path, which may be in another root or in none.
    pub(super) fn omission_of_real(
        &self,
        root: &RootPlan,
        path: &RelPath,
        kind: Kind,
    ) -> Option<Omission> {
        let is_directory = kind == Kind::Directory;
        let inside = |source: &RelPath| path.below(source).filter(|_| path != source);
        let is_excluded = self.root_excludes.iter().any(|(source, patterns)| {
            inside(source).and_then(|inside| patterns.excludes(inside.as_bytes(), is_directory))
                == Some(true)
        });
        let by_own_root = || root.omission(inside(&root.source)?, is_directory);
        (root.hidden.covers(path).then_some(Omission::Hidden))
            .or(is_excluded.then_some(Omission::Excluded))
            .or_else(|| self.omission_in_any_root(path, kind))
            .or_else(|| by_own_root().filter(|&omission| omission != Omission::Replaced))
    }
}
