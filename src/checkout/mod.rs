//! The roots that come from a commit: a checkout at `.`, and a made `.git`.
//!
//! A commit cannot change, so these need no proof of an instant. They are written
//! once the live roots are confirmed, and HEAD means the HEAD of that instant.
//! The source repository is only read, and nothing is fetched into it.

mod budget;
mod files;
mod git_dir;
mod lfs;
mod links;
mod listing;
mod output;
mod packs;
mod submodules;
mod view;
mod withheld;
mod worktree;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use self::budget::Budget;
use self::listing::Row;
use self::output::Output;
use self::packs::Tips;
use self::view::View;
pub(crate) use self::withheld::HiddenBlobs;
use self::withheld::Search;
use self::worktree::{Scope, Worktree, Written};
use crate::base::{Code, Control, Error, RelPath, Result, text};
use crate::fs::{OutputDir, Tree, paths};
use crate::git::DOT_GIT;
use crate::git::objects::ObjectId;
use crate::git::repository::Origin;
use crate::live::{Asset, Confirmed, Revision, Source};
use crate::model::{Algorithm, Entry, Git, Manifest, Part, Role};
use crate::select::Patterns;

/// What the `.git` that is made for a snapshot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GitDir {
    /// No `.git` is made.
    None,
    /// The commit alone, under its real id, as in a shallow clone.
    Head,
    /// The commit, its ancestors, and the tags that point at them.
    History,
}

impl FromStr for GitDir {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word {
            "none" => Ok(Self::None),
            "head" => Ok(Self::Head),
            "history" => Ok(Self::History),
            _ => Err(Error::about(Code::Usage, word, "is not none, head or history")),
        }
    }
}

/// What a capture takes from a commit, checked against the repository.
pub(crate) struct Plan<'a> {
    source: &'a Source,
    assets: Vec<Asset>,
    origin: Origin,
    commit: ObjectId,
    /// No revision was named, so the commit is HEAD at the confirmed instant.
    follows_head: bool,
    git_dir: GitDir,
    warnings: RefCell<Vec<String>>,
}

/// The snapshot under construction.
pub(crate) struct Build<'a> {
    pub(crate) tree: &'a Tree<'a>,
    /// Takes the temporary files.
    pub(crate) output_dir: &'a OutputDir,
    pub(crate) algorithm: Algorithm,
    pub(crate) times: bool,
    /// The private keys, which it must not hold.
    pub(crate) keys: Vec<PathBuf>,
    pub(crate) hidden_blobs: HiddenBlobs,
}

impl<'a> Plan<'a> {
    /// Gives `None` if nothing comes from a commit. `root` is the source's, resolved.
    pub(crate) fn new(
        source: &'a Source,
        root: &Path,
        revision: Option<&str>,
        git_dir: Option<GitDir>,
        control: &Control,
    ) -> Result<Option<Self>> {
        if !source.checkout && matches!(git_dir, None | Some(GitDir::None)) {
            return Ok(None);
        }
        let origin = Origin::find(root, control)?;
        let revision = match (revision, &source.revision) {
            (None, Revision::Named(name)) if source.checkout => Some(name.as_str()),
            (None, Revision::Invalid(problem)) if source.checkout => {
                return Err(Error::new(Code::InvalidTask, problem));
            }
            (given, _) => given,
        };
        let commit = origin.commit(revision.unwrap_or("HEAD"))?;
        let mut warnings = Vec::new();
        // The commit's id stands for its whole tree, so git would miss all the rest.
        let below_top = format!("is {}, below the top of its worktree", origin.prefix);
        let git_dir = match git_dir {
            asked if origin.prefix.is_root() => asked.unwrap_or(GitDir::Head),
            Some(GitDir::None) => GitDir::None,
            None => {
                warnings.push(format!("no .git was made, since the root {below_top}"));
                GitDir::None
            }
            Some(_) => {
                return Err(Error::about(Code::Usage, root, below_top)
                    .with_hint("a .git needs the whole commit: name the top, or pass --git none"));
            }
        };
        let (assets, follows_head) = (source.assets()?, revision.is_none());
        let warnings = RefCell::new(warnings);
        let plan = Self { source, assets, origin, commit, follows_head, git_dir, warnings };
        plan.refuse_clashes().map(|()| Some(plan))
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        self.warnings.borrow().clone()
    }

    fn warn(&self, warning: Option<String>) {
        self.warnings.borrow_mut().extend(warning);
    }

