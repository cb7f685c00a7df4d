//! Knows hidden files and signing keys by their content, to keep copies out of a snapshot.
//!
//! Leaving a path out is not enough. The same bytes may be at another path, or in a made
//! `.git`, where `git show` prints them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::NewTree;
use super::scope::Scope;
use super::view::View;
use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::fs::{Input, Reader, paths};
use crate::git::objects::{ObjectFormat, ObjectId, object_id};
use crate::git::repository::Origin;
use crate::git::tree;
use crate::live::Source;
use crate::model::{Algorithm, Hash, Manifest};
use crate::select::HiddenPaths;
use crate::sys::Dir;

/// A shorter file, such as an empty `__init__.py`, gives nothing away and has many copies.
pub(crate) const MIN_SECRET_BYTES: u64 = 16;

/// A file on disk, with its hash in a snapshot and its id as a blob.
struct Fingerprint {
    path: PathBuf,
    size: u64,
    hash: Hash,
    blob: ObjectId,
}

/// The hidden files of one task file. Clones share them, so they are read once and not once
/// for each task.
#[derive(Clone, Default)]
pub(crate) struct HiddenContent(Arc<Mutex<ByHashes>>);

type ByHashes = HashMap<(Algorithm, ObjectFormat), Arc<Fingerprints>>;

#[derive(Default)]
struct Fingerprints {
    by_hash: HashMap<Hash, Arc<Fingerprint>>,
    by_blob: HashMap<ObjectId, Arc<Fingerprint>>,
}

impl fmt::Debug for HiddenContent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("HiddenContent")
    }
}

impl HiddenContent {
    fn of(
        &self,
        source: &Source,
        algorithm: Algorithm,
        format: ObjectFormat,
        control: &Control,
    ) -> Result<Arc<Fingerprints>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = known.get(&(algorithm, format)) {
            return Ok(Arc::clone(found));
        }
        let mut all = Fingerprints::default();
        let mut reader = Reader::new(algorithm, control);
        for path in source.hidden_files(control)? {
            let file = fingerprint(&path, format, &mut reader)?;
            if let Some(file) = file.filter(|file| file.size >= MIN_SECRET_BYTES).map(Arc::new) {
                all.by_blob.insert(file.blob.clone(), Arc::clone(&file));
                all.by_hash.insert(file.hash, file);
            }
        }
        Ok(Arc::clone(known.entry((algorithm, format)).or_insert(Arc::new(all))))
    }

    /// Refuses a live root that holds a copy of a hidden file, unless the task's commit
    /// has that content at a path which stays visible.
    pub(crate) fn refuse_copies(
        &self,
        manifest: &Manifest,
        source: &Source,
        control: &Control,
    ) -> Result<()> {
        if source.hidden.is_empty() {
            return Ok(());
        }
        let format = ObjectFormat::of_commit(manifest.commit());
        let hidden = self.of(source, manifest.algorithm(), format, control)?;
        let mut copies = Vec::new();
        let mut checked_out = HashSet::new();
        for root in &manifest.roots {
            for entry in manifest.own_entries(root) {
                match entry.file().and_then(|file| hidden.by_hash.get(&file.hash)) {
                    Some(original) if root.role.is_from_commit() => {
                        _ = checked_out.insert(original.hash)
                    }
                    Some(original) => copies.push((&entry.path, original)),
                    None => {}
                }
            }
        }
        copies.retain(|(_, original)| !checked_out.contains(&original.hash));
        if let Some(commit) = manifest.commit().filter(|_| !copies.is_empty()) {
            let visible = visible_blobs(source, commit, control)?;
            copies.retain(|(_, original)| !visible.contains(&original.blob));
        }
        if copies.is_empty() {
            return Ok(());
        }
        let lines = copies.iter().map(|(copy, original)| {
            format!("{copy} is a copy of the hidden file {}", text::quote(&original.path))
        });
        Err(Error::new(Code::HiddenContent, text::listing("hidden files have copies", lines))
            .with_paths(copies.iter().map(|(copy, _)| copy))
            .with_hint("delete each copy, or leave it out with the root's `exclude`"))
    }
}

