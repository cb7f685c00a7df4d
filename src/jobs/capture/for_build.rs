//! The captures from which a build puts its snapshots together. All go, unsigned, into
//! the store of steps.

use std::path::Path;

use super::tasks::Purpose;
use super::{Capture, SharedHidden};
use crate::base::{Control, RelPath, Result};
use crate::formats::task::{Task, TaskFile};
use crate::git::GitDir;
use crate::live::{Hidden, Source};
use crate::model::Limits;
use crate::select::{Selection, exclude_pattern};
use crate::snapshot::{OpenSnapshot, Signing, Trust};
use crate::store::{Destination, Store};

pub(crate) struct BuildCaptures<'a> {
    store: &'a Store,
    limits: Limits,
    hidden_sources: Hidden,
    shared: SharedHidden,
    control: &'a Control,
}

/// What a task starts from.
pub(crate) struct Base {
    pub(crate) files: OpenSnapshot,
    pub(crate) warnings: Vec<String>,
}

impl<'a> BuildCaptures<'a> {
    pub(crate) fn new(
        file: &TaskFile,
        store: &'a Store,
        limits: Limits,
        control: &'a Control,
    ) -> Result<Self> {
        let hidden_sources = file.hidden(None).looked_up(control)?;
        let shared = SharedHidden::of(&hidden_sources, control)?;
        Ok(Self { store, limits, hidden_sources, shared, control })
    }

    /// The task's roots, without the hidden files of any task in its file.
    pub(crate) fn source(&self, task: &Task) -> Source {
        task.source_hiding(None, self.hidden_sources.clone()).limits(self.limits)
    }

    /// A checkout with the roots of `source` over it, unless one of those is the whole tree.
    pub(crate) fn base(&self, mut source: Source) -> Result<Base> {
        source.checkout |= !source.assets()?.iter().any(|asset| asset.target.is_root());
        let job = Capture {
            hidden: Some(self.shared.clone()),
            purpose: Purpose::Workspace,
            ..self.job(source)
        };
        self.run(&job)
    }

    /// The task's own hidden files that lie in directories.
    pub(crate) fn live_hidden(&self, task: &Task) -> Result<Option<OpenSnapshot>> {
        let Some(source) = task.hidden_source(None)? else { return Ok(None) };
        let job = self.job(Source::new(".")).of_hidden(source, Vec::new(), self.store.clone());
        self.run(&job.times(false)).map(|base| Some(base.files))
    }

    /// `path` as `revision` has it, and the directories above it.
    pub(crate) fn committed(
        &self,
        root: &Path,
        revision: &str,
        path: &RelPath,
    ) -> Result<OpenSnapshot> {
        let mut selection = Selection::default().exclude("/*");
        for step in path.descent() {
            let pattern = exclude_pattern(&step);
            selection = selection.exclude(format!("!{pattern}"));
            if step != *path {
                selection = selection.exclude(format!("{pattern}/*"));
            }
        }
        let job =
            self.job(Source::new(root).selection(selection)).revision(revision).git(GitDir::None);
        self.run(&job).map(|base| base.files)
    }

    /// All that a snapshot can hold of a directory, but for what the `excludes` match.
    pub(crate) fn folder(&self, path: &Path, excludes: &[&str]) -> Result<OpenSnapshot> {
        let selection = Selection { keeps_git_pointers: true, ..Selection::default() };
        let selection = excludes.iter().fold(selection, Selection::exclude);
        let source = Source::new(path).selection(selection.include_git(true).skip_special(true));
        self.run(&self.job(source.without_git())).map(|base| base.files)
    }

    fn job(&self, source: Source) -> Capture {
        let job = Capture { purpose: Purpose::Build, ..Capture::new(source.limits(self.limits)) };
        job.destination(Destination::Store(self.store.clone())).signing(Signing::Unsigned)
    }

    fn run(&self, job: &Capture) -> Result<Base> {
        let held = job.run_untagged(self.control)?;
        let trust = Trust::default().id(held.captured.summary.id);
        let files = OpenSnapshot::new(held.lock, &trust, self.control)?;
        Ok(Base { files, warnings: held.captured.warnings })
    }
}
