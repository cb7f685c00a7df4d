//! Reads one side's files for a patch, and checks that each is what was compared.

use super::changes::Leaf;
use crate::base::{Code, Context, Control, Error, RelPath, Result, seam};
use crate::formats::patch::{Blob, Version, Visit};
use crate::fs::{Cursor, Input, Reader};
use crate::jobs::diff::Side;
use crate::jobs::diff::kept::Kept;
use crate::model::{Algorithm, Entry, Field, FileNode, Manifest};
use crate::snapshot::Contents;
use crate::sys::{Dir, Kind};

pub(super) enum Blobs<'a> {
    Snapshot { contents: Contents<'a>, manifest: &'a Manifest },
    Directory { cursor: Cursor<'a>, reader: Reader<'a>, kept: &'a Kept, control: &'a Control },
}

impl<'a> Blobs<'a> {
    /// `top` holds the side's files. A directory was scanned with `algorithm`.
    pub(super) fn new(
        side: &'a Side,
        top: &'a Dir,
        kept: &'a Kept,
        algorithm: Algorithm,
        control: &'a Control,
    ) -> Self {
        if let Some((snapshot, manifest)) = side.snapshot().zip(side.manifest()) {
            let contents = Contents::new(snapshot, top, manifest, control).under(side.changes());
            return Self::Snapshot { contents, manifest };
        }
        let cursor = Cursor::new(top);
        let reader = Reader::new(algorithm, control);
        Self::Directory { cursor, reader, kept, control }
    }

    pub(super) fn version<'v>(
        &'v mut self,
        path: &'v RelPath,
        leaf: Leaf<'v>,
    ) -> Result<Version<'v>> {
        let blob = match leaf {
            Leaf::Link(text) => Blob::Loaded(text.to_vec()),
            Leaf::File(file) => Blob::new(file.size, move |visit| self.read(path, file, visit))?,
        };
        Ok(Version { mode: leaf.mode(), blob })
    }

    fn read(&mut self, path: &RelPath, node: &FileNode, visit: Visit) -> Result<()> {
        let write = &mut |_, chunk: &[u8]| visit(chunk);
        match self {
            Self::Snapshot { contents, manifest } => {
                // `node` may have been given the other side's kind of hash.
                let listed = manifest.entry(path).and_then(Entry::file).unwrap_or(node);
                let (file, stat) = contents.open(path, listed)?;
                let hash = contents.reader.copy(Input { file: &file, stat: &stat, path }, write)?;
                let damaged = || contents.damaged(path, &[Field::Content]);
                hash.filter(|hash| *hash == listed.hash).map(drop).ok_or_else(damaged)
            }
            Self::Directory { cursor, reader, kept, control } => {
                seam!(control, Patching, path);
                control.check()?;
                if let Some(bytes) = kept.take(path, node.hash) {
                    return write(0, &bytes);
                }
                let file = match cursor.parent_of(path).and_then(|(dir, name)| dir.open_file(name))
                {
                    Err(cause) if cause.is_gone_or_replaced() => return Err(changed(path)),
                    opened => opened.cannot("read", path)?,
                };
                let stat = file.stat().cannot("stat", path)?;
                let is_same = (stat.identity.kind(), stat.identity.size) == (Kind::File, node.size)
                    && reader.copy(Input { file: &file, stat: &stat, path }, write)?
                        == Some(node.hash);
                if is_same { Ok(()) } else { Err(changed(path)) }
            }
        }
    }
}

fn changed(path: &RelPath) -> Error {
    Error::about(Code::ChangedAfterCopying, path, "changed while the patch was being written")
        .with_hint("discard the patch, and try again once nothing writes there")
}
