//! Which of the entries that a manifest lacks a selection leaves out.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Patterns, Selection};
use crate::base::{Control, RelPath, Result};
use crate::git::DOT_GIT;
use crate::model::Manifest;
use crate::sys::{Dir, Kind};

/// Each rule judges one path. The caller has asked about the directories above it.
#[derive(Default)]
pub(crate) struct UnlistedRules {
    selection: Selection,
    excludes: Patterns,
}

impl UnlistedRules {
    /// The rules in `directory`, beside a manifest whose files are in `tree`.
    pub(crate) fn new(
        selection: &Selection,
        directory: &Path,
        manifest: &Manifest,
        tree: &Dir,
        control: &Control,
    ) -> Result<Self> {
        let globs: Vec<_> = selection.exclude.iter().map(|glob| glob.as_bytes()).collect();
        let excludes = Patterns::from_globs(&globs)?;
        let selection = selection.for_comparison(directory, manifest, Some(tree), control)?;
        Ok(Self { selection, excludes })
    }

    /// Whether `--exclude` or `--skip-special` leaves the entry out.
    pub(crate) fn excludes(&self, path: &RelPath, kind: Kind) -> bool {
        (kind == Kind::Special && self.selection.skip_special)
            || self.excludes.excludes(path.as_bytes(), kind == Kind::Directory) == Some(true)
    }

    /// Whether the entry is a `.git` that was not asked for.
    pub(crate) fn skips_git(&self, path: &RelPath) -> bool {
        path.name() == Some(DOT_GIT) && !self.selection.include_git
    }

    /// Whether `--gitignore` or `--tracked` leaves the entry out.
    pub(crate) fn git_hides(&self, path: &RelPath, kind: Kind) -> bool {
        let rules = self.selection.additions.as_ref().filter(|_| path.name() != Some(DOT_GIT));
        rules.is_some_and(|rules| !rules.selects(path, kind == Kind::Directory))
    }

    pub(crate) fn skips_other_mounts(&self) -> bool {
        self.selection.one_file_system
    }
}
