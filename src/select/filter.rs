//! Which entries a walk takes. A path that the user named is always taken, and
//! the rules apply to what lies below it.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::followed::Followed;
use super::git::{NestedRepositories, NestedRepository};
use super::{Omission, Patterns, RootPlan, Selection};
use crate::base::{Context, Name, PathRef, RelPath, Result};
use crate::fs::{Cursor, StagingName};
use crate::git::DOT_GIT;
use crate::model::Placed;
use crate::sys::{Dir, Kind, OsError};

pub(crate) const IGNORE_FILE: Name = Name::literal(".gitignore");
/// Git passes over larger ignore files.
pub(crate) const MAX_IGNORE_FILE_BYTES: u64 = 100 << 20;

/// What git says about the root's worktree. Empty outside one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Repository {
    /// The root's path from the top of the worktree.
    pub(crate) prefix: RelPath,
    /// The user's own ignore file, which `core.excludesFile` names.
    pub(crate) global_ignores: Patterns,
    /// The other ignore files outside the root, weakest first, each with its directory.
    pub(crate) ignores: Vec<(RelPath, Patterns)>,
    /// The ignore files that a sparse checkout has only in its index, each with its directory
    /// from the top of the worktree. Git obeys them as if they were there.
    pub(crate) indexed_ignores: BTreeMap<RelPath, Patterns>,
    /// Relative to the root, and sorted.
    pub(crate) tracked: Vec<RelPath>,
    pub(crate) fold_case: bool,
}

impl Repository {
    /// Adds the strongest ignore file so far. `directory` is relative to the top of the worktree.
    pub(super) fn add_ignore_file(
        &mut self,
        directory: RelPath,
        text: &[u8],
        file: &Path,
    ) -> Result<()> {
        self.ignores.push((directory, Patterns::from_file(text, self.fold_case, file)?));
        Ok(())
    }

    /// Every ignore file, weakest first, each with its directory below `top`.
    fn levels(&self, top: &RelPath) -> Arc<[Arc<(RelPath, Patterns)>]> {
        let own = self.ignores.iter().map(|(at, rules)| (top.join(at.borrowed()), rules.clone()));
        [(top.clone(), self.global_ignores.clone())].into_iter().chain(own).map(Arc::new).collect()
    }

    /// Whether the index has the file at `path`, or anything in the directory there.
    fn tracks(&self, path: &RelPath, is_directory: bool) -> bool {
        match is_directory {
            true => !RelPath::span(&self.tracked, path).is_empty(),
            false => RelPath::find(&self.tracked, path).is_some(),
        }
    }
}

impl Placed for RelPath {
    fn path(&self) -> &RelPath {
        self
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Filter {
    pub(crate) selection: Selection,
    pub(super) excludes: Patterns,
    pub(crate) repository: Arc<Repository>,
    nested: Arc<NestedRepositories>,
    /// The directory, relative to the root, in which our own staging appears.
    pub(crate) staging_in: Option<RelPath>,
    /// The source of each root that has patterns of its own. A link may lead into any root.
    pub(crate) root_excludes: Vec<(RelPath, Patterns)>,
}

/// The rules in force in one directory.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) root: Arc<RootPlan>,
    /// Weakest first, each with its directory from the top of the worktree.
    ignores: Arc<[Arc<(RelPath, Patterns)>]>,
    /// The repository below the root that this directory belongs to, if any.
    nested: Option<Arc<NestedRepository>>,
    /// Git ignores this directory, so only tracked entries are taken from it.
    ignored: bool,
    /// Under `one_file_system`, the device that the root is on.
    device: Option<u64>,
    /// This directory is on another device, so nothing is taken from it.
    pub(super) is_on_other_device: bool,
    /// The innermost link through which this directory was reached.
    pub(super) followed: Option<Arc<Followed>>,
}

impl Scope {
    fn add_ignores(&mut self, directory: RelPath, rules: Patterns) {
        self.ignores = self.ignores.iter().cloned().chain([Arc::new((directory, rules))]).collect();
    }
}

impl Filter {
    pub(crate) fn new(selection: &Selection) -> Result<Self> {
        let globs: Vec<_> = selection.exclude.iter().map(|glob| glob.as_bytes()).collect();
        let selection = selection.clone();
        let excludes = Patterns::from_globs(&globs)?;
        let (repository, nested) = Default::default();
        Ok(Self {
            selection,
            excludes,
            repository,
            nested,
            staging_in: None,
            root_excludes: Vec::new(),
        })
    }

    pub(crate) fn asks_git(&self) -> bool {
        self.selection.uses_git()
    }

