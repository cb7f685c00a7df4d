//! Ignore files that are held in memory, for judging paths without reading a tree.

use std::collections::HashMap;

use super::{IGNORE_FILE, Patterns, Repository};
use crate::base::{RelPath, Result};

/// Paths are relative to a root, which may lie below the top of its worktree.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Ignores {
    /// The rules from outside the root. Any `.gitignore` inside it overrides them.
    outer: Repository,
    /// Each directory's `.gitignore`.
    files: HashMap<RelPath, Patterns>,
    /// The length of the longest key of `files`, past which a deep path needs no search.
    longest: usize,
}

impl Ignores {
    pub(crate) fn new(outer: Repository) -> Self {
        Self { outer, files: HashMap::new(), longest: 0 }
    }

    pub(crate) fn add(&mut self, directory: RelPath, text: &[u8]) -> Result<()> {
        let rules = Patterns::from_file(text, self.outer.fold_case, directory.child(IGNORE_FILE))?;
        self.longest = self.longest.max(directory.as_bytes().len());
        self.files.insert(directory, rules);
        Ok(())
    }

    /// Lets no rule ignore anything below `directory`.
    pub(super) fn spare(&mut self, directory: &RelPath) -> Result<()> {
        self.files.retain(|inner, _| !inner.is_within(directory));
        self.add(directory.clone(), b"!*")
    }

    /// Whether a rule ignores `path` itself. The caller checks the directories above it.
    pub(crate) fn matches(&self, path: &RelPath, is_directory: bool) -> bool {
        let in_file = |directory: RelPath| {
            verdict(self.files.get(&directory)?, &directory, path, is_directory)
        };
        let is_in_reach = |at: &RelPath| at != path && at.as_bytes().len() <= self.longest;
        let deepest = path.descent().take_while(is_in_reach).last().unwrap_or_default();
        let inner = std::iter::successors(Some(deepest), RelPath::parent).find_map(in_file);
        let outer = || self.outer.verdict(&self.outer.prefix.join(path.borrowed()), is_directory);
        inner.or_else(outer) == Some(true)
    }
}

impl Repository {
    /// Whether these rules ignore `path`, which is relative to the top of the worktree.
    /// Returns `None` if no rule matches it.
    pub(super) fn verdict(&self, path: &RelPath, is_directory: bool) -> Option<bool> {
        let mut files = self.ignores.iter().rev();
        files
            .find_map(|(directory, rules)| verdict(rules, directory, path, is_directory))
            .or_else(|| verdict(&self.global_ignores, &RelPath::root(), path, is_directory))
    }
}

/// What the `rules` of an ignore file in `directory` say of `path`.
fn verdict(
    rules: &Patterns,
    directory: &RelPath,
    path: &RelPath,
    is_directory: bool,
) -> Option<bool> {
    rules.excludes(path.below(directory)?.as_bytes(), is_directory)
}
