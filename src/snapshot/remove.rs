//! Removing a snapshot, and nothing that only looks like one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::{MANIFEST, SIGNATURE, TREE, not_a_snapshot};
use crate::base::{Context, Control, Error, Name, Result, json, text};
use crate::fs::{self, StagingName, paths};
use crate::model::Manifest;
use crate::sys::{Dir, Kind, ListBuffer, Lock, OsError, process};

/// A snapshot that is gone.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Removed {
    /// Where it was, as an absolute path.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
}

/// A snapshot under an exclusive lock. Nobody can start to use it, so what the
/// holder sees of it stays true. Dropping this leaves the snapshot as it is.
pub(crate) struct Removal<'a> {
    path: &'a Path,
    parent: Dir,
    name: Name<'a>,
    /// The snapshot's folder.
    pub(crate) dir: Dir,
}

impl<'a> Removal<'a> {
    /// Locks the folder at a resolved path, or gives `InUse`. A folder that a
    /// store has filed under an id counts as a snapshot, however damaged it is.
    pub(crate) fn lock(path: &'a Path, is_filed: bool, control: &Control) -> Result<Self> {
        let (parent_path, name) =
            paths::split(path).ok_or_else(|| not_a_snapshot(path, "it is the root"))?;
        let parent = paths::open_dir(parent_path)?;
        let dir = match parent.open_dir(name) {
            Err(OsError::NotADirectory | OsError::IsALink) => {
                return Err(not_a_snapshot(path, "it is a link or a file"));
            }
            opened => opened.map_err(|cause| Error::input("open", path, cause))?,
        };
        if !is_filed {
            recognise(&dir, path)?;
        }
        fs::refuse_frozen(parent_path)?;
        fs::refuse_other_hosts(&dir, path)?;
        fs::lock(&dir, path, Lock::Exclusive, Duration::ZERO, control)?;
        if !parent.still_holds(name, &dir).cannot("remove", path)? {
            return Err(gone(path));
        }
        Ok(Self { path, parent, name, dir })
    }

    /// Renames the snapshot to a hidden name, and then deletes it.
    pub(crate) fn finish(self, control: &Control) -> Result<Removed> {
        let Self { path, parent, name, dir } = self;
        refuse_others(&dir, path)?;
        let trash = StagingName::random_in(&parent).cannot("remove", path)?;
        parent.rename_new(name, &parent, trash.as_name()).map_err(|cause| match cause {
            OsError::CrossDevice => Error::io("remove", path, cause)
                .with_hint("it is in an image's lower layer: build the image without it"),
            _ => Error::input("remove", path, cause),
        })?;
        if !parent.still_holds(trash.as_name(), &dir).cannot("remove", path)? {
            // Something else took the name after we locked the snapshot.
            parent.rename_new(trash.as_name(), &parent, name).cannot("restore", path)?;
            return Err(gone(path));
        }
        // Otherwise a power cut could bring the name back, on a folder that lacks files.
        control.durability().sync_names(&parent).cannot("remove", path)?;
        fs::remove(&parent, trash.as_name(), control.threads())?;
        Ok(Removed { path: path.to_owned() })
    }
}

/// Only its owner can make a frozen folder writable. Anyone else might be able to
/// rename it away, but could not then delete it.
fn refuse_others(dir: &Dir, path: &Path) -> Result<()> {
    let stat = dir.stat().cannot("stat", path)?;
    let mode = stat.identity.mode & 0o7777;
    if stat.owner == process::user() || mode & 0o222 != 0 {
        return Ok(());
    }
    // Setting the mode that it has lets the kernel judge, which knows of root and mapped ids.
    dir.set_mode(mode).cannot("remove", path)
}

fn gone(path: &Path) -> Error {
    Error::input("remove", path, OsError::NotFound)
}

fn recognise(dir: &Dir, path: &Path) -> Result<()> {
    let mut has_tree = false;
    let mut other_entry = None;
    dir.list(&mut ListBuffer::default(), |name, kind, _| match kind {
        Kind::Directory if name == TREE => has_tree = true,
        Kind::File if name == MANIFEST || name == SIGNATURE => {}
        _ => other_entry = Some(text::quote(name)),
    })
    .cannot("list", path)?;
    if let Some(name) = other_entry {
        return Err(not_a_snapshot(path, &format!("it holds {name}")));
    }
    // The manifest is not parsed, so that a damaged or newer snapshot can be removed too.
    let origin = path.join(MANIFEST);
    let is_ours = match dir.open_file(MANIFEST) {
        Err(OsError::NotFound | OsError::WrongKind) => false,
        file => Manifest::is_meant(&file.cannot("read", &origin)?, &origin)?,
    };
    match (is_ours, has_tree) {
        (true, true) => Ok(()),
        (false, _) => Err(not_a_snapshot(path, "it has no stillframe manifest")),
        (true, false) => Err(not_a_snapshot(path, "it has no tree")),
    }
}
