//! Cleans up after jobs that were killed in the same destination.
//!
//! Nothing visible is touched. An entry of the user's that a killed job moved
//! aside is deleted only once a job has succeeded that replaces it too.

use std::collections::BTreeSet;

use super::delivery::Target;
use super::journal::{self, Journal, Step};
use super::workspace::Workspace;
use crate::base::{Control, RelPath, Result, text};
use crate::fs::{self, StagingName};
use crate::sys::ListBuffer;

/// The journals of killed jobs.
pub(super) struct Recovery(Vec<Journal>);

impl Recovery {
    /// Visits each directory on the way to `targets`. Refuses a way that leads
    /// through a snapshot, and otherwise deletes what is surely not the user's.
    pub(super) fn start(
        workspace: &mut Workspace,
        targets: &[Target],
        control: &Control,
    ) -> Result<Self> {
        let (mut journals, mut buffer) = (Vec::new(), ListBuffer::default());
        let (threads, mut budget) = (workspace.threads, journal::PLAN_BUDGET);
        for path in &Target::directories_above(targets) {
            let shown = workspace.shown(path);
            let Ok(dir) = workspace.enter(path) else { continue };
            if fs::is_frozen_snapshot(dir) {
                let target = targets.iter().find(|target| target.path.is_within(path));
                let target = workspace.shown(target.map_or(path, |target| target.path));
                return Err(fs::inside_snapshot(&target, &shown));
            }
            fs::restore_mode(dir);
            let (mut ids, mut has_staging) = (Vec::new(), false);
            let _ = dir.list(&mut buffer, |name, _, _| {
                ids.extend(StagingName::before_suffix(name, journal::SUFFIX));
                has_staging |= StagingName::recognise(name).is_some();
            });
            journals.extend(
                ids.into_iter().filter_map(|id| Journal::adopt(dir, path, id, &mut budget)),
            );
            if has_staging {
                let _ = workspace.writing_in(path, |dir| {
                    fs::sweep(dir, threads);
                    Ok(())
                });
            }
        }
        for journal in &journals {
            let is_swapping = journal.is_swapping();
            for (number, step) in journal.steps.iter().enumerate() {
                control.check()?;
                if !is_swapping || step.replaced_for.is_none() {
                    // `finish` tries again, and reports what is left.
                    let _ = journal.discard(workspace, number);
                }
            }
        }
        Ok(Self(journals))
    }

    pub(super) fn is_needed(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether `name`, at the top of the destination, is one of these journals.
    pub(super) fn has_journal(&self, name: &RelPath) -> bool {
        let id = name.name().and_then(|name| StagingName::before_suffix(name, journal::SUFFIX));
        self.0.iter().any(|journal| Some(&journal.id) == id.as_ref())
    }

    /// Deletes the rest, now that `targets` have been delivered. Returns warnings.
    pub(super) fn finish(
        self,
        workspace: &mut Workspace,
        targets: &[Target],
        control: &Control,
    ) -> Vec<String> {
        let replaced = targets.iter().filter(|target| !target.keeps_directory);
        let delivered: BTreeSet<_> = replaced.map(|target| target.path).collect();
        let is_replaced = |step: &Step| {
            let target = step.replaced_for.as_ref();
            // No target lies in another, so only the nearest one before it can hold it.
            target.is_none_or(|target| {
                let nearest = delivered.range::<&RelPath, _>(..=target).next_back();
                nearest.is_some_and(|above| !above.is_root() && target.is_within(above))
            })
        };
        let (mut warnings, mut left) = (Vec::new(), 0);
        for journal in self.0 {
            let (is_swapping, mut is_done) = (journal.is_swapping(), true);
            for (number, step) in journal.steps.iter().enumerate() {
                if control.check().is_err() {
                    return warnings;
                }
                let is_wanted = is_swapping && !is_replaced(step);
                let discarded = (!is_wanted).then(|| journal.discard(workspace, number));
                if matches!(discarded, Some(Ok(()))) {
                    continue;
                }
                (is_done, left) = (false, left + 1);
                if left <= text::SCREENFUL {
                    let path = text::quote(workspace.shown(&step.path));
                    warnings.push(match discarded {
                        Some(Err(error)) => {
                            format!("what was at {path} is left beside it: {error}")
                        }
                        _ => format!(
                            "a killed materialize was replacing {path}, and the original may be \
                             hidden beside it; run that materialize again to finish it"
                        ),
                    });
                }
            }
            if is_done {
                journal.remove(workspace);
            }
        }
        if left > text::SCREENFUL {
            warnings.push(format!("and {} more entries are left", left - text::SCREENFUL));
        }
        warnings
    }
}
