//! Tells whether an attempt resolves a built task.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::diff::{Diff, Side};
use crate::base::{Code, Context, Control, Error, Result, json, pool, text};
use crate::formats::junit::TestOutcome;
use crate::fs::{Existing, Output, output_mode, paths};
use crate::grading::{
    GradedTest, MAX_PATCH_BYTES, Patch, PatchFilter, Reason, Rejected, Trial, Verdict,
};
use crate::model::{Algorithm, Grading, Id, Limits};
use crate::sandbox::{Bubblewrap, Log, Machine, SandboxOptions};
use crate::select::Selection;
use crate::snapshot::{OpenSnapshot, Snapshot, Template, Trust, Trusted};
use crate::store::Store;
use crate::workspace;

/// Grades an attempt at a task that [`Build`](crate::Build) made.
///
/// Only the attempt's patch counts. It is applied in a private workspace, which then gets the
/// hidden files and runs the task's test. Whatever an attempt can cause is a verdict, so an
/// error means that it was not graded.
///
/// ```no_run
/// use stillframe::{Attempt, Control, Grade, Store};
///
/// # fn main() -> stillframe::Result<()> {
/// let task = Store::from_env()?.open_tag(&"suite/t1".parse()?)?;
/// let graded = Grade::new().run(&task, &Attempt::Workspace("work".into()), &Control::new())?;
/// println!("resolved: {}", graded.resolved);
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Default)]
pub struct Grade {
    trust: Trust,
    store: Option<Store>,
    hidden: Option<Snapshot>,
    save_patch: Option<PathBuf>,
    log: Option<PathBuf>,
}

/// What is graded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Attempt {
    /// The changes in this directory, which is only read.
    Workspace(PathBuf),
    /// The changes in the checkpoint that has this folder.
    Checkpoint(PathBuf),
    /// The patch in this file, or on stdin for `-`.
    PatchFile(PathBuf),
    /// This patch, which may be empty.
    Patch(Vec<u8>),
}

/// A verdict.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[must_use = "the task may not be resolved"]
pub struct Graded {
    /// Whether the patch resolves the task.
    pub resolved: bool,
    /// Why it does not.
    pub reason: Option<Reason>,
    /// What is wrong with the patch or the report, for a person.
    pub detail: Option<String>,
    /// The test command's exit status, unless it timed out or was not run.
    pub status: Option<u8>,
    /// Each required test. There are none for a bad patch, or in a task without a report.
    pub tests: Vec<GradedTest>,
    /// The ids of those that did not pass.
    pub failed: Vec<String>,
    /// The paths whose changes were dropped, in order.
    #[serde(serialize_with = "json::paths")]
    pub ignored: Vec<PathBuf>,
    /// The hash of the whole patch in hex, unless it was past a limit.
    pub patch_sha256: Option<String>,
    /// The task.
    pub id: Id,
    /// Its twin.
    pub hidden_id: Id,
    /// What a person should know.
    pub warnings: Vec<String>,
}

impl Grade {
    /// Trusts the user's own list of signers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whose snapshots are accepted. An [`id`](Trust::id) pins the twin, which names its
    /// task by id. If it pins the task, the twin must have a signer that is trusted.
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// Sets the store that takes the private workspace. Unset, that is the user's own.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Sets the twin. Unset, it is that of the tag by which the task was opened.
    pub fn hidden(self, twin: Snapshot) -> Self {
        Self { hidden: Some(twin), ..self }
    }

    /// Writes the whole patch to this file, before anything is dropped from it.
    pub fn save_patch(self, path: impl Into<PathBuf>) -> Self {
        Self { save_patch: Some(path.into()), ..self }
    }

    /// Writes the test command's output to this file. It may quote the hidden tests.
    pub fn log(self, path: impl Into<PathBuf>) -> Self {
        Self { log: Some(path.into()), ..self }
    }

