//! Writes files that come from a commit into the draft. They record no mtime.

use std::path::Path;

use super::NewTree;
use crate::base::{Code, Context, Error, RelPath, Result, Timestamp};
use crate::fs::{Input, Reader, Tree, Writer, paths};
use crate::model::{Algorithm, Entry, FileNode, Hash, Node};
use crate::store::{MadeFiles, Recipe};
use crate::sys::Dir;

/// Takes a piece of a file and its offset.
pub(super) type Take<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

/// One thread's access to the draft, and the entries that it has written.
pub(super) struct Output<'a> {
    tree: &'a Tree<'a>,
    writer: Writer<'a>,
    reader: Reader<'a>,
    algorithm: Algorithm,
    pub(super) made: &'a MadeFiles,
    pub(super) entries: Vec<Entry>,
}

/// A file to be written.
pub(super) struct Target {
    pub(super) path: RelPath,
    pub(super) mode: u32,
    pub(super) size: u64,
}

impl Target {
    /// The recipe of this file, if `content` names its bytes.
    pub(super) fn recipe(&self, content: &[u8]) -> Recipe {
        Recipe::of(&[
            content,
            self.path.as_bytes(),
            &self.mode.to_le_bytes(),
            &self.size.to_le_bytes(),
        ])
    }
}

impl<'a> Output<'a> {
    pub(super) fn new(to: &NewTree<'a>) -> Self {
        let NewTree { tree, algorithm, made, .. } = *to;
        let reader = Reader::new(algorithm, tree.control);
        Self { tree, writer: tree.writer(), reader, algorithm, made, entries: Vec::new() }
    }

    /// Notes the target's recipe, and says whether the store will supply the file. If it will
    /// not, the caller must write it.
    pub(super) fn reuse(&mut self, target: &Target, recipe: Recipe) -> bool {
        self.made.note(recipe, &target.path);
        let earlier = self.made.earlier(&recipe).filter(|file| file.path == target.path);
        earlier.inspect(|file| self.record(target, file.hash)).is_some()
    }

    /// Writes the pieces that `fill` gives, which must add up to the target's size.
    pub(super) fn write(
        &mut self,
        target: &Target,
        fill: impl FnOnce(Take) -> Result<()>,
    ) -> Result<()> {
        let mut file = self.writer.create(&target.path, target.mode)?;
        let mut hasher = self.algorithm.hasher();
        fill(&mut |offset, piece| {
            hasher.update(piece);
            self.tree.control.add_bytes(piece.len() as u64);
            file.write_sparse(offset, piece)
        })?;
        file.close(target.size, Timestamp::FIXED)?;
        self.record(target, hasher.finish());
        Ok(())
    }

    /// Copies the file at `from`, and gives the hash of the copy, or `None` if the
    /// file is not of the target's size.
    pub(super) fn copy(&mut self, target: &Target, from: &Path) -> Result<Option<Hash>> {
        let resolved = paths::resolve(from)?;
        let Some((parent, name)) = paths::split(&resolved) else { return Ok(None) };
        let file = Dir::open(parent).and_then(|dir| dir.open_file(name)).cannot("read", from)?;
        let stat = file.stat().cannot("read", from)?;
        if stat.identity.size != target.size {
            return Ok(None);
        }
        let input = Input { file: &file, stat: &stat, path: &target.path };
        let stamp = (target.mode, Timestamp::FIXED);
        let hash = self.writer.copy(&target.path, stamp, input, &mut self.reader)?;
        Ok(hash.inspect(|hash| self.record(target, *hash)))
    }

    /// As [`Self::copy`], for a temporary file of our own.
    pub(super) fn copy_temporary(&mut self, target: &Target, from: &Path) -> Result<()> {
        let changed = || Error::about(Code::Io, from, "was changed by another program");
        self.copy(target, from)?.map(drop).ok_or_else(changed)
    }

    /// As [`Self::copy`], but gives the copy's SHA-256 whatever the snapshot's hash is.
    pub(super) fn copy_with_sha256(
        &mut self,
        target: &Target,
        from: &Path,
    ) -> Result<Option<Hash>> {
        let hash = self.copy(target, from)?;
        if hash.is_none() || self.algorithm == Algorithm::Sha256 {
            return Ok(hash);
        }
        let path = &target.path;
        let file = self.writer.with_parent(path, Dir::open_file).cannot("read", path)?;
        let input = Input { file: &file, stat: &file.stat().cannot("read", path)?, path };
        Reader::new(Algorithm::Sha256, self.tree.control).hash(input)
    }

    fn record(&mut self, target: &Target, hash: Hash) {
        let file = FileNode { mode: target.mode, size: target.size, mtime: None, hash };
        self.entries.push(Entry { path: target.path.clone(), node: Node::File(file) });
    }
}

pub(super) fn size_of(file: &Path) -> Result<u64> {
    file.metadata().map(|found| found.len()).cannot("read", file)
}
