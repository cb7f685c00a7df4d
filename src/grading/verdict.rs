//! What one run of the test means, given what the proof saw.

use serde::Serialize;

use super::TestRun;
use crate::formats::junit::TestOutcome;
use crate::model::{Grading, TestEnding};

/// Why a patch does not resolve a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// A required test did not pass. Without a report, the exit status was not 0.
    TestsFailed,
    /// The test command ran out of time.
    TimedOut,
    /// It left no report that can be read.
    NoReport,
    /// The patch does not apply, or is past a limit.
    BadPatch,
}

/// One required test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GradedTest {
    /// Its class and its name in the report, as `classname::name`.
    pub id: String,
    /// What became of it.
    pub outcome: TestOutcome,
}

pub(crate) struct Verdict {
    /// `None` if the task is resolved.
    pub(crate) reason: Option<Reason>,
    pub(crate) tests: Vec<GradedTest>,
    /// The first test that the empty patch passed in the proof, and this run did not.
    lost: Option<String>,
    ending: TestEnding,
}

impl Verdict {
    pub(crate) fn of(run: &TestRun, grading: &Grading) -> Self {
        let mut tests = Vec::new();
        let mut lost = None;
        for required in &grading.required {
            let outcome = run.report.outcome(&required.id, required.passes);
            if outcome != TestOutcome::Passed && required.passes_empty {
                lost.get_or_insert_with(|| required.id.clone());
            }
            tests.push(GradedTest { id: required.id.clone(), outcome });
        }
        let all_pass = tests.iter().all(|test| test.outcome == TestOutcome::Passed);
        let reason = match (run.ending.status, &grading.test.report) {
            (None, _) => Some(Reason::TimedOut),
            (Some(status), None) => (status != 0).then_some(Reason::TestsFailed),
            (Some(_), Some(_)) if !run.ending.report => Some(Reason::NoReport),
            (Some(_), Some(_)) => (!all_pass).then_some(Reason::TestsFailed),
        };
        Self { reason, tests, lost, ending: run.ending }
    }

    /// Whether the machine could be at fault, since the empty patch did better in the proof.
    pub(crate) fn is_worse_than_empty(&self, grading: &Grading) -> bool {
        self.reason.is_some() && self.unlike_empty(grading).is_some()
    }

    /// How this run differs from those of the empty patch in the proof, if it does.
    pub(crate) fn unlike_empty(&self, grading: &Grading) -> Option<String> {
        if !grading.empty.contains(&self.ending) {
            let has_report = grading.test.report.is_some();
            let then =
                grading.empty.first().map(|ending| ending.describe(has_report)).unwrap_or_default();
            return Some(format!(
                "{}, but in the proof it {then}",
                self.ending.describe(has_report)
            ));
        }
        let lost = self.lost.as_ref().map(crate::base::text::quote);
        let lost = lost.map(|id| format!("does not pass {id}, as it did in the proof"));
        lost.or_else(|| self.reason.is_none().then(|| "passes every required test".to_owned()))
    }
}
