//! One thread of a pass: its tasks, and its books.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::budget::Amount;
use super::{Cause, Content, Disturbance, Pass, Record, Refusal, Refused, Report, Sink};
use crate::base::{RelPath, Result};
use crate::fs::{Cursor, Reader};
use crate::model::Placed;
use crate::select::{RootPlan, Scope};
use crate::sys::{Identity, Inode, ListBuffer, Volume};

pub(super) enum Task {
    /// List a directory, given the identity that its parent saw.
    Directory(Arc<Folder>, Item, Option<Identity>),
    Entries(Arc<Folder>, Vec<Item>),
}

/// A directory that this pass has listed.
pub(super) struct Folder {
    /// The index of the root that it belongs to.
    pub(super) root: usize,
    pub(super) path: RelPath,
    pub(super) inode: Inode,
    pub(super) scope: Scope,
    /// It has stayed in place since the last pass, as have all above it.
    pub(super) anchored: bool,
    /// No selected name in it has come or gone since the last pass.
    pub(super) still: bool,
    /// The rules have changed, here or above.
    pub(super) relist: bool,
}

pub(super) enum Item {
    /// The index of its record.
    Known(usize),
    New(RelPath),
}

/// An entry under examination.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) folder: &'a Folder,
    pub(super) path: &'a RelPath,
    pub(super) prior: Option<(usize, &'a Record)>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(pass: &'a Pass, folder: &'a Folder, item: &'a Item) -> Self {
        match item {
            Item::New(path) => Self { folder, path, prior: None },
            &Item::Known(index) => {
                let record = &pass.records[folder.root][index];
                Self { folder, path: &record.path, prior: Some((index, record)) }
            }
        }
    }

    pub(super) fn record(&self) -> Option<&'a Record> {
        self.prior.map(|(_, record)| record)
    }

    pub(super) fn root(&self) -> &'a RootPlan {
        &self.folder.scope.root
    }

    /// Whether this entry cannot have been renamed since the last pass.
    pub(super) fn is_anchored(&self, now: &Identity) -> bool {
        let stayed = |before: &Record| {
            let unmoved = before.identity == *now && *now != Identity::default();
            before.identity.inode == now.inode && (self.folder.still || unmoved)
        };
        self.folder.anchored && self.record().is_some_and(stayed)
    }
}

pub(super) struct Examiner<'a, S> {
    pub(super) pass: &'a Pass<'a>,
    pub(super) sink: S,
    pub(super) reader: Reader<'a>,
    pub(super) list_buffer: ListBuffer,
    /// The kind of each device met so far.
    pub(super) volumes: Vec<(u64, Volume)>,
    pub(super) report: Report,
    /// Counted here, and not yet in the shared budget.
    pub(super) uncharged: Amount,
    edits: Edits,
}

impl<'a, S: Sink> Examiner<'a, S> {
    pub(super) fn new(pass: &'a Pass<'a>, sink: S) -> Self {
        let reader = Reader::new(pass.plan.algorithm, &pass.plan.control);
        let (list_buffer, volumes, report, uncharged) = Default::default();
        let edits =
            Edits { dropped: Vec::new(), added: pass.records.iter().map(|_| Vec::new()).collect() };
        Self { pass, sink, reader, list_buffer, volumes, report, uncharged, edits }
    }

    pub(super) fn visit(
        &mut self,
        cursor: &mut Cursor,
        task: Task,
        more: &mut Vec<Task>,
    ) -> Result<()> {
        self.pass.plan.control.check()?;
        match task {
            _ if self.pass.budget.is_hopeless() => Ok(()),
            Task::Directory(parent, item, seen) => {
                self.directory(cursor, Subject::new(self.pass, &parent, &item), seen, more)
            }
            Task::Entries(folder, items) => self.entries(cursor, &folder, items, more),
        }
    }

    pub(super) fn finish(self, report: &mut Report) -> Edits {
        report.absorb(self.report);
        self.edits
    }

    pub(super) fn is_halted(&self) -> bool {
        self.pass.halted.load(Relaxed)
    }

    /// Moves our count into the shared budget, and tells whether all fits.
    pub(super) fn charge(&mut self, path: &RelPath) -> bool {
        let fits = self.pass.budget.charge(std::mem::take(&mut self.uncharged), path);
        if !fits {
            self.pass.halted.store(true, Relaxed);
        }
        fits
    }

