//! Captures the tasks of a file: for each a snapshot, and another of its hidden files.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::path::PathBuf;

use serde::Serialize;

use super::{Capture, Captured, SharedHidden, leaks};
use crate::base::{Code, Control, Error, RelPath, Result};
use crate::checkout::ignored_ref_warning;
use crate::formats::task::{Task, TaskFile};
use crate::fs::paths;
use crate::git::{DOT_GIT, family};
use crate::live::{Hidden, Revision, Source, Stillness};
use crate::model::{Entry, Manifest, Role};
use crate::select::Selection;
use crate::store::{Destination, Store, Tag};

/// Captures the tasks of a [`TaskFile`].
///
/// ```no_run
/// use stillframe::{Capture, CaptureTasks, Control, Source, TaskFile};
///
/// # fn main() -> stillframe::Result<()> {
/// let tasks = CaptureTasks::new(Capture::new(Source::new(".")));
/// for outcome in tasks.run(&TaskFile::read("tasks.yaml")?, &Control::new())?.tasks {
///     println!("{} is {}", outcome.task, outcome.result?.captured.summary.id);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct CaptureTasks {
    options: Capture,
    root: Option<PathBuf>,
    hidden_store: Option<Store>,
}

/// The snapshots of one task.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CapturedTask {
    /// What a run of the task starts from.
    #[serde(flatten)]
    pub captured: Captured,
    /// The task's hidden files, if it has any. A tagged task without any gets an empty snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hidden: Option<Captured>,
}

/// How the capture of one task ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskOutcome {
    /// The task's id.
    pub task: String,
    /// Its snapshots, or why it has none.
    pub result: Result<CapturedTask>,
}

/// How the capture of every task in a file ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CapturedTasks {
    /// In the file's order.
    pub tasks: Vec<TaskOutcome>,
    /// The warnings of the file and of all its snapshots, each once.
    pub warnings: Vec<String>,
}

/// What a snapshot is for.
#[derive(Clone, Debug)]
pub(super) enum Purpose {
    Workspace,
    /// Hidden files, to be delivered into a workspace that has these mounts, in order.
    Hidden {
        mounts: Vec<RelPath>,
    },
    /// Files from which a build puts other snapshots together.
    Build,
}

impl CaptureTasks {
    /// Captures each task as `options` says. The task's root and paths take the
    /// place of its source's, whose selection, stillness, limits and scratch paths stay.
    pub fn new(options: Capture) -> Self {
        Self { options, root: None, hidden_store: None }
    }

    /// Reads `root` in place of each task's `repo`.
    pub fn root(self, root: impl Into<PathBuf>) -> Self {
        Self { root: Some(root.into()), ..self }
    }

    /// Sets where hidden files go. Unset, that is the destination if it is a
    /// store, and otherwise the user's own store.
    pub fn hidden_store(self, store: Store) -> Self {
        Self { hidden_store: Some(store), ..self }
    }

    /// Captures the task that has this id.
    pub fn run_one(&self, file: &TaskFile, id: &str, control: &Control) -> Result<CapturedTask> {
        let task = file.task(id)?;
        let tags = self.options.tags_of(std::slice::from_ref(task))?.concat();
        let control = &self.options.control(control);
        let mut done = Batch::new(self, file, control)?.capture_and_tag(task, tags)?;
        done.captured.warnings.extend_from_slice(file.warnings());
        Ok(done)
    }

