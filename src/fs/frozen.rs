//! Keeps every output out of frozen snapshots.
//!
//! Read-only modes do not stop root, and `materialize` makes read-only
//! directories writable on purpose. So the rule needs a check of its own.

use std::path::Path;

use crate::base::{Code, Error, Name, Result, text};
use crate::sys::{Dir, Kind, OsError};

const MANIFEST: Name = Name::literal("manifest.json");
const TREE: Name = Name::literal("tree");
/// Every manifest that we write names its format in its first bytes.
const FORMAT: &str = "\"stillframe-manifest";

/// Refuses a resolved path that is a frozen snapshot's folder, or lies below one.
pub(crate) fn refuse_frozen(resolved: &Path) -> Result<()> {
    let is_frozen = |above: &&Path| Dir::open(above).is_ok_and(|dir| is_frozen_snapshot(&dir));
    match resolved.ancestors().find(is_frozen) {
        Some(snapshot) => Err(inside_snapshot(resolved, snapshot)),
        None => Ok(()),
    }
}

pub(crate) fn inside_snapshot(output: &Path, snapshot: &Path) -> Error {
    let problem = format!("is inside the snapshot {}", text::quote(snapshot));
    Error::about(Code::OutputInsideSource, output, problem)
        .with_hint("choose a place outside the snapshot")
}

pub(crate) fn is_frozen_snapshot(folder: &Dir) -> bool {
    let Ok(tree) = folder.stat_child(TREE) else { return false };
    // A store makes the folder writable for a moment to sign it, but never the tree.
    let is_read_only = folder.stat().iter().chain([&tree]).any(|at| at.identity.mode & 0o222 == 0);
    is_read_only && has_manifest(folder)
}

fn has_manifest(folder: &Dir) -> bool {
    if !folder.stat_child(MANIFEST).is_ok_and(|stat| stat.identity.kind() == Kind::File) {
        return false;
    }
    let mut start = [0; 256];
    match folder.open_file(MANIFEST).and_then(|file| file.fill_at(&mut start, 0)) {
        Ok(length) => String::from_utf8_lossy(&start[..length]).contains(FORMAT),
        // A manifest that cannot be read may well be a snapshot's.
        Err(cause) => cause != OsError::NotFound,
    }
}