    /// The rules from outside the tree. Pass them to [`Self::enter`] for the tree's top.
    pub(crate) fn scope(&self, root: &Arc<RootPlan>) -> Scope {
        Scope {
            root: Arc::clone(root),
            ignores: self.repository.levels(&RelPath::root()),
            nested: None,
            ignored: false,
            device: None,
            is_on_other_device: false,
            followed: None,
        }
    }

    /// The rules in the directory at `path`, given those of its parent. `dir` is `None`
    /// if it does not exist yet. The number returned changes when the directory's own
    /// rules do: its ignore file, or the index and exclusions of a repository in it.
    pub(crate) fn enter(
        &self,
        outer: &Scope,
        dir: Option<&Dir>,
        path: &RelPath,
    ) -> Result<(Scope, u64)> {
        let mut scope = outer.clone();
        let is_named = scope.root.source.is_within(path);
        // Git and the file system know a directory only by its real path.
        let path = &*outer.real(path);
        if let Some(dir) = dir.filter(|_| self.selection.one_file_system) {
            let device = Some(dir.stat().cannot("stat", path)?.identity.inode.device);
            scope.device = if is_named { device } else { scope.device };
            scope.is_on_other_device = scope.device.is_some() && scope.device != device;
        }
        if !self.selection.gitignore {
            return Ok((scope, 0));
        }
        scope.ignored = !is_named && self.is_ignored(outer, path, true);
        let Some(dir) = dir else { return Ok((scope, 0)) };
        let from_top = self.repository.prefix.join(path.borrowed());
        let mut token = 0;
        // A submodule or nested repository is not bound by the rules around it.
        if !path.is_root()
            && dir.stat_child(DOT_GIT).err() != Some(OsError::NotFound)
            && let Some(nested) = self.nested.get(dir, path, &self.selection)?
        {
            (scope.ignores, scope.ignored) = (nested.rules.levels(&from_top), false);
            (token, scope.nested) = (nested.token, Some(nested));
        }
        let read = || {
            let seen = dir.stat_child(IGNORE_FILE)?.identity;
            if seen.kind() != Kind::File || scope.ignored {
                return Err(OsError::NotFound);
            }
            Ok((seen, dir.open_file(IGNORE_FILE)?.read_whole(MAX_IGNORE_FILE_BYTES)?))
        };
        let repository = scope.nested.as_ref().map_or(&*self.repository, |nested| &nested.rules);
        let (seen, text) = match read() {
            Err(OsError::NotFound | OsError::IsALink | OsError::WrongKind | OsError::TooLarge) => {
                let inside = scope.nested.as_ref().and_then(|nested| path.below(&nested.top));
                let directory = inside.map_or_else(|| from_top.clone(), PathRef::to_path);
                if let Some(rules) = repository.indexed_ignores.get(&directory).cloned() {
                    scope.add_ignores(from_top, rules);
                }
                return Ok((scope, token));
            }
            found => found.cannot("read", path.child(IGNORE_FILE))?,
        };
        let rules = Patterns::from_file(&text, repository.fold_case, path.child(IGNORE_FILE))?;
        scope.add_ignores(from_top, rules);
        // The mtime shows a file that was changed and then changed back.
        let hash = blake3::hash(&[&seen.mtime.as_nanos().to_le_bytes(), &text[..]].concat());
        Ok((scope, u64::from_le_bytes(hash.as_bytes().as_chunks().0[0]) ^ token))
    }

    /// The scope of the directory that holds `path`, or `None` if a directory on the
    /// way to it is left out.
    pub(crate) fn scope_above(
        &self,
        top: &Dir,
        root: &Arc<RootPlan>,
        path: &RelPath,
    ) -> Result<Option<Scope>> {
        let mut scope = self.scope(root);
        let mut cursor = Cursor::new(top);
        let above = [RelPath::root()].into_iter().chain(path.descent()).filter(|step| step != path);
        for step in above {
            if !self.selects(&scope, &step, Kind::Directory) {
                return Ok(None);
            }
            (scope, _) = self.enter(&scope, cursor.enter(step.borrowed()).ok(), &step)?;
        }
        Ok(Some(scope))
    }

    /// Whether to take the entry at `path`, given the scope of its directory.
    pub(crate) fn selects(&self, scope: &Scope, path: &RelPath, kind: Kind) -> bool {
        self.omission(scope, path, kind).is_none()
    }

