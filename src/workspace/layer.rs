//! Gives an overlay an intact lower layer, which is copied from the snapshot at most once.

use std::path::Path;

use crate::base::{Code, Control, Error, RelPath, Result};
use crate::fs::Tree;
use crate::live::Learned;
use crate::model::{Difference, Modes, Root};
use crate::snapshot::{Comparison, Template};
use crate::store::KnownCache;
use crate::store::{Layer, Store};
use crate::sys::Dir;

/// The layer may be missing, then damaged by a crash, and only then found intact.
const ROUNDS: usize = 3;

/// Some mounts of a snapshot, which can be compared with a tree or copied to a layer.
#[derive(Clone, Copy)]
pub(super) struct MountFiles<'a> {
    pub(super) template: Template<'a>,
    pub(super) roots: &'a [&'a Root],
    pub(super) store: &'a Store,
    pub(super) control: &'a Control,
}

impl MountFiles<'_> {
    /// How the mounts in `top`, which is at the resolved `path`, differ from the manifest.
    /// Only the files that the cache does not know are read.
    pub(super) fn differences(
        self,
        top: &Dir,
        path: &Path,
        modes: Modes,
    ) -> Result<Vec<Difference>> {
        let mut differences = Vec::new();
        if self.roots.is_empty() {
            return Ok(differences);
        }
        let manifest = self.template.manifest;
        let comparison = Comparison {
            entries: &manifest.entries,
            algorithm: manifest.algorithm(),
            top,
            shown: path,
            modes: Some(modes),
            filter: None,
            control: self.control,
        };
        let cache = KnownCache::new(self.store, path, manifest.algorithm());
        let known = cache.load();
        let mut learned = Vec::new();
        for root in self.roots {
            differences.extend(comparison.run_knowing(&root.target, &known, &mut learned)?);
        }
        let is_listed = |path: &RelPath| path.is_root() || manifest.entry(path).is_some();
        cache.add(&known, Learned::merge(&learned), manifest.entries.len(), &is_listed);
        Ok(differences)
    }

    pub(super) fn layer(self) -> Result<Layer> {
        let Template { snapshot, manifest, .. } = self.template;
        let layer = self.store.layer(snapshot, manifest, self.roots, self.control)?;
        let path = layer.tree_path();
        for _ in 0..ROUNDS {
            let tree = layer.tree()?;
            if let Some(tree) = &tree
                && self.differences(tree, &path, Modes::Thawed)?.is_empty()
            {
                return Ok(layer);
            }
            layer.build(tree.as_ref(), self.control, |dir, umask| self.copy(dir, &path, umask))?;
        }
        Err(Error::about(
            Code::Differs,
            path,
            "differs from the manifest each time that it is made",
        )
        .with_hint("name a store on a file system that keeps modes, with --store"))
    }

    pub(super) fn copy(self, dir: &Dir, shown: &Path, umask: u32) -> Result<()> {
        let tree = Tree::thawed(dir, shown, umask, self.control);
        for root in self.roots {
            let entries = self.template.manifest.subtree(&root.target);
            self.template.copy_files(entries, &tree)?;
            tree.finish(entries)?;
        }
        Ok(())
    }
}
