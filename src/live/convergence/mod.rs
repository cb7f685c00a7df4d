//! When a tree counts as confirmed, when to try again, and when to give up.
//!
//! This is a pure step: it is told how one attempt went, and says what comes next.
//! It reads no clock and touches no file.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use super::Evidence;
use super::busy::{Activity, Coverage};
use super::survey::{Cause, Disturbance, Reading, Refusal, Refused, Report, Round, Watching};
use crate::base::{Error, RelPath};

/// Long enough for the second half of `mv a a.old; mv a.new a`, or for a git command.
const SECOND_LOOK_AFTER: Duration = Duration::from_millis(100);
/// Each retry waits this much longer than the last, up to ten times this.
const BACKOFF: Duration = Duration::from_millis(10);
/// After so many passes in a row, a refusal stands though the directories above never rest.
const REFUSALS_IN_A_ROW: u32 = 10;
/// After so many passes with doubts, every directory is watched and not just those in doubt.
const DOUBTS_TO_WATCH_ALL: u32 = 2;
/// After so many, doubts that no watch has settled count as changes.
const DOUBTS_TO_FAIL: u32 = 6;
/// A pause may find changes in so many passes, since it begins with some to catch up on.
const PASSES_PER_PAUSE: u32 = 5;

/// What the job is after.
#[derive(Clone, Copy, Debug)]
pub(super) struct Goal {
    /// How long a busy tree is waited for.
    pub(super) wait: Duration,
    /// How long the whole tree must rest. Unset, one instant is enough.
    pub(super) gap: Option<Duration>,
    /// Whether there are processes to pause.
    pub(super) pauses: bool,
}

/// How one attempt went.
pub(super) enum Outcome {
    /// No pass counted, because git is at work or a process did not stay paused.
    Blocked(Error),
    /// No pass was made, because git found these paths dirty. They are in order.
    Dirty(Vec<RelPath>),
    Passed(Report),
}

