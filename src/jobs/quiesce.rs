//! Is the tree at rest? Two walks a gap apart, and a probe for open writers.

use std::time::Duration;

use serde::Serialize;

use crate::base::{Control, Result};
use crate::live::{Evidence, Source};
use crate::model::{Algorithm, Limits, Totals};

/// Checks that a tree is at rest. It writes nothing, and reads a file only where
/// stamps are no proof.
#[derive(Clone, Debug)]
pub struct Quiesce {
    source: Source,
    gap: Duration,
}

/// A tree that stayed as it was for a whole gap.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Quiescent {
    /// Its entries and bytes.
    #[serde(flatten)]
    pub totals: Totals,
    /// The commit that HEAD was at, if the tree is in a git worktree.
    pub commit: Option<String>,
    /// What shows that the files stood still.
    pub evidence: Evidence,
    /// For how many milliseconds processes were paused, if any were named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_ms: Option<u64>,
    /// What a person should know.
    pub warnings: Vec<String>,
}

impl Quiesce {
    /// With a gap of half a second. The source's limits do not apply.
    pub fn new(source: Source) -> Self {
        Self { source: source.limits(Limits::NONE), gap: Duration::from_millis(500) }
    }

    /// Sets how long the tree must stay as it is.
    pub fn gap(self, gap: Duration) -> Self {
        Self { gap, ..self }
    }

    /// Sets the most that the tree may hold. Only the bytes that must be read count.
    /// Unset, there is no limit.
    pub fn limits(self, limits: Limits) -> Self {
        Self { source: self.source.limits(limits), ..self }
    }

    /// A tree that is not at rest gives an error whose code [is busy](crate::base::Code::is_busy).
    pub fn run(&self, control: &Control) -> Result<Quiescent> {
        self.source.with_matches(control, |source| self.run_expanded(source, control))
    }

    fn run_expanded(&self, source: &Source, control: &Control) -> Result<Quiescent> {
        // These hashes never leave the process, so the faster one will do.
        let mut trees = source.open_trees(Algorithm::Blake3, control)?;
        let confirmed = trees.rest(self.gap)?;
        Ok(Quiescent {
            totals: confirmed.totals(),
            commit: confirmed.own.commit(),
            evidence: confirmed.evidence(),
            paused_ms: confirmed.own.paused_ms(),
            warnings: confirmed.warnings(),
        })
    }
}
