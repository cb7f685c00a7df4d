//! What an attempt's own ignore files and index say of its additions.
//!
//! These can only show an addition, never hide one, so whatever cannot be read shows it.
//! They are read when they are first needed: most attempts add nothing that is ignored.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::additions::INFO_EXCLUDE;
use super::{IGNORE_FILE, Ignores, MAX_IGNORE_FILE_BYTES, Repository};
use crate::base::{Name, RelPath};
use crate::fs::Cursor;
use crate::git::index_file::MAX_INDEX_BYTES;
use crate::git::objects::ObjectFormat;
use crate::git::{DOT_GIT, index_file};
use crate::sys::{self, Dir};

pub(super) enum AttemptFiles {
    Workspace(Dir),
    /// Each of the sorted `files` is in the first of `trees` that has it. The attempt has no others.
    Checkpoint {
        trees: Vec<Dir>,
        files: Vec<RelPath>,
    },
}

pub(super) struct AttemptRules {
    files: AttemptFiles,
    format: ObjectFormat,
    state: Mutex<State>,
    /// The sorted paths in the index, or `None` if it could hold any path.
    indexed: OnceLock<Option<Vec<Box<[u8]>>>>,
}

#[derive(Default)]
struct State {
    ignores: Option<Ignores>,
    /// The directories whose ignore file is in `ignores`.
    read: HashSet<RelPath>,
    /// The directories that [`AttemptRules::shows`] has accepted.
    let_through: HashSet<RelPath>,
}

impl AttemptRules {
    pub(super) fn new(files: AttemptFiles, format: ObjectFormat) -> Self {
        Self { files, format, state: Mutex::default(), indexed: OnceLock::new() }
    }

    /// Whether `git add -A` in the workspace would take `path`, or something below it.
    pub(super) fn shows(&self, path: &RelPath, is_directory: bool) -> bool {
        let shows = !self.ignores(path, is_directory) || self.has_indexed(path, is_directory);
        if shows && is_directory {
            self.state().let_through.insert(path.clone());
        }
        shows
    }

    pub(super) fn has_let_through(&self, directory: &RelPath) -> bool {
        self.state().let_through.contains(directory)
    }

    fn ignores(&self, path: &RelPath, is_directory: bool) -> bool {
        let mut state = self.state();
        let State { ignores, read, .. } = &mut *state;
        let ignores = ignores.get_or_insert_with(|| self.outer_rules());
        path.descent().any(|step| {
            let parent = step.parent().unwrap_or_default();
            if read.insert(parent.clone()) {
                let text = self.read(&parent.child(IGNORE_FILE), MAX_IGNORE_FILE_BYTES);
                if !text
                    .is_ok_and(|text| text.is_empty() || ignores.add(parent.clone(), &text).is_ok())
                {
                    let _ = ignores.add(parent, b"!*");
                }
            }
            ignores.matches(&step, is_directory || step != *path)
        })
    }

    fn outer_rules(&self) -> Ignores {
        let mut outer = Repository::default();
        let path = RelPath::exact(INFO_EXCLUDE.as_bytes()).unwrap_or_default();
        if let Ok(text) = self.read(&path, MAX_IGNORE_FILE_BYTES) {
            let _ = outer.add_ignore_file(RelPath::root(), &text, Path::new(INFO_EXCLUDE));
        }
        Ignores::new(outer)
    }

    fn has_indexed(&self, path: &RelPath, is_directory: bool) -> bool {
        let Some(indexed) = self.indexed.get_or_init(|| self.read_index()) else { return true };
        let wanted = [path.as_bytes(), if is_directory { b"/" } else { b"" }].concat();
        let next = indexed.get(indexed.partition_point(|other| **other < *wanted));
        next.is_some_and(
            |next| if is_directory { next.starts_with(&wanted) } else { **next == *wanted },
        )
    }

    /// A damaged index counts for the entries before the damage, since git cannot use it either.
    fn read_index(&self) -> Option<Vec<Box<[u8]>>> {
        let mut paths = Vec::new();
        let mut room = Some(MAX_INDEX_BYTES as usize);
        let mut add = |name: &str| {
            let path = RelPath::from(DOT_GIT).child(Name::new(name.as_bytes())?);
            let Ok(index) = self.read(&path, MAX_INDEX_BYTES) else {
                return room.take().and(None);
            };
            let extensions = index_file::visit_entries(&index, self.format, |entry| {
                room = room.and_then(|room| room.checked_sub(entry.path.len()));
                paths.extend(room.map(|_| Box::from(entry.path)));
            });
            index_file::shared_index_name(extensions?, self.format)
        };
        if let Some(shared) = add("index") {
            add(&shared);
        }
        paths.sort();
        room.map(|_| paths)
    }

    /// A file that is missing is empty. So is one behind a link, which git would not follow
    /// for an ignore file, and which could lead out of the workspace.
    fn read(&self, path: &RelPath, limit: u64) -> sys::Result<Vec<u8>> {
        let trees = match &self.files {
            AttemptFiles::Workspace(top) => std::slice::from_ref(top),
            AttemptFiles::Checkpoint { trees, files } if files.binary_search(path).is_ok() => trees,
            AttemptFiles::Checkpoint { .. } => &[],
        };
        let read = |tree| {
            Cursor::new(tree)
                .parent_of(path)
                .and_then(|(dir, name)| dir.open_file(name)?.read_whole(limit))
        };
        let is_there =
            |read: &sys::Result<_>| !read.as_ref().is_err_and(|cause| cause.is_gone_or_replaced());
        trees.iter().map(read).find(is_there).unwrap_or(Ok(Vec::new()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A selection can be compared and printed. These rules are equal only to themselves.
impl PartialEq for AttemptRules {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for AttemptRules {}

impl fmt::Debug for AttemptRules {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("AttemptRules")
    }
}
