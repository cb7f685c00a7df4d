//! Path contracts: run a command between two scans, and pin what it did.

mod observe;
mod outcome;
mod sandbox;

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

pub use self::outcome::Ran;
use self::sandbox::Sandbox;
use crate::base::{Cancellable, Code, Context, Control, Error, Result, read_failure, text};
use crate::formats::contract::{self, Action, Contract, Effect, Leftovers, Rules};
use crate::fs::{self, Existing, Output, paths};
use crate::model::{Entry, Limits, Placed};
use crate::sandbox::{direct, landlock};
use crate::snapshot::{Snapshot, Trust};

/// Runs a command once in a sandbox, and compares its effects with a contract.
///
/// ```no_run
/// use std::process::Command;
/// use stillframe::{Control, Run};
///
/// # fn main() -> stillframe::Result<()> {
/// let job = Run::new("sandbox", "report.contract.json");
/// job.run(Command::new("./report.sh"), &Control::new())?.check()
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Run<'a> {
    sandbox: PathBuf,
    contract: PathBuf,
    update: bool,
    rules: Rules,
    /// The other paths that a confined command may write.
    confine: Option<Vec<PathBuf>>,
    start: Start<'a>,
    limits: Option<Limits>,
}

/// Where the sandbox's earlier state comes from.
#[derive(Clone, Debug)]
enum Start<'a> {
    AsItIs,
    Filled(&'a Snapshot, Trust),
    Scanned(PathBuf),
}

impl<'a> Run<'a> {
    /// Checks the directory `sandbox`, as it is, against the file `contract`.
    pub fn new(sandbox: impl Into<PathBuf>, contract: impl Into<PathBuf>) -> Self {
        let sandbox = sandbox.into();
        let contract = contract.into();
        let rules = Rules::default();
        let start = Start::AsItIs;
        Self { sandbox, contract, update: false, rules, confine: None, start, limits: None }
    }

    /// Records the contract. Patterns that it has already are kept.
    pub fn update(self, update: bool) -> Self {
        Self { update, ..self }
    }

    /// Pins new entries that match `glob` by count and content, and not by name.
    pub fn leftover(mut self, glob: impl Into<OsString>) -> Self {
        self.rules.leftover.push(glob.into());
        self
    }

    /// Leaves out what matches `glob`, in gitignore syntax.
    pub fn exclude(mut self, glob: impl Into<OsString>) -> Self {
        self.rules.exclude.push(glob.into());
        self
    }

    /// Denies the command writes outside the sandbox, `writable` and a private `TMPDIR`.
    pub fn confine(self, writable: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        Self { confine: Some(writable.into_iter().map(Into::into).collect()), ..self }
    }

    /// First fills the sandbox, which must be new or empty. Overrides [`Self::before`].
    pub fn from_snapshot(self, snapshot: &'a Snapshot, trust: Trust) -> Self {
        Self { start: Start::Filled(snapshot, trust), ..self }
    }

    /// Takes the earlier state from a scan's manifest. Overrides [`Self::from_snapshot`].
    pub fn before(self, manifest: impl Into<PathBuf>) -> Self {
        Self { start: Start::Scanned(manifest.into()), ..self }
    }

    /// Sets the most that the sandbox may hold, before the command and after it.
    /// Unset, there is no limit.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    /// Runs `command` in the sandbox under umask 022. Its streams may not be
    /// [`piped`](std::process::Stdio::piped), since nothing would read them.
    ///
    /// A broken contract is no error here: see [`Ran::check`]. Processes that
    /// outlive the command are killed, and give [`Code::NotQuiescent`].
    pub fn run(&self, command: Command, control: &Control) -> Result<Ran> {
        let expected = self.read_contract(control)?;
        let rules = self.rules_in_force(expected.as_ref())?;
        if self.update {
            // Recording would be refused too, but only after the command had run.
            fs::refuse_frozen(&paths::resolve(&self.contract)?)?;
        }
        let landlock = self.confine.as_deref().map(landlock::ruleset).transpose()?;
        let mut warnings = Vec::new();
        if let Start::Filled(snapshot, trust) = &self.start {
            warnings = sandbox::fill(&self.sandbox, snapshot, trust, control)?;
        }

        let limits = self.limits.unwrap_or(Limits::NONE);
        let mut sandbox = Sandbox::open(&self.sandbox, &rules.exclude, limits, control)?;
        let place = paths::resolve(&self.contract)?;
        sandbox.ignore(&place)?;
        let before = match &self.start {
            Start::Scanned(manifest) => sandbox.read_scan(manifest),
            _ => sandbox.scan(),
        }?;
        let ending = direct::execute(command, &sandbox.path, landlock, control)?;
        let after = sandbox.scan()?;
        let leftovers = Leftovers::new(&rules.leftover)?;
        let effects = observe::effects(&before, &after, &leftovers, &sandbox.path, control)?;
        let found = Contract { ending, rules, effects };

        warnings.append(&mut sandbox.warnings);
        let mut differences = Vec::new();
        if let Some(expected) = &expected {
            differences = contract::breaches(&expected.effects, &found.effects);
            warnings.extend(not_fresh(&expected.effects, &before));
        }
        if self.update {
            warnings.extend(not_portable(&found.effects));
            self.record(&found, &place, control)?;
        }
        Ok(Ran {
            ending,
            expected_ending: expected.map(|contract| contract.ending),
            updated: self.update,
            effects: found.effects.iter().map(|effect| effect.count).sum(),
            differences,
            warnings,
            contract: self.contract.clone(),
            hint: self.hint(),
        })
    }

