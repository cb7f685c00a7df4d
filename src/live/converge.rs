//! Repeats passes until one finds nothing, a refusal stands, or time runs out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Confirmed, Evidence, Live, failure};
use crate::base::{Code, RelPath, Result, seam};
use crate::live::survey::{Disturbance, Refusal, Refused, Report, Round, Sink};
use crate::select::Symlinks;

/// Long enough for the second half of `mv a a.old; mv a.new a`.
const RENAME_PAUSE: Duration = Duration::from_millis(100);
/// Retries slow down by this much each, up to ten times it.
const BACKOFF: Duration = Duration::from_millis(10);

/// After so many, a refusal stands even though the directories above it never rest.
const REFUSALS_IN_A_ROW: u32 = 10;

/// What earlier rounds found.
#[derive(Default)]
struct History {
    passes: u32,
    /// For each path, its last disturbance and how many passes had one.
    disturbed: BTreeMap<RelPath, (Disturbance, u32)>,
    /// What the last pass refused, and how many passes in a row have.
    refused: BTreeMap<(RelPath, Refusal), u32>,
    escaping_links: Vec<RelPath>,
    dirt: Vec<RelPath>,
}

impl Live {
    /// Brings the survey to a state that the tree had at one instant, sending
    /// the files it reads to a sink for each thread.
    pub(crate) fn settle<S: Sink>(&mut self, sink: impl Fn() -> S + Sync) -> Result<Confirmed<'_>> {
        self.converge(None, sink)
    }

    /// As [`Self::settle`], but the tree must stay as it is for a whole `gap`,
    /// git must be at rest too, and content is read only as evidence.
    pub(crate) fn rest(&mut self, gap: Duration) -> Result<Confirmed<'_>> {
        (self.survey.plan.hash_all, self.witness.minds_operations) = (false, true);
        self.converge(Some(gap), || crate::live::survey::HashOnly)
    }

    fn converge<S: Sink>(
        &mut self,
        gap: Option<Duration>,
        sink: impl Fn() -> S + Sync,
    ) -> Result<Confirmed<'_>> {
        let (control, wait, start) =
            (self.survey.plan.control.clone(), self.stillness.wait, Instant::now());
        let has_time = || start.elapsed() < wait;
        let patient = !wait.is_zero() || gap.is_some();
        let mut round =
            Round { is_first: true, relist: self.filter.asks_git(), dry: false, patient };
        let (mut history, mut is_fresh, mut pause) = (History::default(), true, Duration::ZERO);
        loop {
            let moved = match self.ask_git(&mut round, &mut history, is_fresh, has_time()) {
                Ok(Some(moved)) => moved,
                Err(error) if error.code() != Code::GitBusy || !has_time() => return Err(error),
                _ => {
                    is_fresh = false;
                    control.sleep(RENAME_PAUSE)?;
                    continue;
                }
            };
            seam!(control, Pass, &RelPath::root());
            let mut report = self.survey.pass(&self.filter, round, &sink)?;
            self.judge_links(&mut report, &mut history);
            if !round.is_first {
                report.disturbances.extend(moved);
            }
            history.note(&mut report);

            let (is_refused, is_disturbed) =
                (!report.refused.is_empty(), !report.disturbances.is_empty());
            if report.refused.iter().any(|refused| refused.stands) {
                return Err(failure::refusal(report.refused, &self.survey.plan.limits));
            } else if !(is_refused || is_disturbed || report.unconfirmed) {
                let evidence = if report.reread { Evidence::Reread } else { Evidence::Stamps };
                return Ok(Confirmed { live: self, evidence, is_as_before: round.is_first });
            }
            // A refusal outranks a busy tree, so it gets its second look.
            let owes_a_pass = round.is_first && (is_refused || gap.is_some());
            if is_disturbed && !has_time() && !owes_a_pass {
                let waited = patient.then_some(wait);
                return Err(failure::busy(history.restless(&report), waited));
            }
            pause = match gap {
                Some(gap) => gap,
                _ if is_refused && patient => RENAME_PAUSE,
                // The pass after a pause only catches up. Confirm it at once, or
                // the tree would have to stay still through the next pause too.
                _ if is_disturbed && patient && pause.is_zero() => BACKOFF * history.passes.min(10),
                _ => Duration::ZERO,
            };
            control.sleep(pause)?;
            round = Round { is_first: false, relist: false, dry: is_refused, patient };
            is_fresh = false;
        }
    }

    /// Puts git's questions before a pass, and gives what has moved since they
    /// were last put. Gives nothing if dirt must be looked at a second time.
    fn ask_git(
        &mut self,
        round: &mut Round,
        history: &mut History,
        is_fresh: bool,
        has_time: bool,
    ) -> Result<Option<Vec<Disturbance>>> {
        self.witness.refuse_busy()?;
        if is_fresh {
            self.witness.refuse_wrong_commit()?;
        }
        let may_confirm =
            !round.is_first || self.survey.records.iter().all(|records| !records.is_empty());
        let dirt = if may_confirm { self.witness.dirt()? } else { Vec::new() };
        let is_repeated = dirt.iter().any(|path| history.dirt.binary_search(path).is_ok());
        if !dirt.is_empty() && (is_repeated || !has_time) {
            return Err(failure::dirty(&dirt));
        }
        history.dirt = dirt;
        if !history.dirt.is_empty() {
            return Ok(None);
        } else if is_fresh && !(may_confirm && self.stillness.clean) {
            return Ok(Some(Vec::new()));
        }
        let moved = self.witness.refresh()?;
        if !moved.is_empty() {
            self.witness.refuse_wrong_commit()?;
            Arc::make_mut(&mut self.filter).repository = self.witness.repository();
            round.relist = true;
            if round.is_first && may_confirm && self.stillness.clean {
                // This pass could be the last, and the verdict was on another HEAD.
                return Ok(None);
            }
        }
        Ok(Some(moved))
    }

    /// Whether a link stays inside depends on all the others, so no walker can tell.
    fn judge_links(&self, report: &mut Report, history: &mut History) {
        let is_contained = |symlinks| symlinks == Symlinks::Contained;
        if !self.survey.plan.roots.iter().any(|root| is_contained(root.symlinks)) {
            return;
        }
        let escaping =
            self.escaping_links().into_iter().filter(|(_, policy)| is_contained(*policy));
        let mut escaping: Vec<_> = escaping.map(|(path, _)| path).collect();
        escaping.sort_unstable();
        for path in &escaping {
            let stands =
                history.escaping_links.binary_search(path).is_ok() && !report.disturbed(path);
            report.refused.push(Refused {
                path: path.clone(),
                refusal: Refusal::EscapingLink,
                stands,
            });
        }
        history.escaping_links = escaping;
    }
}