/// Returns `None` for a file that is gone or is changing, as only another task's can be.
fn fingerprint(
    resolved: &Path,
    format: ObjectFormat,
    reader: &mut Reader,
) -> Result<Option<Fingerprint>> {
    let Some((parent, name)) = paths::split(resolved) else { return Ok(None) };
    let file = match Dir::open(parent).and_then(|dir| dir.open_file(name)) {
        Err(cause) if cause.is_gone_or_replaced() => return Ok(None),
        opened => opened.cannot("read", resolved)?,
    };
    let stat = file.stat().cannot("read", resolved)?;
    let size = stat.identity.size;
    let mut hasher = format.blob_hasher(size);
    let hash =
        reader.copy(Input { file: &file, stat: &stat, path: &name.into() }, &mut |_, chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
    let blob = const_hex::encode(hasher.finish());
    Ok(hash.map(|hash| Fingerprint { path: resolved.to_owned(), size, hash, blob }))
}

/// The blobs that `commit` has at paths which are neither hidden nor excluded.
fn visible_blobs(source: &Source, commit: &str, control: &Control) -> Result<HashSet<ObjectId>> {
    let origin = Origin::find(&paths::resolve(&source.root)?, control)?;
    let scope = Scope::new(source, &source.all_assets()?, &origin, control)?;
    let entries = tree::list(origin.git(), commit)?.into_iter();
    Ok(entries.filter(|entry| scope.shows(&entry.path)).map(|entry| entry.object).collect())
}

/// Looks for keys and hidden files among the objects of a made `.git`.
pub(super) struct ObjectSearch<'a> {
    hidden_paths: &'a HiddenPaths,
    hidden: Arc<Fingerprints>,
    keys: Vec<Fingerprint>,
    /// Objects that equal a hidden file, or were committed at a hidden path.
    found: Vec<(ObjectId, PathBuf)>,
}

impl<'a> ObjectSearch<'a> {
    pub(super) fn new(
        view: &View,
        source: &Source,
        hidden_paths: &'a HiddenPaths,
        to: &NewTree,
    ) -> Result<Self> {
        let format = ObjectFormat::of_commit(Some(&view.commit));
        let mut reader = Reader::new(to.algorithm, view.control);
        let mut keys = Vec::new();
        for key in to.keys.iter().filter(|key| key.is_file()) {
            keys.extend(fingerprint(&paths::resolve(key)?, format, &mut reader)?);
        }
        let hidden = to.hidden_content.of(source, to.algorithm, format, view.control)?;
        Ok(Self { hidden_paths, hidden, keys, found: Vec::new() })
    }

    /// `path` is one at which some commit has the object.
    pub(super) fn note(&mut self, object: &[u8], path: &[u8]) -> Result<()> {
        let Some(object) = object_id(object) else { return Ok(()) };
        if let Some(key) = self.keys.iter().find(|key| key.blob == object) {
            let problem = "is the private signing key, and the made .git would hold it";
            return Err(Error::about(Code::KeyInsideSource, &key.path, problem)
                .with_hint("sign with a key that was never committed, or pass --git none"));
        }
        let committed = || RelPath::exact(path).filter(|path| self.hidden_paths.covers(path));
        let equal = self.hidden.by_blob.get(&object).map(|file| file.path.clone());
        let name = equal.or_else(|| Some(committed()?.as_ref().to_owned()));
        self.found.extend(name.map(|name| (object, name)));
        Ok(())
    }

    /// Refuses what was found, but for the blobs that the commit has at `visible` paths.
    pub(super) fn finish(mut self, view: &View, visible: &HashSet<&ObjectId>) -> Result<()> {
        self.found.retain(|(object, _)| !visible.contains(object));
        if self.found.is_empty() {
            return Ok(());
        }
        let objects = view.look_up(self.found.iter().map(|(id, _)| id))?;
        let mut leaked = BTreeSet::new();
        for ((_, path), object) in self.found.iter().zip(objects) {
            if object
                .is_some_and(|object| object.kind == b"blob" && object.size >= MIN_SECRET_BYTES)
            {
                leaked.insert(path);
            }
        }
        if leaked.is_empty() {
            return Ok(());
        }
        let line = |path| {
            format!("{} is hidden, but the made .git would hold its content", text::quote(path))
        };
        Err(Error::new(
            Code::HiddenContent,
            text::listing("hidden files can be read", leaked.iter().map(line)),
        )
        .with_paths(&leaked)
        .with_hint("pass --git head, which holds no history"))
    }
}