    /// Captures every task. One task's failure does not stop the others, and tasks
    /// that ask for the same share one capture.
    pub fn run(&self, file: &TaskFile, control: &Control) -> Result<CapturedTasks> {
        if matches!(self.options.destination, Some(Destination::Path(_))) {
            return Err(Error::new(Code::Usage, "a path can take the snapshot of only one task"));
        }
        let tags = self.options.tags_of(file.tasks())?;
        let control = &self.options.control(control);
        let mut batch = Batch::new(self, file, control)?;
        let mut tasks = Vec::new();
        for (task, tags) in file.tasks().iter().zip(tags) {
            control.check()?;
            match batch.capture_and_tag(task, tags) {
                Err(error) if error.code() == Code::Interrupted => return Err(error),
                result => tasks.push(TaskOutcome { task: task.id().to_owned(), result }),
            }
        }
        let done = tasks.iter().filter_map(|outcome| outcome.result.as_ref().ok());
        let all = file.warnings().iter().chain(done.flat_map(CapturedTask::warnings));
        let mut seen = HashSet::new();
        let warnings =
            all.filter(|warning| seen.insert(leaks::subject(warning))).cloned().collect();
        Ok(CapturedTasks { tasks, warnings })
    }
}

impl CapturedTask {
    /// The warnings of both snapshots.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.captured.warnings.iter().chain(self.hidden.iter().flat_map(|hidden| &hidden.warnings))
    }
}

/// The captures made so far, by what was asked of each.
struct Batch<'a> {
    job: &'a CaptureTasks,
    control: &'a Control,
    hidden_sources: Hidden,
    shared: SharedHidden,
    expanded: HashMap<Source, Result<Source>>,
    hidden: HashMap<(Source, Vec<RelPath>), Result<Captured>>,
    workspaces: HashMap<Source, Result<Captured>>,
}

impl<'a> Batch<'a> {
    fn new(job: &'a CaptureTasks, file: &TaskFile, control: &'a Control) -> Result<Self> {
        let hidden_sources = file.hidden(job.root.as_deref()).looked_up(control)?;
        Ok(Self {
            job,
            control,
            shared: SharedHidden::of(&hidden_sources, control)?,
            hidden_sources,
            expanded: HashMap::new(),
            hidden: HashMap::new(),
            workspaces: HashMap::new(),
        })
    }

    fn capture_and_tag(&mut self, task: &Task, tags: Vec<Tag>) -> Result<CapturedTask> {
        let mut done = self.capture(task)?;
        let job = self.job;
        let control = self.control;
        job.options.set_tags(tags, &mut done.captured, done.hidden.as_mut(), control).map(|()| done)
    }

    /// The hidden files come first, so that a task that fails leaves no workspace snapshot.
    fn capture(&mut self, task: &Task) -> Result<CapturedTask> {
        task.refuse_recipe()?;
        let options = &self.job.options;
        let root = self.job.root.as_deref();
        let mut source =
            task.source_hiding(root, self.hidden_sources.clone()).with_options_of(&options.source);
        source.add_scratch_of(&options.source);
        // Without a checkout, tasks that differ only in their `ref` share a capture.
        let is_checkout = source.checkout || options.asks_for_checkout();
        let unused_ref =
            if is_checkout { Revision::Unset } else { mem::take(&mut source.revision) };
        // Every tag has a twin, so that a harness can treat all tasks alike.
        let empty = || Source::new(&source.root).with_task_assets(Vec::new());
        let hidden = task.hidden_source(root)?.or_else(|| (!options.tags.is_empty()).then(empty));
        let hidden = hidden.map(|hidden| self.capture_hidden(hidden, &source)).transpose()?;
        let capture = |source: &Source| {
            let store = options.store.clone().or_else(|| self.job.hidden_store.clone());
            let hidden = Some(self.shared.clone());
            let job = Capture { source: source.clone(), store, hidden, ..options.clone() };
            Ok(job.run_untagged(self.control)?.captured)
        };
        let mut captured =
            self.workspaces.entry(source.clone()).or_insert_with_key(capture).clone()?;
        source.revision = unused_ref;
        let head = captured.summary.commit.as_deref();
        captured.warnings.extend(ignored_ref_warning(&source, head, self.control));
        Ok(CapturedTask { captured, hidden })
    }

    fn expanded(&mut self, source: &Source) -> Result<Source> {
        let expand = |source: &Source| source.expanded(self.control);
        self.expanded.entry(source.clone()).or_insert_with_key(expand).clone()
    }

