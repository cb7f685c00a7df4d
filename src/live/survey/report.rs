//! What one pass found.

use std::collections::HashSet;

use super::Refusal;
use super::budget::{Amount, Budget};
use crate::base::RelPath;
use crate::sys::Inode;

/// A sign that the tree is not at rest.
#[derive(Clone, Debug)]
pub(crate) struct Disturbance {
    pub(crate) path: RelPath,
    pub(crate) cause: Cause,
    /// To look up who is writing.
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
    /// A directory's stamps moved, though it lists the same names.
    Stirred,
}

#[derive(Clone, Debug)]
pub(crate) struct Refused {
    pub(crate) path: RelPath,
    pub(crate) refusal: Refusal,
    /// No rename in flight can be the cause.
    pub(crate) stands: bool,
}

#[derive(Default)]
pub(crate) struct Report {
    /// One for each path, in path order.
    pub(crate) disturbances: Vec<Disturbance>,
    pub(crate) refused: Vec<Refused>,
    /// Something was seen for the first time, so another pass must confirm it.
    pub(crate) unconfirmed: bool,
    /// Some file was confirmed by a second reading, not by its stamps.
    pub(crate) reread: bool,
    /// The entries that have stayed in place since the last pass.
    pub(super) anchored: Amount,
}

impl Report {
    pub(super) fn absorb(&mut self, other: Self) {
        self.disturbances.extend(other.disturbances);
        self.refused.extend(other.refused);
        self.unconfirmed |= other.unconfirmed;
        self.reread |= other.reread;
        self.anchored.add(other.anchored);
    }

    pub(super) fn conclude(&mut self, budget: &Budget) {
        let all = &mut self.disturbances;
        all.sort_by(|a, b| (&a.path, a.cause).cmp(&(&b.path, b.cause)));
        all.dedup_by(|later, first| later.path == first.path);
        // An entry that was replaced explains the stamps of its directory.
        let parents: HashSet<_> = all.iter().filter_map(|found| found.path.parent()).collect();
        all.retain(|found| found.cause != Cause::Stirred || !parents.contains(&found.path));

        let mut refused = std::mem::take(&mut self.refused);
        for offender in &mut refused {
            offender.stands &= !self.disturbed(&offender.path);
        }
        refused.extend(budget.verdict(self.anchored));
        self.refused = refused;
    }

    pub(crate) fn disturbed(&self, path: &RelPath) -> bool {
        self.disturbances.binary_search_by(|found| found.path.cmp(path)).is_ok()
    }
}
