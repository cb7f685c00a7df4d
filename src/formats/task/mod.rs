//! Task files, as benchmark harnesses keep them: YAML or JSON, with anchors,
//! merge keys and many keys of their own.

mod document;
mod interpret;
mod recipe;
mod slips;

pub(crate) use self::recipe::{HiddenChange, Recipe, Solution, Step, TestRecipe};

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::interpret::{Interpreter, invalid};
use crate::base::{Code, Error, Result, text};
use crate::fs::paths;
use crate::git::GitDir;
use crate::live::{Asset, Hidden, Revision, Source};
use crate::model::Workdir;
use crate::select::{HiddenSource, Selection, exclude_pattern};

const MAX_TASK_FILE_BYTES: u64 = 16 << 20;

/// The tasks of one file.
#[derive(Clone, Debug)]
pub struct TaskFile {
    shared: Arc<Shared>,
    tasks: Vec<Task>,
    warnings: Vec<String>,
}

/// One task of a file.
#[derive(Clone, Debug)]
pub struct Task {
    id: String,
    repo: Option<PathBuf>,
    revision: Revision,
    checkout: bool,
    workdir: Option<Workdir>,
    git_dir: Option<GitDir>,
    exclude: Vec<String>,
    roots: Vec<TaskRoot>,
    hidden: Vec<TaskRoot>,
    pub(crate) recipe: Recipe,
    shared: Arc<Shared>,
}

/// What each task must know of its whole file.
#[derive(Debug, Default)]
struct Shared {
    path: PathBuf,
    /// The hidden files of every task, each with that task's `repo`.
    hidden: Vec<(TaskRoot, Option<PathBuf>)>,
}

#[derive(Clone, Debug)]
struct TaskRoot {
    /// The directory to read in place of the task's root.
    from: Option<PathBuf>,
    asset: Asset,
}

impl TaskFile {
    /// Reads the file at `path`, or stdin for `-`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(&paths::read_input(path, MAX_TASK_FILE_BYTES, Code::InvalidTask)?, path)
    }

    /// Errors name `path`, and each `repo` is relative to its directory.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        if bytes.len() as u64 > MAX_TASK_FILE_BYTES {
            return Err(invalid(path, None, format!("it is over {MAX_TASK_FILE_BYTES} bytes")));
        }
        let text = text::decode(bytes).map_err(|problem| invalid(path, None, problem))?;
        let top =
            document::parse(&text).map_err(|error| invalid(path, error.line, error.problem))?;
        let mut interpreter = Interpreter { file: path, warnings: Vec::new() };
        let mut tasks = interpreter.tasks(&top)?;
        let hidden = tasks
            .iter()
            .flat_map(|task| task.hidden.iter().map(|hidden| (hidden.clone(), task.repo.clone())));
        let shared = Arc::new(Shared { path: path.to_owned(), hidden: hidden.collect() });
        tasks.iter_mut().for_each(|task| task.shared = Arc::clone(&shared));
        Ok(Self { shared, tasks, warnings: interpreter.warnings })
    }

    /// Every task, in the file's order.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// The task with this id.
    pub fn task(&self, id: &str) -> Result<&Task> {
        self.tasks.iter().find(|task| task.id == id).ok_or_else(|| {
            let ids: Vec<_> =
                self.tasks.iter().take(text::SCREENFUL).map(|task| text::quote(&task.id)).collect();
            let hint = match self.tasks.len() {
                0 => "add one: it has no tasks at all".to_owned(),
                1 => format!("name its only task, {}, or leave out --task", ids[0]),
                count if count == ids.len() => format!("name one of {}", ids.join(", ")),
                count => format!("name one of its {count} tasks, such as {}", ids.join(", ")),
            };
            let problem = format!("has no task {}", text::quote(id));
            Error::about(Code::NotFound, &self.shared.path, problem).with_hint(hint)
        })
    }

    /// The keys that were ignored, but look like slips for ours.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The hidden sources of every task, if `root` stands in for each `repo`.
    pub(crate) fn hidden(&self, root: Option<&Path>) -> Hidden {
        self.shared.hidden(root)
    }
}

impl Shared {
    fn hidden(&self, root: Option<&Path>) -> Hidden {
        let source = |(hidden, repo): &(TaskRoot, Option<PathBuf>)| HiddenSource {
            directory: hidden.directory(root_of(root, repo)).to_owned(),
            source: hidden.asset.source.clone(),
            excludes: hidden.asset.excludes.clone(),
        };
        Hidden::new(self.hidden.iter().map(source).collect())
    }
}

impl TaskRoot {
    fn directory<'a>(&'a self, root: &'a Path) -> &'a Path {
        self.from.as_deref().unwrap_or(root)
    }
}

fn root_of<'a>(given: Option<&'a Path>, repo: &'a Option<PathBuf>) -> &'a Path {
    given.or(repo.as_deref()).unwrap_or(Path::new("."))
}

impl Task {
    /// The id as it was spelled. A file's only task may have none, which reads as empty.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The task's assets in `root`; or else in its `repo`, or the current directory.
    /// The hidden files of every task in the file are left out. Tasks that ask
    /// for the same give equal sources.
    pub fn source(&self, root: Option<&Path>) -> Source {
        self.source_hiding(root, self.shared.hidden(root))
    }

    /// As [`Self::source`], given what [`TaskFile::hidden`] gives.
    pub(crate) fn source_hiding(&self, root: Option<&Path>, hidden: Hidden) -> Source {
        let own =
            self.roots.iter().filter(|root| root.from.is_none()).map(|root| root.asset.clone());
        let mut source = Source::new(root_of(root, &self.repo)).with_task_assets(own.collect());
        let with_directory = |root: &TaskRoot| Some((root.from.clone()?, root.asset.clone()));
        source.elsewhere = self.roots.iter().filter_map(with_directory).collect();
        source.checkout = self.checkout;
        source.git_dir = self.git_dir;
        // A file that hides tests says where they are, and a harness may keep answers in it.
        let itself =
            if hidden.is_empty() { None } else { paths::place_in(&self.shared.path, &source.root) };
        let patterns = itself.iter().map(exclude_pattern).chain(self.exclude.iter().cloned());
        source.task_exclude = patterns.map(Into::into).collect();
        source = source.selection(Selection::default());
        source.revision = self.revision.clone();
        source.workdir = self.workdir.clone();
        source.task_file = Some(self.shared.path.clone()).filter(|path| path != Path::new("-"));
        source.hidden = hidden;
        source
    }

    /// Refuses a task whose snapshot would be wrong without the keys that only `build` acts on.
    pub(crate) fn refuse_recipe(&self) -> Result<()> {
        let Some((key, line)) = self.recipe.first_key else { return Ok(()) };
        Err(invalid(
            &self.shared.path,
            Some(line),
            format!("{key}: only `build` acts on this, and a capture runs no command"),
        )
        .with_hint("freeze this task with `stillframe build`"))
    }

    /// The task's own hidden files, if it has any.
    pub(crate) fn hidden_source(&self, root: Option<&Path>) -> Result<Option<Source>> {
        let root = root_of(root, &self.repo);
        Source::spanning(self.hidden.iter().map(|hidden| (hidden.directory(root), &hidden.asset)))
    }
}
