//! Takes members into a tree. Only the bytes of files come from them: paths, modes, times
//! and links on disk all come from the manifest.

use std::mem;
use std::path::Path;

use super::checklist::{Checklist, Fit};
use crate::base::{RelPath, Result, pool};
use crate::formats::tar::{Members, invalid};
use crate::fs::{Tree, Writer};
use crate::model::{FileNode, Hash, Manifest};
use crate::store::BaseFiles;

/// Creating a file costs more than filling it, so files up to this size are
/// gathered and written by all threads. Larger ones are streamed in such chunks.
const CHUNK: u64 = 256 << 10;
const BATCH_BYTES: u64 = 16 << 20;
const BATCH_FILES: usize = 4096;

pub(super) struct Intake<'a> {
    manifest: &'a Manifest,
    tree: &'a Tree<'a>,
    pub(super) checklist: Checklist<'a>,
    batch: Vec<(&'a RelPath, &'a FileNode, Vec<u8>)>,
    batch_bytes: u64,
}

impl<'a> Intake<'a> {
    pub(super) fn new(manifest: &'a Manifest, tree: &'a Tree<'a>) -> Self {
        Self {
            manifest,
            tree,
            checklist: Checklist::new(manifest),
            batch: Vec::new(),
            batch_bytes: 0,
        }
    }

    /// Takes every member that is left.
    pub(super) fn take(&mut self, members: &mut Members) -> Result<()> {
        let mut writer = self.tree.writer();
        while let Some(member) = members.next()? {
            self.tree.control.check()?;
            let file = match self.checklist.tick(&member, members.origin)? {
                Fit::Top => None,
                Fit::Entry(entry) => entry.file().map(|node| (&entry.path, node)),
                Fit::Differs(_, error) => return Err(error),
            };
            match file {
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

    /// Checks that nothing is missing, and tells whether everyone may read the snapshot.
    pub(super) fn finish(self, base: Option<&BaseFiles>, origin: &Path) -> Result<bool> {
        match self.checklist.missing(base).next().map(|entry| &entry.path) {
            Some(path) => Err(invalid(origin, format!("lacks {path}")).with_paths([path])),
            None => self.checklist.is_public(origin),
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