    /// The contract is read before the command runs, so the command cannot rewrite it.
    fn read_contract(&self, control: &Control) -> Result<Option<Contract>> {
        let path = &self.contract;
        if self.update && path == Path::new("-") {
            return Err(Error::new(Code::Usage, "stdout is the command's: name a file to record"));
        }
        let input = match paths::open_input(path) {
            Err(error) if error.code() == Code::NotFound && self.update => return Ok(None),
            Err(error) if error.code() == Code::NotFound => {
                return Err(Error::about(
                    Code::NotFound,
                    path,
                    "does not exist, so nothing was run",
                )
                .with_hint("record it with --update"));
            }
            opened => opened?,
        };
        let mut input = BufReader::new(Cancellable { input, origin: path, control });
        if self.update && input.fill_buf().map_err(|cause| read_failure(path, cause))?.is_empty() {
            return Ok(None);
        }
        // It is parsed even for an update, lest a mistyped path overwrite another file.
        Contract::read(input, path, self.limits.unwrap_or(Limits::NONE).max_entries).map(Some)
    }

    /// `place` is where the contract's path led before the command ran.
    fn record(&self, contract: &Contract, place: &Path, control: &Control) -> Result<()> {
        let path = &self.contract;
        // Otherwise a confined command could plant a link, and we would write through it.
        if paths::resolve(path)? != place {
            let problem = "leads elsewhere since the command ran, so nothing was recorded";
            return Err(Error::about(Code::Symlink, path, problem)
                .with_hint("keep the contract outside the sandbox"));
        }
        Output::File(path.clone()).write(Existing::Replace, control, |out| {
            contract.to_bytes().and_then(|bytes| out.write_all(&bytes)).cannot("write", path)
        })
    }

    /// The contract's patterns, to which only an update may add.
    fn rules_in_force(&self, contract: Option<&Contract>) -> Result<Rules> {
        self.rules.check()?;
        let mut rules = contract.map(|contract| contract.rules.clone()).unwrap_or_default();
        for (kept, given) in
            [(&mut rules.exclude, &self.rules.exclude), (&mut rules.leftover, &self.rules.leftover)]
        {
            for glob in given {
                if kept.contains(glob) {
                    continue;
                } else if !self.update {
                    let problem = format!("does not have the pattern {}", text::quote(glob));
                    return Err(Error::about(Code::Usage, &self.contract, problem)
                        .with_hint("add it with --update"));
                }
                kept.push(glob.clone());
            }
        }
        Ok(rules)
    }

    fn hint(&self) -> String {
        let first = match self.start {
            Start::AsItIs => format!("reset {} and ", text::quote(&self.sandbox)),
            Start::Filled(..) => format!("remove {} and ", text::quote(&self.sandbox)),
            Start::Scanned(_) => String::new(),
        };
        format!("to accept the change, {first}run this again with --update")
    }
}

/// Warns of the usual cause of a broken contract: a second run in the same sandbox.
fn not_fresh(expected: &[Effect], before: &[Entry]) -> Option<String> {
    let mut created = expected.iter().filter(|effect| effect.action == Action::Created);
    let path =
        &created.find(|effect| Entry::find(before, &effect.entry.path).is_some())?.entry.path;
    Some(format!("{path} was there before the command ran; --from gives a fresh sandbox"))
}

fn not_portable(effects: &[Effect]) -> impl Iterator<Item = String> {
    let warning = |effect: &Effect| {
        let link = text::quote(observe::absolute_link(effect)?);
        Some(format!("{} links to {link}, which may differ on another machine", effect.entry.path))
    };
    effects.iter().filter_map(warning).take(text::SCREENFUL)
}
