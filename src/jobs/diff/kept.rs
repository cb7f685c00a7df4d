//! Keeps the bytes of changed files as a scan reads them.
//!
//! A patch must hold what the files had at the scan's instant. Their writers may be
//! running again by the time it is written, and then a second reading would fail.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::base::{RelPath, Result};
use crate::fs::{Input, Reader};
use crate::live::Sink;
use crate::model::{Entry, Hash, Placed};

/// Files beyond these limits are read a second time.
const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Kept(Mutex<Files>);

#[derive(Default)]
struct Files {
    by_path: HashMap<RelPath, (Hash, Vec<u8>)>,
    bytes: usize,
}

/// One thread's way into [`Kept`].
pub(super) struct Keeper<'a> {
    kept: &'a Kept,
    /// A file that is listed here with the same content is not kept.
    other_side: &'a [Entry],
    buffer: Vec<u8>,
}

impl Kept {
    pub(super) fn keeper<'a>(&'a self, other_side: &'a [Entry]) -> Keeper<'a> {
        Keeper { kept: self, other_side, buffer: Vec::new() }
    }

    /// Gives up the content of `path`, if it was kept when it had this hash.
    pub(super) fn take(&self, path: &RelPath, hash: Hash) -> Option<Vec<u8>> {
        self.files().remove(path).filter(|(kept, _)| *kept == hash).map(|(_, bytes)| bytes)
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Files {
    fn remove(&mut self, path: &RelPath) -> Option<(Hash, Vec<u8>)> {
        self.by_path.remove(path).inspect(|(_, bytes)| self.bytes -= bytes.len())
    }

    fn replace(&mut self, path: &RelPath, hash: Hash, bytes: &[u8]) {
        self.remove(path);
        if self.bytes + bytes.len() <= MAX_BYTES {
            self.bytes += bytes.len();
            self.by_path.insert(path.clone(), (hash, bytes.to_vec()));
        }
    }
}

impl Sink for Keeper<'_> {
    fn take(&mut self, path: &RelPath, input: Input, reader: &mut Reader) -> Result<Option<Hash>> {
        if input.size() > MAX_FILE_BYTES {
            return reader.hash(input);
        }
        self.buffer.clear();
        let hash = reader.copy(input, &mut |_, chunk| {
            self.buffer.extend_from_slice(chunk);
            Ok(())
        })?;
        let other = Entry::find(self.other_side, path).and_then(|at| self.other_side[at].file());
        if let Some(hash) = hash.filter(|hash| other.is_none_or(|other| other.hash != *hash)) {
            self.kept.files().replace(path, hash, &self.buffer);
        }
        Ok(hash)
    }

    fn discard(&mut self, path: &RelPath, _: bool) -> Result<()> {
        self.kept.files().remove(path);
        Ok(())
    }
}
