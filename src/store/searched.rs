//! Remembers the answers to questions about files' contents, so that a later job need
//! not open the files again. Any collection forgets them.

use std::collections::HashSet;
use std::hash::Hash as StdHash;

use super::Store;
use super::cache::key_of;
use super::cache_file::CacheFile;
use crate::model::Hash;

impl Store {
    /// What [`Self::remember_searched`] was last given for the same `search`.
    pub(crate) fn searched(&self, search: impl StdHash) -> HashSet<Hash> {
        let bytes = self.recall(search).unwrap_or_default();
        bytes.as_chunks().0.iter().copied().map(Hash).collect()
    }

    pub(crate) fn remember_searched(&self, search: impl StdHash, files: &HashSet<Hash>) {
        self.remember(search, &files.iter().flat_map(|hash| hash.0).collect::<Vec<_>>());
    }

    /// What [`Self::remember`] was last given for the same `question`.
    pub(crate) fn recall(&self, question: impl StdHash) -> Option<Vec<u8>> {
        self.answer_to(question).read()
    }

    pub(crate) fn remember(&self, question: impl StdHash, answer: &[u8]) {
        self.answer_to(question).write(|out| out.write_all(answer));
    }

    fn answer_to(&self, question: impl StdHash) -> CacheFile<'_> {
        CacheFile::new(self, key_of(("searched", question)), None)
    }
}