#[derive(Debug)]
pub(super) enum Step {
    Confirmed(Evidence),
    /// Attempt [`Convergence::round`] next.
    Retry(Delay),
    Fail(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delay {
    None,
    /// The tree must rest for this long, so paused processes stay paused.
    Gap(Duration),
    /// The tree needs time to change, so paused processes run meanwhile.
    Backoff(Duration),
}

#[derive(Debug)]
pub(super) enum Failure {
    Blocked(Error),
    Dirty(Vec<RelPath>),
    Refused(Vec<Refused>),
    Busy(Vec<Disturbance>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Writers {
    Running,
    /// With the number of passes that have found changes during this pause.
    Paused(u32),
}

pub(super) struct Convergence {
    goal: Goal,
    coverage: Coverage,
    writers: Writers,
    passes: u32,
    /// The passes that found changes since the last backoff, if there has been one.
    since_backoff: Option<u32>,
    doubtful_passes: u32,
    /// The best that the result can still claim.
    evidence: Evidence,
    activity: Activity,
    /// For each path, its last disturbance and how many passes had one.
    disturbed: BTreeMap<RelPath, (Disturbance, u32)>,
    /// What the last pass refused, and how many passes in a row have.
    refused: BTreeMap<(RelPath, Refusal), u32>,
    /// What git found dirty, if that was the last outcome.
    dirty: Vec<RelPath>,
}

impl Convergence {
    pub(super) fn new(goal: Goal) -> Self {
        // There is no copy to make before a rest, so its pause begins at once.
        let is_paused = goal.pauses && goal.gap.is_some();
        Self {
            goal,
            coverage: Coverage::Whole,
            writers: if is_paused { Writers::Paused(0) } else { Writers::Running },
            passes: 0,
            since_backoff: None,
            doubtful_passes: 0,
            evidence: Evidence::Stamps,
            activity: Activity::default(),
            disturbed: BTreeMap::new(),
            refused: BTreeMap::new(),
            dirty: Vec::new(),
        }
    }

    /// The pass to make next.
    pub(super) fn round(&self) -> Round {
        let Goal { wait, gap, pauses } = self.goal;
        let reading = match self.writers {
            _ if !self.refused.is_empty() => Reading::Nothing,
            Writers::Running if pauses => Reading::CatchUp,
            Writers::Paused(_) => Reading::UnderPause,
            Writers::Running if wait.is_zero() && gap.is_none() => Reading::UntilDisturbed,
            Writers::Running => Reading::ChangesOnceDisturbed,
        };
        let watching = match self.doubtful_passes {
            ..DOUBTS_TO_WATCH_ALL => Watching::AsNeeded,
            _ => Watching::Everything,
        };
        Round { is_first: self.passes == 0, coverage: self.coverage.clone(), reading, watching }
    }

    fn is_paused(&self) -> bool {
        self.writers != Writers::Running
    }

    pub(super) fn step(&mut self, outcome: Outcome, elapsed: Duration) -> Step {
        let has_time = elapsed < self.goal.wait;
        let dirty_before = std::mem::take(&mut self.dirty);
        match outcome {
            Outcome::Passed(report) => return self.after_pass(report, has_time),
            Outcome::Blocked(error) if !has_time => return Step::Fail(Failure::Blocked(error)),
            Outcome::Blocked(_) => {}
            Outcome::Dirty(paths) => {
                // A temporary file is gone at the second look. An edit is not.
                if !has_time || paths.iter().any(|path| dirty_before.binary_search(path).is_ok()) {
                    return Step::Fail(Failure::Dirty(paths));
                }
                self.dirty = paths;
            }
        }
        self.start_over();
        self.back_off(SECOND_LOOK_AFTER)
    }

    fn after_pass(&mut self, mut report: Report, has_time: bool) -> Step {
        let is_first = self.passes == 0;
        self.passes += 1;
        self.count_refusals(&mut report);
        if report.refused.iter().any(|refused| refused.stands) {
            return Step::Fail(Failure::Refused(report.refused));
        }
        let awaits_pause = self.goal.pauses && !self.is_paused();
        if report.is_clean() && !awaits_pause {
            return self.after_clean_pass(report.evidence);
        }

        self.note_changes(&mut report);
        self.start_over();
        let is_refused = !report.refused.is_empty();
        let is_disturbed = report.is_disturbed();
        // A refusal outranks a busy tree, and a rest takes two passes to judge.
        let owes_a_pass = is_first && (is_refused || self.goal.gap.is_some());
        let expects_changes = match &mut self.writers {
            Writers::Running => awaits_pause && !is_refused,
            Writers::Paused(_) if self.goal.gap.is_some() => false,
            Writers::Paused(count) => {
                *count += u32::from(is_disturbed);
                *count <= PASSES_PER_PAUSE
            }
        };
        if is_disturbed && !(has_time || owes_a_pass || expects_changes) {
            return Step::Fail(Failure::Busy(self.restless(report.disturbances)));
        }

        if let Some(gap) = self.goal.gap {
            Step::Retry(Delay::Gap(gap))
        } else if is_refused && !self.goal.wait.is_zero() {
            self.back_off(SECOND_LOOK_AFTER)
        } else if awaits_pause {
            self.prepare_pause(is_refused || (is_first && report.unconfirmed))
        } else if is_disturbed && has_time && !expects_changes {
            self.pace()
        } else {
            Step::Retry(Delay::None)
        }
    }

    fn after_clean_pass(&mut self, evidence: Evidence) -> Step {
        let evidence = self.evidence.weakest(evidence);
        let Coverage::Busy(busy) = &self.coverage else { return Step::Confirmed(evidence) };
        (self.coverage, self.evidence) = (Coverage::Quiet(busy.clone()), evidence);
        Step::Retry(Delay::None)
    }

    /// Voids every confirmation so far. The next pass begins a new instant.
    fn start_over(&mut self) {
        // Only a whole pass can show that a refusal stands, or that a whole tree rests.
        let is_whole = !self.refused.is_empty() || self.goal.gap.is_some();
        self.coverage = if is_whole { Coverage::Whole } else { self.activity.coverage() };
    }

    /// The first copy took long. One more pass finds what is busy, and shortens the pause.
    fn prepare_pause(&mut self, needs_another_pass: bool) -> Step {
        match needs_another_pass {
            true => self.coverage = Coverage::Whole,
            false => self.writers = Writers::Paused(0),
        }
        Step::Retry(Delay::None)
    }

    /// Backs off between tries, since each probe can make a writer's `open` wait.
    ///
    /// The pass after a backoff only catches up, so at least one more follows at once.
    /// Otherwise the tree would have to stay still through the next backoff too.
    fn pace(&mut self) -> Step {
        let tries_at_once = if self.is_paused() { 0 } else { (1 + self.passes / 8).min(16) };
        match &mut self.since_backoff {
            Some(tries) if *tries < tries_at_once => {
                *tries += 1;
                Step::Retry(Delay::None)
            }
            _ => self.back_off(BACKOFF * self.passes.min(10)),
        }
    }

    fn back_off(&mut self, delay: Duration) -> Step {
        self.since_backoff = Some(0);
        if self.is_paused() {
            self.writers = Writers::Paused(0);
        }
        Step::Retry(Delay::Backoff(delay))
    }

    /// Marks the refusals that have come often enough to stand.
    fn count_refusals(&mut self, report: &mut Report) {
        let before = std::mem::take(&mut self.refused);
        let mut refused = std::mem::take(&mut report.refused);
        for Refused { path, refusal, stands } in &mut refused {
            let key = (path.clone(), *refusal);
            let in_a_row = before.get(&key).unwrap_or(&0) + 1;
            *stands |= match refusal {
                // A rename in flight can hide a path, or count it twice, any number of times.
                Refusal::Missing | Refusal::TooManyBytes | Refusal::TooManyEntries => false,
                Refusal::EscapingLink if !report.disturbed(path) => in_a_row >= 2,
                _ => in_a_row >= REFUSALS_IN_A_ROW,
            };
            self.refused.insert(key, in_a_row);
        }
        report.refused = refused;
    }

    fn note_changes(&mut self, report: &mut Report) {
        if report.doubts.iter().any(|doubt| doubt.cause == Cause::Relinked) {
            // It took a second reading to tell this from a write.
            self.evidence = Evidence::Reread;
        }
        self.doubtful_passes += u32::from(!report.doubts.is_empty());
        if self.doubtful_passes > DOUBTS_TO_FAIL {
            report.count_doubts_as_changes();
        }
        let changed = report.disturbances.iter().map(|found| found.path.clone());
        self.activity.note(changed.chain(std::mem::take(&mut report.busy)).collect());
        for found in &report.disturbances {
            let count = self.disturbed.get(&found.path).map_or(0, |(_, count)| *count);
            self.disturbed.insert(found.path.clone(), (found.clone(), count + 1));
        }
    }

    /// What disturbed the last pass, and what kept disturbing those before it.
    fn restless(&mut self, last: Vec<Disturbance>) -> Vec<Disturbance> {
        let mut all = std::mem::take(&mut self.disturbed);
        all.extend(last.into_iter().map(|found| (found.path.clone(), (found, u32::MAX))));
        all.into_values().filter(|(_, count)| *count > 2).map(|(found, _)| found).collect()
    }
}
