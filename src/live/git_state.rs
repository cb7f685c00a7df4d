//! Git's part in a snapshot's instant. It is asked between two passes, so what
//! it says holds at a moment when the tree was as the second confirms.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Stillness;
use crate::base::{Code, Control, Error, Name, RelPath, Result};
use crate::live::survey::{Cause, Disturbance};
use crate::model::Git;
use crate::select::git::Worktree;
use crate::select::{DOT_GIT, Repository, Selection};

pub(super) struct Witness {
    worktree: Option<Worktree>,
    head: Option<String>,
    repository: Arc<Repository>,
    /// Set if git decides what is taken.
    selection: Option<Selection>,
    commit: Option<String>,
    clean: bool,
    pub(super) minds_operations: bool,
    pub(super) own_output: Option<PathBuf>,
    pub(super) warning: Option<String>,
}

impl Witness {
    pub(super) fn new(
        root: &Path,
        selection: &Selection,
        still: &Stillness,
        control: &Control,
    ) -> Result<Self> {
        let minds_operations = still.clean || still.commit.is_some();
        let (needs_worktree, selects) =
            (minds_operations || selection.tracked, selection.gitignore || selection.tracked);
        let (found, warning) = match Worktree::find(root, control) {
            Ok(None) if needs_worktree => {
                return Err(Error::about(Code::Usage, root, "is not in a git worktree")
                    .with_hint("--clean, --commit and --tracked need one"));
            }
            Ok(found) => (found, None),
            Err(error) if needs_worktree || selects || error.code() == Code::Interrupted => {
                return Err(error);
            }
            Err(error) => (None, Some(format!("no commit is recorded: {error}"))),
        };
        let (worktree, head) =
            found.map_or((None, None), |(worktree, head)| (Some(worktree), head));
        let repository = match &worktree {
            Some(worktree) if selects => worktree.repository(selection)?,
            _ => Repository::default(),
        };
        Ok(Self {
            worktree,
            head,
            repository: Arc::new(repository),
            selection: selects.then(|| selection.clone()),
            commit: still.commit.clone(),
            clean: still.clean,
            minds_operations,
            own_output: None,
            warning,
        })
    }

    pub(super) fn repository(&self) -> Arc<Repository> {
        Arc::clone(&self.repository)
    }

    /// What the manifest records, once a pass has confirmed it.
    pub(super) fn testimony(&self) -> Option<Git> {
        self.head.clone().map(|commit| Git { commit, clean: self.clean.then_some(true) })
    }

    pub(super) fn refuse_busy(&self) -> Result<()> {
        let worktree = self.worktree.as_ref().filter(|_| self.minds_operations);
        worktree.map_or(Ok(()), Worktree::refuse_busy)
    }

    pub(super) fn dirt(&self) -> Result<Vec<RelPath>> {
        let worktree = self.worktree.as_ref().filter(|_| self.clean);
        worktree.map_or(Ok(Vec::new()), |worktree| worktree.dirt(self.own_output.as_deref()))
    }

    /// Asks again, and tells what git now says differently.
    pub(super) fn refresh(&mut self) -> Result<Vec<Disturbance>> {
        let Some(worktree) = &self.worktree else { return Ok(Vec::new()) };
        let mut moved = Vec::new();
        let head = match worktree.commit("HEAD") {
            // The root was renamed, or the repository removed.
            Err(_) if worktree.has_vanished() => None,
            head => head?,
        };
        if std::mem::replace(&mut self.head, head) != self.head {
            moved.push("HEAD");
        }
        if let Some(selection) = &self.selection {
            let repository = worktree.repository(selection)?;
            moved.extend((repository.tracked != self.repository.tracked).then_some("index"));
            moved.extend((repository.ignores != self.repository.ignores).then_some("info"));
            self.repository = Arc::new(repository);
        }
        let path = |name| RelPath::from(DOT_GIT).child(Name::literal(name));
        Ok(moved
            .into_iter()
            .map(|name| Disturbance { path: path(name), cause: Cause::Changed, inode: None })
            .collect())
    }

    pub(super) fn refuse_wrong_commit(&self) -> Result<()> {
        let (Some(worktree), Some(revision)) = (&self.worktree, &self.commit) else {
            return Ok(());
        };
        let (head, shown) =
            (self.head.as_deref().unwrap_or("no commit yet"), crate::base::text::quote(revision));
        let problem = match worktree.commit(revision)? {
            Some(wanted) if wanted == head => return Ok(()),
            Some(wanted) => format!("HEAD is at {head}, but {shown} is {wanted}"),
            None => format!("HEAD is at {head}, and {shown} names no commit"),
        };
        Err(Error::new(Code::WrongCommit, problem)
            .with_hint("check that revision out, or change --commit"))
    }
}
