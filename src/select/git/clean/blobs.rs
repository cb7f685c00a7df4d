//! Reads a commit's blobs, many through one `git cat-file`.

use super::Checkout;
use crate::base::{Name, RelPath, Result, pool};
use crate::git::Git;
use crate::git::tree::Committed;
use crate::model::{Algorithm, Entry, FileNode, Hash, Node, Placed};
use crate::select::MAX_IGNORE_FILE_BYTES;
use crate::sys::Kind;

/// Fewer blobs than this do not repay another process.
const MIN_BATCH: usize = 256;

/// A captured entry, and the commit's entry of the same path and mode.
type Match<'a> = (&'a Entry, &'a Committed);

/// The entries whose content is not that of their blob, byte for byte.
pub(super) fn unequal<'a>(
    git: &Git,
    matches: &[Match<'a>],
    algorithm: Algorithm,
) -> Result<Vec<Match<'a>>> {
    let threads = git.control.threads();
    let batches = matches.chunks(matches.len().div_ceil(threads).max(MIN_BATCH)).collect();
    let found = pool::run(threads, batches, Vec::new, |unequal, batch: &[Match], _| {
        let mut blobs = git.blobs(batch.iter().map(|(_, row)| &row.object))?;
        for &(entry, row) in batch {
            let mut hasher = algorithm.hasher();
            let size = blobs.next_if_present(|_, piece| {
                hasher.update(piece);
                Ok(())
            })?;
            if size.is_none() || !is_blob_of(&entry.node, hasher.finish(), algorithm) {
                unequal.push((entry, row));
            }
        }
        Ok(())
    })?;
    Ok(found.concat())
}

fn is_blob_of(node: &Node, blob: Hash, algorithm: Algorithm) -> bool {
    match node {
        Node::File(file) => file.hash == blob || is_lfs_pointer_to(file, blob, algorithm),
        Node::Symlink { link } => algorithm.hash(link) == blob,
        Node::Directory { .. } => false,
    }
}

/// A Git LFS pointer names its content by SHA-256. Where the capture has that
/// hash, a large file need not be copied and put through the filter.
fn is_lfs_pointer_to(file: &FileNode, blob: Hash, algorithm: Algorithm) -> bool {
    let hash = file.hash.to_hex();
    let size = file.size;
    let pointer =
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{hash}\nsize {size}\n");
    algorithm == Algorithm::Sha256 && algorithm.hash(pointer.as_bytes()) == blob
}

impl Checkout {
    /// The text of each committed file called `name` whose rules reach a captured
    /// entry, with its directory.
    pub(super) fn rule_files(&self, name: Name) -> Result<Vec<(RelPath, Vec<u8>)>> {
        let directory = |row: &Committed| row.path.parent().unwrap_or_default();
        let applies = |row: &&Committed| {
            row.path.name() == Some(name)
                && row.mode.kind() == Kind::File
                && !Entry::span(&self.entries, &directory(row)).is_empty()
        };
        let rows: Vec<_> = self.committed.iter().filter(applies).collect();
        let mut files = Vec::new();
        if rows.is_empty() {
            return Ok(files);
        }
        let mut blobs = self.git.blobs(rows.iter().map(|row| &row.object))?;
        for row in rows {
            let mut text = Vec::new();
            let size = blobs.next_if_present(|offset, piece| {
                if offset < MAX_IGNORE_FILE_BYTES {
                    text.extend(piece);
                }
                Ok(())
            })?;
            files.extend(size.map(|_| (directory(row), text)));
        }
        Ok(files)
    }
}
