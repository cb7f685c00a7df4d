//! Gives each mount an intact lower layer, which is copied from the snapshot at most once.

use std::path::Path;

use super::{Job, check};
use crate::base::{Code, Error, Result, pool};
use crate::fs::Tree;
use crate::model::{Modes, Root};
use crate::snapshot::Contents;
use crate::store::Layer;
use crate::sys::Dir;

/// The layer may be missing, then damaged by a crash, and only then found intact.
const ROUNDS: usize = 3;

pub(super) fn layer_for(job: &Job, mount: &Root) -> Result<Layer> {
    let layer = job.store.layer(job.snapshot, job.manifest, mount, job.control)?;
    let path = layer.tree_path();
    for _ in 0..ROUNDS {
        let tree = layer.tree()?;
        if let Some(tree) = &tree
            && check::differences(job, tree, &path, Modes::Thawed, &[mount])?.is_empty()
        {
            return Ok(layer);
        }
        layer
            .build(tree.as_ref(), job.control, |dir, umask| copy(job, mount, dir, &path, umask))?;
    }
    Err(Error::about(Code::Differs, path, "differs from the manifest each time that it is made")
        .with_hint("name a store on a file system that keeps modes, with --store"))
}

fn copy(job: &Job, mount: &Root, dir: &Dir, shown: &Path, umask: u32) -> Result<()> {
    let Job { snapshot, manifest, control, .. } = *job;
    let tree =
        Tree { dir, shown, moved: None, modes: Modes::Thawed, umask, flusher: None, control };
    let (source, entries) = (snapshot.tree()?, manifest.subtree(&mount.target));
    let start = || (Contents::new(snapshot, &source, manifest, control), tree.writer());
    pool::each(control.readers(), entries, start, |(contents, writer), entry| {
        entry.file().map_or(Ok(()), |node| contents.copy(&entry.path, node, writer))
    })?;
    tree.finish(entries)
}
