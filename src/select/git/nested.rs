//! The index and ignore rules of the repositories that a walk meets below its root.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::Worktree;
use crate::base::{Code, Control, Error, RelPath, Result};
use crate::select::{Repository, Selection};
use crate::sys::{self, Dir, Identity};

/// Git is asked again only if the files that it answered from have changed. Asking in
/// every pass would be slow, and would lengthen the time for which a tree must be still.
#[derive(Debug, Default)]
pub(crate) struct NestedRepositories(Mutex<HashMap<PathBuf, Arc<NestedRepository>>>);

#[derive(Debug)]
pub(crate) struct NestedRepository {
    /// Its path in the root.
    pub(crate) top: RelPath,
    pub(crate) rules: Repository,
    /// A hash of `rules`.
    pub(crate) token: u64,
    sources: Vec<(PathBuf, Option<Identity>)>,
}

impl NestedRepositories {
    /// What git says of `dir`, which is at `top` and holds a `.git`. Returns `None` if
    /// git does not take that for a repository.
    pub(crate) fn get(
        &self,
        dir: &Dir,
        top: &RelPath,
        selection: &Selection,
    ) -> Result<Option<Arc<NestedRepository>>> {
        let path = dir.current_path().ok_or_else(|| {
            Error::about(Code::Io, top, "is a repository, which git cannot be shown without /proc")
                .with_hint("mount /proc, or use --exclude in place of --gitignore")
        })?;
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = known().get(&path).cloned();
        if let Some(earlier) = earlier.filter(|found| found.top == *top && found.is_current()) {
            return Ok(Some(earlier));
        }
        let worktree = match Worktree::find(&path, &Control::new()) {
            Ok(Some((worktree, _))) if worktree.prefix.is_root() => worktree,
            Err(error) if !is_broken_pointer(&error) => return Err(error),
            _ => return Ok(None),
        };
        let stamp = |file: PathBuf| (file.clone(), sys::identity_at(&file).ok());
        let sources = worktree.deciding_files(Some(selection))?.into_iter().map(stamp).collect();
        let rules = worktree.repository(selection)?;
        let mut hasher = DefaultHasher::new();
        rules.hash(&mut hasher);
        let token = hasher.finish();
        let found = Arc::new(NestedRepository { top: top.clone(), rules, token, sources });
        known().insert(path, Arc::clone(&found));
        Ok(Some(found))
    }
}

impl NestedRepository {
    fn is_current(&self) -> bool {
        self.sources.iter().all(|(file, then)| sys::identity_at(file).ok() == *then)
    }
}

/// Whether git refused a `.git` file that leads nowhere. Its words depend on its version.
fn is_broken_pointer(error: &Error) -> bool {
    let message = error.to_string();
    ["fatal: not a git repository", "fatal: gitfile ", "fatal: invalid gitfile"]
        .iter()
        .any(|words| message.contains(words))
}
