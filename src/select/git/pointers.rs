//! Entries by which a captured `.git` would lead out of the tree.

use crate::base::{Context, RelPath, Result};
use crate::select::DOT_GIT;
use crate::sys::{Dir, Kind, OsError};

/// Whether the `.git` at `path` names a repository outside the tree. An
/// absolute path always does: from a copy, it leads back to the source.
pub(crate) fn points_out(dir: &Dir, path: &RelPath, kind: Kind) -> Result<bool> {
    let pointer = match kind {
        Kind::Symlink => dir.read_link(DOT_GIT).map(Vec::from),
        Kind::File => dir
            .open_file(DOT_GIT)
            .and_then(|file| file.read_whole(64 << 10))
            .map(|text| text.strip_prefix(b"gitdir:").unwrap_or_default().trim_ascii().to_vec()),
        _ => return Ok(false),
    };
    let pointer = match pointer {
        // Too large to be a pointer, or a change that the usual checks will meet.
        Err(cause) if cause.is_gone_or_replaced() || cause == OsError::TooLarge => Vec::new(),
        pointer => pointer.cannot("read", path)?,
    };
    Ok(!crate::model::links::escaping(&[(path.clone(), &pointer[..])].into()).is_empty())
}
