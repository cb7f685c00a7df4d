//! What is known of the files in each workspace, kept in the user's cache.
//!
//! A cache file holds the directory's path, a NUL, the known files and a checksum.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Store;
use super::cache::key_of;
use crate::base::Name;
use crate::live::KnownFiles;
use crate::model::Algorithm;
use crate::sys::File;

const PREFIX: &str = "files-";
/// Linux takes no longer path.
const MAX_PATH_BYTES: usize = 4096;

impl Store {
    /// What is known of the files in the directory at a resolved path. That may be nothing.
    pub(crate) fn known_files(&self, directory: &Path, algorithm: Algorithm) -> KnownFiles {
        let read = || {
            let bytes = self.read_cache(&key(directory, algorithm))?;
            let rest = bytes.strip_prefix(directory.as_os_str().as_bytes())?.strip_prefix(&[0])?;
            KnownFiles::parse(algorithm, rest)
        };
        read().unwrap_or_else(|| KnownFiles::new(algorithm))
    }

    /// Keeps `known` for the next job on `directory`. This makes the store if it is missing.
    pub(crate) fn save_known_files(&self, directory: &Path, known: &KnownFiles) {
        self.write_cache(&key(directory, known.algorithm()), |out| {
            out.write_all(&[directory.as_os_str().as_bytes(), &[0]].concat())?;
            known.write_to(out)
        });
    }
}

fn key(directory: &Path, algorithm: Algorithm) -> String {
    format!("{PREFIX}{}", key_of((KnownFiles::LAYOUT, directory, algorithm)))
}

pub(super) fn is_for_known_files(name: Name) -> bool {
    name.as_bytes().starts_with(PREFIX.as_bytes())
}

/// Whether the directory that a cache file is about has gone.
pub(super) fn is_stale(file: &File) -> io::Result<bool> {
    let mut head = [0; MAX_PATH_BYTES];
    file.fill_at(&mut head, 0)?;
    let path = head.split(|&byte| byte == 0).next().unwrap_or_default();
    Ok(!Path::new(OsStr::from_bytes(path)).try_exists()?)
}
