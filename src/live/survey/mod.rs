//! What is known of a live tree, and passes that bring it up to date.
//!
//! A survey is a sorted list of records, each an identity and the content that
//! was read under it. A pass visits the whole tree, keeps each record that still
//! holds and replaces the rest. The first pass is therefore the copy, and a pass
//! that replaces nothing is the confirmation: every identity was seen before it
//! began and again after, so the tree had that state at the moment it began.

mod budget;
mod directory;
mod entry;
mod examiner;
mod file;
mod record;
mod report;
mod tick;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) use record::{Content, Listing, Record, Refusal};
pub(crate) use report::{Cause, Disturbance, Refused, Report};

use self::budget::Budget;
use self::examiner::{Edits, Examiner};
use self::watch::Watches;
use crate::base::pool;
use crate::base::{Control, RelPath, Result};
use crate::fs::{Cursor, Input, Reader};
use crate::model::Limits;
use crate::model::{Algorithm, Hash};
use crate::select::{Filter, RootPlan};
use crate::sys::{Dir, File, Inode};

/// Where one thread of a pass sends the files that it reads.
pub(crate) trait Sink: Send {
    /// Reads `input` to its end. Gives no hash if it is not of its size.
    fn take(&mut self, target: &RelPath, input: Input, reader: &mut Reader)
    -> Result<Option<Hash>>;

    /// What it made of a file that it took, to compare a second reading with.
    fn copy_of(&mut self, _target: &RelPath) -> Option<File> {
        None
    }

    /// Drops whatever was made for an entry. Children go before their parent.
    fn discard(&mut self, target: &RelPath, is_directory: bool) -> Result<()>;
}

/// The sink of a survey that copies nothing.
pub(crate) struct HashOnly;

impl Sink for HashOnly {
    fn take(&mut self, _: &RelPath, input: Input, reader: &mut Reader) -> Result<Option<Hash>> {
        reader.hash(input)
    }

    fn discard(&mut self, _: &RelPath, _: bool) -> Result<()> {
        Ok(())
    }
}

/// What stays the same from pass to pass.
pub(crate) struct Plan {
    pub(crate) top: Dir,
    /// In the order of their targets.
    pub(crate) roots: Vec<Arc<RootPlan>>,
    pub(crate) limits: Limits,
    pub(crate) algorithm: Algorithm,
    pub(crate) probe: bool,
    pub(crate) allow_writers: bool,
    pub(crate) trust_stamps: bool,
    /// Without this, a file is read only where other evidence is missing.
    pub(crate) hash_all: bool,
    /// Our own staging folder, which a bind mount could bring into the tree.
    pub(crate) staging: Option<Inode>,
    pub(crate) control: Control,
}

/// What differs from pass to pass.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    /// The records, if any, are from an earlier job: to differ from them is no fault.
    pub(crate) is_first: bool,
    /// The rules may have changed, so no listing can be reused.
    pub(crate) relist: bool,
    /// Only confirm a refusal: read no content.
    pub(crate) dry: bool,
    /// The job goes on after a disturbance, so reading should too.
    pub(crate) patient: bool,
}

pub(crate) struct Survey {
    pub(crate) plan: Plan,
    /// For each root, the top and the directories above its source come first.
    pub(crate) records: Vec<Vec<Record>>,
    watches: Watches,
}

/// What the threads of one pass share.
struct Pass<'a> {
    plan: &'a Plan,
    round: Round,
    filter: &'a Arc<Filter>,
    records: &'a [Vec<Record>],
    watches: &'a Watches,
    budget: Budget,
    /// The pass cannot succeed, and goes on only to name every offender.
    halted: AtomicBool,
}

impl Survey {
    pub(crate) fn new(plan: Plan) -> Self {
        let records = plan.roots.iter().map(|_| Vec::new()).collect();
        Self { plan, records, watches: Watches::default() }
    }

    pub(crate) fn pass<S: Sink>(
        &mut self,
        filter: &Arc<Filter>,
        round: Round,
        sink: impl Fn() -> S + Sync,
    ) -> Result<Report> {
        let (plan, records, watches) = (&self.plan, &self.records[..], &self.watches);
        let (budget, halted) = (Budget::new(plan.limits), AtomicBool::new(round.dry));
        let pass = Pass { plan, round, filter, records, watches, budget, halted };
        let workers = pool::run(
            plan.control.threads(),
            (0..plan.roots.len()).map(|root| directory::top(&pass, root)).collect(),
            || (Cursor::new(&plan.top), Examiner::new(&pass, sink())),
            |(cursor, examiner), task, more| examiner.visit(cursor, task, more),
        )?;
        let (mut report, mut edits) = (Report::default(), Vec::new());
        for (_, examiner) in workers {
            edits.push(examiner.finish(&mut report));
        }
        report.disturbances.extend(watches.end_of_pass());
        report.conclude(&pass.budget);
        Edits::apply(edits, &mut self.records);
        Ok(report)
    }
}