    /// Why the entry at `path` is left out, if it is. Below a followed link it has two
    /// paths, and a rule for either one counts.
    pub(crate) fn omission(&self, scope: &Scope, path: &RelPath, kind: Kind) -> Option<Omission> {
        let root = &*scope.root;
        // The root's source is always taken, and so are the directories on the way to it.
        if root.source.is_within(path) {
            return None;
        } else if scope.is_on_other_device {
            return Some(Omission::OtherFileSystem);
        }
        let real = scope.real(path);
        self.omission_by_pattern(root, path, kind)
            .or_else(|| {
                scope.followed.as_ref().and_then(|_| self.omission_of_real(root, &real, kind))
            })
            .or_else(|| match &self.selection.additions {
                _ if root.is_search() => None,
                Some(additions) => {
                    let is_shown = additions.selects(path, kind == Kind::Directory);
                    (!is_shown && !is_in_git(path)).then_some(Omission::Ignored)
                }
                None => self.omission_by_git(scope, &real, kind == Kind::Directory),
            })
    }

    /// Whether `root` would take an entry at `path` that git tracks, judged by its path alone.
    pub(crate) fn selects_tracked(&self, root: &RootPlan, path: &RelPath, kind: Kind) -> bool {
        root.target_of(path).is_some_and(|target| !target.is_root())
            && path.descent().all(|step| {
                let kind = if step == *path { kind } else { Kind::Directory };
                root.source.is_within(&step)
                    || self.omission_by_pattern(root, &step, kind).is_none()
            })
    }

    /// Whether an exclusion itself names the file at `path`, which is in `root` or beside it.
    pub(crate) fn names_in_exclusion(&self, root: &RootPlan, path: &RelPath) -> bool {
        let inside = path.below(&root.source);
        self.excludes.excludes(path.as_bytes(), false) == Some(true)
            || inside.is_some_and(|inside| root.omission(inside, false) == Some(Omission::Excluded))
    }

    /// Applies every rule but git's to a path below the root's source.
    pub(crate) fn omission_by_pattern(
        &self,
        root: &RootPlan,
        path: &RelPath,
        kind: Kind,
    ) -> Option<Omission> {
        let Some(inside) = path.below(&root.source) else { return Some(Omission::Unwanted) };
        self.omission_in_any_root(path, kind)
            .or_else(|| root.omission(inside, kind == Kind::Directory))
    }

    pub(super) fn omission_in_any_root(&self, path: &RelPath, kind: Kind) -> Option<Omission> {
        let Some((parent, name)) = path.split_last() else { return Some(Omission::Unwanted) };
        let is_staging = self.staging_in.as_ref().is_some_and(|dir| dir.borrowed() == parent)
            && StagingName::recognise(name).is_some();
        Some(if is_staging {
            Omission::Unwanted
        } else if name == DOT_GIT && !self.selection.include_git {
            Omission::Git
        } else if self.excludes.excludes(path.as_bytes(), kind == Kind::Directory) == Some(true) {
            Omission::Excluded
        } else if kind == Kind::Special && self.selection.skip_special {
            Omission::Special
        } else {
            return None;
        })
    }

    /// Whether a name that came and went in the directory at `path` might have
    /// been one that is left out.
    pub(crate) fn may_leave_out(&self, scope: &Scope, path: &RelPath) -> bool {
        let root = &scope.root;
        !path.is_within(&root.source)
            || self.asks_git()
            || self.selection.additions.is_some()
            || self.selection.skip_special
            || !self.excludes.is_empty()
            || root.may_leave_out()
    }

    /// Whether `--gitignore` or `--tracked` leaves out the entry at the real path `path`.
    pub(super) fn omission_by_git(
        &self,
        scope: &Scope,
        path: &RelPath,
        is_directory: bool,
    ) -> Option<Omission> {
        let nested_tracks = |nested: &Arc<NestedRepository>| {
            let inside = path.below(&nested.top);
            inside.is_some_and(|inside| nested.rules.tracks(&inside.to_path(), is_directory))
        };
        let is_not_ignored = || {
            !self.is_ignored(scope, path, is_directory)
                || scope.nested.as_ref().is_some_and(nested_tracks)
        };
        let is_listed = !self.asks_git()
            || (!self.selection.tracked && is_not_ignored())
            || self.repository.tracks(path, is_directory)
            || is_in_git(path);
        let omission = if self.selection.tracked { Omission::Untracked } else { Omission::Ignored };
        (!is_listed).then_some(omission)
    }

    fn is_ignored(&self, scope: &Scope, path: &RelPath, is_directory: bool) -> bool {
        let full = self.repository.prefix.join(path.borrowed());
        let verdict = |level: &Arc<(RelPath, Patterns)>| {
            level.1.excludes(full.below(&level.0)?.as_bytes(), is_directory)
        };
        scope.ignored || scope.ignores.iter().rev().find_map(verdict) == Some(true)
    }
}

/// Git lists nothing inside `.git`, so there `--include-git` alone decides.
fn is_in_git(path: &RelPath) -> bool {
    path.borrowed().names().any(|name| name == DOT_GIT)
}