    fn capture_hidden(&mut self, source: Source, workspace: &Source) -> Result<Captured> {
        let job = self.job;
        let control = self.control;
        let assets = self.expanded(workspace)?.all_assets()?.into_iter();
        let mounts = assets.filter(|asset| asset.role == Role::Mount).map(|asset| asset.target);
        let capture = |(source, mounts): &(Source, Vec<RelPath>)| {
            let store = match (&job.hidden_store, &job.options.destination) {
                (Some(store), _) | (_, Some(Destination::Store(store))) => store.clone(),
                _ => Store::from_env()?,
            };
            let job = job.options.of_hidden(source.clone(), mounts.clone(), store);
            Ok(job.run_untagged(control)?.captured)
        };
        self.hidden.entry((source, mounts.collect())).or_insert_with_key(capture).clone()
    }
}

impl Capture {
    /// The capture of a task's hidden files. Options that speak of the workspace's
    /// root or its commit do not carry over, since these files may lie elsewhere.
    pub(super) fn of_hidden(&self, source: Source, mounts: Vec<RelPath>, store: Store) -> Self {
        let Selection { skip_special, symlinks, one_file_system, .. } = self.source.selection;
        let source = source
            .with_options_of(&self.source)
            .selection(Selection {
                skip_special,
                symlinks,
                one_file_system,
                ..Selection::default()
            })
            .stillness(Stillness { clean: false, commit: None, ..self.source.stillness.clone() });
        Self {
            destination: Some(Destination::Store(store)),
            algorithm: self.algorithm,
            signing: self.signing.clone(),
            times: self.times,
            share: self.share,
            purpose: Purpose::Hidden { mounts },
            ..Self::new(source)
        }
    }
}

/// Refuses hidden files that a mount would cover, or that would take a mount's place.
pub(crate) fn refuse_inside_mounts(hidden: &Manifest, mounts: &[RelPath]) -> Result<()> {
    for mount in mounts {
        let mut on_the_way = mount.descent().filter_map(|path| hidden.entry(&path));
        let in_the_way = on_the_way.find(|entry| !entry.is_directory());
        if let Some(entry) = in_the_way.or(hidden.subtree(mount).last()) {
            let problem = format!("is hidden, and overlaps the mount {mount}");
            return Err(Error::about(Code::Usage, &entry.path, problem)
                .with_hint("give the hidden files a target outside the mounts"));
        }
    }
    Ok(())
}

/// Warns of what could show a run of this snapshot the hidden files, or where they are.
pub(super) fn exposure_warnings(manifest: &Manifest, source: &Source) -> Vec<String> {
    let task_file = target_of_task_file(manifest, source).map(|target| {
        format!(
            "the snapshot holds the task file, at {target}, so a run can read it; keep it elsewhere"
        )
    });
    let is_git = |entry: &&Entry| entry.path.name() == Some(DOT_GIT);
    let copied_git = (!source.hidden.is_empty()).then(|| manifest.content().find(is_git)).flatten();
    let history = copied_git.map(|Entry { path, .. }| {
        format!("{path} may hold hidden files; use --git in place of --include-git")
    });
    let root = paths::resolve(&source.root).ok().filter(|_| !source.hidden.is_empty());
    let is_in_live_root = |path: &RelPath| {
        let mut live = manifest.roots.iter().filter(|root| !root.role.is_from_commit());
        live.any(|root| *path != root.source && path.is_within(&root.source))
    };
    let worktrees =
        root.iter().flat_map(|root| family::linked_worktrees_below(root)).filter(is_in_live_root);
    let worktrees = worktrees.map(|path| {
        format!("{path} is a linked worktree, which may hold hidden files, so it was left out")
    });
    task_file.into_iter().chain(history).chain(worktrees).collect()
}

fn target_of_task_file(manifest: &Manifest, source: &Source) -> Option<RelPath> {
    let path = paths::place_in(source.task_file.as_ref()?, &source.root)?;
    let mut targets =
        manifest.roots.iter().filter_map(|root| path.rebased(&root.source, &root.target));
    targets.find(|target| manifest.entry(target).is_some())
}
