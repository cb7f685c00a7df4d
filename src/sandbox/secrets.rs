//! The places that a command must never see, since they hold answers or keys.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::text;
use crate::fs::paths;
use crate::snapshot::{self, Signing, Snapshot};
use crate::store::Store;
use crate::sys::{self, Inode};

/// More than a `.git` file takes.
const MAX_POINTER_BYTES: u64 = 8 << 10;

pub(crate) struct Secret {
    /// Resolved.
    pub(crate) path: PathBuf,
    pub(crate) kind: SecretKind,
    inode: Inode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SecretKind {
    Store,
    Snapshot,
    Keys,
    Source,
    Repository,
    HiddenFiles,
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let what = match self.kind {
            SecretKind::Store => "is a store",
            SecretKind::Snapshot => "is the snapshot",
            SecretKind::Keys => "holds a signing key",
            SecretKind::Source => "is the snapshot's source",
            SecretKind::Repository => "is the source's repository",
            SecretKind::HiddenFiles => "holds hidden files",
        };
        write!(f, "{} {what}, and is always masked", text::quote(&self.path))
    }
}

/// Those that exist.
pub(crate) fn of(store: &Store, snapshot: &Snapshot) -> Vec<Secret> {
    let mut stores = vec![store.clone()];
    stores.extend(Store::of_snapshot(snapshot).into_iter().chain(Store::from_env().ok()));
    stores.dedup();
    let mut all = Vec::new();
    for store in &stores {
        all.push((store.path().to_owned(), SecretKind::Store));
        let mut origins = store.origins(snapshot).into_iter();
        if let Some(source) = origins.next() {
            all.extend(repository_of(&source).map(|path| (path, SecretKind::Repository)));
            all.push((source, SecretKind::Source));
        }
        all.extend(origins.map(|path| (path, SecretKind::HiddenFiles)));
    }
    all.push((snapshot.path().to_owned(), SecretKind::Snapshot));
    let keys = snapshot::config_dir().into_iter().chain(Signing::Default.key_paths());
    all.extend(keys.map(|path| (path, SecretKind::Keys)));

    let existing = |(path, kind): (PathBuf, SecretKind)| {
        // If a tree was captured from `/`, masking its source would leave nothing.
        let path = path.canonicalize().ok().filter(|path| path.parent().is_some())?;
        Some(Secret { inode: sys::inode_at(&path).ok()?, path, kind })
    };
    all.into_iter().filter_map(existing).collect()
}

/// The innermost secret at or above a resolved path.
pub(crate) fn holding<'a>(secrets: &'a [Secret], resolved: &Path) -> Option<&'a Secret> {
    let mut above = resolved.ancestors().filter_map(|above| sys::inode_at(above).ok());
    above.find_map(|inode| secrets.iter().find(|secret| secret.inode == inode))
}

/// The source's later commits are there, and a linked worktree or a subdirectory of a
/// worktree has its repository outside itself.
fn repository_of(source: &Path) -> Option<PathBuf> {
    let pointed_at = |file: &Path, prefix: &[u8]| {
        let bytes = paths::read(file.is_file().then_some(file)?, MAX_POINTER_BYTES).ok()?;
        Some(file.parent()?.join(OsStr::from_bytes(bytes.strip_prefix(prefix)?.trim_ascii())))
    };
    let dot_git = source.ancestors().map(|above| above.join(".git")).find(|path| path.exists())?;
    let own = pointed_at(&dot_git, b"gitdir:").unwrap_or(dot_git);
    Some(pointed_at(&own.join("commondir"), b"").unwrap_or(own))
}