    /// A task that is not resolved is no error: see [`Graded::resolved`].
    pub fn run(&self, task: &Snapshot, attempt: &Attempt, control: &Control) -> Result<Graded> {
        let bubblewrap = &Bubblewrap::find()?;
        let store = &self.store.clone().map_or_else(Store::from_env, Ok)?;
        if task.claimed_base().is_some() {
            return self.run_for_task_of(task, attempt, store, control);
        }
        let (pair, machine) = pool::join(
            control.threads(),
            usize::MAX,
            || self.authenticate(task, store, control),
            || Machine::inspect(&SandboxOptions::bare(), control),
        );
        let (Trusted { manifest, summary }, twin) = pair?;
        let task = Template { snapshot: task, manifest: &manifest, id: summary.id };
        let grading = grading_of(&twin, task)?;
        let mut graded = Graded::new(task.id, twin.id);
        let patch = match read_patch(attempt, task, store, &mut graded, control)? {
            Ok(bytes) => self.note_patch(bytes, &mut graded, control)?,
            Err(rejected) => return Ok(graded.rejected(rejected)),
        };
        let filter =
            &PatchFilter::new(&manifest, &twin.manifest, &grading.protect, &grading.generated)?;
        let trial = Trial {
            task,
            twin: twin.template(),
            test: &grading.test,
            filter,
            store,
            bubblewrap,
            machine: &machine,
            control,
        };
        let create = |path: &PathBuf| {
            Ok(Log::new(
                File::create(path).map_err(|cause| Error::input("create", path, cause))?,
                path.clone(),
            ))
        };
        let mut log = self.log.as_ref().map_or(Result::Ok(Log::default()), create)?;

        let tried = trial.run(&patch, &mut log)?;
        graded.ignored.extend(tried.ignored.iter().map(|path| path.as_ref().to_owned()));
        graded.ignored.sort();
        let run = match tried.run {
            Ok(run) => run,
            Err(rejected) => return Ok(graded.rejected(rejected)),
        };
        let verdict = Verdict::of(&run, grading);
        if verdict.is_worse_than_empty(grading) {
            refuse_changed_environment(&trial, grading, &mut log)?;
        }
        let failed = verdict.tests.iter().filter(|test| test.outcome != TestOutcome::Passed);
        Ok(Graded {
            resolved: verdict.reason.is_none(),
            reason: verdict.reason,
            detail: run.why_no_report,
            status: run.ending.status,
            failed: failed.map(|test| test.id.clone()).collect(),
            tests: verdict.tests,
            ..graded
        })
    }

    /// A checkpoint stands for its task here, as it does for `exec`.
    fn run_for_task_of(
        &self,
        checkpoint: &Snapshot,
        attempt: &Attempt,
        store: &Store,
        control: &Control,
    ) -> Result<Graded> {
        let Trusted { manifest, .. } = checkpoint.authenticate(&self.trust, control)?;
        let task = store.open_task_of(checkpoint, &manifest, control)?;
        let recorded = manifest.checkpoint.and_then(|state| state.twin);
        let hidden = match &self.hidden {
            Some(twin) => Some(twin.reopen()?),
            None => recorded
                .map(|id| store.open_needed(checkpoint, id, control))
                .transpose()?
                .map(|twin| twin.snapshot),
        };
        let trust = Trust { id: recorded.filter(|_| self.hidden.is_none()), ..self.trust.clone() };
        let job = Self {
            trust,
            store: Some(store.clone()),
            hidden,
            save_patch: self.save_patch.clone(),
            log: self.log.clone(),
        };
        job.run(&task.snapshot, attempt, control)
    }

    fn authenticate(
        &self,
        task: &Snapshot,
        store: &Store,
        control: &Control,
    ) -> Result<(Trusted, OpenSnapshot)> {
        let twin = self.open_twin(task, store)?;
        let twin_id = twin.manifest()?.id();
        let by_signer = Trust { id: None, ..self.trust.clone() };
        let pins_twin = self.trust.id == Some(twin_id);
        let twin =
            OpenSnapshot::new(twin, if pins_twin { &self.trust } else { &by_signer }, control)?;
        let named = twin.manifest.grading.as_ref().filter(|_| pins_twin);
        let trust =
            named.map_or_else(|| self.trust.clone(), |grading| Trust::default().id(grading.task));
        Ok((task.authenticate(&trust, control)?, twin))
    }

    fn open_twin(&self, task: &Snapshot, store: &Store) -> Result<Snapshot> {
        let tagged = task
            .named_by
            .as_ref()
            .filter(|named_by| !named_by.is_hidden)
            .and_then(|named_by| named_by.hidden);
        match (&self.hidden, tagged) {
            (Some(twin), _) => twin.reopen(),
            (None, Some(id)) => Store::of_snapshot(task).as_ref().unwrap_or(store).open_id(id),
            (None, None) => Err(Error::about(
                Code::Usage,
                task.path(),
                "was not named by a tag that has a twin",
            )
            .with_hint("name the task by the tag that `build` gave it, or its twin with --hidden")),
        }
    }

    fn note_patch(&self, bytes: Vec<u8>, graded: &mut Graded, control: &Control) -> Result<Patch> {
        graded.patch_sha256 = Some(Algorithm::Sha256.hash(&bytes).to_hex());
        if let Some(path) = &self.save_patch {
            Output::File(path.clone()).write_with_mode(
                Existing::Replace,
                output_mode(false),
                control,
                |out| out.write_all(&bytes).cannot("write", path),
            )?;
        }
        Ok(Patch::new(bytes))
    }
}

impl Graded {
    fn new(id: Id, hidden_id: Id) -> Self {
        Self {
            resolved: false,
            reason: None,
            detail: None,
            status: None,
            tests: Vec::new(),
            failed: Vec::new(),
            ignored: Vec::new(),
            patch_sha256: None,
            id,
            hidden_id,
            warnings: Vec::new(),
        }
    }

    fn rejected(self, Rejected(detail): Rejected) -> Self {
        Self { reason: Some(Reason::BadPatch), detail: Some(detail), ..self }
    }
}

