//! What differs from one pass to the next.

use crate::live::busy::Coverage;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Round {
    /// The records, if any, are from an earlier job, so to differ from them is no fault.
    pub(crate) is_first: bool,
    pub(in crate::live) coverage: Coverage,
    pub(crate) reading: Reading,
    pub(crate) watching: Watching,
}

impl Round {
    /// A later pass over the whole tree, which stops reading at the first change.
    pub(crate) fn whole() -> Self {
        Self {
            is_first: false,
            coverage: Coverage::Whole,
            reading: Reading::UntilDisturbed,
            watching: Watching::AsNeeded,
        }
    }
}

/// Which file contents a pass reads, of the files that are new or changed and those that
/// need a second reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    /// All, but no new copy after a disturbance, which ends the job.
    UntilDisturbed,
    /// All, but no second readings after a disturbance, which makes them void.
    ChangesOnceDisturbed,
    /// All, while the writers are paused.
    UnderPause,
    /// Only files that are new or changed, since a pause is still to come.
    CatchUp,
    /// Nothing. The pass only finds out whether a refusal stands.
    Nothing,
}

/// Which directories a pass watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Watching {
    /// Those in which stamps have moved for what may be an innocent reason.
    AsNeeded,
    /// All, since a busy hard-linker would otherwise reach a new one in every pass.
    Everything,
}

/// Whether the rules of selection are those under which the records were listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rules {
    Same,
    /// No listing can be reused, and no entry can be passed over.
    Changed,
}
