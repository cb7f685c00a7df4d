//! Reads a snapshot's files for those who hand them on. Every byte is hashed on
//! its way out, so that damage is never delivered as if it were whole.

use std::io::Write;
use std::path::Path;

use crate::control::Control;
use crate::difference::{Difference, Field};
use crate::error::{Context, Error, Result};
use crate::manifest::{Algorithm, Entry, FileNode, Hash, Manifest, Modes, Node};
use crate::name::RelPath;
use crate::snapshot::Snapshot;
use crate::stage::{TREE, Writer};
use crate::sys::{Dir, Errno, File, Kind, Stat};
use crate::tarball::TarWriter;
use crate::walk::{Cursor, Input, Reader};

/// One thread's access to a snapshot's tree.
pub(crate) struct Contents<'a> {
    snapshot: &'a Snapshot,
    cursor: Cursor<'a>,
    reader: Reader<'a>,
}

impl<'a> Contents<'a> {
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        tree: &'a Dir,
        manifest: &Manifest,
        control: &'a Control,
    ) -> Self {
        Self {
            snapshot,
            cursor: Cursor::new(tree),
            reader: Reader::new(manifest.algorithm(), control),
        }
    }

    /// Copies a file to the same path in another tree.
    pub(crate) fn copy(
        &mut self,
        path: &RelPath,
        node: &FileNode,
        writer: &mut Writer,
    ) -> Result<()> {
        let (file, stat) = self.open(path, node)?;
        let input = Input { file: &file, stat: &stat, path };
        let hash = writer.copy(path, (node.mode, node.mtime_on_disk()), input, &mut self.reader)?;
        if hash == Some(node.hash) { Ok(()) } else { Err(self.damaged(path, &[Field::Content])) }
    }

    /// Hashes a file anew. The new hash stands for the listed one, as both are of the same bytes.
    pub(crate) fn rehash(
        &mut self,
        path: &RelPath,
        node: &FileNode,
        algorithm: Algorithm,
    ) -> Result<Hash> {
        let ((file, stat), mut hasher) = (self.open(path, node)?, algorithm.hasher());
        let found =
            self.reader.copy(Input { file: &file, stat: &stat, path }, &mut |_, chunk| {
                hasher.update(chunk);
                Ok(())
            })?;
        if found == Some(node.hash) {
            Ok(hasher.finish())
        } else {
            Err(self.damaged(path, &[Field::Content]))
        }
    }

    /// Adds an entry to `tar` as the member `name`. `shown` names the archive in errors.
    pub(crate) fn archive(
        &mut self,
        entry: &Entry,
        (name, modes): (&[u8], Modes),
        tar: &mut TarWriter<impl Write + Send>,
        shown: &Path,
    ) -> Result<()> {
        let node = match &entry.node {
            Node::Directory { mode } => {
                return tar.directory(name, modes.of_directory(*mode)).cannot("write", shown);
            }
            Node::Symlink { link } => return tar.symlink(name, link).cannot("write", shown),
            Node::File(node) => node,
        };
        let (file, stat) = self.open(&entry.path, node)?;
        tar.begin_file(name, modes.of_file(node.mode), node.size, node.mtime_on_disk())
            .cannot("write", shown)?;
        // The last byte waits for the hash, so a damaged member is always cut short.
        let mut last = None;
        let input = Input { file: &file, stat: &stat, path: &entry.path };
        let hash = self.reader.copy(input, &mut |offset, mut chunk| {
            if offset + chunk.len() as u64 == node.size {
                last = chunk.split_off_last().copied();
            }
            tar.content(chunk).cannot("write", shown)
        })?;
        if hash != Some(node.hash) {
            return Err(self.damaged(&entry.path, &[Field::Content]));
        }
        tar.content(last.as_slice()).and_then(|()| tar.end_file(node.size)).cannot("write", shown)
    }

    fn open(&mut self, path: &RelPath, node: &FileNode) -> Result<(File, Stat)> {
        let opened = self.cursor.parent_of(path).and_then(|(dir, name)| dir.open_file(name));
        match opened.and_then(|file| Ok((file.stat()?, file))) {
            Ok((stat, _)) if stat.identity.kind() != Kind::File => {
                Err(self.damaged(path, &[Field::Kind]))
            }
            Ok((stat, _)) if stat.identity.size != node.size => {
                Err(self.damaged(path, &[Field::Content, Field::Size]))
            }
            Ok((stat, file)) => Ok((file, stat)),
            Err(Errno::LOOP | Errno::NXIO) => Err(self.damaged(path, &[Field::Kind])),
            Err(Errno::NOENT | Errno::NOTDIR) => {
                Err(self.snapshot.damaged(vec![Difference::removed(path)]))
            }
            Err(cause) => Err(Error::io("read", self.snapshot.path().join(TREE).join(path), cause)),
        }
    }

    fn damaged(&self, path: &RelPath, fields: &[Field]) -> Error {
        self.snapshot.damaged(Vec::from_iter(Difference::modified(path, fields.to_vec())))
    }
}
