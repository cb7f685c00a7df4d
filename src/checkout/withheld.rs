//! Keeps hidden files and signing keys out of a made `.git`.
//!
//! Leaving a path out of the checkout is not enough: anyone in the workspace
//! could still read its content with `git show`.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::Build;
use super::view::{self, View};
use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::fs::paths;
use crate::git::objects::{ObjectId, object_id};
use crate::live::Source;
use crate::select::HiddenPaths;

/// Files on disk, by the id that each would have as a blob.
type Blobs = BTreeMap<Vec<u8>, Vec<PathBuf>>;

/// The withheld files of one task file, by the length of a repository's ids. Clones
/// share them, so they are found and hashed once, and not once for each task.
#[derive(Clone, Debug, Default)]
pub(crate) struct HiddenBlobs(Arc<Mutex<BTreeMap<usize, Arc<Blobs>>>>);

/// Looks for withheld content among the objects of a made `.git`.
pub(super) struct Search {
    hidden: HiddenPaths,
    keys: Vec<PathBuf>,
    files: Arc<Blobs>,
    /// Objects that equal such a file, or were committed at a hidden path.
    found: Vec<(ObjectId, PathBuf)>,
}

impl Search {
    pub(super) fn new(view: &View, source: &Source, to: &Build) -> Result<Self> {
        let keys: Vec<_> = to.keys.iter().map(|key| paths::resolve(key)).collect::<Result<_>>()?;
        let mut known = to.hidden_blobs.0.lock().unwrap_or_else(PoisonError::into_inner);
        let files = match known.entry(view.commit.len()) {
            Entry::Occupied(files) => Arc::clone(files.get()),
            Entry::Vacant(place) => {
                let named = [source.hidden_sources(view.control)?, keys.clone()].concat();
                Arc::clone(place.insert(Arc::new(blobs_of(named, view)?)))
            }
        };
        Ok(Self { hidden: source.hidden_paths(view.control)?, keys, files, found: Vec::new() })
    }

    /// `path` is one at which some commit has the object.
    pub(super) fn note(&mut self, object: &[u8], path: &[u8]) {
        let committed = RelPath::exact(path).filter(|path| self.hidden.covers(path));
        let names = match (self.files.get(object), committed) {
            (Some(files), _) => files.clone(),
            (None, Some(path)) => vec![path.as_ref().to_owned()],
            (None, None) => return,
        };
        self.found.extend(names.into_iter().filter_map(|name| Some((object_id(object)?, name))));
    }

    /// Refuses what was found. Hidden content that the checkout shows anyway, as
    /// one of `visible`, is no secret of the `.git`, and only gets a warning.
    pub(super) fn finish(self, view: &View, visible: &HashSet<ObjectId>) -> Result<Option<String>> {
        if self.found.is_empty() {
            return Ok(None);
        }
        if let Some((_, key)) = self.found.iter().find(|(_, path)| self.keys.contains(path)) {
            let problem = "is the private signing key, and the made .git would hold it";
            return Err(Error::about(Code::KeyInsideSource, key, problem)
                .with_hint("sign with a key that was never committed, or pass --git none"));
        }
        let objects = view.look_up(self.found.iter().map(|(id, _)| id))?;
        let (mut shown, mut leaked) = (BTreeSet::new(), BTreeSet::new());
        for ((id, path), object) in self.found.iter().zip(objects) {
            // An empty file gives nothing away.
            if object.is_some_and(|object| object.kind == b"blob" && object.size > 0) {
                if visible.contains(id) { &mut shown } else { &mut leaked }.insert(path);
            }
        }
        let listing = |paths: &BTreeSet<&PathBuf>, what: &str| {
            let lines =
                paths.iter().map(|path| format!("{} is hidden, but {what}", text::quote(path)));
            text::listing("hidden files can be read", lines)
        };
        if leaked.is_empty() {
            return Ok(
                (!shown.is_empty()).then(|| listing(&shown, "the checkout has an equal file"))
            );
        }
        Err(Error::new(
            Code::HiddenContent,
            listing(&leaked, "the made .git would hold its content"),
        )
        .with_paths(&leaked)
        .with_hint("pass --git none, or keep hidden files out of the commits that tasks use"))
    }
}

fn blobs_of(named: Vec<PathBuf>, view: &View) -> Result<Blobs> {
    let (listed, mut blobs) = (files_in(named, view.control)?, Blobs::new());
    if !listed.is_empty() {
        let input: String = listed.iter().map(|path| view::quoted_line(path)).collect();
        let arguments = ["hash-object", "--no-filters", "--stdin-paths"];
        let ids = view.run(&arguments, input.as_bytes())?.records(b'\n')?;
        ids.into_iter().zip(listed).for_each(|(id, path)| blobs.entry(id).or_default().push(path));
    }
    Ok(blobs)
}

/// The regular files at or below `pending`. Only a link that is named is followed.
fn files_in(mut pending: Vec<PathBuf>, control: &Control) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        control.check()?;
        if path.is_file() {
            files.push(path);
        } else if path.is_dir() {
            for entry in fs::read_dir(&path).cannot("list", &path)? {
                let entry = entry.cannot("list", &path)?;
                if !entry.file_type().cannot("list", &path)?.is_symlink() {
                    pending.push(entry.path());
                }
            }
        }
    }
    Ok(files)
}
