//! What one pass found.

use super::budget::{Amount, Budget};
use super::record::Refused;
use crate::base::RelPath;
use crate::live::Evidence;
use crate::select::Omission;
use crate::sys::Inode;

/// A sign that the tree is not at rest.
#[derive(Clone, Debug)]
pub(crate) struct Disturbance {
    pub(crate) path: RelPath,
    pub(crate) cause: Cause,
    /// Used to look up who is writing.
    pub(crate) inode: Option<Inode>,
}

/// Where several apply, the first gives the error its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    Writer,
    WhileOpening,
    WhileReading,
    Changed,
    Appeared,
    Vanished,
    /// A directory's stamps moved, though it may list the same names.
    DirectoryStamps,
    /// A file's or link's ctime moved, and nothing else did.
    Relinked,
    /// A watch was relied on, and missed events.
    Unwatched,
}

#[derive(Clone, Debug)]
pub(crate) struct Report {
    /// One for each path, in path order.
    pub(crate) disturbances: Vec<Disturbance>,
    /// Entries that look the same, but whose stamps moved while no watch covered them.
    pub(crate) doubts: Vec<Disturbance>,
    /// More paths that are likely to change soon, such as files with a writer.
    pub(crate) busy: Vec<RelPath>,
    pub(crate) refused: Vec<Refused>,
    /// The files that were taken although they are open for writing.
    pub(super) written: Vec<RelPath>,
    /// Noted only by a listing.
    pub(crate) left_out: Vec<(RelPath, Omission)>,
    /// Something was seen for the first time, so another pass must confirm it.
    pub(crate) unconfirmed: bool,
    /// The weakest on which any entry passed.
    pub(crate) evidence: Evidence,
    /// The entries that have stayed in place since the last pass.
    pub(super) unmoved: Amount,
}

impl Disturbance {
    pub(crate) fn new(path: &RelPath, cause: Cause) -> Self {
        Self { path: path.clone(), cause, inode: None }
    }
}

impl Default for Report {
    fn default() -> Self {
        let (disturbances, doubts, busy, refused, unconfirmed, unmoved) = Default::default();
        Self {
            written: Vec::new(),
            left_out: Vec::new(),
            disturbances,
            doubts,
            busy,
            refused,
            unconfirmed,
            evidence: Evidence::Stamps,
            unmoved,
        }
    }
}

impl Report {
    /// Whether the pass confirmed every entry that it covered.
    pub(crate) fn is_clean(&self) -> bool {
        !(self.unconfirmed || self.is_disturbed())
            && self.doubts.is_empty()
            && self.refused.is_empty()
    }

    pub(crate) fn is_disturbed(&self) -> bool {
        !self.disturbances.is_empty()
    }

    pub(crate) fn disturbed(&self, path: &RelPath) -> bool {
        self.disturbances.binary_search_by(|found| found.path.cmp(path)).is_ok()
    }

    pub(crate) fn count_doubts_as_changes(&mut self) {
        self.disturbances.append(&mut self.doubts);
        self.sort();
    }

    pub(super) fn passed_on(&mut self, evidence: Evidence) {
        self.evidence = self.evidence.weakest(evidence);
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.disturbances.extend(other.disturbances);
        self.doubts.extend(other.doubts);
        self.busy.extend(other.busy);
        self.written.extend(other.written);
        self.left_out.extend(other.left_out);
        self.refused.extend(other.refused);
        self.unconfirmed |= other.unconfirmed;
        self.passed_on(other.evidence);
        self.unmoved.add(other.unmoved);
    }

    pub(super) fn conclude(&mut self, budget: &Budget) {
        self.sort();
        let mut refused = std::mem::take(&mut self.refused);
        for offender in &mut refused {
            offender.stands &= !self.disturbed(&offender.path);
        }
        refused.extend(budget.verdict(self.unmoved));
        self.refused = refused;
    }

    fn sort(&mut self) {
        self.disturbances.sort_by(|a, b| (&a.path, a.cause).cmp(&(&b.path, b.cause)));
        self.disturbances.dedup_by(|later, first| later.path == first.path);
    }
}
