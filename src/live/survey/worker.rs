//! One thread of a pass: its tasks, and how it notes what it finds.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::budget::Amount;
use super::edits::Edits;
use super::follow::Way;
use super::{Cause, Content, Disturbance, Pass, Reading, Record, Refusal, Refused, Report};
use super::{Rules, Sink};
use crate::base::{RelPath, Result};
use crate::fs::Reader;
use crate::live::busy::Coverage;
use crate::live::evidence::{Evidence, Policy};
use crate::live::{KnownFiles, Lookup};
use crate::model::Placed;
use crate::select::{RootPlan, Scope};
use crate::sys::{self, Dir, Identity, Inode, ListBuffer, Volume};

pub(super) enum WalkTask {
    /// List a directory, given the identity that was seen from its parent.
    Directory(Arc<ListedDir>, Item, Option<Identity>),
    Entries(Arc<ListedDir>, Vec<Item>),
}

/// A directory that this pass has entered.
#[derive(Clone)]
pub(super) struct ListedDir {
    /// The index of the root that it belongs to.
    pub(super) root: usize,
    pub(super) path: RelPath,
    pub(super) inode: Inode,
    pub(super) scope: Scope,
    /// It has stayed in place since the last pass, as have all above it.
    pub(super) is_unmoved: bool,
    /// No selected name in it has come or gone since the last pass.
    pub(super) has_same_names: bool,
    /// As in its listing.
    pub(super) left_out_log: bool,
    /// Whether the rules have changed, here or above.
    pub(super) rules: Rules,
    /// Found on first use, and shared with the subdirectories on the same device.
    pub(super) volume: Arc<OnceLock<Volume>>,
}

impl ListedDir {
    /// The policy for this directory, which `dir` has open, and for the links in it.
    pub(super) fn policy<'a>(&self, pass: &Pass<'a>, dir: &Dir) -> Policy<'a> {
        let volume = self.volume.get_or_init(|| dir.volume().unwrap_or(Volume::Other));
        Policy::new(*volume, &pass.plan.stillness)
    }
}

pub(super) enum Item {
    /// The index of its record.
    Known(usize),
    New(RelPath),
}

/// What must not have happened, if an entry is to pass.
pub(super) enum Claim {
    /// The directory was not touched, and no selected name came or went in it.
    Listing(RelPath),
    /// The entry was not touched.
    Entry(RelPath),
}

/// An entry that is being looked at.
#[derive(Clone, Copy)]
pub(super) struct Visit<'a> {
    pub(super) parent: &'a ListedDir,
    pub(super) path: &'a RelPath,
    /// Its record from the last pass, and that record's index.
    pub(super) prior: Option<(usize, &'a Record)>,
}

impl<'a> Visit<'a> {
    pub(super) fn new(pass: &'a Pass, parent: &'a ListedDir, item: &'a Item) -> Self {
        match item {
            Item::New(path) => Self { parent, path, prior: None },
            &Item::Known(index) => {
                let record = &pass.records[parent.root][index];
                Self { parent, path: &record.path, prior: Some((index, record)) }
            }
        }
    }

    pub(super) fn record(&self) -> Option<&'a Record> {
        self.prior.map(|(_, record)| record)
    }

    pub(super) fn root(&self) -> &'a RootPlan {
        &self.parent.scope.root
    }

    /// Whether it is this pass's job to confirm the entry, and not another's.
    pub(super) fn is_covered(&self, pass: &Pass) -> bool {
        self.prior.is_none()
            || self.parent.rules == Rules::Changed
            || pass.round.coverage.covers(self.path)
    }

    /// Whether this entry cannot have been renamed since the last pass.
    pub(super) fn is_unmoved(&self, now: &Identity) -> bool {
        let stayed = |before: &Record| {
            let is_unchanged = before.identity == *now && *now != Identity::default();
            before.identity.inode == now.inode && (self.parent.has_same_names || is_unchanged)
        };
        self.parent.is_unmoved && self.record().is_some_and(stayed)
    }
}

pub(super) struct Worker<'a, S> {
    pub(super) pass: &'a Pass<'a>,
    pub(super) sink: S,
    pub(super) reader: Reader<'a>,
    pub(super) known: Option<Lookup<'a>>,
    pub(super) list_buffer: ListBuffer,
    pub(super) report: Report,
    pub(super) edits: Edits,
    pub(super) watched: Vec<Claim>,
    /// For each root and path, the way that was found. `None` is for what is no link any more.
    pub(super) new_ways: Vec<(usize, RelPath, Option<Way>)>,
    /// Counted here, and not yet in the shared budget.
    pub(super) uncharged: Amount,
    /// The volume of each device on which a file has been opened.
    volumes: Vec<(u64, Volume)>,
}

impl<'a, S: Sink> Worker<'a, S> {
    pub(super) fn new(pass: &'a Pass<'a>, sink: S) -> Self {
        let reader = Reader::new(pass.plan.algorithm, &pass.plan.control);
        let (list_buffer, report, edits, watched, new_ways, uncharged, volumes) =
            Default::default();
        let known = pass.plan.known.as_deref().map(KnownFiles::lookup);
        Self {
            pass,
            sink,
            reader,
            known,
            list_buffer,
            report,
            edits,
            watched,
            new_ways,
            uncharged,
            volumes,
        }
    }

