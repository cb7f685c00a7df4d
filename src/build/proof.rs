//! Proves that a task's test tells its solution from no fix, and finds the tests that do.

use std::collections::BTreeSet;

use super::new_tests::{self, Evidence};
use super::task::TaskBuild;
use crate::base::{Code, Error, Result, text};
use crate::formats::junit::{Cases, TestOutcome};
use crate::formats::task::TestRecipe;
use crate::grading::{Patch, Rejected, TestRun, Trial};
use crate::model::{RequiredTest, TestEnding};

pub(super) struct Proof {
    pub(super) required: Vec<RequiredTest>,
    pub(super) empty: Vec<TestEnding>,
    pub(super) flaky: Vec<String>,
}

/// The two runs of one patch.
struct Runs {
    both: [TestRun; 2],
    /// The end of the output of the one that did worse.
    output: Vec<u8>,
}

impl Runs {
    /// For each run, how many cases of this id passed, if all did.
    fn passes(&self, id: &str) -> [Option<u32>; 2] {
        let passed = |cases: &&Cases| cases.worst == TestOutcome::Passed;
        self.both.each_ref().map(|run| run.report.0.get(id).filter(passed).map(|cases| cases.count))
    }

    fn ids(&self) -> impl Iterator<Item = &String> {
        self.both.iter().flat_map(|run| run.report.0.keys())
    }

    fn has(&self, id: &str) -> bool {
        self.both.iter().any(|run| run.report.0.contains_key(id))
    }
}

impl TaskBuild<'_> {
    /// `solution` comes with what tells its own tests from the task's.
    pub(super) fn prove(
        &mut self,
        trial: &Trial,
        recipe: &TestRecipe,
        solution: Option<&Evidence>,
    ) -> Result<Proof> {
        let solved =
            solution.map(|solution| self.run_twice(trial, solution.patch, true)).transpose()?;
        let empty = self.run_twice(trial, &Patch::default(), false)?;
        let endings: BTreeSet<_> = empty.both.iter().map(|run| run.ending).collect();
        let mut proof =
            Proof { required: Vec::new(), empty: endings.into_iter().collect(), flaky: Vec::new() };
        if trial.test.report.is_none() {
            if proof.empty.iter().any(|ending| ending.status == Some(0)) {
                return Err(self.unproven(
                    "the test passes with no fix",
                    &empty.output,
                    NEEDS_A_FAILURE,
                ));
            }
            return Ok(proof);
        }

        let all = || solved.iter().chain([&empty]);
        let is_flaky =
            |id: &&String| all().map(|runs| runs.passes(id)).any(|[first, second]| first != second);
        let flaky: BTreeSet<_> = all().flat_map(Runs::ids).filter(is_flaky).collect();
        let mut ids: BTreeSet<_> = recipe.must_pass.iter().collect();
        if let (Some(solved), Some(evidence)) = (&solved, solution) {
            let passes = |id: &&String| solved.passes(id).iter().all(Option::is_some);
            if let failing @ [_, ..] =
                &recipe.must_pass.iter().filter(|id| !passes(id)).collect::<Vec<_>>()[..]
            {
                let lines = failing.iter().map(|id| {
                    let what = if solved.has(id) {
                        "does not pass both times"
                    } else {
                        "is not in the report"
                    };
                    format!("{} is in must_pass, but with the solution it {what}", text::quote(id))
                });
                return Err(self.unproven(
                    &text::listing("tests fail", lines),
                    &solved.output,
                    "an id is classname::name, as the report has them",
                ));
            } else if ids.is_empty() {
                ids = solved.ids().filter(passes).filter(|id| !flaky.contains(id)).collect();
                let new: Vec<_> = ids.iter().copied().filter(|id| !empty.has(id)).collect();
                let had_report = empty.both.iter().all(|run| run.ending.report);
                for own in new_tests::solutions_own(&new, evidence, had_report)? {
                    ids.remove(own);
                }
            }
        }
        for id in ids.difference(&flaky) {
            let passes = solved.as_ref().unwrap_or(&empty).passes(id)[0].unwrap_or(1);
            let [passes_empty, _] = empty.passes(id);
            // Without a solution, nothing shows what a repeated id needs beyond what it has.
            proof.required.push(RequiredTest {
                id: (*id).clone(),
                passes,
                passes_empty: passes_empty.is_some_and(|count| count >= passes),
            });
        }
        proof.flaky = flaky.into_iter().cloned().collect();
        if proof.required.iter().all(|test| test.passes_empty) {
            let problem = match (&solved, proof.required.len()) {
                (Some(solved), 0) => {
                    return Err(self.unproven(
                        "no test of the task passes both times with the solution",
                        &solved.output,
                        REBUILDS,
                    ));
                }
                (_, count) => {
                    format!("no required test fails both times with no fix ({count} pass)")
                }
            };
            let output = &solved.as_ref().unwrap_or(&empty).output;
            return Err(self.unproven(
                &problem,
                output,
                &format!("{NEEDS_A_FAILURE}, and {REBUILDS}"),
            ));
        }
        Ok(proof)
    }

    fn run_twice(&mut self, trial: &Trial, patch: &Patch, is_solution: bool) -> Result<Runs> {
        let mut output = Vec::new();
        let mut run = |time| {
            self.announce(&format!(
                "proof: {}, {time} run",
                if is_solution { "the solution" } else { "no fix" }
            ))?;
            let run = trial.run(patch, &mut self.log.log)?.run.map_err(does_not_apply)?;
            self.commands_run += 1;
            let TestEnding { status, report } = run.ending;
            if output.is_empty() || status != Some(0) {
                output = self.log.log.end().to_owned();
            }
            let wants_report = trial.test.report.is_some();
            let can_pass =
                if wants_report { status.is_some() && report } else { status == Some(0) };
            if is_solution && !can_pass {
                let why =
                    run.why_no_report.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
                let problem = format!(
                    "with the solution, the test {}{why}",
                    run.ending.describe(wants_report)
                );
                let output = self.log.log.end().to_owned();
                return Err(self.unproven(&problem, &output, REBUILDS));
            }
            Ok(run)
        };
        Ok(Runs { both: [run("first")?, run("second")?], output })
    }

    fn unproven(&mut self, problem: &str, output: &[u8], hint: &str) -> Error {
        self.log.failure(Code::UnprovenTask, problem, output).with_hint(hint)
    }
}

const NEEDS_A_FAILURE: &str = "the task needs a test that only a fix passes, such as a hidden one";
const REBUILDS: &str =
    "test.run must rebuild what it tests, and has no network unless test.network gives it";

pub(super) fn does_not_apply(Rejected(why): Rejected) -> Error {
    Error::new(Code::UnprovenTask, format!("the solution does not apply to the task: {why}"))
        .with_hint("make it against the task's ref; setup must not edit the same lines")
}
