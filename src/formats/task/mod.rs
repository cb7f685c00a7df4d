//! Task files, as benchmark harnesses keep them: YAML or JSON, with anchors,
//! merge keys and many keys of their own.

mod document;
mod interpret;

use std::path::{Path, PathBuf};

use self::interpret::{Interpreter, invalid};
use crate::base::{Code, Error, Result, text};
use crate::fs::paths;
use crate::live::{Asset, Source};
use crate::model::Workdir;

const MAX_TASK_FILE_BYTES: u64 = 16 << 20;

/// The tasks of one file.
#[derive(Clone, Debug)]
pub struct TaskFile {
    path: PathBuf,
    tasks: Vec<Task>,
    warnings: Vec<String>,
}

/// One task's assets.
#[derive(Clone, Debug)]
pub struct Task {
    id: String,
    repo: Option<PathBuf>,
    /// The error is for a `ref` that is not a string.
    revision: Option<Result<String>>,
    checkout: Option<bool>,
    workdir: Option<Workdir>,
    assets: Vec<Asset>,
}

impl TaskFile {
    /// Reads the file at `path`, or stdin for `-`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(&paths::read_input(path, MAX_TASK_FILE_BYTES, Code::InvalidTask)?, path)
    }

    /// Errors name `path`, and each `repo` is relative to its directory.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        let text = text::decode(bytes).map_err(|problem| invalid(path, None, problem))?;
        let top = document::parse(&text).map_err(|(line, problem)| invalid(path, line, problem))?;
        let mut interpreter = Interpreter { file: path, warnings: Vec::new() };
        let tasks = interpreter.tasks(&top)?;
        Ok(Self { path: path.to_owned(), tasks, warnings: interpreter.warnings })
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
            Error::about(Code::NotFound, &self.path, format!("has no task {}", text::quote(id)))
                .with_hint(format!("its {} tasks start with {}", self.tasks.len(), ids.join(", ")))
        })
    }

    /// The keys that were ignored, but look like slips for ours.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Task {
    /// The id as it was spelled. A file's only task may have none, which reads as empty.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The task's `ref`. Fails if that is not a string.
    pub fn revision(&self) -> Result<Option<&str>> {
        self.revision.as_ref().map(|found| found.as_deref().map_err(Error::clone)).transpose()
    }

    /// Whether the task asks for a checkout of its commit, if it says either way.
    pub fn checkout(&self) -> Option<bool> {
        self.checkout
    }

    /// The absolute path at which the task's workspace must appear, if it names one.
    pub fn workdir(&self) -> Option<&Path> {
        self.workdir.as_ref().map(Workdir::as_path)
    }

    /// The task's assets in `root`; or else in its `repo`, or the current directory.
    /// Tasks with the same assets give equal sources.
    pub fn source(&self, root: Option<&Path>) -> Source {
        let root = root.or(self.repo.as_deref()).unwrap_or(Path::new("."));
        Source::new(root).with_assets(self.assets.clone())
    }
}
