//! The record from which a later job cleans up after a killed one.
//!
//! A job's hidden entries lie beside their targets, under names that no sweep
//! takes, since a swap puts the user's own entry under such a name. One locked
//! folder lists them all, so descriptors do not grow with their number:
//!
//! ```text
//! .stillframe-ID.journal/plan       every swap, written before anything is built
//! .stillframe-ID.journal/swapping   exists while a hidden entry may be the user's
//! .stillframe-ID.swap-N             the new entry of swap N, then the one it replaced
//! .stillframe-ID.old-N              the replaced one, where names cannot be exchanged
//! ```
//!
//! A hidden entry that no plan lists is never deleted.

use std::io::{BufRead, BufReader, Read, Write};

use super::workspace::Workspace;
use crate::base::{Context, Name, RelPath, Result};
use crate::fs::{self, StagingName};
use crate::sys::{self, Dir, Kind, OsError};

pub(super) const SUFFIX: &str = ".journal";
const PLAN: Name = Name::literal("plan");
const SWAPPING: Name = Name::literal("swapping");

/// How much memory one job gives to all the plans that it finds. A run can write
/// anything in its workspace. A plan that does not fit is left as it is.
pub(super) const PLAN_BUDGET: usize = 64 << 20;
/// What a step takes in memory, apart from the bytes of its paths.
const STEP_BYTES: usize = 96;
const MAX_FIELD_BYTES: u64 = 64 << 10;

/// One entry of the destination that a job creates or replaces.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Step {
    pub(super) path: RelPath,
    /// If something is there now, the target of the root that it must make way for.
    pub(super) replaced_for: Option<RelPath>,
}

pub(super) struct Journal {
    pub(super) id: StagingName,
    pub(super) steps: Vec<Step>,
    /// The directory of the destination that holds the journal.
    parent: RelPath,
    /// The journal's folder, which is locked through this handle.
    folder: Dir,
}

impl Journal {
    /// Starts a journal in `parent`, which must be on the way to one of the steps:
    /// only there will the next job look for it.
    pub(super) fn begin(
        workspace: &mut Workspace,
        parent: RelPath,
        steps: Vec<Step>,
    ) -> Result<Self> {
        let created = workspace.writing_in(&parent, |dir| fs::create_locked(dir, SUFFIX));
        let (id, folder) = created.cannot("write in", workspace.shown(&parent))?;
        let journal = Self { id, steps, parent, folder };
        let write = || {
            let file = journal.folder.create_file(PLAN, 0o600)?;
            file.set_mode(0o600)?;
            (&file).write_all(&encode(&journal.parent, &journal.steps))
        };
        let written = write().cannot("write in", workspace.shown(&journal.parent));
        written.inspect_err(|_| journal.remove(workspace)).map(|()| journal)
    }

    /// Locks and reads the journal `id` in `dir`, if its job is dead and had the
    /// same destination as ours. `parent` is where `dir` is in that destination.
    pub(super) fn adopt(
        dir: &Dir,
        parent: &RelPath,
        id: StagingName,
        budget: &mut usize,
    ) -> Option<Self> {
        let folder = fs::lock_abandoned(dir, &id.with_suffix(SUFFIX))?;
        let steps = match folder.open_file(PLAN) {
            Err(OsError::NotFound) => Vec::new(),
            Ok(plan) if plan.stat().ok()?.identity.kind() == Kind::File => {
                decode(BufReader::new(&plan), parent, budget)?
            }
            _ => return None,
        };
        Some(Self { id, steps, parent: parent.clone(), folder })
    }

    /// The name under which step `number` is built.
    pub(super) fn swap_name(&self, number: usize) -> StagingName {
        self.id.with_suffix(&format!(".swap-{number}"))
    }

    pub(super) fn old_name(&self, number: usize) -> StagingName {
        self.id.with_suffix(&format!(".old-{number}"))
    }

    pub(super) fn begin_swaps(&self, workspace: &Workspace) -> Result<()> {
        let created = self.folder.create_file(SWAPPING, 0o600);
        created.map(drop).cannot("write in", workspace.shown(&self.parent))
    }

    /// Notes that every swap was made, or every one undone.
    pub(super) fn end_swaps(&self) {
        let _ = self.folder.remove_file(SWAPPING);
    }

    /// Whether a hidden entry may be one of the user's that is still wanted.
    pub(super) fn is_swapping(&self) -> bool {
        !matches!(self.folder.stat_child(SWAPPING), Err(OsError::NotFound))
    }

    /// Deletes the hidden entries of step `number`.
    pub(super) fn discard(&self, workspace: &mut Workspace, number: usize) -> Result<()> {
        let parent = self.steps[number].path.parent().unwrap_or_default();
        workspace.remove(&parent, self.swap_name(number).as_name())?;
        workspace.remove(&parent, self.old_name(number).as_name())
    }

    /// Removes the journal, so that no later job deletes what is still hidden.
    pub(super) fn remove(&self, workspace: &mut Workspace) {
        // A disk that fails to delete may still be able to empty the plan.
        if self.folder.remove_file(PLAN).is_err() {
            let _ = self.empty_plan();
        }
        let _ = workspace.remove(&self.parent, self.id.with_suffix(SUFFIX).as_name());
    }

    fn empty_plan(&self) -> sys::Result<()> {
        self.folder.open_file_to_write(PLAN)?.set_len(0)
    }
}

/// The journal's own directory, then two fields for each step. NUL ends each field.
fn encode(parent: &RelPath, steps: &[Step]) -> Vec<u8> {
    let steps = steps.iter().flat_map(|step| {
        [step.path.spelled(), step.replaced_for.as_ref().map_or(&[][..], RelPath::spelled)]
    });
    let fields = [parent.spelled()].into_iter().chain(steps);
    fields.flat_map(|field| field.iter().copied().chain([0])).collect()
}

/// A plan that a kill cut short gives the steps that it holds whole.
fn decode(mut plan: impl BufRead, parent: &RelPath, budget: &mut usize) -> Option<Vec<Step>> {
    // The outer `None` is for a plan that cannot be used, and the inner one for its end.
    let mut next_field = || {
        let mut field = Vec::new();
        let length = (&mut plan).take(MAX_FIELD_BYTES).read_until(0, &mut field).ok()?;
        *budget = budget.checked_sub(length + STEP_BYTES / 2)?;
        (length < MAX_FIELD_BYTES as usize).then(|| (field.pop() == Some(0)).then_some(field))
    };
    if next_field()?.is_some_and(|written_in| written_in != parent.spelled()) {
        return None;
    }
    let mut steps = Vec::new();
    while let (Some(path), Some(target)) = (next_field()?, next_field()?) {
        let replaced_for = if target.is_empty() { None } else { Some(RelPath::exact(&target)?) };
        steps.push(Step { path: RelPath::exact(&path)?, replaced_for });
    }
    Some(steps)
}
