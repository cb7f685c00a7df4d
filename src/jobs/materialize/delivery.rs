//! The entries that one run gets, and the checks that they are sound.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::Mount;
use crate::base::{Code, Context, Control, Error, RelPath, Result, pool};
use crate::formats::tar::TarWriter;
use crate::fs::Tree;
use crate::model::{Entry, FileNode, Manifest, Modes, Node, Placed, Role, Root, Totals};
use crate::snapshot::{self, Comparison, Contents, Snapshot, TREE};
use crate::sys::Dir;

pub(super) struct Delivery<'a> {
    pub(super) snapshot: &'a Snapshot,
    manifest: &'a Manifest,
    tree: Dir,
    pub(super) roots: Vec<&'a Root>,
    /// The roots that get only a mount point.
    bound: Vec<&'a Root>,
    /// In manifest order, with the parents of each root.
    pub(super) entries: Vec<Entry>,
    pub(super) control: &'a Control,
}

impl<'a> Delivery<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        manifest: &'a Manifest,
        only: &[PathBuf],
        copy_mounts: bool,
        control: &'a Control,
    ) -> Result<Self> {
        let only =
            only.iter().map(|target| target_of(manifest, target)).collect::<Result<Vec<_>>>()?;
        let roots: Vec<_> = manifest
            .roots
            .iter()
            .filter(|root| only.is_empty() || only.contains(&&root.target))
            .collect();
        let (mut entries, mut bound) = (Vec::<Entry>::new(), Vec::new());
        for &root in &roots {
            for parent in root.target.parent().iter().flat_map(RelPath::descent) {
                if !entries.last().is_some_and(|last| last.path.is_within(&parent)) {
                    entries.push(Entry::supplied(parent));
                }
            }
            let subtree = manifest.subtree(&root.target);
            control.expect_bytes(Totals::of(subtree).bytes);
            if root.role == Role::Mount && !copy_mounts {
                entries.extend(subtree.first().filter(|_| !root.target.is_root()).map(mount_point));
                bound.push(root);
            } else {
                entries.extend_from_slice(subtree);
            }
        }
        Ok(Self { snapshot, manifest, tree: snapshot.tree()?, roots, bound, entries, control })
    }

    pub(super) fn mounts(&self) -> Vec<Mount> {
        let owned = |path: RelPath| path.as_ref().to_owned();
        let mount = |root: &&Root| Mount {
            source: self.snapshot.path().join(TREE).join(&root.target).components().collect(),
            target: owned(root.target.clone()),
            scratch: root
                .scratch
                .iter()
                .map(|path| owned(root.target.join(path.borrowed())))
                .collect(),
        };
        self.bound.iter().map(mount).collect()
    }

    /// A run sees a mount's files in the snapshot itself, so their modes are checked too.
    pub(super) fn check_mounts(&self) -> Result<()> {
        self.check(self.bound.iter().copied(), true)
    }

    pub(super) fn check_copies(&self) -> Result<()> {
        let copies = self.roots.iter().copied().filter(|root| !self.is_mount_point(&root.target));
        self.check(copies, false)
    }

    /// Whether `path`, and all below it, is in `top` just as we would deliver it.
    pub(super) fn is_delivered(&self, path: &RelPath, top: &Dir, shown: &Path) -> Result<bool> {
        let Self { manifest, control, .. } = *self;
        let modes = Some(Modes::Thawed);
        let comparison = Comparison { manifest, top, shown, modes, filter: None, control };
        Ok(Entry::find(&self.entries, path).is_some() && comparison.run(path)?.is_empty())
    }

    /// Writes `entries`, which are a subtree of [`Self::entries`] or all of them.
    pub(super) fn write(&self, entries: &[Entry], tree: &Tree) -> Result<()> {
        let start = || (self.contents(), tree.writer());
        let written =
            pool::each(self.control.threads(), entries, start, |(contents, writer), entry| {
                match entry.file() {
                    Some(node) if self.is_mount_point(&entry.path) => {
                        writer.create(&entry.path, node.mode)?.close(0, node.mtime_on_disk())
                    }
                    Some(node) => contents.copy(&entry.path, node, writer),
                    None => Ok(()),
                }
            });
        match written.map(drop) {
            // The error should list all the damage, not just the first.
            Err(error) if error.code() == Code::Differs => self.check_copies().and(Err(error)),
            written => written.and_then(|()| tree.finish(entries)),
        }
    }

    pub(super) fn write_tar(&self, out: &mut (dyn Write + Send), shown: &Path) -> Result<()> {
        let (mut tar, mut contents) = (TarWriter::new(out), self.contents());
        for entry in &self.entries {
            self.control.check()?;
            let name = entry.path.as_bytes();
            match entry.file().filter(|_| self.is_mount_point(&entry.path)) {
                Some(node) => tar
                    .begin_file(name, node.mode, 0, node.mtime_on_disk())
                    .cannot("write", shown)?,
                None => contents.archive(entry, (name, Modes::Thawed), &mut tar, shown)?,
            }
        }
        tar.finish().map(drop).cannot("write", shown)
    }

    fn contents(&self) -> Contents<'_> {
        Contents::new(self.snapshot, &self.tree, self.manifest, self.control)
    }

    fn check(&self, roots: impl Iterator<Item = &'a Root>, modes: bool) -> Result<()> {
        let targets = roots.map(|root| &root.target);
        snapshot::check_each(self.snapshot, self.manifest, targets, modes, self.control)
    }

    fn is_mount_point(&self, path: &RelPath) -> bool {
        self.bound.binary_search_by(|root| root.target.cmp(path)).is_ok()
    }
}

/// An empty directory, or an empty file, to bind a root over.
fn mount_point(top: &Entry) -> Entry {
    match top.file() {
        Some(file) => {
            Entry { path: top.path.clone(), node: Node::File(FileNode { size: 0, ..*file }) }
        }
        None => Entry::supplied(top.path.clone()),
    }
}

fn target_of<'m>(manifest: &'m Manifest, asked: &Path) -> Result<&'m RelPath> {
    let (mut targets, wanted) =
        (manifest.roots.iter().map(|root| &root.target), RelPath::parse(asked));
    let all: Vec<_> =
        targets.clone().take(crate::base::text::SCREENFUL).map(RelPath::to_string).collect();
    targets.find(|target| wanted.as_ref() == Ok(target)).ok_or_else(|| {
        Error::about(Code::NotFound, asked, "is not the target of a root in this snapshot")
            .with_hint(format!(
                "its targets are {}",
                if all.is_empty() { "none".to_owned() } else { all.join(", ") }
            ))
    })
}
