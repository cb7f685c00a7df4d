//! What to take from a live tree.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Stillness;
use crate::base::{Code, Control, Error, RelPath, Result};
use crate::fs::paths;
use crate::git::{DOT_GIT, GitDir};
use crate::model::{Digest, Limits, Overlap, Placed, Role, Workdir};
use crate::select::{HiddenIndex, HiddenPaths, HiddenSource};
use crate::select::{Patterns, RootPlan, Selection, Symlinks};
use std::ffi::OsString;

/// A root directory, and what to take from it.
///
/// With no [`path`](Self::path) or [`mount`](Self::mount), the whole root is
/// taken. Paths are checked when a job runs.
///
/// A path that has `*`, `?` or `[` is a glob, unless an entry has that very name.
/// Roots may lie inside a copied one, which then leaves their targets out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub(crate) root: PathBuf,
    paths: Vec<(PathBuf, PathBuf, Role)>,
    pub(super) scratch: Vec<PathBuf>,
    /// A task's roots, of which there may be none.
    assets: Option<Vec<Asset>>,
    pub(crate) is_of_task: bool,
    pub(crate) selection: Selection,
    pub(crate) stillness: Stillness,
    pub(crate) limits: Limits,
    /// The roots lie over a checkout, so the root itself is not taken by default.
    pub(crate) checkout: bool,
    pub(crate) revision: Revision,
    pub(crate) workdir: Option<Workdir>,
    pub(crate) git_dir: Option<GitDir>,
    /// A task's own patterns, which come before those of any selection.
    pub(crate) task_exclude: Vec<OsString>,
    /// The file that names this source's task, unless that came from stdin.
    pub(crate) task_file: Option<PathBuf>,
    pub(crate) hidden: Hidden,
    /// A task's roots that are read from other directories. Each directory goes with its root.
    pub(crate) elsewhere: Vec<(PathBuf, Asset)>,
    /// Once this is expanded, the source of those roots.
    pub(super) foreign: Option<Box<Source>>,
    /// The targets that the task's other source fills, in order.
    pub(super) other_targets: Vec<RelPath>,
    /// Whether every root is a plain path. See [`Self::expanded`].
    pub(super) is_expanded: bool,
    /// If globs were expanded, the search for matches that they did not have then.
    pub(super) search: Option<RootPlan>,
}

/// Equal sources hash alike. Only what tells one task from another is hashed.
impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.root, &self.paths, &self.assets, &self.elsewhere, &self.revision, &self.workdir)
            .hash(state);
    }
}

/// A task's `ref`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Revision {
    #[default]
    Unset,
    Named(String),
    /// A harness may keep any value under that key, so only a checkout fails
    /// with this message.
    Invalid(String),
}

/// The hidden sources of every task in a file. No task's snapshot holds any of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hidden {
    pub(super) sources: Arc<Vec<HiddenSource>>,
    /// Set once a job has looked them up on disk.
    pub(super) index: Option<Arc<HiddenIndex>>,
}

impl Hidden {
    pub(crate) fn new(mut sources: Vec<HiddenSource>) -> Self {
        let mut seen = HashSet::new();
        sources.retain(|source| seen.insert(source.clone()));
        Self { sources: sources.into(), index: None }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// Looks the sources up now, for several captures to share.
    pub(crate) fn looked_up(&self, control: &Control) -> Result<Self> {
        Ok(Self { index: Some(self.indexed(control)?), ..self.clone() })
    }

    /// The directories that the sources are read from, and wherever else a source leads,
    /// all resolved.
    pub(crate) fn folders(&self, control: &Control) -> Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for HiddenSource { directory, source, .. } in self.sources.iter() {
            control.check()?;
            folders.extend([paths::resolve(directory)?, paths::resolve(&directory.join(source))?]);
        }
        folders.sort();
        folders.dedup_by(|later, kept| later.starts_with(kept));
        Ok(folders)
    }

    pub(super) fn indexed(&self, control: &Control) -> Result<Arc<HiddenIndex>> {
        self.index
            .clone()
            .map_or_else(|| HiddenIndex::new(&self.sources, control).map(Arc::new), Ok)
    }
}

