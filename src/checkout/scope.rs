//! Which paths of a commit a capture takes, and which it takes out.

use std::collections::BTreeSet;

use crate::base::{Code, Control, Error, RelPath, Result};
use crate::git::repository::Origin;
use crate::live::{Asset, Source};
use crate::select::{HiddenPaths, Patterns};

/// Paths are relative to `prefix`, unless a method says otherwise.
pub(super) struct Scope {
    /// The directory of the commit that becomes the root `.`.
    pub(super) prefix: RelPath,
    pub(super) hidden: HiddenPaths,
    excludes: Patterns,
    /// The target of each live root that has patterns of its own.
    root_excludes: Vec<(RelPath, Patterns)>,
    live_targets: BTreeSet<RelPath>,
}

impl Scope {
    pub(super) fn new(
        source: &Source,
        assets: &[Asset],
        origin: &Origin,
        control: &Control,
    ) -> Result<Self> {
        let globs: Vec<_> =
            source.selection.exclude.iter().map(|glob| glob.as_encoded_bytes()).collect();
        let excluding = assets.iter().filter(|asset| !asset.excludes.is_empty());
        Ok(Self {
            prefix: origin.prefix.clone(),
            hidden: source.hidden_paths(control)?,
            excludes: Patterns::from_globs(&globs)?,
            root_excludes: excluding
                .map(|asset| (asset.target.clone(), asset.excludes.clone()))
                .collect(),
            live_targets: assets.iter().map(|asset| asset.target.clone()).collect(),
        })
    }

    /// Whether an exclusion or a hidden file takes out `path` itself, with all below it.
    pub(super) fn takes_out(&self, path: &RelPath, is_directory: bool) -> bool {
        let excluded_by = |(target, patterns): &(RelPath, Patterns)| {
            let inside = path.below(target).filter(|_| path != target);
            inside.is_some_and(|inside| {
                patterns.excludes(inside.as_bytes(), is_directory) == Some(true)
            })
        };
        self.hidden.covers(path)
            || self.excludes.excludes(path.as_bytes(), is_directory) == Some(true)
            || self.root_excludes.iter().any(excluded_by)
    }

    /// Whether a live root lies at `path`, in place of what the commit has.
    pub(super) fn is_live(&self, path: &RelPath) -> bool {
        self.live_targets.contains(path)
    }

    /// Whether the file at `from_top`, a path from the top of the commit, stays visible.
    pub(super) fn shows(&self, from_top: &RelPath) -> bool {
        let Some(path) = from_top.below(&self.prefix).map(|path| path.to_path()) else {
            return false;
        };
        !path.descent().any(|step| self.takes_out(&step, step != path))
    }

    /// Refuses a file or link at `path` if a live root needs a directory there.
    pub(super) fn refuse_above_live_root(&self, path: &RelPath) -> Result<()> {
        let next = self.live_targets.range(path..).next();
        let Some(target) = next.filter(|target| target.is_within(path)) else { return Ok(()) };
        let problem = format!("is no directory in the commit, so it cannot hold the root {target}");
        Err(Error::about(Code::NotADirectory, path, problem)
            .with_hint("give that root another target, or use --exclude"))
    }
}
