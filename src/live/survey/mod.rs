//! What is known of a live tree, and passes that bring it up to date.
//!
//! A survey is a sorted list of records. Each holds an entry's identity and what was
//! read under it. A pass visits the entries, keeps each record that still holds, and
//! replaces the rest. So the first pass is the copy, and a pass that replaces nothing
//! is the confirmation. Every entry was then seen before the pass began and again
//! after, so the tree had that state at the moment the pass began.

mod budget;
pub(super) mod codec;
mod directory;
mod edits;
mod entry;
mod file;
mod follow;
mod link;
mod log;
mod record;
mod report;
mod round;
mod sink;
mod watched;
mod worker;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};

use self::budget::Budget;
use self::edits::Edits;
use self::follow::Way;
pub(super) use self::record::{Content, Listing, Record, Refusal, Refused};
pub(super) use self::report::{Cause, Disturbance, Report};
pub(super) use self::round::{Reading, Round, Rules, Watching};
pub(crate) use self::sink::{HashOnly, Sink};
use self::worker::Worker;
use super::busy::Coverage;
use super::watch::Watches;
use super::{KnownFiles, Stillness};
use crate::base::{Control, RelPath, Result, pool};
use crate::fs::Cursor;
use crate::model::{Algorithm, Limits};
use crate::select::{Filter, RootPlan, Symlinks};
use crate::sys::{Dir, Inode};

/// What stays the same from pass to pass.
pub(super) struct Plan {
    pub(super) top: Dir,
    /// In the order of their targets.
    pub(super) roots: Vec<Arc<RootPlan>>,
    pub(super) limits: Limits,
    pub(super) algorithm: Algorithm,
    pub(super) stillness: Stillness,
    pub(super) purpose: Purpose,
    /// Whether a database is refused if its log is not taken.
    pub(super) requires_logs: bool,
    /// Our own staging folder, which a bind mount could bring into the tree.
    pub(super) staging: Option<Inode>,
    /// Files that need not be read, though the survey has no record of them.
    pub(super) known: Option<Arc<KnownFiles>>,
    /// Paths that are in memory anyway, in order. Records share their bytes.
    pub(super) expected: Vec<RelPath>,
    pub(super) control: Control,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// To learn what every file holds.
    Content,
    /// To learn whether the tree rests. A file is read only where that is the evidence.
    Rest,
    /// To learn what would be taken. No file is opened, and nothing is confirmed.
    Listing,
}

pub(super) struct Survey {
    pub(super) plan: Plan,
    /// For each root, the top and the directories above its source come first.
    pub(super) records: Vec<Vec<Record>>,
    /// For each root, the links that were followed.
    pub(super) ways: Vec<HashMap<RelPath, Way>>,
    /// The files that any pass has found open for writing.
    pub(super) written: HashSet<RelPath>,
    watches: Watches,
}

/// What the threads of one pass share.
struct Pass<'a> {
    plan: &'a Plan,
    round: &'a Round,
    filter: &'a Arc<Filter>,
    records: &'a [Vec<Record>],
    ways: &'a [HashMap<RelPath, Way>],
    watches: &'a Watches,
    budget: Budget,
    /// Set once a change has been found, so that this pass cannot be the confirmation.
    is_disturbed: AtomicBool,
    /// Set once an entry has been refused. The pass goes on only to name every offender.
    is_refused: AtomicBool,
    /// How many files have had dirty pages to write back.
    slow_write_backs: AtomicU32,
}

impl Survey {
    pub(super) fn new(plan: Plan) -> Self {
        let records = plan.roots.iter().map(|_| Vec::new()).collect();
        let ways = plan.roots.iter().map(|_| HashMap::new()).collect();
        Self { plan, records, ways, written: HashSet::new(), watches: Watches::default() }
    }

    /// Makes one pass, and adds what it finds to `report`.
    pub(super) fn pass<S: Sink>(
        &mut self,
        filter: &Arc<Filter>,
        round: &Round,
        rules: Rules,
        mut report: Report,
        sink: impl Fn() -> S + Sync,
    ) -> Result<Report> {
        let plan = &self.plan;
        let records = &self.records[..];
        let watches = &self.watches;
        let (is_disturbed, is_refused, slow_write_backs) = Default::default();
        let budget = Budget::new(plan.limits, plan.purpose);
        let pass = Pass {
            plan,
            round,
            filter,
            records,
            ways: &self.ways,
            watches,
            budget,
            is_disturbed,
            is_refused,
            slow_write_backs,
        };
        if rules == Rules::Changed {
            watches.rules_changed();
        }
        // Starting a thread takes longer than visiting a few entries.
        let is_brief = matches!(&round.coverage, Coverage::Busy(busy) if busy.is_small());
        let workers = pool::run(
            if is_brief { 1.into() } else { plan.control.readers() },
            (0..plan.roots.len()).map(|root| directory::top(&pass, root, rules)).collect(),
            || (Cursor::new(&plan.top), Worker::new(&pass, sink())),
            |(cursor, worker), task, more| worker.run(cursor, task, more),
        )?;
        let mut edits = Edits::default();
        let mut watched = Vec::new();
        let mut new_ways = Vec::new();
        for (_, mut worker) in workers {
            watched.append(&mut worker.watched);
            new_ways.append(&mut worker.new_ways);
            edits.absorb(worker.edits);
            report.absorb(worker.report);
        }
        if !watched.is_empty() {
            watched::judge(watched, &watches.events(), &mut report);
        }
        report.conclude(&pass.budget);
        edits.apply(&mut self.records, self.plan.control.threads());
        for (root, path, way) in new_ways {
            match way {
                Some(way) => self.ways[root].insert(path, way),
                None => self.ways[root].remove(&path),
            };
        }
        self.written.extend(report.written.drain(..));
        Ok(report)
    }

    pub(super) fn follows_links(&self) -> bool {
        self.plan.roots.iter().any(|root| root.symlinks == Symlinks::Follow)
    }

    /// Call this whenever the instant to be confirmed lies ahead.
    pub(super) fn restart_watches(&self) {
        self.watches.restart();
    }
}
