//! What a job that does not lock a workspace can ask of its record.

use std::path::Path;

use crate::base::{Code, Error, Result};
use crate::fs::paths;
use crate::sandbox::RESET_HINT;
use crate::snapshot::Snapshot;
use crate::store::{HiddenFiles, Maker, Store, WorkspaceRecord};
use crate::sys::Dir;

/// The record of the directory at `path`, if it has one.
pub(crate) fn record_at(path: &Path, store: &Store) -> Result<Option<WorkspaceRecord>> {
    let resolved = paths::resolve(path)?;
    // Whoever reads the directory reports why it cannot be opened.
    let record = Dir::open(&resolved).map_or(Ok(None), |dir| store.workspace(&dir, &resolved))?;
    record.iter().try_for_each(|record| refuse_damaged(record, path)).map(|()| record)
}

/// Without its record, nothing tells whether an attempt is whole, or has had the hidden files.
pub(super) fn refuse_damaged(record: &WorkspaceRecord, dir: &Path) -> Result<()> {
    if !record.is_damaged {
        return Ok(());
    }
    let hint = match record.maker {
        Maker::Exec => RESET_HINT,
        Maker::User => "run `stillframe gc`, which forgets that record",
    };
    Err(Error::about(Code::NotAWorkspace, dir, "has a damaged record in the store").with_hint(hint))
}

/// Refuses `snapshot` if it was named by the tag that the attempt began from, and that
/// tag has moved since.
pub(crate) fn refuse_moved_tag(
    record: &WorkspaceRecord,
    snapshot: &Snapshot,
    dir: &Path,
) -> Result<()> {
    let (Some(named_by), Some(held)) = (&snapshot.named_by, record.snapshot) else { return Ok(()) };
    let tag = &named_by.tag;
    if record.maker != Maker::Exec
        || record.tag.as_ref() != Some(tag)
        || named_by.visible == Some(held)
    {
        return Ok(());
    }
    let problem = format!("holds an attempt on {held}, and the tag {tag} has moved since");
    Err(Error::about(Code::WrongSnapshot, dir, problem)
        .with_hint(format!("name the snapshot by its id, or {RESET_HINT}")))
}

/// Refuses a directory that is half one attempt and half the next.
pub(crate) fn refuse_unfinished(record: &WorkspaceRecord, dir: &Path) -> Result<()> {
    if record.maker != Maker::Exec || record.snapshot.is_some() {
        return Ok(());
    }
    Err(Error::about(
        Code::WrongSnapshot,
        dir,
        "holds no attempt, since its last reset did not finish",
    )
    .with_hint(RESET_HINT))
}

/// Refuses a directory that holds hidden files, which a patch or an agent would give away.
pub(crate) fn refuse_delivered(record: &WorkspaceRecord, dir: &Path) -> Result<()> {
    if record.hidden_files == HiddenFiles::Withheld {
        return Ok(());
    }
    Err(Error::about(Code::HiddenContent, dir, "has had the hidden files delivered")
        .with_hint(format!("do this before they are, or {RESET_HINT}")))
}
