//! How much a tree may hold.

use super::Manifest;
use crate::base::{Code, Error, RelPath, Result, text};

/// The most that a snapshot may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The sum of the files' sizes, holes and hard links included. 64 GiB by default.
    pub max_bytes: u64,
    /// Files, directories and links. 5,000,000 by default.
    pub max_entries: u64,
    /// The length of any one path within the tree. 4,096 by default.
    pub max_path_bytes: usize,
}

impl Limits {
    pub(crate) const NONE: Self =
        Self { max_bytes: u64::MAX, max_entries: u64::MAX, max_path_bytes: usize::MAX };

    /// Sets [`max_bytes`](field@Self::max_bytes).
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    /// Sets [`max_entries`](field@Self::max_entries).
    pub fn max_entries(self, max_entries: u64) -> Self {
        Self { max_entries, ..self }
    }

    /// Sets [`max_path_bytes`](field@Self::max_path_bytes).
    pub fn max_path_bytes(self, max_path_bytes: usize) -> Self {
        Self { max_path_bytes, ..self }
    }

    /// A walk counts only what it finds. The manifest also has the parents of targets and
    /// the scratch directories, and an unpack under the same limits must accept it.
    pub(crate) fn admit_entries(&self, manifest: &Manifest) -> Result<()> {
        let first_too_many = usize::try_from(self.max_entries).unwrap_or(usize::MAX);
        let Some(entry) = manifest.entries.get(first_too_many) else { return Ok(()) };
        Err(Self::too_many_entries(&entry.path, self.max_entries))
    }

    /// For a manifest that was put together from several, each of which was within the limits.
    pub(crate) fn admit(&self, manifest: &Manifest) -> Result<()> {
        if manifest.totals().bytes > self.max_bytes {
            let problem = format!("the files hold over {}", text::bytes(self.max_bytes));
            return Err(Error::new(Code::ByteLimit, problem).with_hint("raise --max-bytes"));
        }
        self.admit_entries(manifest)
    }

    pub(crate) fn too_many_entries(path: &RelPath, most: u64) -> Error {
        Error::about(Code::EntryLimit, path, format!("takes the tree past {}", text::entries(most)))
            .with_hint("raise --max-entries")
    }

    pub(crate) fn too_long(path: &RelPath, most: usize) -> Error {
        Error::about(Code::PathLimit, path, format!("is longer than {}", text::bytes(most as u64)))
            .with_hint("raise --max-path-bytes")
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_bytes: 64 << 30, max_entries: 5_000_000, max_path_bytes: 4096 }
    }
}
