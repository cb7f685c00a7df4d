//! The entries that one run gets, and the checks that they are sound.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use super::{Materialize, Mount, Owner};
use crate::base::{Code, Context, Control, RelPath, Result, Timestamp, pool};
use crate::formats::tar::TarWriter;
use crate::fs::Tree;
use crate::jobs::bindings;
use crate::jobs::only::{self, Piece};
use crate::model::{Algorithm, Entry, FileNode, Manifest, Modes, Node, Placed, Role, Root, Totals};
use crate::snapshot::{self, Comparison, Contents, Snapshot};
use crate::sys::{Dir, clock};

pub(super) struct Delivery<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) manifest: &'a Manifest,
    tree: Dir,
    /// In order, and none inside another.
    pieces: Vec<Piece<'a>>,
    /// The roots that get only a mount point.
    bound: Vec<&'a Root>,
    /// In manifest order and as they are written, with the parents of each root.
    pub(super) entries: Vec<Entry>,
    pub(super) owner: Option<Owner>,
    pub(super) control: &'a Control,
}

/// A path that a delivery fills, whatever else the destination holds.
pub(super) struct Target<'a> {
    pub(super) path: &'a RelPath,
    /// From here down, a link is replaced. Only a merged root's target lies above `path`.
    pub(super) root: &'a RelPath,
    /// It is an empty directory of a merged root, so a directory that is there stays.
    pub(super) keeps_directory: bool,
}

impl Target<'_> {
    /// The destination itself, and each directory on the way to one of `targets`.
    pub(super) fn directories_above(targets: &[Self]) -> BTreeSet<RelPath> {
        let parents = targets.iter().filter_map(|target| target.path.parent());
        let mut directories = BTreeSet::from([RelPath::root()]);
        parents.for_each(|parent| directories.extend(parent.descent()));
        directories
    }
}

impl<'a> Delivery<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        manifest: &'a Manifest,
        options: &Materialize,
        control: &'a Control,
    ) -> Result<Self> {
        let pieces = Piece::at(manifest, &only::paths(manifest, &options.only)?);
        let (mut entries, mut bound, now) = (Vec::<Entry>::new(), Vec::new(), clock::now());
        for outer in &pieces {
            for parent in outer.path.parent().iter().flat_map(RelPath::descent) {
                if !entries.last().is_some_and(|last| last.path.is_within(&parent)) {
                    entries.extend(manifest.entry(&parent).cloned());
                }
            }
            control.expect_bytes(Totals::of(manifest.subtree(outer.path)).bytes);
            for piece in outer.with_inner() {
                if piece.root.role == Role::Mount && piece.is_whole() && !options.copy_mounts {
                    let top = manifest.entry(piece.path);
                    entries.extend(top.map(|top| mount_point(top, manifest.algorithm())));
                    bound.push(piece.root);
                } else if options.touch || piece.root.role.is_from_commit() {
                    entries.extend(piece.entries().map(|entry| with_mtime(entry, now)));
                } else {
                    entries.extend(piece.entries().cloned());
                }
            }
        }
        Entry::sort(&mut entries);
        let (tree, owner) = (snapshot.tree()?, options.owner);
        Ok(Self { snapshot, manifest, tree, pieces, bound, entries, owner, control })
    }

    /// In order, and none inside another. A merged root gives each of its files,
    /// and any other piece gives its own path.
    pub(super) fn targets(&self) -> Vec<Target<'a>> {
        let top = |piece: &Piece<'a>| match piece.root.role {
            Role::Merge => (*piece, &piece.root.target),
            _ => (*piece, piece.path),
        };
        let (mut targets, mut pending) = (Vec::new(), Vec::from_iter(self.pieces.iter().map(top)));
        while let Some((piece, outer)) = pending.pop() {
            if piece.root.role != Role::Merge {
                targets.push(Target { path: piece.path, root: outer, keeps_directory: false });
                continue;
            }
            let leaves =
                piece.entries().filter(|entry| self.manifest.subtree(&entry.path).len() == 1);
            targets.extend(leaves.map(|leaf| Target {
                path: &leaf.path,
                root: outer,
                keeps_directory: leaf.is_directory(),
            }));
            pending.extend(piece.nested().map(|inner| (inner, outer)));
        }
        targets.sort_by_key(|target| target.path);
        targets
    }

    pub(super) fn mounts(&self) -> Vec<Mount> {
        self.bound.iter().map(|root| bindings::mount(self.snapshot, root)).collect()
    }

    /// A run sees a mount's files in the snapshot itself, so their modes are checked too.
    pub(super) fn check_mounts(&self) -> Result<()> {
        self.check(self.bound.iter().map(|root| &root.target), true)
    }

    pub(super) fn check_copies(&self) -> Result<()> {
        let paths = self.pieces.iter().map(|piece| piece.path);
        self.check(paths.filter(|path| !self.is_mount_point(path)), false)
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
            pool::each(self.control.readers(), entries, start, |(contents, writer), entry| {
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
        }?;
        self.owner.map_or(Ok(()), |owner| owner.give_entries(entries, tree))
    }

    pub(super) fn write_tar(&self, out: &mut (dyn Write + Send), shown: &Path) -> Result<()> {
        let (mut tar, mut contents) = (TarWriter::new(out), self.contents());
        if let Some(Owner { user, group }) = self.owner {
            tar = tar.owned_by(user, group);
        }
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

    fn check(&self, paths: impl Iterator<Item = &'a RelPath>, modes: bool) -> Result<()> {
        snapshot::check_each(self.snapshot, self.manifest, paths, modes, self.control)
    }

    fn is_mount_point(&self, path: &RelPath) -> bool {
        self.bound.binary_search_by(|root| root.target.cmp(path)).is_ok()
    }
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
