//! The keys of a task that only `build` acts on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::document::{Shape, Value};
use super::interpret::{Interpreter, each, given};
use crate::base::{RelPath, Result, text};
use crate::model::{TaskSandbox, Test};
use crate::select::Patterns;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// Linux takes no longer argument or variable.
const MAX_WORD_BYTES: usize = (128 << 10) - 1;
/// A manifest holds all of a task's variables and patterns in one piece.
const MAX_TOTAL_BYTES: usize = 512 << 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    pub(crate) setup: Vec<Step>,
    pub(crate) system: Option<PathBuf>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) hidden: Vec<HiddenChange>,
    pub(crate) solution: Option<Solution>,
    pub(crate) test: Option<TestRecipe>,
    /// The first of these keys that the task has, with its line.
    pub(crate) first_key: Option<(&'static str, u64)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) run: String,
    /// Paths and globs. Unset, the step sees the whole commit.
    pub(crate) inputs: Option<Vec<RelPath>>,
}

/// Hidden files that are not in any directory yet.
#[derive(Clone, Debug)]
pub(crate) enum HiddenChange {
    /// `source` as that commit has it.
    Commit {
        revision: String,
        source: RelPath,
    },
    Patch(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) enum Solution {
    Commit(String),
    Patch(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) struct TestRecipe {
    pub(crate) test: Test,
    /// In order.
    pub(crate) must_pass: Vec<String>,
    pub(crate) protect: Vec<String>,
}

impl Recipe {
    pub(crate) fn patch_files(&self) -> impl Iterator<Item = &PathBuf> {
        let hidden = self.hidden.iter().filter_map(|change| match change {
            HiddenChange::Patch(file) => Some(file),
            HiddenChange::Commit { .. } => None,
        });
        hidden.chain(self.solution.iter().filter_map(|solution| match solution {
            Solution::Patch(file) => Some(file),
            Solution::Commit(_) => None,
        }))
    }
}

impl Interpreter<'_> {
    /// `values` are those of `setup`, `system`, `env`, `solution` and `test`.
    pub(super) fn recipe(
        &mut self,
        values: [Option<&Value>; 5],
        hidden: &[&Value],
    ) -> Result<Recipe> {
        let [setup, system, env, solution, test] = values.map(given);
        let keys = [
            ("stillframe.setup", setup),
            ("stillframe.test", test),
            ("stillframe.solution", solution),
            ("stillframe.system", system),
            ("stillframe.env", env),
            ("stillframe.hidden", hidden.first().copied()),
        ];
        if let (Some(solution), None) = (solution, test) {
            return Err(self
                .wrong(solution, "stillframe.solution", "needs a test to be proven by")
                .with_hint("add stillframe.test"));
        }
        Ok(Recipe {
            setup: self.steps(setup)?,
            system: system.map(|value| self.directory(value, "stillframe.system")).transpose()?,
            env: env.map_or(Ok(BTreeMap::new()), |value| self.variables(value))?,
            hidden: hidden.iter().map(|item| self.hidden_change(item)).collect::<Result<_>>()?,
            solution: solution.map(|value| self.solution(value)).transpose()?,
            test: test.map(|value| self.test(value, solution.is_some())).transpose()?,
            first_key: keys.into_iter().find_map(|(key, value)| Some((key, value?.line))),
        })
    }

    fn steps(&mut self, list: Option<&Value>) -> Result<Vec<Step>> {
        const KEY: &str = "stillframe.setup";
        let mut steps = Vec::<Step>::new();
        for item in each(list) {
            let [run, inputs] = self.command_fields(item, KEY, ["run", "inputs"])?;
            let path = |value| self.path(value, "stillframe.setup.inputs");
            let inputs = given(inputs)
                .map(|list| each(Some(list)).iter().map(path).collect())
                .transpose()?;
            if inputs.is_some() && steps.last().is_some_and(|step| step.inputs.is_none()) {
                return Err(self
                    .wrong(item, KEY, "a step with inputs follows one that sees the whole commit")
                    .with_hint(
                        "move it up, or give the earlier steps inputs too, even `inputs: []`",
                    ));
            }
            steps.push(Step { run: self.command(item, run, "stillframe.setup.run")?, inputs });
        }
        Ok(steps)
    }

    /// The first of `keys` is the command, which may stand in the mapping's place.
    fn command_fields<'v, const N: usize>(
        &mut self,
        item: &'v Value,
        key: &str,
        keys: [&str; N],
    ) -> Result<[Option<&'v Value>; N]> {
        let Shape::Text(_) = item.shape else {
            return self.own_fields(Some(item), key, keys).map_err(|error| match error.hint() {
                // YAML reads `echo a: b` as a mapping.
                Some(hint) => error
                    .clone()
                    .with_hint(format!("{hint}; put a command that holds \": \" in quotes")),
                None => error,
            });
        };
        Ok(std::array::from_fn(|index| (index == 0).then_some(item)))
    }

