//! Reads a snapshot's files for those who hand them on. Every byte is hashed on
//! its way out, so that damage is never delivered as if it were whole.

use crate::base::{Control, Error, RelPath, Result};
use crate::fs::{Cursor, Input, Reader, Writer};
use crate::model::{Algorithm, Difference, Entry, Field, FileNode, Hash, Manifest};
use crate::snapshot::{Snapshot, TREE};
use crate::sys::{Dir, File, Kind, OsError, Stat};

/// One thread's access to a snapshot's tree.
pub(crate) struct Contents<'a> {
    snapshot: &'a Snapshot,
    cursor: Cursor<'a>,
    pub(crate) reader: Reader<'a>,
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

    /// Hashes a file with another algorithm, and checks the listed hash on the same bytes.
    pub(crate) fn rehash(
        &mut self,
        path: &RelPath,
        node: &FileNode,
        algorithm: Algorithm,
    ) -> Result<Hash> {
        let mut hasher = algorithm.hasher();
        self.read(path, node, &mut |chunk| hasher.update(chunk)).map(|()| hasher.finish())
    }

    /// Checks the bytes of an entry that is about to be handed on. An empty file has none.
    pub(crate) fn check(&mut self, entry: &Entry) -> Result<()> {
        let file = entry.file().filter(|file| file.size > 0);
        file.map_or(Ok(()), |file| self.read(&entry.path, file, &mut |_| {}))
    }

    /// Gives a file's bytes to `take` in order. They are right only if this succeeds.
    pub(crate) fn read(
        &mut self,
        path: &RelPath,
        node: &FileNode,
        take: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        let (file, stat) = self.open(path, node)?;
        let input = Input { file: &file, stat: &stat, path };
        let found = self.reader.copy(input, &mut |_, chunk| {
            take(chunk);
            Ok(())
        })?;
        if found == Some(node.hash) { Ok(()) } else { Err(self.damaged(path, &[Field::Content])) }
    }

    pub(crate) fn open(&mut self, path: &RelPath, node: &FileNode) -> Result<(File, Stat)> {
        let opened = self.cursor.parent_of(path).and_then(|(dir, name)| dir.open_file(name));
        match opened.and_then(|file| Ok((file.stat()?, file))) {
            Ok((stat, _)) if stat.identity.kind() != Kind::File => {
                Err(self.damaged(path, &[Field::Kind]))
            }
            Ok((stat, _)) if stat.identity.size != node.size => {
                Err(self.damaged(path, &[Field::Content, Field::Size]))
            }
            Ok((stat, file)) => Ok((file, stat)),
            Err(OsError::IsALink | OsError::WrongKind) => Err(self.damaged(path, &[Field::Kind])),
            Err(OsError::NotFound | OsError::NotADirectory) => {
                Err(self.snapshot.damaged(vec![Difference::removed(path)]))
            }
            Err(cause) => Err(Error::io("read", self.snapshot.path().join(TREE).join(path), cause)),
        }
    }

    pub(crate) fn damaged(&self, path: &RelPath, fields: &[Field]) -> Error {
        self.snapshot.damaged(Vec::from_iter(Difference::modified(path, fields.to_vec())))
    }
}
