//! What is known of the files in each workspace, kept in the user's cache.
//!
//! Each of a directory's two tables is a cache file, which holds the directory's path,
//! a NUL, the table and a trailer.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Store;
use super::cache::{ABOUT_DIRECTORY, key_of};
use super::cache_file::CacheFile;
use crate::base::RelPath;
use crate::live::{Fact, KnownFiles};
use crate::model::Algorithm;

/// The two cache files of one directory.
pub(crate) struct KnownCache<'a> {
    main: CacheFile<'a>,
    recent: CacheFile<'a>,
    head: Vec<u8>,
    algorithm: Algorithm,
}

impl<'a> KnownCache<'a> {
    /// `directory` is resolved.
    pub(crate) fn new(store: &'a Store, directory: &Path, algorithm: Algorithm) -> Self {
        let key = key_of((KnownFiles::LAYOUT, directory, algorithm));
        let main = CacheFile::new(store, format!("{ABOUT_DIRECTORY}{key}"), Some(directory));
        let head = [directory.as_os_str().as_bytes(), &[0]].concat();
        Self { recent: main.with_suffix("-recent"), main, head, algorithm }
    }

    /// What is known of the directory's files. That may be nothing.
    pub(crate) fn load(&self) -> KnownFiles {
        let read = |file: &CacheFile| file.read().filter(|bytes| bytes.starts_with(&self.head));
        let [main, recent] = [&self.main, &self.recent].map(|file| read(file).unwrap_or_default());
        KnownFiles::parse(self.algorithm, main, recent)
    }

    /// Keeps what is new in `learned` for the next job. The facts about paths that `keep`
    /// refuses may be dropped, and it accepts about `entries`. This makes the store.
    pub(crate) fn add<'f>(
        &self,
        known: &'f KnownFiles,
        learned: impl Iterator<Item = Fact<'f>> + 'f,
        entries: usize,
        keep: &'f dyn Fn(&RelPath) -> bool,
    ) {
        let Some(update) = known.update(learned, entries, keep) else { return };
        if update.is_whole {
            self.recent.remove();
        }
        let file = if update.is_whole { &self.main } else { &self.recent };
        file.write(|out| out.write_all(&self.head).and_then(|()| update.write_to(out)));
    }
}
