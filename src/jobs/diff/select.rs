//! Applies a selection to a manifest's entries, as a walk applies it to a tree.

use std::borrow::Cow;
use std::sync::Arc;

use super::Side;
use crate::base::{Code, Control, Error, RelPath, Result};
use crate::model::Entry;
use crate::select::{AdditionRules, Filter, RootPlan, Selection};
use crate::snapshot::kind_of;

/// The entries to compare. Git's flags hide none of them: they only hide additions
/// in a directory or a checkpoint, and so they are refused unless a side `has_additions`.
pub(crate) fn selected<'a>(
    entries: &'a [Entry],
    selection: &Selection,
    has_additions: bool,
    control: &Control,
) -> Result<Cow<'a, [Entry]>> {
    if selection.uses_git() && !has_additions {
        let problem = "--gitignore and --tracked need a directory on one side";
        return Err(Error::new(Code::Usage, problem).with_hint("use --exclude"));
    }
    let filter = Filter::new(&Selection { tracked: false, gitignore: false, ..selection.clone() })?;
    let scope = filter.scope(&Arc::new(RootPlan::plain(RelPath::root())));
    let mut kept = Vec::new();
    let mut left_out = None;
    for entry in entries {
        control.check()?;
        if left_out.is_some_and(|above| entry.path.is_within(above)) {
            continue;
        }
        match filter.selects(&scope, &entry.path, kind_of(&entry.node)) {
            true => kept.push(entry),
            false => left_out = Some(&entry.path),
        }
    }
    Ok(if left_out.is_none() { entries.into() } else { kept.into_iter().cloned().collect() })
}

/// If both sides have files and one is a checkpoint: its position, and the other side. Of two
/// checkpoints, the second is taken for the attempt.
pub(super) fn attempt_beside_task(sides: [&Side; 2]) -> Option<(usize, &Side)> {
    let attempt = sides.iter().rposition(|side| side.changes().is_some())?;
    sides[1 - attempt].snapshot().map(|_| (attempt, sides[1 - attempt]))
}

/// Leaves out of a checkpoint's `entries` what a patch would leave out of its workspace.
pub(super) fn drop_ignored(
    entries: &mut Cow<[Entry]>,
    attempt: &Side,
    listed: &Side,
) -> Result<()> {
    let Some((manifest, whole)) = listed.manifest().zip(attempt.manifest()) else { return Ok(()) };
    let rules = AdditionRules::for_checkpoint(manifest, &listed.trees()?, whole, attempt.trees()?)?;
    let mut dropped: Option<RelPath> = None;
    entries.to_mut().retain(|entry| {
        if dropped.as_ref().is_some_and(|above| entry.path.is_within(above)) {
            return false;
        }
        dropped = (!rules.selects(&entry.path, entry.is_directory())).then(|| entry.path.clone());
        dropped.is_none()
    });
    Ok(())
}
