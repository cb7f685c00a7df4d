//! `--gitignore` and `--tracked` for a directory that is compared with a manifest.
//!
//! A run may have written anything in that directory, its ignore files and `.git`
//! included. So the flags never hide an entry of the manifest, and an ignore file
//! in the directory counts only if the manifest vouches for its content.

use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use super::attempt::{AttemptFiles, AttemptRules};
use super::git::{self, Worktree};
use super::{IGNORE_FILE, Ignores, MAX_IGNORE_FILE_BYTES, Repository, Selection};
use crate::base::{Code, Control, Error, RelPath, Result};
use crate::fs::{Cursor, paths};
use crate::git::DOT_GIT;
use crate::git::objects::ObjectFormat;
use crate::model::{Entry, Manifest, Placed};
use crate::sys::Dir;

pub(super) const INFO_EXCLUDE: &str = ".git/info/exclude";

/// Decides which of the entries that a manifest lacks are reported as added.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct AdditionRules {
    /// The manifest's entries, sorted.
    listed: Vec<RelPath>,
    /// The manifest's roots. They were named, so no rule ignores them.
    roots: Vec<RelPath>,
    shown: Shown,
}

#[derive(Debug, PartialEq, Eq)]
enum Shown {
    /// The sorted paths in git's index.
    Tracked(Vec<RelPath>),
    /// With an attempt's rules, whatever those do not ignore is shown too.
    NotIgnored(Ignores, Option<Box<AttemptRules>>),
}

/// Equal rules have equal lists, which is all that `Hash` requires.
impl Hash for AdditionRules {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.listed.hash(state);
    }
}

impl Selection {
    /// This selection for reading `directory` in order to compare it with
    /// `manifest`. `snapshot_tree` holds the manifest's files, if they are at hand.
    pub(crate) fn for_comparison(
        &self,
        directory: &Path,
        manifest: &Manifest,
        snapshot_tree: Option<&Dir>,
        control: &Control,
    ) -> Result<Self> {
        if !self.uses_git() {
            return Ok(self.clone());
        }
        let top = paths::open_dir(directory)?;
        let resolved = paths::resolve(directory)?;
        let shown = if self.tracked {
            let (worktree, _) = Worktree::find(&resolved, control)?.ok_or_else(|| {
                Error::about(Code::Usage, directory, "is not in a git worktree")
                    .with_hint("--tracked needs one; try --gitignore")
            })?;
            Shown::Tracked(worktree.tracked_paths()?)
        } else {
            let trees: Vec<_> = snapshot_tree.into_iter().chain([&top]).collect();
            let outer = outer_rules(&top, &resolved, manifest, control)?;
            Shown::NotIgnored(listed_ignores(outer, manifest, &trees)?, None)
        };
        Ok(self.showing(shown, manifest))
    }

    /// As [`Self::for_comparison`] under `gitignore`, for a patch, which must hold all of an
    /// attempt's work on any machine. So no ignore file of this machine counts, and an addition
    /// is hidden only if the attempt still treats it as ignored. Nothing in a mount is hidden,
    /// since a venv ignores all of itself, new packages included.
    pub(crate) fn for_patch(
        &self,
        directory: &Path,
        manifest: &Manifest,
        snapshot_trees: &[Dir],
    ) -> Result<Self> {
        let attempt = AttemptFiles::Workspace(paths::open_dir(directory)?);
        Ok(self.showing(Shown::in_patch(manifest, snapshot_trees, attempt)?, manifest))
    }

    fn showing(&self, shown: Shown, manifest: &Manifest) -> Self {
        let additions = Some(Arc::new(AdditionRules::new(shown, manifest)));
        Self { gitignore: false, tracked: false, additions, ..self.clone() }
    }
}

impl Shown {
    fn in_patch(
        manifest: &Manifest,
        snapshot_trees: &[Dir],
        attempt: AttemptFiles,
    ) -> Result<Self> {
        let mut ignores =
            listed_ignores(Repository::default(), manifest, &Vec::from_iter(snapshot_trees))?;
        for mount in manifest.mounts() {
            ignores.spare(&mount.target)?;
        }
        let attempt = AttemptRules::new(attempt, ObjectFormat::of_commit(manifest.commit()));
        Ok(Self::NotIgnored(ignores, Some(Box::new(attempt))))
    }
}

impl AdditionRules {
    fn new(shown: Shown, manifest: &Manifest) -> Self {
        let listed = manifest.entries.iter().map(|entry| entry.path.clone()).collect();
        let roots = manifest.roots.iter().map(|root| root.target.clone()).collect();
        Self { listed, roots, shown }
    }

