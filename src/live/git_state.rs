//! What git says of the worktree around a root, as part of the snapshot's instant.
//!
//! Git is told a path, but we hold a directory, which may be renamed at any time. An
//! answer counts only if the path led to our directory both before and after git ran.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::evidence::BRIEF_WAIT;
use super::survey::{Cause, Disturbance};
use super::{Stillness, tick};
use crate::base::{Code, Context, Control, Error, Name, RelPath, Result, text};
use crate::git::DOT_GIT;
use crate::model::Git;
use crate::select::git::Worktree;
use crate::select::{Repository, Selection};
use crate::sys::{self, Dir, Identity, Inode};

/// How often to follow a root that is renamed while git runs.
const TRIES: usize = 3;

pub(super) struct GitState {
    root: HeldRoot,
    questions: Questions,
    answers: Answers,
    /// Whether `answers` were given at opening, and no pass has been made since.
    is_fresh: bool,
    /// Our own output, which does not make the worktree dirty.
    pub(super) own_output: Option<PathBuf>,
    control: Control,
}

struct HeldRoot {
    dir: Dir,
    inode: Inode,
    /// Where it was last found.
    path: PathBuf,
}

struct Questions {
    /// Set if git decides what is taken.
    selection: Option<Selection>,
    commit: Option<String>,
    clean: bool,
    /// Whether a merge or the like in progress makes the tree busy.
    rest: bool,
    /// Whether to ask for HEAD even if no option needs git.
    head: bool,
}

#[derive(Default)]
struct Answers {
    worktree: Option<Worktree>,
    head: Option<String>,
    repository: Arc<Repository>,
    /// Why no commit is recorded, if git failed where it was not needed.
    warning: Option<String>,
}

/// What git says differently from the last time.
#[derive(Default)]
pub(super) struct GitNews {
    pub(super) changed: Vec<Disturbance>,
    pub(super) rules_changed: bool,
    pub(super) dirty: Vec<RelPath>,
}

/// The identities of the files that git's answers come from. Equal answers alone would
/// miss a HEAD that moved away and back.
pub(super) struct GitStamps(Vec<(PathBuf, Option<Identity>)>);

impl GitState {
    /// `path` is resolved, and led to `dir` a moment ago.
    pub(super) fn new(
        dir: &Dir,
        path: &Path,
        selection: &Selection,
        stillness: &Stillness,
        control: &Control,
    ) -> Result<Self> {
        let (dir, stat) =
            dir.share().and_then(|own| Ok((own, dir.stat()?))).cannot("open", path)?;
        let mut root = HeldRoot { dir, inode: stat.identity.inode, path: path.to_owned() };
        let questions = Questions::new(selection, stillness);
        let answers = root.ask(|path| questions.ask_anew(path, control))?;
        let control = control.clone();
        Ok(Self { root, questions, answers, is_fresh: true, own_output: None, control })
    }

    /// Has the next [`Self::ask`] put every question again.
    pub(super) fn expire(&mut self) {
        self.is_fresh = false;
    }

    pub(super) fn require_rest(&mut self) {
        self.questions.rest = true;
    }

    pub(super) fn repository(&self) -> Arc<Repository> {
        Arc::clone(&self.answers.repository)
    }

    pub(super) fn warning(&self) -> Option<&String> {
        self.answers.warning.as_ref()
    }

    /// What the manifest records, once a pass has confirmed it.
    pub(super) fn recorded(&self) -> Option<Git> {
        let clean = self.questions.clean.then_some(true);
        self.answers.head.clone().map(|commit| Git { commit, clean })
    }

    /// The worktree and its commit, if the manifest is to call them clean.
    pub(super) fn claimed_clean(&self) -> Option<(&Worktree, &str)> {
        let Answers { worktree, head, .. } = &self.answers;
        worktree.as_ref().zip(head.as_deref()).filter(|_| self.questions.clean)
    }

    /// Asks again. Fails if git is at work or HEAD is wrong, where that matters.
    pub(super) fn ask(&mut self, with_status: bool) -> Result<GitNews> {
        let Self { root, questions, answers, is_fresh, own_output, control } = self;
        let with_status = with_status && questions.clean;
        let was_fresh = std::mem::take(is_fresh);
        let head = answers.head.clone();
        let repository = Arc::clone(&answers.repository);
        let mut found_at = root.path.clone();
        let dirty = root.ask(|path| {
            if path != found_at || answers.worktree.as_ref().is_some_and(Worktree::has_vanished) {
                (*answers, found_at) = (questions.ask_anew(path, control)?, path.to_owned());
            }
            let Some(worktree) = &answers.worktree else { return Ok(Vec::new()) };
            if questions.rest {
                worktree.refuse_busy()?;
            }
            let dirty = match with_status {
                true => worktree.dirty_paths(own_output.as_deref())?,
                false => Vec::new(),
            };
            // HEAD is asked after the status, which was about whatever HEAD was then.
            if with_status || !was_fresh {
                answers.head = worktree.commit("HEAD")?;
                answers.repository = questions.rules(worktree)?;
            }
            if let Some(revision) = &questions.commit {
                refuse_wrong_commit(worktree, answers.head.as_deref(), revision)?;
            }
            Ok(dirty)
        })?;

        let parts = [
            ("HEAD", answers.head != head),
            ("index", answers.repository.tracked != repository.tracked),
            ("info", answers.repository.ignores != repository.ignores),
        ];
        let changed = parts.into_iter().filter(|(_, differs)| *differs);
        let mut changed: Vec<_> = changed.map(|(name, _)| changed_in_git(name)).collect();
        let rules_changed = answers.repository != repository;
        if rules_changed && changed.is_empty() {
            changed.push(changed_in_git("config"));
        }
        Ok(GitNews { changed, rules_changed, dirty })
    }

