//! A source that is open, with everything known about it so far.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Source;
use super::git_state::GitState;
use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::fs::paths;
use crate::live::survey::{Plan, Purpose, Survey};
use crate::model::{Algorithm, Entry};
use crate::select::{Filter, Symlinks, exclude_pattern};
use crate::sys::{Inode, Kind, Stat};

pub(crate) struct Live {
    /// The root, resolved.
    pub(crate) path: PathBuf,
    pub(super) top: Stat,
    pub(super) survey: Survey,
    pub(super) filter: Arc<Filter>,
    pub(super) git: GitState,
}

impl Source {
    /// Opens the root alone. Roots that have a `from` need [`Self::open_trees`].
    pub(crate) fn open(&self, algorithm: Algorithm, control: &Control) -> Result<Live> {
        let roots = self.plans(control)?;
        let mut filter = Filter::new(&self.selection)?;
        let excluding = roots.iter().filter(|root| !root.excludes.is_empty());
        filter.root_excludes =
            excluding.map(|root| (root.source.clone(), root.excludes.clone())).collect();
        if self.stillness.clean && roots.iter().any(|root| root.symlinks == Symlinks::Follow) {
            return Err(Error::new(
                Code::Usage,
                "a tree whose links are followed is not the commit's",
            )
            .with_hint("use --commit HEAD in place of --clean, or keep the links"));
        }
        let dir = paths::open_dir(&self.root)?;
        let path = paths::resolve(&self.root)?;
        let top = dir.stat().cannot("stat", &self.root)?;
        let git = GitState::new(&dir, &path, &self.selection, &self.stillness, control)?;
        filter.repository = git.repository();
        let plan = Plan {
            top: dir,
            roots,
            limits: self.limits,
            algorithm,
            stillness: self.stillness.clone(),
            purpose: Purpose::Content,
            requires_logs: false,
            staging: None,
            known: None,
            expected: Vec::new(),
            control: control.clone(),
        };
        let survey = Survey::new(plan);
        let filter = Arc::new(filter);
        Ok(Live { path, top, survey, filter, git })
    }
}

impl Live {
    /// Saves the memory of each path that the tree has in common with `entries`.
    pub(crate) fn expect(&mut self, entries: &[Entry]) {
        self.survey.plan.expected = entries.iter().map(|entry| entry.path.clone()).collect();
    }

    /// Refuses the folder that the copy is built in, if a bind mount brings it into the tree.
    pub(crate) fn refuse_staging(&mut self, folder: Inode) {
        self.survey.plan.staging = Some(folder);
    }

    /// If the resolved path would be taken, gives it relative to the root. It need not exist.
    pub(crate) fn would_take(&self, resolved: &Path, kind: Kind) -> Result<Option<RelPath>> {
        let Some(path) = paths::inside(resolved, self.top.identity.inode) else { return Ok(None) };
        for root in self.survey.plan.roots.iter().filter(|root| path.is_within(&root.source)) {
            let scope = self.filter.scope_above(&self.survey.plan.top, root, &path)?;
            if scope.is_some_and(|scope| self.filter.selects(&scope, &path, kind)) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// Refuses a resolved output path that would be taken. If it is in the root
    /// but left out, the staging beside it is left out too.
    pub(crate) fn admit_output(&mut self, resolved: &Path, kind: Kind) -> Result<()> {
        if let Some(inside) = self.would_take(resolved, kind)? {
            let pattern = exclude_pattern(&inside);
            let way_out = format!(
                "put it elsewhere, or leave it out with --exclude {}",
                text::shell_word(&pattern)
            );
            return Err(Error::about(
                Code::OutputInsideSource,
                resolved,
                "is inside the tree being read",
            )
            .with_hint(if inside.is_root() { "put it elsewhere" } else { &way_out }));
        }
        let inside = paths::inside(resolved, self.top.identity.inode);
        Arc::make_mut(&mut self.filter).staging_in = inside.and_then(|path| path.parent());
        self.git.own_output = Some(resolved.to_owned());
        Ok(())
    }
}