    /// The rules of [`Selection::for_patch`], for an attempt that was saved as a checkpoint.
    pub(crate) fn for_checkpoint(
        manifest: &Manifest,
        snapshot_trees: &[Dir],
        attempt: &Manifest,
        trees: Vec<Dir>,
    ) -> Result<Self> {
        let is_rule = |entry: &&Entry| {
            entry.path.name() == Some(IGNORE_FILE) || entry.path.is_within(&DOT_GIT.into())
        };
        let files = attempt.entries.iter().filter(|entry| entry.file().is_some()).filter(is_rule);
        let attempt = AttemptFiles::Checkpoint {
            trees,
            files: files.map(|entry| entry.path.clone()).collect(),
        };
        Ok(Self::new(Shown::in_patch(manifest, snapshot_trees, attempt)?, manifest))
    }

    /// Whether to compare the entry at `path`, given that its parent is compared.
    pub(crate) fn selects(&self, path: &RelPath, is_directory: bool) -> bool {
        if RelPath::find(&self.listed, path).is_some() {
            return true;
        }
        match &self.shown {
            Shown::Tracked(tracked) => !RelPath::span(tracked, path).is_empty(),
            Shown::NotIgnored(ignores, attempt) => {
                let is_ignored = |step: &RelPath| {
                    let is_named = self.roots.iter().any(|root| root.is_within(step));
                    !is_named && ignores.matches(step, is_directory || step != path)
                };
                // A parent that is an addition has passed this test, with all above it, unless
                // only the attempt's rules let it through.
                let may_lie_in_ignored = path.parent().is_some_and(|parent| {
                    RelPath::find(&self.listed, &parent).is_some()
                        || attempt.as_ref().is_some_and(|attempt| attempt.has_let_through(&parent))
                });
                let is_ignored = match may_lie_in_ignored {
                    true => path.descent().any(|step| is_ignored(&step)),
                    false => is_ignored(path),
                };
                !is_ignored
                    || attempt.as_ref().is_some_and(|attempt| attempt.shows(path, is_directory))
            }
        }
    }
}

/// The rules that are kept outside the directory `top`, whose path is `resolved`.
///
/// A worktree around it has no say if the directory has, or had, a repository of its own,
/// or if the worktree ignores the whole directory, as a harness's does its folder of runs.
fn outer_rules(
    top: &Dir,
    resolved: &Path,
    manifest: &Manifest,
    control: &Control,
) -> Result<Repository> {
    if top.stat_child(DOT_GIT).is_ok() || manifest.entry(&DOT_GIT.into()).is_some() {
        return git::user_rules(control);
    }
    let Some((worktree, _)) = Worktree::find(resolved, control)? else {
        return Ok(Repository::default());
    };
    let rules = worktree.ignore_rules()?;
    let is_ignored = rules.prefix.descent().any(|above| rules.verdict(&above, true) == Some(true));
    if is_ignored { git::user_rules(control) } else { Ok(rules) }
}

/// Adds the manifest's ignore files, each from the first of `trees` that has it unchanged.
fn listed_ignores(mut outer: Repository, manifest: &Manifest, trees: &[&Dir]) -> Result<Ignores> {
    let mut cursors: Vec<_> = trees.iter().map(|tree| Cursor::new(tree)).collect();
    let mut read = |entry: &Entry| {
        let file = entry.file().filter(|file| file.size <= MAX_IGNORE_FILE_BYTES)?;
        let unchanged = cursors.iter_mut().find_map(|cursor| {
            let (dir, name) = cursor.parent_of(&entry.path).ok()?;
            let text = dir.open_file(name).and_then(|found| found.read_whole(file.size)).ok()?;
            (manifest.algorithm().hash(&text) == file.hash).then_some(text)
        });
        // A file that is lost may have let any path back in, so nothing is hidden below it.
        Some(unchanged.unwrap_or_else(|| b"!*".to_vec()))
    };
    let info_exclude =
        manifest.entries.iter().find(|e| e.path.as_bytes() == INFO_EXCLUDE.as_bytes());
    if let Some(text) = info_exclude.and_then(&mut read) {
        outer.add_ignore_file(outer.prefix.clone(), &text, Path::new(INFO_EXCLUDE))?;
    }
    let mut ignores = Ignores::new(outer);
    for entry in manifest.entries.iter().filter(|entry| entry.path.name() == Some(IGNORE_FILE)) {
        if let Some(text) = read(entry) {
            ignores.add(entry.path.parent().unwrap_or_default(), &text)?;
        }
    }
    Ok(ignores)
}
