//! Where the hidden sources of a task file lie in a tree, so that it can leave them out.
//!
//! Directories are matched by inode, not by name. A link, a `..` or a bind mount
//! on the way to the tree or to a hidden source therefore changes nothing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Glob, Verdict};
use crate::base::{Control, RelPath, Result};
use crate::fs::paths;
use crate::model::Placed;
use crate::sys::{self, Inode};

/// A hidden source as a task file names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HiddenSource {
    pub(crate) directory: PathBuf,
    /// Relative to `directory`. It may be a glob.
    pub(crate) source: RelPath,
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

    /// Whether `path` is a hidden source, or lies below one.
    pub(crate) fn covers(&self, path: &RelPath) -> bool {
        let covers = |hidden: &HiddenPath| match (&hidden.glob, path.below(&hidden.path)) {
            (Some(glob), Some(below)) => {
                let verdict = glob.judge(hidden.prefix.join(below).borrowed());
                matches!(verdict, Verdict::Match | Verdict::Inside)
            }
            _ => true,
        };
        !self.is_empty() && at_or_above(&self.0, path).any(covers)
    }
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
        for HiddenSource { directory, source } in sources {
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

    /// The hidden sources that bear on `source`, a path in the tree at `root`.
    pub(crate) fn paths(&self, root: &Path, source: &RelPath) -> Result<HiddenPaths> {
        let mut found = Vec::new();
        if self.0.is_empty() {
            return Ok(HiddenPaths(found));
        }
        for (inode, prefix) in directories_above(&paths::resolve(root)?) {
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