    fn command(&self, holder: &Value, value: Option<&Value>, key: &str) -> Result<String> {
        let value = given(value).ok_or_else(|| self.wrong(holder, key, "is missing"))?;
        let problem = match self.text(value, key)? {
            text if text.trim().is_empty() => "is empty".to_owned(),
            text if text.contains('\0') => "holds a NUL".to_owned(),
            text if text.len() > MAX_WORD_BYTES => format!("is longer than {MAX_WORD_BYTES} bytes"),
            text => return Ok(text.to_owned()),
        };
        Err(self.wrong(value, key, problem))
    }

    fn variables(&self, map: &Value) -> Result<BTreeMap<String, String>> {
        const KEY: &str = "stillframe.env";
        let Shape::Map(pairs) = &map.shape else {
            return Err(self.wrong(map, KEY, "expected a mapping of names to values"));
        };
        let mut variables = BTreeMap::new();
        let mut bytes = 0;
        for (at, value) in pairs {
            let name = self.text(at, KEY)?;
            let key = &format!("{KEY}.{}", text::brief(name));
            let value = self.text(value, key)?;
            bytes += name.len() + value.len();
            if !TaskSandbox::is_variable(name, value) {
                return Err(self.wrong(
                    at,
                    key,
                    "a name must not be empty or hold =, and no NUL is allowed",
                ));
            } else if name.len() + value.len() >= MAX_WORD_BYTES || bytes > MAX_TOTAL_BYTES {
                return Err(self.wrong(at, key, format!("takes a variable past {MAX_WORD_BYTES} bytes, or all past {MAX_TOTAL_BYTES}")));
            } else if value
                .split(':')
                .any(|part| [format!("${name}"), format!("${{{name}}}")].contains(&part.into()))
            {
                return Err(self
                    .wrong(at, key, "refers to itself, but no shell expands a value")
                    .with_hint("write the whole value out; only {workdir} is filled in"));
            }
            variables.insert(name.to_owned(), value.to_owned());
        }
        Ok(variables)
    }

    fn hidden_change(&mut self, item: &Value) -> Result<HiddenChange> {
        const KEY: &str = "stillframe.hidden";
        match self.own_fields(Some(item), KEY, ["ref", "source", "patch"])?.map(given) {
            [None, None, Some(file)] => {
                self.directory(file, "stillframe.hidden.patch").map(HiddenChange::Patch)
            }
            [Some(revision), Some(at), None] => {
                let revision = self.word(revision, "stillframe.hidden.ref")?.to_owned();
                let source = self.path(at, "stillframe.hidden.source")?;
                if source.is_root() {
                    return Err(self.wrong(
                        at,
                        "stillframe.hidden.source",
                        "would be the whole commit, with its fix",
                    ));
                }
                Ok(HiddenChange::Commit { revision, source })
            }
            _ => Err(self.wrong(item, KEY, "expected {ref: REV, source: PATH} or {patch: FILE}")),
        }
    }

