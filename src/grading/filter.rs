//! The one filter for every patch: which paths an attempt may not change.

use std::collections::BTreeSet;
use std::path::Path;

use crate::base::{RelPath, Result};
use crate::model::{Manifest, Pattern, Role};
use crate::select::{Patterns, exclude_pattern};

/// The visible tests, and what test runners load without being asked.
const PROTECTED: [&str; 30] = [
    "/test/",
    "/testing/",
    "tests/",
    "__tests__/",
    "test_*",
    "*_test.*",
    "*.test.*",
    "*.spec.*",
    "conftest.py",
    "/pytest.py",
    "/pytest/",
    "sitecustomize*",
    "usercustomize*",
    "*.pth",
    "*.dist-info/",
    "*.egg-info/",
    "*.pyc",
    "*pytest.ini",
    "*pytest.toml",
    "tox.ini",
    "setup.cfg",
    "pyproject.toml",
    "package.json",
    ".npmrc",
    "jest.config.*",
    "vite.config.*",
    "vitest.*",
    ".mocharc*",
    ".cargo/",
    "nextest.toml",
];

pub(crate) struct PatchFilter {
    protected: Patterns,
    mounts: BTreeSet<RelPath>,
    /// Each of these is dropped with all that is in it.
    fixed: BTreeSet<RelPath>,
}

impl PatchFilter {
    pub(crate) fn new(
        task: &Manifest,
        twin: &Manifest,
        protect: &[Pattern],
        generated: &[RelPath],
    ) -> Result<Self> {
        let mounts: BTreeSet<_> = task.mounts().map(|root| root.target.clone()).collect();
        // A merged directory keeps its other files, so only its own are hidden.
        let replaced =
            twin.roots.iter().filter(|root| root.role != Role::Merge).map(|root| &root.target);
        let leaves =
            twin.entries.iter().filter(|entry| !entry.is_directory()).map(|entry| &entry.path);
        let fixed = replaced
            .chain(leaves)
            .chain(twin.deleted.iter().flatten())
            .chain(generated)
            .chain(&mounts)
            .cloned()
            .collect();
        let globs: Vec<_> = protect.iter().map(|pattern| &pattern.0).collect();
        Ok(Self { protected: Patterns::from_globs(&globs)?, mounts, fixed })
    }

    /// Whether a change to the file or link at `path` is dropped.
    pub(crate) fn drops(&self, path: &RelPath) -> bool {
        self.is_fixed(path) || self.is_protected(path)
    }

    /// Whether `path` is in a mount, is hidden or was generated, or is in the way of one that is.
    pub(crate) fn is_fixed(&self, path: &RelPath) -> bool {
        path.descent().any(|step| self.fixed.contains(&step))
            || self.fixed.range(path..).next().is_some_and(|next| next.is_within(path))
    }

    /// The pattern that matches deepest wins, so `!` can free one file in a protected
    /// directory. The path itself counts as a directory too, since a link can stand for one.
    pub(crate) fn is_protected(&self, path: &RelPath) -> bool {
        let verdicts =
            path.descent().filter_map(|step| self.protected.excludes(step.as_bytes(), true));
        verdicts.last().unwrap_or(false)
    }

    pub(super) fn is_in_mount(&self, path: &RelPath) -> bool {
        path.descent().any(|step| self.mounts.contains(&step))
    }
}

/// The default patterns, those for the files that `command` names, and then the task's `own`.
pub(crate) fn protected_patterns(task: &Manifest, command: &str, own: &[String]) -> Vec<Pattern> {
    let named = named_files(task, command).into_iter().map(|path| exclude_pattern(&path));
    let all = PROTECTED.map(str::to_owned).into_iter().chain(named).chain(own.iter().cloned());
    all.map(|pattern| Pattern(pattern.into_bytes())).collect()
}

/// Each word of a shell command that is a file of the task, from its top or from a directory
/// that another word names, as after `cd`.
fn named_files(task: &Manifest, command: &str) -> BTreeSet<RelPath> {
    let bare = command.split(|c: char| c.is_whitespace() || "'\"`;&|<>()=:,".contains(c));
    let quoted = command.split('"').chain(command.split('\''));
    let relative = |word| {
        let path = Path::new(word);
        let below = task.workdir().and_then(|workdir| path.strip_prefix(workdir).ok());
        RelPath::parse(below.or(path.strip_prefix("$PWD").ok()).unwrap_or(path)).ok()
    };
    let words: BTreeSet<_> = bare.chain(quoted).filter_map(relative).collect();
    let is_directory = |path: &RelPath| task.entry(path).map(|entry| entry.is_directory());
    let top = RelPath::root();
    let directories = words.iter().filter(|word| is_directory(word) == Some(true)).chain([&top]);
    let paths =
        directories.flat_map(|directory| words.iter().map(|word| directory.join(word.borrowed())));
    paths.filter(|path| is_directory(path) == Some(false)).collect()
}
