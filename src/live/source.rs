//! What to take from a live tree.

use std::path::{Path, PathBuf};

use super::Stillness;
use crate::base::first_overlap;
use crate::base::{Code, Error, RelPath, Result};
use crate::model::{Digest, Limits, Role};
use crate::select::{DOT_GIT, Patterns, RootPlan, Selection, Symlinks};

/// A root directory, and what to take from it.
///
/// With no [`path`](Self::path) or [`mount`](Self::mount), the whole root is
/// taken. Paths are checked when a job runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub(crate) root: PathBuf,
    paths: Vec<(PathBuf, PathBuf, Role)>,
    scratch: Vec<PathBuf>,
    /// A task's roots, of which there may be none.
    assets: Option<Vec<Asset>>,
    pub(crate) selection: Selection,
    pub(crate) stillness: Stillness,
    pub(super) limits: Limits,
}

/// One root as asked for, with its paths checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Asset {
    pub(crate) source: RelPath,
    pub(crate) target: RelPath,
    pub(crate) role: Role,
    /// Both relative to the source.
    pub(crate) excludes: Patterns,
    pub(crate) scratch: Vec<RelPath>,
    pub(crate) symlinks: Option<Symlinks>,
    pub(crate) digest: Option<Digest>,
}

impl Asset {
    pub(crate) fn new(source: RelPath, target: RelPath, role: Role) -> Self {
        let (excludes, scratch, symlinks, digest) = Default::default();
        Self { source, target, role, excludes, scratch, symlinks, digest }
    }
}

impl Source {
    /// `root` may be a link. Nothing below it is followed.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        let (paths, scratch, assets, selection, stillness, limits) = Default::default();
        Self { root: root.into(), paths, scratch, assets, selection, stillness, limits }
    }

    /// Takes `path`, relative to the root, to be copied into each run.
    pub fn path(mut self, path: impl AsRef<Path>) -> Self {
        self.paths.push((path.as_ref().into(), path.as_ref().into(), Role::Copy));
        self
    }

    /// Takes `source`, to be bound read-only at `target` in each run.
    pub fn mount(mut self, source: impl AsRef<Path>, target: impl AsRef<Path>) -> Self {
        self.paths.push((source.as_ref().into(), target.as_ref().into(), Role::Mount));
        self
    }

    /// Adds an empty directory at `path`, below a mount's target, for a run to
    /// cover with a tmpfs. With one mount, `path` may be relative to it instead.
    pub fn scratch(mut self, path: impl Into<PathBuf>) -> Self {
        self.scratch.push(path.into());
        self
    }

    /// Sets what is left out.
    pub fn selection(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// Sets how still the tree must be.
    pub fn stillness(self, stillness: Stillness) -> Self {
        Self { stillness, ..self }
    }

    /// Sets the most that may be taken.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    pub(crate) fn with_assets(self, assets: Vec<Asset>) -> Self {
        Self { assets: Some(assets), ..self }
    }

    /// Every root, in the order of their targets.
    pub(crate) fn assets(&self) -> Result<Vec<Asset>> {
        let mut assets = self.assets.clone().unwrap_or_default();
        for (source, target, role) in &self.paths {
            assets.push(Asset::new(relative(source)?, relative(target)?, *role));
        }
        if self.assets.is_none() && assets.is_empty() {
            assets.push(Asset::new(RelPath::root(), RelPath::root(), Role::Copy));
        }
        assets.sort_by(|a, b| a.target.cmp(&b.target));
        if let Some((outer, inner)) = first_overlap(assets.iter().map(|asset| &asset.target)) {
            return Err(Error::about(Code::Usage, inner, format!("overlaps {outer}"))
                .with_hint("name only the outer path"));
        }
        let is_in_git =
            |asset: &&Asset| asset.source.borrowed().names().any(|name| name == DOT_GIT);
        if let Some(asset) = assets.iter().find(is_in_git).filter(|_| !self.selection.include_git) {
            return Err(Error::about(Code::Usage, &asset.source, "is part of a git directory")
                .with_hint("pass --include-git to take it"));
        }
        for path in &self.scratch {
            add_scratch(&mut assets, relative(path)?)?;
        }
        Ok(assets)
    }

    pub(super) fn plan(&self, asset: &Asset) -> RootPlan {
        let is_for_a_run = asset.role == Role::Mount || self.assets.is_some();
        let usual = if is_for_a_run { Symlinks::Contained } else { Symlinks::Keep };
        let symlinks = asset.symlinks.or(self.selection.symlinks).unwrap_or(usual);
        let Asset { source, target, role, excludes, mut scratch, .. } = asset.clone();
        scratch.sort();
        scratch.dedup();
        RootPlan { source, target, role, symlinks, excludes, scratch }
    }
}

fn relative(path: &Path) -> Result<RelPath> {
    RelPath::parse(path).map_err(|problem| {
        Error::about(Code::Usage, path, problem)
            .with_hint("give a path below the root, relative to it")
    })
}

fn add_scratch(assets: &mut [Asset], path: RelPath) -> Result<()> {
    let mut mounts: Vec<_> = assets.iter_mut().filter(|asset| asset.role == Role::Mount).collect();
    let is_only_mount = mounts.len() == 1;
    let found = mounts.iter_mut().find_map(|mount| {
        let inside = path.below(&mount.target).or(is_only_mount.then(|| path.borrowed()))?;
        Some((&mut mount.scratch, inside.to_path()))
    });
    match found {
        Some((scratch, inside)) if !inside.is_root() => {
            scratch.push(inside);
            Ok(())
        }
        _ => Err(Error::about(Code::Usage, path, "is not inside a mount")
            .with_hint("write it as in --mount node_modules --scratch node_modules/.cache")),
    }
}