    fn refuse_clashes(&self) -> Result<()> {
        let takes_all = self.assets.iter().any(|asset| asset.target.is_root());
        if takes_all && self.source.checkout {
            return Err(Error::about(Code::Usage, ".", "would replace the whole checkout")
                .with_hint("name only the paths to take from the worktree"));
        }
        let dot_git = RelPath::from(DOT_GIT);
        let takes_git = (takes_all && self.source.selection.include_git)
            || self.assets.iter().any(|asset| asset.target.is_within(&dot_git));
        if takes_git && self.git_dir != GitDir::None {
            return Err(Error::about(Code::Usage, dot_git, "cannot be both taken and made")
                .with_hint("drop --include-git, or pass --git none"));
        }
        Ok(())
    }

    /// Writes the commit's roots beside the confirmed live ones. Gives the manifest
    /// of them all.
    pub(crate) fn complete(&self, confirmed: &Confirmed, to: &Build) -> Result<Manifest> {
        let (source, control) = (self.source, to.tree.control);
        let git = self.recorded_commit(confirmed)?;
        let repository = self.origin.repository.clone();
        let view = View::new(repository, git.commit.clone(), to.output_dir, control)?;
        let rows = listing::list(&view, &source.limits)?;
        let mut budget = Budget::new(source.limits, confirmed.totals());
        let mut parts = confirmed.parts(to.times);

        let mut written = Written::default();
        if source.checkout {
            let scope = self.scope(control)?;
            written = Worktree { scope: &scope, to, budget: &mut budget }.write(&view, &rows)?;
            parts.push(part(RelPath::root(), Role::Checkout, std::mem::take(&mut written.entries)));
            self.warn(links::check(source, &self.assets, &parts)?);
        }
        if self.git_dir != GitDir::None {
            let entries = self.make_git_dir(&view, &rows, &written, to, &mut budget)?;
            parts.push(part(DOT_GIT.into(), Role::Git, entries));
        }
        Manifest::compose(to.algorithm, Some(git), parts)
    }

    /// The commit to use, as the manifest records it.
    fn recorded_commit(&self, confirmed: &Confirmed) -> Result<Git> {
        match confirmed.git() {
            // `clean` is a statement about the live worktree and its own HEAD.
            Some(live) if self.follows_head || live.commit == self.commit => Ok(live),
            None if !self.source.checkout => {
                Err(Error::about(Code::Usage, &self.source.root, "is not a git worktree")
                    .with_hint("pass --checkout to take its files from a commit"))
            }
            _ => Ok(Git { commit: self.commit.clone(), clean: None }),
        }
    }

    fn scope(&self, control: &Control) -> Result<Scope> {
        let globs = self.source.selection.exclude.iter().map(|glob| glob.as_encoded_bytes());
        Ok(Scope {
            prefix: self.origin.prefix.clone(),
            excludes: Patterns::from_globs(&globs.collect::<Vec<_>>())?,
            live_targets: self.assets.iter().map(|asset| asset.target.clone()).collect(),
            hidden: self.source.hidden_paths(control)?,
        })
    }

    fn make_git_dir(
        &self,
        view: &View,
        rows: &[Row],
        checkout: &Written,
        to: &Build,
        budget: &mut Budget,
    ) -> Result<Vec<Entry>> {
        let tips = Tips::find(&self.origin, view, self.git_dir)?;
        if self.git_dir == GitDir::History && !tips.shallow.is_empty() {
            self.warn(Some("the history in .git ends early, since the source is shallow".into()));
        }
        let mut search = Search::new(view, self.source, to)?;
        // The list of objects names each under only one of its paths.
        rows.iter().for_each(|row| search.note(row.object.as_bytes(), row.path.as_bytes()));
        let lists = packs::list(view, &tips, rows.len(), &mut search)?;
        self.warn(search.finish(view, &checkout.blobs)?);
        let packs = packs::write(view, lists, self.git_dir)?;
        git_dir::write(view, rows, &tips, &packs, Output::new(to.tree, to.algorithm), budget)
    }
}

fn part(target: RelPath, role: Role, entries: Vec<Entry>) -> Part {
    Part { source: target.clone(), target, role, scratch: Vec::new(), entries }
}

/// A warning for a task that names a commit, and gets tracked files from another.
pub(crate) fn ignored_ref_warning(
    source: &Source,
    head: Option<&str>,
    control: &Control,
) -> Option<String> {
    let (Revision::Named(revision), false) = (&source.revision, source.checkout) else {
        return None;
    };
    // Without git's answers there is nothing to warn of: the capture needs none.
    let (head, origin) = (head?, Origin::find(&paths::resolve(&source.root).ok()?, control).ok()?);
    let sources: Vec<_> = source.assets().ok()?.into_iter().map(|asset| asset.source).collect();
    let differs = origin.find_commit(revision).ok()?.is_none_or(|commit| commit != head);
    (differs && origin.tracks_any(&sources).ok()?).then(|| {
        format!(
            "the task's ref {} is not HEAD, so its tracked files come from another commit; \
             pass --checkout, and leave them out of the task's roots",
            text::quote(revision)
        )
    })
}