/// One root as asked for, with its paths checked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Asset {
    pub(crate) source: RelPath,
    pub(crate) target: RelPath,
    pub(crate) role: Role,
    /// The leading part of `source` that the user did not write, and that is no glob.
    pub(crate) base: RelPath,
    /// Both relative to the source.
    pub(crate) excludes: Patterns,
    pub(crate) scratch: Vec<RelPath>,
    pub(crate) symlinks: Option<Symlinks>,
    pub(crate) digest: Option<Digest>,
    /// Both as in [`RootPlan`].
    pub(super) nested: Vec<RelPath>,
    pub(super) hidden: HiddenPaths,
}

impl Asset {
    pub(crate) fn new(source: RelPath, target: RelPath, role: Role) -> Self {
        Self {
            source,
            target,
            role,
            base: RelPath::root(),
            excludes: Patterns::default(),
            scratch: Vec::new(),
            symlinks: None,
            digest: None,
            nested: Vec::new(),
            hidden: HiddenPaths::default(),
        }
    }
}

impl Placed for Asset {
    fn path(&self) -> &RelPath {
        &self.target
    }
}

impl Source {
    /// `root` may be a single file, or a link. Nothing below it is followed, unless the
    /// selection says [`Symlinks::Follow`].
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            paths: Vec::new(),
            scratch: Vec::new(),
            assets: None,
            is_of_task: false,
            selection: Selection::default(),
            stillness: Stillness::default(),
            limits: Limits::default(),
            checkout: false,
            revision: Revision::Unset,
            workdir: None,
            git_dir: None,
            task_exclude: Vec::new(),
            task_file: None,
            hidden: Hidden::default(),
            elsewhere: Vec::new(),
            foreign: None,
            other_targets: Vec::new(),
            is_expanded: false,
            search: None,
        }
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
    pub fn selection(self, mut selection: Selection) -> Self {
        selection.exclude.splice(..0, self.task_exclude.iter().cloned());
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

    /// Records no commit, and starts git only if an option needs it: whoever wrote the
    /// root's `.git` could make git hang. A later [`Self::stillness`] undoes this.
    pub(crate) fn without_git(mut self) -> Self {
        self.stillness.without_git = true;
        self
    }

    /// Takes `assets`, and nothing else.
    pub(crate) fn with_assets(self, assets: Vec<Asset>) -> Self {
        Self { assets: Some(assets), paths: Vec::new(), scratch: Vec::new(), ..self }
    }

    /// If the root is a single file, the source that takes it from its directory.
    pub(super) fn of_file_root(&self) -> Result<Option<Self>> {
        let takes_root = self.assets.is_none() && self.paths.is_empty() && !self.checkout;
        let given = self.root.file_name().filter(|_| takes_root && self.root.is_file());
        let Some(given) = given else { return Ok(None) };
        let resolved = paths::resolve(&self.root)?;
        let Some((directory, name)) = paths::split(&resolved) else { return Ok(None) };
        let file = Asset::new(name.into(), relative(given.as_ref())?, Role::Copy);
        Ok(Some(Self { root: directory.to_owned(), assets: Some(vec![file]), ..self.clone() }))
    }

    /// Takes a task's `assets`, and nothing else.
    pub(crate) fn with_task_assets(self, assets: Vec<Asset>) -> Self {
        Self { is_of_task: true, ..self.with_assets(assets) }
    }

    /// Takes the selection, the stillness and the limits from `other`.
    pub(crate) fn with_options_of(self, other: &Self) -> Self {
        self.selection(other.selection.clone())
            .stillness(other.stillness.clone())
            .limits(other.limits)
    }

    /// Every root, in the order of their targets. A glob counts as one root
    /// until the source is expanded.
    pub(crate) fn assets(&self) -> Result<Vec<Asset>> {
        let mut assets = self.declared()?;
        self.arrange(&mut assets)?;
        Ok(assets)
    }

    /// The roots as they were asked for, in the order of their targets.
    pub(super) fn declared(&self) -> Result<Vec<Asset>> {
        let mut assets = self.assets.clone().unwrap_or_default();
        for (source, target, role) in &self.paths {
            assets.push(Asset::new(relative(source)?, relative(target)?, *role));
        }
        if self.assets.is_none() && assets.is_empty() && !self.checkout {
            assets.push(Asset::new(RelPath::root(), RelPath::root(), Role::Copy));
        }
        assets.sort_by(|a, b| a.target.cmp(&b.target));
        Ok(assets)
    }

    /// Sorts and checks `assets`, and tells each of its scratch paths and nested roots.
    pub(super) fn arrange(&self, assets: &mut [Asset]) -> Result<()> {
        assets.sort_by(|a, b| a.target.cmp(&b.target));
        refuse_overlap(assets)?;
        let is_in_git =
            |asset: &&Asset| asset.source.borrowed().names().any(|name| name == DOT_GIT);
        if let Some(asset) = assets.iter().find(is_in_git).filter(|_| !self.selection.include_git) {
            return Err(Error::about(Code::Usage, &asset.source, "is part of a git directory")
                .with_hint("pass --include-git to take it"));
        }
        for path in &self.scratch {
            self.add_scratch(assets, relative(path)?)?;
        }
        for outer in 0..assets.len() {
            let Asset { source, target, .. } = &assets[outer];
            let inner = Asset::children(assets, outer + 1..Asset::end_of(assets, outer));
            let nested = inner.filter_map(|inner| assets[inner].target.rebased(target, source));
            let others = self.other_targets[RelPath::span(&self.other_targets, target)].iter();
            let mut nested: Vec<_> =
                nested.chain(others.filter_map(|path| path.rebased(target, source))).collect();
            nested.sort();
            assets[outer].nested = nested;
        }
        Ok(())
    }

    fn add_scratch(&self, assets: &mut [Asset], path: RelPath) -> Result<()> {
        let roles = self.assets.iter().flatten().map(|asset| asset.role);
        let roles = roles.chain(self.paths.iter().map(|(.., role)| *role));
        let is_only_mount = roles.filter(|&role| role == Role::Mount).count() == 1;
        let mut mounts: Vec<_> =
            assets.iter_mut().filter(|asset| asset.role == Role::Mount).collect();
        match mounts
            .iter_mut()
            .find_map(|mount| Some((path.below(&mount.target)?.to_path(), mount)))
        {
            Some((inside, mount)) if !inside.is_root() => mount.scratch.push(inside),
            // The one mount that was named may be a glob with several matches.
            None if is_only_mount && !path.is_root() => {
                mounts.iter_mut().for_each(|mount| mount.scratch.push(path.clone()));
            }
            _ => {
                return Err(Error::about(Code::Usage, path, "is not inside a mount").with_hint(
                    "write it as in --mount node_modules --scratch node_modules/.cache",
                ));
            }
        }
        Ok(())
    }

    /// Whether the root is meant for a workspace, where a link that leads out is a mistake
    /// unless the user has asked to keep it.
    fn is_for_a_run(&self, asset: &Asset) -> bool {
        asset.role == Role::Mount || self.is_of_task
    }

    pub(super) fn link_policy(&self, asset: &Asset) -> Symlinks {
        let usual = if self.is_for_a_run(asset) { Symlinks::Contained } else { Symlinks::Keep };
        asset.symlinks.or(self.selection.symlinks).unwrap_or(usual)
    }

    pub(crate) fn plan(&self, asset: &Asset) -> RootPlan {
        let Asset { source, target, role, excludes, mut scratch, nested, hidden, .. } =
            asset.clone();
        scratch.sort();
        scratch.dedup();
        RootPlan {
            source,
            target,
            role,
            symlinks: self.link_policy(asset),
            warns_of_links: !self.is_for_a_run(asset),
            excludes,
            scratch,
            nested,
            hidden,
            search: None,
        }
    }
}

/// `assets` are in the order of their targets.
pub(super) fn refuse_overlap(assets: &[Asset]) -> Result<()> {
    match Overlap::find(assets.iter().map(|asset| (&asset.target, asset.role))) {
        Some(overlap) => {
            Err(Error::about(Code::Usage, overlap.inner, overlap).with_hint(overlap.hint()))
        }
        None => Ok(()),
    }
}

fn relative(path: &Path) -> Result<RelPath> {
    RelPath::parse(path).map_err(|problem| {
        Error::about(Code::Usage, path, problem)
            .with_hint("give a path below the root, relative to it")
    })
}
