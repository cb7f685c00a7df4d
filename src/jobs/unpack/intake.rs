//! Takes members into a tree: each entry of a trusted manifest once, and nothing else.
//!
//! A member's name only looks up its entry. Paths, modes, times and links on
//! disk all come from the manifest.

use std::mem;
use std::path::Path;

use tar::EntryType;

use crate::base::{RelPath, Result, pool};
use crate::formats::tar::{Member, Members, PUBLIC, invalid};
use crate::fs::{Tree, Writer};
use crate::model::{Entry, FileNode, Hash, Manifest, Node, Placed};
use crate::snapshot::TREE;
use crate::store::BaseFiles;

/// Creating a file costs more than filling it, so files up to this size are
/// gathered and written by all threads. Larger ones are streamed in such chunks.
const CHUNK: u64 = 256 << 10;
const BATCH_BYTES: u64 = 16 << 20;
const BATCH_FILES: usize = 4096;

pub(super) struct Intake<'a> {
    manifest: &'a Manifest,
    tree: &'a Tree<'a>,
    /// For each entry, whether its member has come.
    seen: Vec<bool>,
    /// The mode of the member `tree/`.
    top_mode: Option<u32>,
    batch: Vec<(&'a RelPath, &'a FileNode, Vec<u8>)>,
    batch_bytes: u64,
}

impl<'a> Intake<'a> {
    pub(super) fn new(manifest: &'a Manifest, tree: &'a Tree<'a>) -> Self {
        let seen = vec![false; manifest.entries.len()];
        Self { manifest, tree, seen, top_mode: None, batch: Vec::new(), batch_bytes: 0 }
    }

    /// Takes every member that is left.
    pub(super) fn take(&mut self, members: &mut Members) -> Result<()> {
        let mut writer = self.tree.writer();
        while let Some(member) = members.next()? {
            self.tree.control.check()?;
            match self.admit(&member, members.origin)? {
                Some((path, node)) if node.size > CHUNK => {
                    self.stream(path, node, members, &mut writer)?
                }
                Some((path, node)) => {
                    self.batch.push((path, node, members.content(node.size)?));
                    self.batch_bytes += node.size;
                    if self.batch_bytes >= BATCH_BYTES || self.batch.len() >= BATCH_FILES {
                        self.write_batch(members.origin)?;
                    }
                }
                None => {}
            }
        }
        self.write_batch(members.origin)
    }

    /// Whether the member of the entry at `index` has not come.
    pub(super) fn lacks(&self, index: usize) -> bool {
        !self.seen[index]
    }

    /// Checks that nothing is missing, and tells whether everyone may read the snapshot.
    /// A delta needs only those files that its base does not have.
    pub(super) fn finish(self, base: Option<&BaseFiles>, origin: &Path) -> Result<bool> {
        let is_file = |index: usize| self.manifest.entries[index].file().is_some();
        let is_needed = |index| base.is_none_or(|base| is_file(index) && !base.has(index));
        let missing = (0..self.seen.len()).find(|&index| self.lacks(index) && is_needed(index));
        match (missing, self.top_mode) {
            (Some(missing), _) => {
                let path = &self.manifest.entries[missing].path;
                Err(invalid(origin, format!("lacks {path}")).with_paths([path]))
            }
            (None, None) => Err(invalid(origin, "lacks the directory \"tree\"")),
            (None, Some(mode)) => Ok(mode & PUBLIC == PUBLIC),
        }
    }

    /// Matches a member to its entry, and gives the file whose content comes next.
    fn admit(
        &mut self,
        member: &Member,
        origin: &Path,
    ) -> Result<Option<(&'a RelPath, &'a FileNode)>> {
        let refuse = |problem: &str| Err(invalid(origin, format!("holds {member}{problem}")));
        let is_bare = |kind| member.kind == kind && member.size == 0;
        let entries = &self.manifest.entries;
        let index = match member.name.strip_prefix(TREE.as_bytes()) {
            Some([]) if is_bare(EntryType::Directory) => {
                return self.top_mode.replace(member.mode).map_or(Ok(None), |_| refuse(" twice"));
            }
            Some([b'/', path @ ..]) => {
                RelPath::exact(path).and_then(|at| Entry::find(entries, &at))
            }
            _ => None,
        };
        let Some(index) = index else { return refuse(", which its manifest does not list") };
        if mem::replace(&mut self.seen[index], true) {
            return refuse(" twice");
        }
        match &entries[index].node {
            Node::Directory { .. } if is_bare(EntryType::Directory) => Ok(None),
            Node::Symlink { link } if is_bare(EntryType::Symlink) => match **link == member.link {
                true => Ok(None),
                false => refuse(" with another link text than is listed"),
            },
            Node::File(node) if member.kind == EntryType::Regular => {
                if member.size != node.size {
                    refuse(&format!(" with {} bytes, but lists {}", member.size, node.size))
                } else if !member.may_have_mtime(node.mtime_on_disk()) {
                    refuse(" with another mtime than is listed")
                } else {
                    Ok(Some((&entries[index].path, node)))
                }
            }
            _ => refuse(" as another kind of entry than is listed"),
        }
    }

    fn stream(
        &self,
        path: &RelPath,
        node: &FileNode,
        members: &mut Members,
        writer: &mut Writer,
    ) -> Result<()> {
        let mut file = writer.create(path, node.mode)?;
        let mut hasher = self.manifest.algorithm().hasher();
        let mut buffer = vec![0; CHUNK as usize];
        for offset in (0..node.size).step_by(CHUNK as usize) {
            self.tree.control.check()?;
            let chunk = &mut buffer[..CHUNK.min(node.size - offset) as usize];
            members.fill(chunk)?;
            hasher.update(chunk);
            file.write_sparse(offset, chunk)?;
            self.tree.control.add_bytes(chunk.len() as u64);
        }
        check_hash(hasher.finish(), path, node, members.origin)?;
        members.end_content(node.size)?;
        file.close(node.size, node.mtime_on_disk())
    }

    fn write_batch(&mut self, origin: &Path) -> Result<()> {
        let tree = self.tree;
        let algorithm = self.manifest.algorithm();
        pool::each(
            tree.control.threads(),
            &self.batch,
            || tree.writer(),
            |writer, (path, node, content)| {
                tree.control.check()?;
                check_hash(algorithm.hash(content), path, node, origin)?;
                let mut file = writer.create(path, node.mode)?;
                file.write_sparse(0, content)?;
                file.close(node.size, node.mtime_on_disk())
            },
        )?;
        self.batch.clear();
        tree.control.add_bytes(mem::take(&mut self.batch_bytes));
        Ok(())
    }
}

fn check_hash(found: Hash, path: &RelPath, node: &FileNode, origin: &Path) -> Result<()> {
    if found == node.hash {
        return Ok(());
    }
    Err(invalid(origin, format!("holds {path} with other content than is listed"))
        .with_paths([path]))
}
