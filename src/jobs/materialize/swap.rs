//! Puts the built entries in place: all of them, or none.
//!
//! What an entry replaces is deleted only after every swap has succeeded. If a
//! swap fails, those before it are undone. If that fails too, the original stays
//! under its hidden name for good, and the error says where.

use std::path::{Path, PathBuf};

use super::journal::Journal;
use super::workspace::Workspace;
use crate::base::{Error, Result, text};
use crate::fs::{OutputDir, StagingName};
use crate::sys::{self, OsError};

/// How far one step has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// The target is as it was.
    Untouched,
    /// The new entry is at the target, where there was nothing.
    Added,
    /// The new entry is at the target, and the original has the swap name.
    Exchanged,
    /// The original has the old name, and nothing is at the target.
    MovedAside,
    /// The original has the old name, and the new entry is at the target.
    Replaced,
    /// The original could not be renamed, and is being deleted or is gone.
    Deleted,
}

struct Swap<'a> {
    journal: &'a Journal,
    number: usize,
    state: State,
}

/// Makes the journal's swaps, and cleans up either way. Returns warnings.
pub(super) fn all(workspace: &mut Workspace, journal: &Journal) -> Result<Vec<String>> {
    let swap = |number| Swap { journal, number, state: State::Untouched };
    let mut swaps: Vec<_> = (0..journal.steps.len()).map(swap).collect();
    match apply_all(workspace, &mut swaps) {
        Ok(()) => Ok(clean_up(workspace, journal)),
        Err(error) => Err(roll_back(workspace, journal, &mut swaps, error)),
    }
}

/// Deletes every hidden entry, of which none may still be wanted. Returns a
/// warning for each that stays, and then keeps the journal for the next job.
pub(super) fn clean_up(workspace: &mut Workspace, journal: &Journal) -> Vec<String> {
    journal.end_swaps();
    let mut warnings = Vec::new();
    for (number, step) in journal.steps.iter().enumerate() {
        if let Err(error) = journal.discard(workspace, number) {
            let path = text::quote(workspace.shown(&step.path));
            warnings.push(format!("what was at {path} is left beside it: {error}"));
        }
    }
    if warnings.is_empty() {
        journal.remove(workspace);
    }
    warnings
}

pub(super) fn failure(target: &Path, cause: OsError) -> Error {
    match cause {
        OsError::AlreadyExists => OutputDir::output_exists(target),
        OsError::Busy => {
            Error::io("replace", target, cause).with_hint("unmount what is mounted there")
        }
        _ => Error::io("replace", target, cause),
    }
}

fn apply_all(workspace: &mut Workspace, swaps: &mut [Swap]) -> Result<()> {
    let mut immovable = Vec::new();
    for swap in swaps {
        let step = &swap.journal.steps[swap.number];
        match swap.apply(workspace) {
            Ok(()) => {}
            Err(OsError::CrossDevice)
                if step.replaced_for.is_some() && swap.state == State::Untouched =>
            {
                immovable.push(swap);
            }
            Err(cause) => return Err(failure(&workspace.shown(&step.path), cause)),
        }
    }
    // A directory in an overlay's lower layer cannot be renamed, only deleted.
    // That cannot be undone, so it comes last.
    immovable.into_iter().try_for_each(|swap| swap.overwrite(workspace))
}

/// Undoes the swaps, and adds to `error` whatever could not be undone.
fn roll_back(
    workspace: &mut Workspace,
    journal: &Journal,
    swaps: &mut [Swap],
    error: Error,
) -> Error {
    for swap in swaps.iter_mut().rev() {
        // The swap's state tells how far this came.
        let _ = swap.undo(workspace);
    }
    if swaps.iter().all(|swap| swap.state == State::Untouched) {
        clean_up(workspace, journal);
        return error;
    }
    if swaps.iter().any(|swap| swap.original().is_some()) {
        // This comes first, so that the originals are safe even if we are killed.
        journal.remove(workspace);
    } else {
        // The journal stays, to tell the next job that it has one to finish.
        journal.end_swaps();
    }
    let mut copies = Vec::new();
    for swap in swaps.iter().filter(|swap| swap.state != State::Exchanged) {
        let parent = journal.steps[swap.number].path.parent().unwrap_or_default();
        let name = journal.swap_name(swap.number);
        if workspace.remove(&parent, name.as_name()).is_err() {
            copies.push(workspace.shown(&parent.child(name.as_name())));
        }
    }
    with_what_remains(error, workspace, swaps, &copies)
}