impl History {
    fn note(&mut self, report: &mut Report) {
        self.passes += 1;
        let before = std::mem::take(&mut self.refused);
        // A rename in flight can make a path missing, or count it twice, any number of times.
        let is_of_the_entry = |refused: &&mut Refused| {
            !matches!(
                refused.refusal,
                Refusal::Missing | Refusal::TooManyBytes | Refusal::TooManyEntries
            )
        };
        for refused in report.refused.iter_mut().filter(is_of_the_entry) {
            let key = (refused.path.clone(), refused.refusal);
            let run = before.get(&key).unwrap_or(&0) + 1;
            refused.stands |= run >= REFUSALS_IN_A_ROW;
            self.refused.insert(key, run);
        }
        for found in &report.disturbances {
            let count = self.disturbed.get(&found.path).map_or(0, |(_, count)| *count);
            self.disturbed.insert(found.path.clone(), (found.clone(), count + 1));
        }
    }

    /// What disturbed the last pass, and what kept disturbing those before it.
    fn restless(mut self, last: &Report) -> Vec<Disturbance> {
        for found in &last.disturbances {
            self.disturbed.insert(found.path.clone(), (found.clone(), u32::MAX));
        }
        self.disturbed
            .into_values()
            .filter(|(_, count)| *count > 2)
            .map(|(found, _)| found)
            .collect()
    }
}