    pub(super) fn disturb(&mut self, path: &RelPath, cause: Cause, inode: Option<Inode>) {
        self.report.unconfirmed = true;
        let is_old_news = self.pass.round.is_first && cause >= Cause::Changed;
        if !is_old_news {
            self.report.disturbances.push(Disturbance { path: path.clone(), cause, inode });
            if !self.pass.round.patient {
                self.pass.halted.store(true, Relaxed);
            }
        }
    }

    /// Updates a record that still stands for the same content.
    pub(super) fn amend(&mut self, subject: Subject, identity: Identity, content: Content) {
        if let Some((index, record)) = subject.prior {
            if record.identity == identity && record.content == content {
                return;
            }
            self.edits.dropped.push((subject.folder.root, index..index + 1));
        }
        self.add(subject, identity, content);
    }

    /// Drops the record of an entry that is not what it was, if it has one.
    pub(super) fn retire(&mut self, subject: Subject, now: &Identity) -> Result<()> {
        self.report.unconfirmed = true;
        let Some((index, record)) = subject.prior else { return Ok(()) };
        let is_news = match record.content {
            Content::Pending => false,
            Content::Refused(_) => record.identity.inode != now.inode,
            _ => true,
        };
        if is_news {
            self.disturb(subject.path, Cause::Changed, Some(now.inode));
        }
        self.drop_subtree(subject.folder.root, index)
    }

    /// Records an entry that has no record, or whose record was retired.
    pub(super) fn add(&mut self, subject: Subject, identity: Identity, content: Content) {
        if let Content::Refused(refusal) = content {
            let met_before = subject.record().is_some_and(|record| record.content == content);
            let stands = met_before && subject.is_anchored(&identity);
            self.report.refused.push(Refused { path: subject.path.clone(), refusal, stands });
            self.pass.halted.store(true, Relaxed);
        }
        let record = Record { path: subject.path.clone(), identity, content };
        self.edits.added[subject.folder.root].push(record);
    }

    pub(super) fn replace(
        &mut self,
        subject: Subject,
        now: Identity,
        content: Content,
    ) -> Result<()> {
        self.retire(subject, &now)?;
        self.add(subject, now, content);
        Ok(())
    }

    pub(super) fn refuse(&mut self, subject: Subject, now: Identity, why: Refusal) -> Result<()> {
        self.replace(subject, now, Content::Refused(why))
    }

    /// Leaves an entry that vanished or was swapped under us to the next pass.
    pub(super) fn lose(&mut self, subject: Subject) -> Result<()> {
        if subject.prior.is_none() {
            self.disturb(subject.path, Cause::WhileOpening, None);
        } else {
            self.disturb(subject.path, Cause::Changed, None);
        }
        self.replace(subject, Identity::default(), Content::Pending)
    }

    pub(super) fn drop_subtree(&mut self, root: usize, index: usize) -> Result<()> {
        let (records, plan) = (&self.pass.records[root], &self.pass.plan.roots[root]);
        let range = index..Record::end_of(records, index);
        for record in records[range.clone()].iter().rev() {
            if let Some(target) = plan.target_of(&record.path).filter(|target| !target.is_root()) {
                self.sink.discard(&target, matches!(record.content, Content::Directory(_)))?;
            }
        }
        self.edits.dropped.push((root, range));
        Ok(())
    }
}

/// One thread's changes to the records, which no pass writes while it runs.
pub(super) struct Edits {
    dropped: Vec<(usize, Range<usize>)>,
    /// For each root.
    added: Vec<Vec<Record>>,
}

impl Edits {
    pub(super) fn apply(mut all: Vec<Self>, roots: &mut [Vec<Record>]) {
        let mut keep: Vec<Vec<bool>> = vec![Vec::new(); roots.len()];
        for (root, range) in all.iter_mut().flat_map(|edits| edits.dropped.drain(..)) {
            keep[root].resize(roots[root].len(), true);
            keep[root][range].fill(false);
        }
        for (root, (records, keep)) in roots.iter_mut().zip(keep).enumerate() {
            let mut keep = keep.into_iter();
            records.retain(|_| keep.next().unwrap_or(true));
            let kept = records.len();
            for mut added in all.iter_mut().map(|edits| std::mem::take(&mut edits.added[root])) {
                if records.is_empty() {
                    *records = added;
                } else {
                    records.append(&mut added);
                }
            }
            // The stable sort merges a sorted run in one go; the other needs no memory.
            match kept {
                _ if kept == records.len() => {}
                0 => records.sort_unstable_by(|a, b| a.path.cmp(&b.path)),
                _ => records.sort_by(|a, b| a.path.cmp(&b.path)),
            }
        }
    }
}