/// `copies` are hidden entries of our own that could not be deleted.
fn with_what_remains(
    error: Error,
    workspace: &Workspace,
    swaps: &[Swap],
    copies: &[PathBuf],
) -> Error {
    let (mut lines, mut kept) = (Vec::new(), Vec::new());
    for swap in swaps.iter().filter(|swap| swap.state != State::Untouched) {
        let target = workspace.shown(&swap.journal.steps[swap.number].path);
        let quoted = text::quote(&target);
        lines.push(match swap.original() {
            Some(hidden) => {
                let hidden = target.with_file_name(hidden.as_name().as_ref());
                let line = format!("the original of {quoted} is kept at {}", text::quote(&hidden));
                kept.push(hidden);
                line
            }
            None if swap.state == State::Added => format!("{quoted} was added, and is still there"),
            None => format!("{quoted} was in an overlay's lower layer, and cannot be put back"),
        });
    }
    let left = |copy| format!("{} is only a copy, and can be deleted", text::quote(copy));
    lines.extend(copies.iter().map(left));
    let message = format!("{error}; {}", text::listing("changes remain", lines.into_iter()));
    let hint = match kept.is_empty() {
        true => "run materialize again to finish the job",
        false => "move each original back, or delete it: stillframe will not",
    };
    Error::new(error.code(), message).with_paths(error.paths()).with_paths(kept).with_hint(hint)
}

impl Swap<'_> {
    fn names(&self) -> (StagingName, StagingName) {
        (self.journal.swap_name(self.number), self.journal.old_name(self.number))
    }

    /// The hidden name that the user's entry has now, if it has one.
    fn original(&self) -> Option<StagingName> {
        match self.state {
            State::Exchanged => Some(self.names().0),
            State::MovedAside | State::Replaced => Some(self.names().1),
            State::Untouched | State::Added | State::Deleted => None,
        }
    }

    fn apply(&mut self, workspace: &mut Workspace) -> sys::Result<()> {
        let (step, (new, old)) = (&self.journal.steps[self.number], self.names());
        workspace.writing_at(&step.path, |dir, target| {
            if step.replaced_for.is_none() {
                dir.rename_new(new.as_name(), dir, target)?;
                self.state = State::Added;
            } else if dir.try_exchange(new.as_name(), target)? {
                self.state = State::Exchanged;
            } else {
                dir.rename_over(target, dir, old.as_name())?;
                self.state = State::MovedAside;
                dir.rename_new(new.as_name(), dir, target)?;
                self.state = State::Replaced;
            }
            Ok(())
        })
    }

    fn undo(&mut self, workspace: &mut Workspace) -> sys::Result<()> {
        if matches!(self.state, State::Untouched | State::Deleted) {
            return Ok(());
        }
        let (step, (new, old)) = (&self.journal.steps[self.number], self.names());
        workspace.writing_at(&step.path, |dir, target| {
            if matches!(self.state, State::Added | State::Replaced) {
                dir.rename_new(target, dir, new.as_name())?;
                let was_added = self.state == State::Added;
                self.state = if was_added { State::Untouched } else { State::MovedAside };
            }
            if self.state == State::MovedAside {
                dir.rename_new(old.as_name(), dir, target)?;
                self.state = State::Untouched;
            }
            if self.state == State::Exchanged && dir.try_exchange(new.as_name(), target)? {
                self.state = State::Untouched;
            }
            Ok(())
        })
    }

    fn overwrite(&mut self, workspace: &mut Workspace) -> Result<()> {
        let (path, (new, _)) = (&self.journal.steps[self.number].path, self.names());
        let Some((parent, name)) = path.split_last() else { return Ok(()) };
        self.state = State::Deleted;
        workspace.remove(&parent.to_path(), name)?;
        let renamed = workspace.writing_at(path, |dir, _| dir.rename_new(new.as_name(), dir, name));
        renamed.map_err(|cause| failure(&workspace.shown(path), cause))
    }
}
