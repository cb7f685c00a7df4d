//! A snapshot's entries as tar members.

use std::io::Write;
use std::path::Path;

use super::TarWriter;
use crate::base::{Context, Result};
use crate::fs::Input;
use crate::model::{Entry, Field, Modes, Node};
use crate::snapshot::Contents;

impl Contents<'_> {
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
        // The last byte is held back until the hash is checked, so that the reader of
        // a pipe never gets a damaged member whole.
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
}
