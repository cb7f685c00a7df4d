//! Builds tasks that prove themselves.
//!
//! | Module | Its step |
//! | --- | --- |
//! | `task` | Takes one task through all that follows. |
//! | `setup` | Runs the setup steps, or finds their results. |
//! | `roots`, `baseline` | Turn those results into roots, and into a clean `git status`. |
//! | `twin`, `patches` | Gather the hidden files and the solution. |
//! | `answers`, `secrets` | Refuse a task that gives either away, or a secret. |
//! | `proof`, `new_tests` | Grade the solution and the empty patch, and pick the required tests. |
//! | `publish` | Signs, stores and tags the task. |
//!
//! Until that last step, every snapshot is in the user's private store of steps.

mod answers;
mod baseline;
mod files;
mod log;
mod new_tests;
mod once;
mod patches;
mod proof;
mod publish;
mod roots;
mod secrets;
mod setup;
mod shared;
mod task;
mod twin;

use std::ffi::OsString;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Serialize;

use self::shared::Shared;
use crate::base::{Control, Result, json};
use crate::formats::task::TaskFile;
use crate::jobs::capture::tags_of;
use crate::model::{Id, Limits};
use crate::sandbox::{Access, Network, SandboxOptions};
use crate::snapshot::{Signing, Summary};
use crate::store::{Hold, Store, Tag};

/// Builds the tasks of a [`TaskFile`]: checks each out, runs its `setup` in a sandbox, proves
/// that its test tells the solution from no fix, and freezes it with its twin.
///
/// ```no_run
/// use stillframe::{Build, Control, TaskFile};
///
/// # fn main() -> stillframe::Result<()> {
/// let built = Build::new().tag("suite/{task}").run(&TaskFile::read("tasks.yaml")?, &Control::new())?;
/// for outcome in built {
///     println!("{} requires {} tests", outcome.task, outcome.result?.required.len());
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Build {
    tasks: Vec<String>,
    tags: Vec<String>,
    jobs: NonZeroUsize,
    rebuild: bool,
    /// The sandbox of the setup steps.
    sandbox: SandboxOptions,
    secrets: Vec<OsString>,
    limits: Limits,
    signing: Signing,
    store: Option<Store>,
    listener: Listener,
}

struct Listener(Box<Listen>);

type Listen = dyn Fn(&str, &str) + Send + Sync;

impl Listener {
    fn tell(&self, task: &str, what: &str) {
        (self.0)(task, what);
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Listener")
    }
}

/// How the build of one task ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuildOutcome {
    /// The task's id.
    pub task: String,
    /// Its snapshots, or why it has none.
    pub result: Result<BuiltTask>,
}

/// A task that is published. While this value or a clone of it lives, no [`Store::gc`] removes it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BuiltTask {
    /// What an attempt starts from.
    #[serde(flatten)]
    pub summary: Summary,
    /// Its twin, which has the hidden files and the proof.
    pub hidden: Summary,
    /// Its system and its home, as far as it has them.
    pub needs: Vec<Id>,
    /// Where its commands see the workspace.
    #[serde(serialize_with = "json::path")]
    pub workdir: PathBuf,
    /// The tags that this build gave it.
    pub tags: Vec<Tag>,
    /// Whether the store had this task already.
    pub reused: bool,
    /// How many setup steps and tests ran for it. A shared step counts for the task that ran it.
    pub commands_run: u32,
    /// Whether a solution has passed its test.
    pub proven: bool,
    /// The ids of the tests that a fix must pass.
    pub required: Vec<String>,
    /// The ids of those whose two runs disagreed, and which therefore do not count.
    pub flaky: Vec<String>,
    /// What a person should know.
    pub warnings: Vec<String>,
    #[serde(skip)]
    _holds: [Hold; 2],
}

impl Default for Build {
    fn default() -> Self {
        Self::new()
    }
}

impl Build {
    /// Builds every task, one at a time, into the user's own store and with the user's own key.
    pub fn new() -> Self {
        Self {
            tasks: Vec::new(),
            tags: Vec::new(),
            jobs: NonZeroUsize::MIN,
            rebuild: false,
            sandbox: SandboxOptions { network: Some(Network::Shared), ..SandboxOptions::bare() },
            secrets: Vec::new(),
            limits: Limits::default(),
            signing: Signing::default(),
            store: None,
            listener: Listener(Box::new(|_, _| {})),
        }
    }

    /// Builds only the tasks that are named this way.
    pub fn task(mut self, id: impl Into<String>) -> Self {
        self.tasks.push(id.into());
        self
    }

    /// Adds a tag for each task and its twin, in which `{task}` stands for the task's id.
    pub fn tag(mut self, name: impl Into<String>) -> Self {
        self.tags.push(name.into());
        self
    }

    /// Builds this many tasks at once.
    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Self { jobs, ..self }
    }

    /// Runs every step and every proof again, whatever earlier builds have left.
    pub fn rebuild(self, rebuild: bool) -> Self {
        Self { rebuild, ..self }
    }

    /// Sets a variable for `setup` alone. It is not recorded, and is in no step's key.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.sandbox.variables.insert(name.into(), value.into());
        self
    }

    /// As [`Self::env`], for this process's variables that have this name or match it as a glob.
    pub fn pass_env(mut self, pattern: impl Into<OsString>) -> Self {
        self.sandbox.passed_variables.push(pattern.into());
        self
    }

    /// Passes on this variable to `setup`, and refuses a result that holds its value.
    pub fn secret(mut self, name: impl Into<OsString>) -> Self {
        self.secrets.push(name.into());
        self
    }

    /// Shows this file or directory to `setup` alone, read-only.
    pub fn allow_read(mut self, path: impl Into<PathBuf>) -> Self {
        self.sandbox.allowed.push((path.into(), Access::ReadOnly));
        self
    }

    /// Sets the most that each snapshot may hold.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets the key to sign with, or none.
    pub fn signing(self, signing: Signing) -> Self {
        Self { signing, ..self }
    }

    /// Sets the store. Unset, that is the user's own.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Calls `listener` with a task's id and a line for a person, each time that the task moves on.
    pub fn on_progress(self, listener: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
        Self { listener: Listener(Box::new(listener)), ..self }
    }

    /// Gives the outcomes in the file's order. One task's failure does not stop the others.
    pub fn run(&self, file: &TaskFile, control: &Control) -> Result<Vec<BuildOutcome>> {
        self.tasks.iter().try_for_each(|id| file.task(id).map(drop))?;
        let is_chosen =
            |id: &str| self.tasks.is_empty() || self.tasks.iter().any(|chosen| chosen == id);
        let tasks: Vec<_> = file.tasks().iter().filter(|task| is_chosen(task.id())).collect();
        let tags = tags_of(&self.tags, &tasks)?;
        let store = self.store.clone().map_or_else(Store::from_env, Ok)?;
        let key = self.signing.load()?;
        let steps = store.steps(control)?;
        Shared::new(self, file, &store, &steps, key, control)?.build_all(&tasks, &tags)
    }
}
