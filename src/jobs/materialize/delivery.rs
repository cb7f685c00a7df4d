//! The entries that one run gets, and the checks that they are sound.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Mount;
use crate::base::{Code, Context, Control, Error, RelPath, Result, Timestamp, pool};
use crate::formats::tar::TarWriter;
use crate::fs::Tree;
use crate::model::{Algorithm, Entry, FileNode, Manifest, Modes, Node, Placed, Role, Root, Totals};
use crate::snapshot::{self, Comparison, Contents, Snapshot, TREE};
use crate::sys::Dir;

pub(super) struct Delivery<'a> {
    pub(super) snapshot: &'a Snapshot,
    manifest: &'a Manifest,
    tree: Dir,
    /// In order, with those that are nested in them.
    roots: Vec<&'a Root>,
    /// The roots that get only a mount point.
    bound: Vec<&'a Root>,
    /// In manifest order and as they are written, with the parents of each root.
    pub(super) entries: Vec<Entry>,
    pub(super) control: &'a Control,
}

/// A path that a delivery fills, whatever else the destination holds.
pub(super) struct Target<'a> {
    pub(super) path: &'a RelPath,
    /// The target of the outermost root that holds it. Only a merged one lies above it.
    pub(super) root: &'a RelPath,
    /// It is an empty directory of a merged root, so a directory that is there stays.
    pub(super) keeps_directory: bool,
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
        let is_wanted =
            |root: &&Root| only.is_empty() || only.iter().any(|path| root.target.is_within(path));
        let roots: Vec<_> = manifest.roots.iter().filter(is_wanted).collect();
        let (mut entries, mut bound, now) = (Vec::<Entry>::new(), Vec::new(), now());
        for root in outermost(&roots) {
            for parent in root.target.parent().iter().flat_map(RelPath::descent) {
                if !entries.last().is_some_and(|last| last.path.is_within(&parent)) {
                    entries.extend(manifest.entry(&parent).cloned());
                }
            }
            let subtree = manifest.subtree(&root.target);
            control.expect_bytes(Totals::of(subtree).bytes);
            for root in &manifest.roots[Root::span(&manifest.roots, &root.target)] {
                if root.role == Role::Mount && !copy_mounts {
                    let top = manifest.entry(&root.target);
                    entries.extend(top.map(|top| mount_point(top, manifest.algorithm())));
                    bound.push(root);
                } else if root.role.is_from_commit() {
                    entries.extend(manifest.own_entries(root).map(|entry| with_mtime(entry, now)));
                } else {
                    entries.extend(manifest.own_entries(root).cloned());
                }
            }
        }
        Entry::sort(&mut entries);
        Ok(Self { snapshot, manifest, tree: snapshot.tree()?, roots, bound, entries, control })
    }

    /// In order, and none inside another. A merged root gives each of its files,
    /// and any other root gives its own target.
    pub(super) fn targets(&self) -> Vec<Target<'a>> {
        let (mut targets, manifest) = (Vec::new(), self.manifest);
        let mut pending: Vec<_> = outermost(&self.roots).map(|root| (root, &root.target)).collect();
        while let Some((root, outer)) = pending.pop() {
            if root.role != Role::Merge {
                targets.push(Target { path: &root.target, root: outer, keeps_directory: false });
                continue;
            }
            let leaves =
                manifest.own_entries(root).filter(|entry| manifest.subtree(&entry.path).len() == 1);
            targets.extend(leaves.map(|leaf| Target {
                path: &leaf.path,
                root: outer,
                keeps_directory: leaf.is_directory(),
            }));
            pending.extend(manifest.nested_in(root).map(|inner| (inner, outer)));
        }
        targets.sort_by_key(|target| target.path);
        targets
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
        let copies = outermost(&self.roots).filter(|root| !self.is_mount_point(&root.target));
        self.check(copies, false)
    }

    /// Whether `path`, and all below it, is in `top` just as we would deliver it.
    pub(super) fn is_delivered(&self, path: &RelPath, top: &Dir, shown: &Path) -> Result<bool> {
        let (entries, algorithm) = (&self.entries[..], self.manifest.algorithm());
        let (modes, control) = (Some(Modes::Thawed), self.control);
        let comparison =
            Comparison { entries, algorithm, top, shown, modes, filter: None, control };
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

/// Those of `roots`, which are in order, that lie in no other of them.
fn outermost<'a>(roots: &[&'a Root]) -> impl Iterator<Item = &'a Root> {
    let mut last: Option<&Root> = None;
    roots.iter().copied().filter(move |root| {
        let is_nested = last.is_some_and(|outer| root.target.is_within(&outer.target));
        last = if is_nested { last } else { Some(root) };
        !is_nested
    })
}

/// The precise clock, since the coarse one may be behind a build output made just now.
fn now() -> Timestamp {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Timestamp { seconds: elapsed.as_secs() as i64, nanos: elapsed.subsec_nanos() }
}

fn with_mtime(entry: &Entry, mtime: Timestamp) -> Entry {
    let mut entry = entry.clone();
    if let Node::File(file) = &mut entry.node {
        file.mtime = Some(mtime);
    }
    entry
}

/// An empty directory, or an empty file, to bind a root over.
fn mount_point(top: &Entry, algorithm: Algorithm) -> Entry {
    match top.file() {
        Some(file) => {
            let empty = FileNode { size: 0, hash: algorithm.hash(b""), ..*file };
            Entry { path: top.path.clone(), node: Node::File(empty) }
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
