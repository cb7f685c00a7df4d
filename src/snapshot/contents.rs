//! Reads a snapshot's files for those who hand them on. Every byte is hashed on
//! its way out, so that damage is never delivered as if it were whole.

use std::borrow::Borrow;

use crate::base::{Control, Error, RelPath, Result, pool};
use crate::fs::{Cursor, Input, Reader, Tree, Writer};
use crate::model::{Algorithm, Difference, Entry, Field, FileNode, Hash, Manifest};
use crate::snapshot::{Snapshot, TREE, Template};
use crate::sys::{Dir, File, Kind, OsError, Stat};

impl Template<'_> {
    /// Copies the files among `entries` to the same paths in `tree`.
    pub(crate) fn copy_files(
        self,
        entries: &[impl Borrow<Entry> + Sync],
        tree: &Tree,
    ) -> Result<()> {
        let top = self.snapshot.tree()?;
        let start =
            || (Contents::new(self.snapshot, &top, self.manifest, tree.control), tree.writer());
        let copied =
            pool::each(tree.control.readers(), entries, start, |(contents, writer), entry| {
                let entry = entry.borrow();
                entry.file().map_or(Ok(()), |file| contents.copy(&entry.path, file, writer))
            });
        copied.map(drop)
    }
}

/// One thread's access to a snapshot's tree.
pub(crate) struct Contents<'a> {
    snapshot: &'a Snapshot,
    cursor: Cursor<'a>,
    /// A checkpoint, whose files take the place of the snapshot's.
    changes: Option<(Template<'a>, Cursor<'a>)>,
    pub(crate) reader: Reader<'a>,
}

impl<'a> Contents<'a> {
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        tree: &'a Dir,
        manifest: &Manifest,
        control: &'a Control,
    ) -> Self {
        let reader = Reader::new(manifest.algorithm(), control);
        Self { snapshot, cursor: Cursor::new(tree), changes: None, reader }
    }

    /// Lays a checkpoint of the snapshot over it, given the checkpoint's tree.
    pub(crate) fn under(self, changes: Option<(Template<'a>, &'a Dir)>) -> Self {
        Self { changes: changes.map(|(checkpoint, tree)| (checkpoint, Cursor::new(tree))), ..self }
    }

    /// The snapshot that has the file at `path`.
    fn holder_of(&self, path: &RelPath) -> &'a Snapshot {
        let checkpoint = self.changes.as_ref().map(|(checkpoint, _)| checkpoint);
        checkpoint
            .filter(|it| it.manifest.entry(path).is_some())
            .map_or(self.snapshot, |it| it.snapshot)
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
        let holder = self.holder_of(path);
        let cursor = match &mut self.changes {
            Some((checkpoint, cursor)) if std::ptr::eq(checkpoint.snapshot, holder) => cursor,
            _ => &mut self.cursor,
        };
        let opened = cursor.parent_of(path).and_then(|(dir, name)| dir.open_file(name));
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
                Err(holder.damaged(vec![Difference::removed(path)]))
            }
            Err(cause) => Err(Error::io("read", holder.path().join(TREE).join(path), cause)),
        }
    }

    pub(crate) fn damaged(&self, path: &RelPath, fields: &[Field]) -> Error {
        self.holder_of(path).damaged(Vec::from_iter(Difference::modified(path, fields.to_vec())))
    }
}
