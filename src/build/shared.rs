//! What all the tasks of one build share, and the threads that build them.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::once::Once;
use super::secrets::Secrets;
use super::setup::State;
use super::task::TaskBuild;
use super::{Build, BuildOutcome, BuiltTask};
use crate::base::{Control, Error, Result, text};
use crate::formats::task::{Task, TaskFile};
use crate::jobs::capture::BuildCaptures;
use crate::model::{Hash, Id};
use crate::sandbox::{Bubblewrap, Machine, SandboxOptions};
use crate::snapshot::Key;
use crate::store::{Hold, StepStore, Store, Tag};

pub(super) struct Shared<'a> {
    pub(super) options: &'a Build,
    pub(super) store: &'a Store,
    pub(super) steps: &'a StepStore,
    pub(super) captures: BuildCaptures<'a>,
    pub(super) key: Option<Key>,
    pub(super) secrets: Secrets,
    pub(super) setup_options: SandboxOptions,
    pub(super) machine: Machine,
    bubblewrap: Result<Bubblewrap>,
    /// The result of each step, by its key.
    pub(super) states: Once<Hash, State>,
    pub(super) systems: Once<PathBuf, State>,
    /// Whether each result of an earlier build is intact.
    pub(super) checked: Once<Id, bool>,
    /// The homes and systems that are in the store.
    pub(super) published: Once<Id, Hold>,
    pub(super) control: &'a Control,
}

impl<'a> Shared<'a> {
    pub(super) fn new(
        options: &'a Build,
        file: &TaskFile,
        store: &'a Store,
        steps: &'a StepStore,
        key: Option<Key>,
        control: &'a Control,
    ) -> Result<Self> {
        let secrets = Secrets::from_env(&options.secrets)?;
        let mut setup_options = options.sandbox.clone();
        setup_options.variables.extend(secrets.variables.iter().cloned());
        Ok(Self {
            options,
            store,
            steps,
            captures: BuildCaptures::new(file, &steps.store, options.limits, control)?,
            key,
            secrets,
            setup_options,
            machine: Machine::inspect(&SandboxOptions::bare(), control),
            bubblewrap: Bubblewrap::find(),
            states: Once::default(),
            systems: Once::default(),
            checked: Once::default(),
            published: Once::default(),
            control,
        })
    }

    /// A task that runs no command needs none.
    pub(super) fn bubblewrap(&self) -> Result<&Bubblewrap> {
        self.bubblewrap.as_ref().map_err(Error::clone)
    }

    pub(super) fn build_all(
        &self,
        tasks: &[&Task],
        tags: &[Vec<Tag>],
    ) -> Result<Vec<BuildOutcome>> {
        let results: Vec<_> = tasks.iter().map(|_| OnceLock::new()).collect();
        let next = AtomicUsize::new(0);
        let done = AtomicUsize::new(0);
        let work = || {
            while self.control.check().is_ok() {
                let index = next.fetch_add(1, Relaxed);
                let Some(task) = tasks.get(index) else { break };
                let result =
                    results[index].get_or_init(|| TaskBuild::run(self, task, &tags[index]));
                let line = format!(
                    "{} ({} of {})",
                    ending(result),
                    done.fetch_add(1, Relaxed) + 1,
                    tasks.len()
                );
                self.options.listener.tell(task.id(), &line);
            }
        };
        thread::scope(|scope| {
            // Without another thread, this one does all the work.
            for _ in 1..self.options.jobs.get().min(tasks.len()) {
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        self.control.check()?;
        let outcome = |(task, result): (&&Task, OnceLock<_>)| {
            Some(BuildOutcome { task: task.id().to_owned(), result: result.into_inner()? })
        };
        Ok(tasks.iter().zip(results).filter_map(outcome).collect())
    }
}

fn ending(result: &Result<BuiltTask>) -> String {
    let Ok(built) = result else { return "failed".to_owned() };
    let required = text::counted(built.required.len() as u64, "required test", "required tests");
    let mut parts = vec![if built.proven { "proven" } else { "built, but not proven" }.to_owned()];
    parts.extend((!built.required.is_empty()).then_some(required));
    parts.extend((!built.flaky.is_empty()).then(|| format!("{} flaky", built.flaky.len())));
    parts.join(", ")
}
