//! How long a cached fact is valid. This is decided here and nowhere else.
//!
//! **No cached fact outlives the mounts on which it was learnt.** A fact says that an entry
//! with certain stamps has a certain content. That holds while one kernel keeps the file system
//! mounted. A power cut can keep the content and lose the stamps, or the reverse, and another
//! disk can come with the very same stamps.
//!
//! So a file's checksum covers the [epoch](mounts::epoch) of the store and of the directory
//! that it is about. Under any other epoch the file is a miss, as a damaged one is.

use std::io::{self, Write};
use std::path::Path;

use super::Store;
use crate::base::Name;
use crate::fs::{self, Durability};
use crate::sys::mounts;

/// Room for the default limit on entries. A larger file is a miss.
const MAX_FILE_BYTES: u64 = 2 << 30;
/// Each file ends with the length and the checksum of what comes before.
const TRAILER_BYTES: usize = 8 + blake3::OUT_LEN;

#[derive(Clone)]
pub(super) struct CacheFile<'a> {
    pub(super) store: &'a Store,
    name: String,
    /// `None` if the kernel cannot tell one mount from the next. Nothing is cached then.
    epoch: Option<blake3::Hash>,
}

impl<'a> CacheFile<'a> {
    /// Call this before anything is learnt of the resolved directory `about`.
    pub(super) fn new(store: &'a Store, name: String, about: Option<&Path>) -> Self {
        let epochs = [store.path()].into_iter().chain(about).map(mounts::epoch);
        let epoch = epochs.collect::<Option<Vec<_>>>().map(|all| blake3::hash(&all.concat()));
        Self { store, name, epoch }
    }

    /// Another file about the same directory.
    pub(super) fn with_suffix(&self, suffix: &str) -> Self {
        Self { name: format!("{}{suffix}", self.name), ..self.clone() }
    }

    pub(super) fn read(&self) -> Option<Vec<u8>> {
        let epoch = self.epoch?;
        let file = self.store.cache_dir()?.open_file(Name::literal(&self.name)).ok()?;
        // The length comes first, so that a large file which is not ours costs no memory.
        let length = file.stat().ok()?.identity.size.checked_sub(TRAILER_BYTES as u64)?;
        let mut trailer = [0; TRAILER_BYTES];
        file.fill_at(&mut trailer, length).ok()?;
        let checksum = trailer.strip_prefix(&length.to_le_bytes())?;
        let mut bytes = file.read_whole(MAX_FILE_BYTES).ok()?;
        bytes.truncate(length.try_into().ok()?);
        (blake3::keyed_hash(epoch.as_bytes(), &bytes) == *checksum).then_some(bytes)
    }

    /// A failure only costs time.
    pub(super) fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let Some(epoch) = self.epoch else { return };
        let Some(folder) = self.store.create_cache_dir() else { return };
        let name = Name::literal(&self.name);
        let _ = fs::replace_file(&folder, name, 0o600, Durability::Unsynced, |out| {
            let mut summed =
                Checksummed { out, hasher: blake3::Hasher::new_keyed(epoch.as_bytes()) };
            fill(&mut summed)?;
            summed.out.write_all(&summed.hasher.count().to_le_bytes())?;
            summed.out.write_all(summed.hasher.finalize().as_bytes())
        });
    }

    pub(super) fn remove(&self) {
        let _ = self.store.cache_dir().map(|dir| dir.remove_file(Name::literal(&self.name)));
    }
}

struct Checksummed<'a> {
    out: &'a mut dyn Write,
    hasher: blake3::Hasher,
}

impl Write for Checksummed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&count| _ = self.hasher.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