    /// To be taken before [`Self::ask`].
    pub(super) fn stamps(&mut self) -> Result<GitStamps> {
        let Some(worktree) = self.answers.worktree.as_ref().filter(|found| !found.has_vanished())
        else {
            return Ok(GitStamps(Vec::new()));
        };
        let mut stamps = Vec::new();
        for file in worktree.deciding_files(self.questions.selection.as_ref())? {
            let identity = sys::identity_at(&file).ok();
            if let Some(identity) = identity {
                tick::wait_out(identity.ctime, BRIEF_WAIT, &self.control)?;
            }
            stamps.push((file, identity));
        }
        Ok(GitStamps(stamps))
    }
}

impl GitStamps {
    pub(super) fn changed(&self) -> Option<Disturbance> {
        let (file, _) = self.0.iter().find(|(file, then)| sys::identity_at(file).ok() != *then)?;
        Some(changed_in_git(if file.ends_with("index") { "index" } else { "HEAD" }))
    }
}

impl HeldRoot {
    /// Calls `question` with the directory's path, and again if it was renamed meanwhile.
    fn ask<T>(&mut self, mut question: impl FnMut(&Path) -> Result<T>) -> Result<T> {
        let leads_here = |path: &PathBuf| sys::inode_at(path) == Ok(self.inode);
        for _ in 0..TRIES {
            if !leads_here(&self.path) {
                let Some(path) = self.dir.current_path().filter(leads_here) else { continue };
                self.path = path;
            }
            let answer = question(&self.path);
            if leads_here(&self.path) {
                return answer;
            }
        }
        Err(Error::about(Code::ChangedAfterCopying, &self.path, "was moved or removed")
            .with_hint("try again once it is back in place"))
    }
}

impl Questions {
    fn new(selection: &Selection, stillness: &Stillness) -> Self {
        let selection = (selection.gitignore || selection.tracked).then(|| selection.clone());
        let commit = stillness.commit.clone();
        let clean = stillness.clean;
        Self {
            selection,
            rest: clean || commit.is_some(),
            commit,
            clean,
            head: !stillness.without_git,
        }
    }

    /// Finds the worktree around the resolved path `root`, and asks it.
    fn ask_anew(&self, root: &Path, control: &Control) -> Result<Answers> {
        let tracked = self.selection.as_ref().is_some_and(|selection| selection.tracked);
        let needs_worktree = self.clean || self.commit.is_some() || tracked;
        let needs_git = needs_worktree || self.selection.is_some();
        if !needs_git && !self.head {
            return Ok(Answers::default());
        }
        match Worktree::find(root, control) {
            Ok(Some((worktree, head))) => {
                let repository = self.rules(&worktree)?;
                Ok(Answers { worktree: Some(worktree), head, repository, warning: None })
            }
            Ok(None) if needs_worktree => {
                Err(Error::about(Code::Usage, root, "is not in a git worktree")
                    .with_hint("name one, or drop --clean, --commit and --tracked"))
            }
            Ok(None) => Ok(Answers::default()),
            Err(error) if needs_git || error.code() == Code::Interrupted => Err(error),
            Err(error) => {
                let warning = Some(format!("no commit is recorded: {error}"));
                Ok(Answers { warning, ..Answers::default() })
            }
        }
    }

    fn rules(&self, worktree: &Worktree) -> Result<Arc<Repository>> {
        let rules = self.selection.as_ref().map(|selection| worktree.repository(selection));
        Ok(Arc::new(rules.transpose()?.unwrap_or_default()))
    }
}

fn refuse_wrong_commit(worktree: &Worktree, head: Option<&str>, revision: &str) -> Result<()> {
    let head = head.unwrap_or("no commit yet");
    let shown = text::quote(revision);
    let problem = match worktree.commit(revision)? {
        Some(wanted) if wanted == head => return Ok(()),
        Some(wanted) => format!("HEAD is at {head}, but {shown} is {wanted}"),
        None => format!("HEAD is at {head}, and {shown} names no commit"),
    };
    Err(Error::new(Code::WrongCommit, problem)
        .with_hint("check that revision out, or change --commit"))
}

fn changed_in_git(name: &str) -> Disturbance {
    Disturbance::new(&RelPath::from(DOT_GIT).child(Name::literal(name)), Cause::Changed)
}
