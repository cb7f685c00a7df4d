//! Where the hidden sources of a task file lie in a tree, so that it can leave them out.
//!
//! Directories are matched by inode, not by name. A link, a `..` or a bind mount
//! on the way to the tree or to a hidden source therefore changes nothing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Glob, Patterns, Verdict};
use crate::base::{Control, Name, RelPath, Result};
use crate::fs::paths;
use crate::git::family;
use crate::model::Placed;
use crate::sys::{self, Inode};

/// A hidden source as a task file names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HiddenSource {
    pub(crate) directory: PathBuf,
    /// Relative to `directory`. It may be a glob.
    pub(crate) source: RelPath,
    /// What below the source is no hidden file, though it is left out all the same.
    pub(crate) excludes: Patterns,
}

/// The hidden sources in one tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct HiddenPaths(Vec<HiddenPath>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct HiddenPath {
    path: RelPath,
    /// If set, only this glob's matches below `path` are hidden.
    glob: Option<Glob>,
    /// For a glob that starts above the tree, the way from there to the tree's top.
    prefix: RelPath,
}

impl Placed for HiddenPath {
    fn path(&self) -> &RelPath {
        &self.path
    }
}

impl HiddenPaths {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `path` is a hidden source, lies below one, or was made from one by a tool.
    pub(crate) fn covers(&self, path: &RelPath) -> bool {
        !self.is_empty()
            && (self.holds(path) || original_of(path).is_some_and(|path| self.holds(&path)))
    }

    fn holds(&self, path: &RelPath) -> bool {
        let covers = |hidden: &HiddenPath| match (&hidden.glob, path.below(&hidden.path)) {
            (Some(glob), Some(below)) => {
                let verdict = glob.judge(hidden.prefix.join(below).borrowed());
                matches!(verdict, Verdict::Match | Verdict::Inside)
            }
            _ => true,
        };
        at_or_above(&self.0, path).any(covers)
    }
}

/// The file whose strings `path` holds, if it is named as Python's bytecode or an editor's backup.
fn original_of(path: &RelPath) -> Option<RelPath> {
    const BACKUPS: [(&str, &str); 6] =
        [("", "~"), ("", ".bak"), ("", ".orig"), (".", ".swp"), (".", ".swo"), ("#", "#")];
    let name = path.name()?.as_bytes();
    let beside = |parent: RelPath, name: &[u8]| Some(parent.child(Name::new(name)?));
    if name.ends_with(b".pyc") {
        let mut parent = path.parent()?;
        let is_cached = parent.name() == Some(Name::literal("__pycache__"));
        // In the cache, the name of the interpreter follows the module's.
        let module = &name[..name.iter().position(|&byte| byte == b'.')?];
        if is_cached {
            parent = parent.parent()?;
        }
        return beside(parent, &[module, b".py"].concat());
    }
    let original = |(prefix, suffix): &(&str, &str)| {
        name.strip_prefix(prefix.as_bytes())?.strip_suffix(suffix.as_bytes())
    };
    let original = BACKUPS.iter().find_map(original)?;
    beside(path.parent()?, original)
}

fn at<'a>(sorted: &'a [HiddenPath], path: &RelPath) -> &'a [HiddenPath] {
    let rest = &sorted[sorted.partition_point(|hidden| hidden.path < *path)..];
    &rest[..rest.partition_point(|hidden| hidden.path == *path)]
}

fn at_or_above<'a>(
    sorted: &'a [HiddenPath],
    path: &RelPath,
) -> impl Iterator<Item = &'a HiddenPath> {
    [RelPath::root()].into_iter().chain(path.descent()).flat_map(move |step| at(sorted, &step))
}

/// For each directory above a hidden source, the hidden sources below it. With
/// this, a file of many tasks resolves each source once and not once for each task.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct HiddenIndex(HashMap<Inode, Vec<HiddenPath>>);

impl HiddenIndex {
    pub(crate) fn new(sources: &[HiddenSource], control: &Control) -> Result<Self> {
        let mut index = Self::default();
        for HiddenSource { directory, source, .. } in sources {
            control.check()?;
            let named = directory.join(source);
            // A link is hidden together with what it leads to.
            index.add(&paths::resolve_parent(&named)?, None);
            index.add(&paths::resolve(&named)?, None);
            if let Some(glob) = Glob::new(source.borrowed())
                && named.symlink_metadata().is_err()
            {
                let (fixed, rest) = glob.split_fixed();
                index.add(&paths::resolve(&directory.join(fixed))?, Some(rest));
            }
        }
        for below in index.0.values_mut() {
            below.sort_by(|a, b| a.path.cmp(&b.path));
            below.dedup();
        }
        Ok(index)
    }

    fn add(&mut self, resolved: &Path, glob: Option<Glob>) {
        for (inode, path) in directories_above(resolved) {
            let hidden = HiddenPath { path, glob: glob.clone(), prefix: RelPath::root() };
            self.0.entry(inode).or_default().push(hidden);
        }
    }

    /// The hidden sources that bear on `source`, a path in the tree at `root`. A linked
    /// worktree below `source` counts as one, since it has its own copy of them.
    pub(crate) fn paths(&self, root: &Path, source: &RelPath) -> Result<HiddenPaths> {
        let mut found = Vec::new();
        if self.0.is_empty() {
            return Ok(HiddenPaths(found));
        }
        let root = paths::resolve(root)?;
        let worktrees = family::linked_worktrees_below(&root).into_iter();
        let worktrees = worktrees.filter(|path| path != source && path.is_within(source));
        found.extend(worktrees.map(|path| HiddenPath {
            path,
            glob: None,
            prefix: RelPath::root(),
        }));
        for (inode, prefix) in directories_above(&root) {
            let Some(below) = self.0.get(&inode) else { continue };
            if prefix.is_root() {
                found.extend(at_or_above(below, source).filter(|h| h.path != *source).cloned());
                found.extend_from_slice(&below[HiddenPath::span(below, source)]);
            } else {
                // This directory is above the tree, and is itself hidden or the start of a glob.
                let from_top = |h: &HiddenPath| HiddenPath { prefix: prefix.clone(), ..h.clone() };
                found.extend(at(below, &RelPath::root()).iter().map(from_top));
            }
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(HiddenPaths(found))
    }
}

/// Whatever exists at or above a resolved path, each with the way from there to that path.
fn directories_above(resolved: &Path) -> impl Iterator<Item = (Inode, RelPath)> {
    // From the top down, since nothing can be reached below a name that cannot.
    let from_top = resolved.ancestors().collect::<Vec<_>>().into_iter().rev();
    from_top.map_while(move |above| {
        let inode = sys::inode_at(above).ok()?;
        Some((
            inode,
            RelPath::parse(&Path::new(".").join(resolved.strip_prefix(above).ok()?)).ok()?,
        ))
    })
}
