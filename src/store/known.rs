//! What is known of the files in each workspace, kept in the user's cache.
//!
//! Each of a directory's two tables is a cache file, which holds the directory's path,
//! a NUL, the table and a trailer.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Store;
use super::cache::{ABOUT_DIRECTORY, key_of};
use crate::base::{Name, RelPath};
use crate::live::{KnownFiles, Learned, Update};
use crate::model::Algorithm;

impl Store {
    /// What is known of the files in the directory at a resolved path. That may be nothing.
    pub(crate) fn known_files(&self, directory: &Path, algorithm: Algorithm) -> KnownFiles {
        let [main, recent] = keys(directory, algorithm)
            .map(|key| self.read_cache(&key).filter(|bytes| bytes.starts_with(&head(directory))));
        KnownFiles::parse(algorithm, main.unwrap_or_default(), recent.unwrap_or_default())
    }

    /// Keeps what is new in `learned` for the next job on `directory`. The facts about paths
    /// that `keep` refuses may be dropped, and it accepts about `entries`. This makes the store.
    pub(crate) fn add_known_files(
        &self,
        directory: &Path,
        known: &KnownFiles,
        learned: Vec<Learned>,
        entries: usize,
        keep: impl Fn(&RelPath) -> bool,
    ) {
        let [main, recent] = keys(directory, known.algorithm());
        let (key, table) = match known.update(learned, entries, keep) {
            None => return,
            Some(Update::Recent(table)) => (recent, table),
            Some(Update::Main(table)) => {
                let _ = self.cache_dir().map(|dir| dir.remove_file(Name::literal(&recent)));
                (main, table)
            }
        };
        self.write_cache(&key, |out| {
            out.write_all(&head(directory)).and_then(|()| out.write_all(&table))
        });
    }
}

fn head(directory: &Path) -> Vec<u8> {
    [directory.as_os_str().as_bytes(), &[0]].concat()
}

/// The names of the main table and of the recent one.
fn keys(directory: &Path, algorithm: Algorithm) -> [String; 2] {
    let key = key_of((KnownFiles::LAYOUT, directory, algorithm));
    ["", "-recent"].map(|suffix| format!("{ABOUT_DIRECTORY}{key}{suffix}"))
}