    fn solution(&mut self, value: &Value) -> Result<Solution> {
        const KEY: &str = "stillframe.solution";
        let is_mapping = matches!(value.shape, Shape::Map(_));
        match self.own_fields(is_mapping.then_some(value), KEY, ["ref", "patch"])?.map(given) {
            [Some(revision), None] => {
                Ok(Solution::Commit(self.word(revision, "stillframe.solution.ref")?.to_owned()))
            }
            [None, Some(file)] => {
                self.directory(file, "stillframe.solution.patch").map(Solution::Patch)
            }
            _ => Err(self.wrong(value, KEY, "expected {ref: REV} or {patch: FILE}")),
        }
    }

    fn test(&mut self, item: &Value, has_solution: bool) -> Result<TestRecipe> {
        const KEY: &str = "stillframe.test";
        const MUST_PASS: &str = "stillframe.test.must_pass";
        let keys = ["run", "report", "timeout", "network", "must_pass", "protect"];
        let [run, report, timeout, network, must_pass, protect] =
            self.command_fields(item, KEY, keys)?.map(given);
        let test = Test {
            run: self.command(item, run, "stillframe.test.run")?,
            report: report.map(|value| self.report(value)).transpose()?,
            timeout_ms: timeout
                .map_or(Ok(DEFAULT_TIMEOUT.as_millis() as u64), |value| self.milliseconds(value))?,
            network: self.boolean(network, "stillframe.test.network")?.unwrap_or(false),
        };
        let ids = each(must_pass).iter().map(|id| self.text(id, MUST_PASS).map(str::to_owned));
        let mut ids = ids.collect::<Result<Vec<_>>>()?;
        ids.sort();
        ids.dedup();
        match must_pass {
            Some(list) if report.is_none() => Err(self
                .wrong(list, MUST_PASS, "needs a report")
                .with_hint("add stillframe.test.report")),
            Some(list) if ids.is_empty() => Err(self.wrong(list, MUST_PASS, "lists no test")),
            None if report.is_some() && !has_solution => Err(self
                .wrong(
                    item,
                    MUST_PASS,
                    "is missing, and without a solution nothing else tells which tests count",
                )
                .with_hint("add it, or stillframe.solution")),
            _ => Ok(TestRecipe {
                test,
                must_pass: ids,
                protect: self.patterns(protect, "stillframe.test.protect")?,
            }),
        }
    }

    fn report(&self, value: &Value) -> Result<RelPath> {
        const KEY: &str = "stillframe.test.report";
        self.word(value, KEY)?;
        let glob = Some(self.path(value, KEY)?).filter(|glob| !glob.is_root());
        glob.ok_or_else(|| {
            self.wrong(value, KEY, "expected a file or a glob, such as reports/*.xml")
        })
    }

    fn milliseconds(&self, value: &Value) -> Result<u64> {
        const KEY: &str = "stillframe.test.timeout";
        let duration =
            humantime::parse_duration(&self.text(value, KEY)?.trim().to_ascii_lowercase());
        // The limit, of 49 days, keeps the number exact in every JSON reader.
        let milliseconds =
            duration.ok().and_then(|duration| u32::try_from(duration.as_millis()).ok());
        milliseconds.filter(|&count| count > 0).map(u64::from).ok_or_else(|| {
            self.wrong(
                value,
                KEY,
                "expected a duration with its unit, such as 90s or 30m, of up to 49 days",
            )
        })
    }

    /// Checks a list of patterns in gitignore syntax.
    pub(super) fn patterns(&self, list: Option<&Value>, key: &str) -> Result<Vec<String>> {
        let Some(list) = given(list) else { return Ok(Vec::new()) };
        let globs = each(Some(list)).iter().map(|glob| self.text(glob, key).map(str::to_owned));
        let globs = globs.collect::<Result<Vec<_>>>()?;
        if globs.iter().map(|glob| glob.len() + 8).sum::<usize>() > MAX_TOTAL_BYTES {
            return Err(self.wrong(list, key, format!("is longer than {MAX_TOTAL_BYTES} bytes")));
        }
        Patterns::from_globs(&globs).map_err(|error| self.restate(error, list, key)).map(|_| globs)
    }
}
