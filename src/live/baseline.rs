//! What an earlier job learnt of a tree, from which a later one resumes.
//!
//! A baseline only saves reading. Every record in it is checked against the
//! tree before it is believed.

use std::borrow::Cow;
use std::hash::Hash as StdHash;
use std::io::{self, Write};
use std::sync::Arc;

use super::survey::{Content, Record, codec};
use super::{Confirmed, Live};
use crate::base::RelPath;
use crate::select::RootPlan;
use crate::sys::Kind;

pub(crate) struct Baseline {
    roots: Vec<Arc<RootPlan>>,
    records: Vec<Vec<Record>>,
}

impl Baseline {
    /// Where each entry went in the snapshot, root by root.
    pub(crate) fn targets(&self) -> Vec<RelPath> {
        let taken = self.roots.iter().zip(&self.records).flat_map(|(root, records)| {
            records.iter().filter_map(|record| root.target_of(&record.path))
        });
        taken.map(Cow::into_owned).collect()
    }

    /// Has a file read again if `is_lost` holds for its index in [`Self::targets`].
    pub(crate) fn forget_files(&mut self, is_lost: impl Fn(usize) -> bool) {
        let taken = self.roots.iter().zip(&mut self.records).flat_map(|(root, records)| {
            records.iter_mut().filter(|record| root.target_of(&record.path).is_some())
        });
        for (index, record) in taken.enumerate() {
            if record.identity.kind() == Kind::File && is_lost(index) {
                record.content = Content::Pending;
            }
        }
    }
}

impl Live {
    /// Everything that decides which records a job makes of this tree.
    pub(crate) fn baseline_key(&self) -> impl StdHash {
        let plan = &self.survey.plan;
        (codec::LAYOUT, &self.path, &plan.roots, &self.filter.selection, plan.algorithm)
    }

    /// Whether the user lets an earlier job's reading stand for this one's.
    pub(crate) fn can_resume(&self) -> bool {
        let stillness = &self.survey.plan.stillness;
        !(stillness.reread || stillness.no_lease)
    }

    /// Reads what [`Confirmed::write_baseline`] wrote under the same key.
    pub(crate) fn read_baseline(&self, mut bytes: &[u8]) -> Option<Baseline> {
        let roots = self.survey.plan.roots.clone();
        let records = roots.iter().map(|_| codec::read(&mut bytes)).collect::<Option<_>>()?;
        Some(Baseline { roots, records })
    }

    /// Starts from `baseline`. A file that still is as it says goes to no sink.
    pub(crate) fn resume(&mut self, baseline: Baseline) {
        if self.can_resume() && baseline.roots == self.survey.plan.roots {
            self.survey.records = baseline.records;
            // Another job may have made the baseline after git gave us its answers.
            self.git.expire();
        }
    }

    pub(crate) fn into_baseline(self) -> Baseline {
        Baseline { roots: self.survey.plan.roots, records: self.survey.records }
    }
}

impl Confirmed<'_> {
    pub(crate) fn write_baseline(&self, out: &mut dyn Write) -> io::Result<()> {
        self.records().iter().try_for_each(|records| codec::write(records, out))
    }
}