    /// The policy for a file, which may be mounted from elsewhere by itself.
    pub(super) fn policy(&mut self, file: &sys::File, device: u64) -> sys::Result<Policy<'a>> {
        let known = self.volumes.iter().find(|(known, _)| *known == device);
        let volume = match known {
            Some(&(_, volume)) => volume,
            None => file.volume().inspect(|&volume| self.volumes.push((device, volume)))?,
        };
        Ok(Policy::new(volume, &self.pass.plan.stillness))
    }

    /// Whether a new or changed file is still worth reading in this pass.
    pub(super) fn reads_changes(&self) -> bool {
        !self.pass.is_refused.load(Relaxed)
            && match self.pass.round.reading {
                Reading::UnderPause | Reading::ChangesOnceDisturbed | Reading::CatchUp => true,
                Reading::UntilDisturbed => !self.pass.is_disturbed.load(Relaxed),
                Reading::Nothing => false,
            }
    }

    /// Whether a file that looks unchanged, but has no proof, is worth reading again.
    pub(super) fn reads_again(&self) -> bool {
        match self.pass.round.reading {
            // A job that is about to fail reads on, in order to name every changed file.
            Reading::UnderPause | Reading::UntilDisturbed => true,
            // A busy file may change without a stamp, and only a reading catches up with that.
            Reading::ChangesOnceDisturbed => {
                matches!(self.pass.round.coverage, Coverage::Busy(_))
                    || !self.pass.is_disturbed.load(Relaxed)
            }
            Reading::CatchUp | Reading::Nothing => false,
        }
    }

    /// Counts an entry towards the limits, unless it only leads to the root's source.
    pub(super) fn count(&mut self, visit: Visit, now: &Identity) {
        if visit.path.is_within(&visit.root().source) {
            self.uncharged.add(Amount::of(now));
            if visit.is_unmoved(now) {
                self.report.unmoved.add(Amount::of(now));
            }
        }
    }

    /// Moves our count into the shared budget, and tells whether all fits.
    pub(super) fn charge(&mut self, path: &RelPath) -> bool {
        let fits = self.pass.budget.charge(std::mem::take(&mut self.uncharged), path);
        if !fits {
            self.pass.is_refused.store(true, Relaxed);
        }
        fits
    }

    pub(super) fn disturb(&mut self, path: &RelPath, cause: Cause, inode: Option<Inode>) {
        self.report.unconfirmed = true;
        let happened_before_this_job = self.pass.round.is_first && cause >= Cause::Changed;
        if !happened_before_this_job {
            self.report.disturbances.push(Disturbance { path: path.clone(), cause, inode });
            self.pass.is_disturbed.store(true, Relaxed);
        }
    }

    /// Notes that an entry was read again and found the same.
    pub(super) fn passed_by_rereading(&mut self) {
        // What an earlier job read does not count as this job's first reading.
        self.report.unconfirmed |= self.pass.round.is_first;
        self.report.passed_on(Evidence::Reread);
    }

    /// Updates a record that still stands for the same content.
    pub(super) fn update(&mut self, visit: Visit, identity: Identity, content: Content) {
        if let Some((index, record)) = visit.prior {
            if record.identity == identity && record.content == content {
                return;
            }
            self.edits.drop_records(visit.parent.root, index..index + 1);
        }
        self.add(visit, identity, content);
    }

    /// Drops the record of an entry that is not what it was, if it has one.
    pub(super) fn forget(&mut self, visit: Visit, now: &Identity) -> Result<()> {
        self.report.unconfirmed = true;
        let Some((index, record)) = visit.prior else {
            if matches!(self.pass.round.coverage, Coverage::Busy(_)) {
                // What has just appeared in a busy directory may be gone as soon.
                self.report.busy.push(visit.path.clone());
            }
            return Ok(());
        };
        let is_a_change = match record.content {
            Content::Pending => false,
            Content::Refused(_) => record.identity.inode != now.inode,
            _ => true,
        };
        if is_a_change {
            self.disturb(visit.path, Cause::Changed, Some(now.inode));
        }
        self.drop_subtree(visit.parent.root, index)
    }

    /// Records an entry that has no record, or whose record was dropped.
    pub(super) fn add(&mut self, visit: Visit, identity: Identity, content: Content) {
        if let Content::Refused(refusal) = content {
            let met_before = visit.record().is_some_and(|record| record.content == content);
            let stands = met_before && visit.is_unmoved(&identity);
            self.report.refused.push(Refused { path: visit.path.clone(), refusal, stands });
            self.pass.is_refused.store(true, Relaxed);
        }
        self.edits.add(visit.parent.root, Record { path: visit.path.clone(), identity, content });
    }

    pub(super) fn replace(&mut self, visit: Visit, now: Identity, content: Content) -> Result<()> {
        self.forget(visit, &now)?;
        self.add(visit, now, content);
        Ok(())
    }

    pub(super) fn refuse(&mut self, visit: Visit, now: Identity, why: Refusal) -> Result<()> {
        self.replace(visit, now, Content::Refused(why))
    }

    /// Leaves an entry that vanished or was swapped as we looked to the next pass.
    pub(super) fn defer(&mut self, visit: Visit) -> Result<()> {
        let cause = if visit.prior.is_none() { Cause::WhileOpening } else { Cause::Changed };
        self.disturb(visit.path, cause, None);
        // Only a new listing of its directory can tell whether it is gone for good.
        self.report.busy.push(visit.parent.path.clone());
        self.replace(visit, Identity::default(), Content::Pending)
    }

    pub(super) fn drop_subtree(&mut self, root: usize, index: usize) -> Result<()> {
        let records = &self.pass.records[root];
        let plan = &self.pass.plan.roots[root];
        let range = index..Record::end_of(records, index);
        for record in records[range.clone()].iter().rev() {
            // A directory that holds a nested root stays, with that root's files in it.
            let stays = |target: &RelPath| target.is_root() || plan.holds_nested(&record.path);
            if let Some(target) = plan.target_of(&record.path).filter(|target| !stays(target)) {
                self.sink.discard(&target, matches!(record.content, Content::Directory(_)))?;
            }
        }
        self.edits.drop_records(root, range);
        Ok(())
    }
}
