//! Ignore files that are held in memory, for judging paths without reading a tree.

use std::collections::HashMap;

use super::{Patterns, Repository};
use crate::base::RelPath;

/// Paths are relative to a root, which may lie below the top of its worktree.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Ignores {
    /// The rules from outside the root. Any `.gitignore` inside it overrides them.
    outer: Repository,
    /// Each directory's `.gitignore`.
    files: HashMap<RelPath, Patterns>,
}

impl Ignores {
    pub(crate) fn new(outer: Repository) -> Self {
        Self { outer, files: HashMap::new() }
    }

    pub(crate) fn add(&mut self, directory: RelPath, text: &[u8]) {
        self.files.insert(directory, Patterns::from_file(text, self.outer.fold_case));
    }

    /// Lets no rule ignore anything below `directory`.
    pub(super) fn spare(&mut self, directory: &RelPath) {
        self.files.retain(|inner, _| !inner.is_within(directory));
        self.add(directory.clone(), b"!*");
    }

    /// Whether a rule ignores `path` itself. The caller checks the directories above it.
    pub(crate) fn matches(&self, path: &RelPath, is_directory: bool) -> bool {
        let verdict = |path: &RelPath, directory: &RelPath, patterns: &Patterns| {
            patterns.excludes(path.below(directory)?.as_bytes(), is_directory)
        };
        let from_top = self.outer.prefix.join(path.borrowed());
        let inner = std::iter::successors(path.parent(), RelPath::parent)
            .filter_map(|directory| verdict(path, &directory, self.files.get(&directory)?));
        let outer = self.outer.ignores.iter().rev();
        let outer = outer.filter_map(|(directory, rules)| verdict(&from_top, directory, rules));
        let global = || verdict(&from_top, &RelPath::root(), &self.outer.global_ignores);
        inner.chain(outer).next().or_else(global) == Some(true)
    }
}
