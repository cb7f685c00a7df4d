//! The files that a capture makes from a commit, so that the next need not make them again.
//!
//! A *recipe* stands for all that decides a file's path and bytes, such as a blob's id. If the
//! previous snapshot has an untouched file of the same recipe, the draft goes without it, and
//! the store links it in later.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::base::RelPath;
use crate::model::{Entry, Hash, Manifest};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Recipe([u8; blake3::OUT_LEN]);

impl Recipe {
    pub(crate) fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        Self(hasher.finalize().into())
    }
}

/// What a recipe gave.
pub(crate) struct MadeFile {
    pub(crate) path: RelPath,
    pub(crate) size: u64,
    pub(crate) hash: Hash,
}

pub(super) type Recipes = Vec<(Recipe, MadeFile)>;

#[derive(Default)]
pub(crate) struct MadeFiles {
    /// Those that the previous snapshot can supply.
    earlier: HashMap<Recipe, MadeFile>,
    /// Those of this capture, whether it wrote them or not.
    noted: Mutex<Vec<(Recipe, RelPath)>>,
}

impl MadeFiles {
    pub(super) fn new(earlier: impl Iterator<Item = (Recipe, MadeFile)>) -> Self {
        Self { earlier: earlier.collect(), noted: Mutex::default() }
    }

    /// The file that need not be written, if there is one.
    pub(crate) fn earlier(&self, recipe: &Recipe) -> Option<&MadeFile> {
        self.earlier.get(recipe)
    }

    /// Notes that the new snapshot has this recipe's file at `path`.
    pub(crate) fn note(&self, recipe: Recipe, path: &RelPath) {
        self.noted().push((recipe, path.clone()));
    }

    fn noted(&self) -> MutexGuard<'_, Vec<(Recipe, RelPath)>> {
        self.noted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the cache already knows every file that was noted.
    pub(super) fn are_all_earlier(&self) -> bool {
        self.noted().iter().all(|(recipe, _)| self.earlier.contains_key(recipe))
    }

    /// Writes the noted files in manifest order, which is the quickest to stat.
    pub(super) fn write(&self, manifest: &Manifest, out: &mut dyn Write) -> io::Result<()> {
        let mut noted = self.noted();
        noted.sort_unstable_by(|a, b| a.1.cmp(&b.1));
        let mut rows = Vec::new();
        for (recipe, path) in noted.iter() {
            let Some(file) = manifest.entry(path).and_then(Entry::file) else { continue };
            rows.extend(recipe.0.iter().chain(&file.hash.0).chain(&file.size.to_le_bytes()));
            rows.extend(path.as_bytes().iter().chain(&[0]));
        }
        out.write_all(&(rows.len() as u64).to_le_bytes()).and_then(|()| out.write_all(&rows))
    }

    /// Reads what [`Self::write`] wrote, from the start of `bytes`.
    pub(super) fn read(bytes: &mut &[u8]) -> Option<Recipes> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (mut rows, rest) =
            rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        *bytes = rest;
        let mut files = Vec::new();
        while let Some((recipe, rest)) = rows.split_first_chunk() {
            let (hash, rest) = rest.split_first_chunk()?;
            let (size, rest) = rest.split_first_chunk()?;
            let end = rest.iter().position(|&byte| byte == 0)?;
            let path = RelPath::exact(&rest[..end])?;
            let file = MadeFile { path, size: u64::from_le_bytes(*size), hash: Hash(*hash) };
            files.push((Recipe(*recipe), file));
            rows = &rest[end + 1..];
        }
        Some(files)
    }
}
