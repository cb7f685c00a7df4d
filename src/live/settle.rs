//! Makes the rounds that [`Convergence`] asks for: ask git, pause, walk the tree.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::busy::Coverage;
use super::convergence::{Convergence, Delay, Goal, Outcome, Step};
use super::git_state::GitStamps;
use super::pause::Pause;
use super::survey::{Purpose, Reading, Record, Refusal, Refused, Report, Round, Rules};
use super::{Confirmed, Evidence, HashOnly, Live, Sink, failure};
use crate::base::{RelPath, Result, seam};
use crate::select::Symlinks;

/// What one round leaves for the next.
struct Carried {
    pause: Pause,
    /// Git's files as they were before the busy entries were last read.
    git_stamps: Option<GitStamps>,
    rules: Rules,
}

impl Carried {
    /// For a single round, with nothing to pause.
    fn new() -> Result<Self> {
        Ok(Self { pause: Pause::new(&[])?, git_stamps: None, rules: Rules::Same })
    }
}

/// How a survey was confirmed. The fields are those of [`Confirmed`].
pub(super) struct Settled {
    evidence: Evidence,
    is_as_before: bool,
    paused: Option<Duration>,
}

impl Live {
    /// Brings the survey to a state that the tree had at one instant. Each thread sends
    /// the files that it reads to a sink of its own.
    pub(crate) fn settle<S: Sink>(&mut self, sink: impl Fn() -> S + Sync) -> Result<Confirmed<'_>> {
        self.converge(None, sink).map(|settled| self.confirmed(settled))
    }

    /// Prepares for a check of rest. Git must be at rest too, and content is read only where
    /// there is no other evidence.
    pub(super) fn require_rest(&mut self) {
        // `--clean` judges the hash of every file.
        if !self.survey.plan.stillness.clean {
            self.survey.plan.purpose = Purpose::Rest;
        }
        self.git.require_rest();
    }

    /// Makes one pass that opens no file, and so confirms nothing.
    pub(super) fn pass_for_listing(&mut self) -> Result<Report> {
        self.survey.plan.purpose = Purpose::Listing;
        let round = Round { is_first: true, ..Round::whole() };
        match self.run_round(&round, &mut Carried::new()?, || HashOnly)? {
            Outcome::Passed(report) => Ok(report),
            Outcome::Blocked(error) => Err(error),
            Outcome::Dirty(paths) => Err(failure::dirty(&paths)),
        }
    }

    pub(super) fn confirmed(&self, settled: Settled) -> Confirmed<'_> {
        let Settled { evidence, is_as_before, paused } = settled;
        Confirmed { live: self, evidence, is_as_before, paused }
    }

    pub(super) fn converge<S: Sink>(
        &mut self,
        gap: Option<Duration>,
        sink: impl Fn() -> S + Sync,
    ) -> Result<Settled> {
        let control = self.survey.plan.control.clone();
        let stillness = &self.survey.plan.stillness;
        let goal = Goal { wait: stillness.wait, gap, pauses: !stillness.pause.is_empty() };
        // A baseline's listings were filtered by whatever git said, and wherever links led, then.
        let rules = if self.filter.asks_git() || self.survey.follows_links() {
            Rules::Changed
        } else {
            Rules::Same
        };
        let mut carried = Carried { pause: Pause::new(&stillness.pause)?, git_stamps: None, rules };
        let mut convergence = Convergence::new(goal);
        let start = Instant::now();
        loop {
            let round = convergence.round();
            let outcome = match self.run_round(&round, &mut carried, &sink) {
                Err(error) if error.code().is_busy() => Outcome::Blocked(error),
                outcome => outcome?,
            };
            let step = convergence.step(outcome, start.elapsed());
            if !matches!(step, Step::Retry(Delay::None | Delay::Gap(_))) {
                carried.pause.end();
            }
            match step {
                Step::Confirmed(evidence) => {
                    self.refuse_uncommitted()?;
                    let paused = carried.pause.total();
                    return Ok(Settled { evidence, is_as_before: round.is_first, paused });
                }
                Step::Fail(why) => return Err(failure::explain(why, goal, self)),
                Step::Retry(delay) => {
                    if !matches!(convergence.round().coverage, Coverage::Quiet(_)) {
                        self.survey.restart_watches();
                    }
                    if let Delay::Gap(time) | Delay::Backoff(time) = delay {
                        control.sleep(time)?;
                    }
                }
            }
        }
    }

    /// Makes one more pass over a settled tree. Returns `None` if anything changed in between.
    pub(super) fn confirm_again<S: Sink>(
        &mut self,
        settled: Settled,
        sink: impl Fn() -> S + Sync,
    ) -> Result<Option<Settled>> {
        Ok(match self.run_round(&Round::whole(), &mut Carried::new()?, sink)? {
            Outcome::Passed(report) if report.is_clean() => {
                Some(Settled { evidence: settled.evidence.weakest(report.evidence), ..settled })
            }
            _ => None,
        })
    }

    /// Git's answers must hold at the instant, as every entry must.
    ///
    /// For a whole pass, any moment since the last pass will do as the instant, so it
    /// is enough to ask then. The instant of the busy entries is too short to ask in.
    /// So git is asked before and after it, and its files must not have changed between.
    fn run_round<S: Sink>(
        &mut self,
        round: &Round,
        carried: &mut Carried,
        sink: impl Fn() -> S + Sync,
    ) -> Result<Outcome> {
        let mut report = Report::default();
        let asks_git = match (&round.coverage, carried.git_stamps.take()) {
            (Coverage::Whole, _) => true,
            (Coverage::Busy(_), Some(stamps)) => {
                carried.git_stamps = Some(stamps);
                false
            }
            (Coverage::Busy(_), None) => {
                carried.git_stamps = Some(self.git.stamps()?);
                true
            }
            (Coverage::Quiet(_), stamps) => {
                report.doubts.extend(stamps.and_then(|stamps| stamps.changed()));
                if !report.is_clean() {
                    return Ok(Outcome::Passed(report));
                }
                true
            }
        };
        if asks_git {
            let dirty = self.ask_git(round, carried, &mut report).inspect_err(|_| {
                carried.git_stamps = None;
            })?;
            if !dirty.is_empty() {
                return Ok(Outcome::Dirty(dirty));
            }
        }

        if round.reading == Reading::UnderPause {
            carried.pause.begin(&self.survey.plan.control)?;
        }
        if round.is_first {
            self.refuse_webs()?;
        }
        seam!(self.survey.plan.control, Pass, &RelPath::root());
        let rules = std::mem::replace(&mut carried.rules, Rules::Same);
        let mut report = self.survey.pass(&self.filter, round, rules, report, sink)?;
        // Neither of these may lengthen the window that the busy entries have.
        if !matches!(round.coverage, Coverage::Busy(_)) {
            self.refuse_escaping_links(&mut report);
            carried.pause.check()?;
        }
        Ok(Outcome::Passed(report))
    }

    /// Adds to `report` what git now says differently. Returns the dirty paths.
    fn ask_git(
        &mut self,
        round: &Round,
        carried: &mut Carried,
        report: &mut Report,
    ) -> Result<Vec<RelPath>> {
        // Status is slow, so it is run only if the pass that follows could be the last.
        let is_read = |records: &Vec<_>| !records.is_empty();
        let may_be_last = match round.coverage {
            Coverage::Busy(_) => false,
            _ => !round.is_first || self.survey.records.iter().all(is_read),
        };
        let news = self.git.ask(may_be_last)?;
        if news.rules_changed {
            Arc::make_mut(&mut self.filter).repository = self.git.repository();
            carried.rules = Rules::Changed;
        }
        report.unconfirmed |= !news.changed.is_empty();
        // Before the first pass nothing has been read, so no change can spoil anything.
        if !round.is_first {
            report.disturbances.extend(news.changed);
        }
        Ok(news.dirty)
    }

    /// Whether a link stays inside depends on all the other links, so no walker can tell.
    fn refuse_escaping_links(&self, report: &mut Report) {
        let is_contained = |symlinks| symlinks == Symlinks::Contained;
        if !self.survey.plan.roots.iter().any(|root| is_contained(root.symlinks)) {
            return;
        }
        let escaping =
            self.escaping_links().into_iter().filter(|(_, root)| is_contained(root.symlinks));
        let refused = |(record, _): (&Record, _)| Refused {
            path: record.path.clone(),
            refusal: Refusal::EscapingLink,
            stands: false,
        };
        report.refused.extend(escaping.map(refused));
    }
}
