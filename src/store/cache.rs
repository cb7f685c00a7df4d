//! What the last capture of a source saw, so that the next can start from it.
//!
//! A cache file holds a line with the name of the snapshot's folder, a byte for its
//! durability, the fingerprints of its entries, its made files, the baseline, and a trailer.
//! The release is part of every key. A file that cannot be read, for any reason, is a miss.
//!
//! A cached hash goes into a signed manifest, so each user has a private cache.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::cache_file::CacheFile;
use super::folders::FolderName;
use super::made::Recipes;
use super::{MadeFiles, Store};
use crate::base::{MAX_KERNEL_PATH, Name};
use crate::fs::Durability;
use crate::fs::paths;
use crate::live::{Baseline, Confirmed, Live};
use crate::model::Manifest;
use crate::sys::{Dir, ListBuffer, process};

/// Part of every key, and raised whenever the layout of a cache file changes.
const LAYOUT: u32 = 4;

/// More than the name of a folder takes.
const MAX_NAME_BYTES: usize = 128;

/// The list of the user's most recent snapshots.
pub(super) const RECENT: Name = Name::literal("recent");

/// Starts the name of a cache file that begins with a directory's path and a NUL.
pub(super) const ABOUT_DIRECTORY: &str = "files-";

/// The cache file of one source.
pub(crate) struct Cache<'a>(pub(super) CacheFile<'a>);

/// What the cache knows of a snapshot.
pub(super) struct Cached {
    pub(super) name: FolderName,
    pub(super) durability: Durability,
    pub(super) fingerprints: Vec<u64>,
}

impl<'a> Cache<'a> {
    /// `what` is everything that decides which records a capture of the resolved `source` makes.
    pub(crate) fn new(store: &'a Store, source: &Path, what: impl std::hash::Hash) -> Self {
        Self(CacheFile::new(store, key_of(what), Some(source)))
    }

    pub(super) fn load(&self, live: &Live) -> Option<(Cached, Recipes, Baseline)> {
        let body = live.can_resume().then(|| self.0.read())??;
        let (name, rest) = split_name(&body)?;
        let (is_synced, rest) = rest.split_first()?;
        let durability = if *is_synced == 1 { Durability::Synced } else { Durability::Unsynced };
        let (count, rest) = rest.split_first_chunk()?;
        let length = usize::try_from(u64::from_le_bytes(*count)).ok()?.checked_mul(8)?;
        let (numbers, mut rest) = rest.split_at_checked(length)?;
        let fingerprints = numbers.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let made = MadeFiles::read(&mut rest)?;
        Some((Cached { name, durability, fingerprints }, made, live.read_baseline(rest)?))
    }

    /// Records that a snapshot was made from `confirmed`. A failure only slows the next capture.
    pub(super) fn save(
        &self,
        cached: &Cached,
        manifest: &Manifest,
        made: &MadeFiles,
        confirmed: &Confirmed,
    ) {
        self.0.write(|out| {
            let mut head = [cached.name.as_name().as_bytes(), b"\n"].concat();
            head.push((cached.durability == Durability::Synced).into());
            head.extend((cached.fingerprints.len() as u64).to_le_bytes());
            head.extend(cached.fingerprints.iter().flat_map(|number| number.to_le_bytes()));
            out.write_all(&head)?;
            made.write(manifest, out)?;
            confirmed.write_baseline(out)
        });
    }
}

/// A name for the cache file about `what`.
pub(super) fn key_of(what: impl std::hash::Hash) -> String {
    let halves = [0, 1].map(|salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, LAYOUT, env!("CARGO_PKG_VERSION"), &what).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    });
    halves.concat()
}

fn split_name(bytes: &[u8]) -> Option<(FolderName, &[u8])> {
    let end = bytes.iter().take(MAX_NAME_BYTES).position(|&byte| byte == b'\n')?;
    Some((FolderName::parse(&bytes[..end])?, &bytes[end + 1..]))
}

impl Store {
    /// The first user of a store has `cache`, and each other has `cache.<uid>`.
    fn cache_names() -> [String; 2] {
        ["cache".to_owned(), format!("cache.{}", process::user())]
    }

    /// The user's cache folder, unless it is missing or someone else could write in it.
    pub(super) fn cache_dir(&self) -> Option<Dir> {
        let is_private = |dir: &Dir| {
            let stat = dir.stat();
            stat.is_ok_and(|stat| stat.owner == process::user() && stat.identity.mode & 0o022 == 0)
        };
        let open = |name: &String| Dir::open(&self.path.join(name)).ok().filter(is_private);
        Self::cache_names().iter().find_map(open)
    }

    pub(super) fn create_cache_dir(&self) -> Option<Dir> {
        let create = |name: &String| {
            paths::create_dirs(&self.path.join(name), 0o700, &mut Vec::new()).ok()?;
            self.cache_dir()
        };
        self.cache_dir().or_else(|| Self::cache_names().iter().find_map(create))
    }

    /// Removes the cache files whose snapshot or directory is gone. A file that names neither,
    /// such as the list of recent snapshots, goes too.
    pub(super) fn prune_cache(&self) {
        let Some(folder) = self.cache_dir() else { return };
        let is_stale = |name: Name| -> io::Result<bool> {
            let file = folder.open_file(name)?;
            let mut head = [0; MAX_KERNEL_PATH + 1];
            file.fill_at(&mut head, 0)?;
            if name.as_bytes().starts_with(ABOUT_DIRECTORY.as_bytes()) {
                let path = head.split(|&byte| byte == 0).next().unwrap_or_default();
                return Ok(!Path::new(OsStr::from_bytes(path)).try_exists()?);
            }
            Ok(split_name(&head).is_none_or(|(name, _)| !self.path_of(&name).exists()))
        };
        let _ = folder.list(&mut ListBuffer::default(), |name, _, _| {
            // If a hidden file's writer is still alive, it only fails to save its cache.
            let is_hidden = name.as_bytes().starts_with(b".");
            if is_hidden || name == RECENT || is_stale(name).unwrap_or(false) {
                let _ = folder.remove_file(name);
            }
        });
    }
}
