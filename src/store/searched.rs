//! Remembers the files in which a search found nothing, so that a later capture of
//! the same source need not open them. Any collection forgets them again.

use std::collections::HashSet;
use std::hash::Hash as StdHash;

use super::Store;
use super::cache::key_of;
use crate::model::Hash;

impl Store {
    /// What [`Self::remember_searched`] was last given for the same `search`.
    pub(crate) fn searched(&self, search: impl StdHash) -> HashSet<Hash> {
        let bytes = self.read_cache(&key_of(("searched", search))).unwrap_or_default();
        bytes.as_chunks().0.iter().copied().map(Hash).collect()
    }

    pub(crate) fn remember_searched(&self, search: impl StdHash, files: &HashSet<Hash>) {
        let bytes: Vec<u8> = files.iter().flat_map(|hash| hash.0).collect();
        self.write_cache(&key_of(("searched", search)), |out| out.write_all(&bytes));
    }
}