fn grading_of<'a>(twin: &'a OpenSnapshot, task: Template) -> Result<&'a Grading> {
    let path = twin.snapshot.path();
    match &twin.manifest.grading {
        Some(grading) if grading.task == task.id => Ok(grading),
        Some(grading) => {
            let problem = format!("is the twin of {}, and not of {}", grading.task, task.id);
            Err(Error::about(Code::WrongSnapshot, path, problem)
                .with_hint("name the twin that was built with this task"))
        }
        None => Err(Error::about(Code::Usage, path, "is not the twin of a task that has a test")
            .with_hint("give the task a `test`, and freeze it with `stillframe build`")),
    }
}

/// Runs the empty patch as a control.
fn refuse_changed_environment(trial: &Trial, grading: &Grading, log: &mut Log) -> Result<()> {
    log.heading("the empty patch, as a control")?;
    let run = trial.run(&Patch::default(), log)?.run;
    let Some(change) = run.ok().and_then(|run| Verdict::of(&run, grading).unlike_empty(grading))
    else {
        return Ok(());
    };
    Err(Error::new(
        Code::EnvironmentChanged,
        format!("the attempt was not graded: with no patch at all, the test {change}"),
    )
    .with_hint(
        "see its output with --log; mend this machine, or build the task here with --rebuild",
    ))
}

fn read_patch(
    attempt: &Attempt,
    task: Template,
    store: &Store,
    graded: &mut Graded,
    control: &Control,
) -> Result<Result<Vec<u8>, Rejected>> {
    let read = match attempt {
        Attempt::Patch(bytes) => {
            let mut patch = BoundedPatch::default();
            patch.write_all(bytes).map(|()| patch.0).map_err(|_| too_large())
        }
        Attempt::PatchFile(path) => Patch::read_file(path),
        Attempt::Workspace(path) | Attempt::Checkpoint(path) => {
            let is_checkpoint = matches!(attempt, Attempt::Checkpoint(_));
            patch_of(&side_of(path, is_checkpoint, task, store)?, task, store, graded, control)
        }
    };
    match read {
        Err(error)
            if matches!(error.code(), Code::ByteLimit | Code::EntryLimit | Code::PathLimit) =>
        {
            Ok(Err(Rejected(error.to_string())))
        }
        read => read.map(Ok),
    }
}

fn side_of(path: &Path, is_checkpoint: bool, task: Template, store: &Store) -> Result<Side> {
    paths::open_dir(path)?;
    let refuse_other = |held: Option<Id>| match held.filter(|held| *held != task.id) {
        None => Ok(()),
        Some(held) => Err(Error::about(
            Code::WrongSnapshot,
            path,
            format!("holds an attempt on another snapshot, {held}"),
        )
        .with_hint("name the task that the attempt began from")),
    };
    // The record comes first, since an attempt can make its workspace look like a snapshot.
    let record = workspace::record_at(path, store)?;
    if !is_checkpoint && (record.is_some() || !Snapshot::is_at(path)?) {
        return refuse_other(record.and_then(|record| record.snapshot))
            .map(|()| Side::from_directory(path));
    }
    // Like a patch, it needs no signature.
    let snapshot = Snapshot::open(path)?;
    let manifest = snapshot.manifest()?;
    refuse_other(manifest.base())?;
    if manifest.checkpoint.is_none() || manifest.algorithm() != task.manifest.algorithm() {
        return Err(Error::about(Code::Usage, path, "is a snapshot, but not a checkpoint")
            .with_hint("name a workspace, or what `stillframe checkpoint` saved of one"));
    }
    let task = OpenSnapshot {
        snapshot: task.snapshot.reopen()?,
        manifest: task.manifest.clone(),
        id: task.id,
    };
    Side::from_checkpoint(OpenSnapshot { id: manifest.id(), snapshot, manifest }, task)
}

fn patch_of(
    attempt: &Side,
    task: Template,
    store: &Store,
    graded: &mut Graded,
    control: &Control,
) -> Result<Vec<u8>> {
    let diff = Diff::new()
        .selection(Selection::default().gitignore(true))
        .limits(Limits::default())
        .store(store.clone());
    let before = Side::from_template(task)?;
    let mut patch = BoundedPatch::default();
    let patched = diff.patch(&before, attempt, Output::Stream(&mut patch), control);
    if patch.0.len() as u64 > MAX_PATCH_BYTES {
        return Err(too_large());
    }
    let compared = patched?.compared;
    graded.ignored = compared.mounts_changed;
    graded.warnings = compared.warnings;
    Ok(patch.0)
}

fn too_large() -> Error {
    Error::new(Code::ByteLimit, format!("the patch is over {}", text::bytes(MAX_PATCH_BYTES)))
}

/// Fails once it holds more than a patch may.
#[derive(Default)]
struct BoundedPatch(Vec<u8>);

impl Write for BoundedPatch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(bytes.iter().take(MAX_PATCH_BYTES as usize + 1 - self.0.len()));
        if self.0.len() as u64 > MAX_PATCH_BYTES {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
