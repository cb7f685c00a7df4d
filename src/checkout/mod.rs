//! The roots that come from a commit: a checkout at `.`, and a made `.git`.
//!
//! A commit cannot change, so these need no proof of an instant. They are written
//! once the live roots are confirmed, and HEAD means the HEAD of that instant.
//! The source repository is only read, and nothing is fetched into it.

mod budget;
mod files;
mod git_dir;
mod later;
mod lfs;
mod links;
mod listing;
mod output;
mod packs;
mod preview;
mod reduced;
mod scope;
mod submodules;
mod view;
mod withheld;
mod worktree;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use self::budget::Budget;
use self::listing::CommitEntry;
use self::output::Output;
use self::packs::{PackFile, Tips};
use self::scope::Scope;
use self::view::View;
use self::withheld::ObjectSearch;
pub(crate) use self::withheld::{HiddenContent, MIN_SECRET_BYTES};
use self::worktree::Worktree;
use crate::base::{Code, Control, Error, RelPath, Result, text};
use crate::fs::{OutputDir, Tree, paths};
use crate::git::objects::ObjectId;
use crate::git::repository::Origin;
use crate::git::tree::Mode;
use crate::git::{DOT_GIT, GitDir};
use crate::live::{Asset, Revision, Source};
use crate::model::{Algorithm, Entry, Git, Manifest, Part, Placed, Role, Totals};
use crate::store::MadeFiles;

const OTHER_HEAD: &str = "the worktree's HEAD is not the ref, so the live roots may hold \
    build outputs or packages of another commit; make them in a worktree that is at the ref";

/// What a capture takes from a commit, checked against the repository.
pub(crate) struct CommitPlan<'a> {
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
pub(crate) struct NewTree<'a> {
    pub(crate) tree: &'a Tree<'a>,
    /// Takes the temporary files.
    pub(crate) output_dir: &'a OutputDir,
    pub(crate) algorithm: Algorithm,
    pub(crate) made: &'a MadeFiles,
    /// The private keys, which it must not hold.
    pub(crate) keys: Vec<PathBuf>,
    pub(crate) hidden_content: HiddenContent,
}

impl<'a> CommitPlan<'a> {
    /// Gives `None` if nothing comes from a commit. `root` is the source's, resolved.
    pub(crate) fn new(
        source: &'a Source,
        root: &Path,
        revision: Option<&str>,
        git_dir: Option<GitDir>,
        control: &Control,
    ) -> Result<Option<Self>> {
        let git_dir = git_dir.or(source.git_dir);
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
        let assets = source.all_assets()?;
        let follows_head = revision.is_none();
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

    /// Writes the commit's roots beside the `live` ones, and gives the manifest of them all.
    /// `head` is what the worktree was at when those were confirmed.
    pub(crate) fn complete(
        &self,
        live: Vec<Part>,
        head: Option<Git>,
        to: &NewTree,
    ) -> Result<Manifest> {
        let source = self.source;
        let control = to.tree.control;
        let git = self.recorded_commit(head.clone())?;
        let mut view =
            View::new(self.origin.repository.clone(), git.commit.clone(), to.output_dir, control)?;
        let rows = listing::list(&view, &source.limits)?;
        if let Some(head) = head.filter(|head| head.commit != git.commit && !live.is_empty()) {
            later::refuse_copies(&view, &head.commit, &live, to.algorithm)?;
            self.warn(Some(OTHER_HEAD.to_owned()));
        }
        let scope = Scope::new(source, &self.assets, &self.origin, control)?;
        let mut budget =
            Budget::new(source.limits, Totals::of(live.iter().flat_map(|part| &part.entries)));
        let remaining = remaining(&rows, &scope, &live);
        self.refuse_history_of_less(&rows, &remaining)?;

        let mut parts = live;
        if source.checkout {
            let written =
                Worktree { scope: &scope, to, budget: &mut budget }.write(&view, &rows)?;
            parts.push(Part::new(RelPath::root(), Role::Checkout, written.entries));
            self.warnings.borrow_mut().extend(written.warnings);
            self.warn(links::check(source, &self.assets, &parts)?);
        }
        if self.git_dir != GitDir::None {
            let tips = if remaining.len() < rows.len() {
                view.commit = reduced::commit(&view, &remaining)?;
                listing::fill_index(&view)?;
                Tips::NONE
            } else {
                Tips::find(&self.origin, &view, self.git_dir)?
            };
            if !source.checkout {
                self.keep_sparse(&view, &remaining, &parts)?;
            }
            let packs = self.pack(&view, &tips, &remaining, &scope, to)?;
            let output = Output::new(to);
            let entries = git_dir::write(&view, &rows, &tips, &packs, output, &mut budget)?;
            parts.push(Part::new(DOT_GIT.into(), Role::Git, entries));
        }
        Manifest::compose(to.algorithm, Some(git), parts)
    }

    /// The commit to use, as the manifest records it.
    fn recorded_commit(&self, head: Option<Git>) -> Result<Git> {
        match head {
            // `clean` is a statement about the live worktree and its own HEAD.
            Some(live) if self.follows_head || live.commit == self.commit => Ok(live),
            None if !self.source.checkout => {
                Err(Error::about(Code::Usage, &self.source.root, "is not a git worktree")
                    .with_hint("pass --checkout to take its files from a commit"))
            }
            _ => Ok(Git { commit: self.commit.clone(), clean: None }),
        }
    }

    fn refuse_history_of_less(
        &self,
        rows: &[CommitEntry],
        remaining: &[&CommitEntry],
    ) -> Result<()> {
        let is_taken_out = |row: &&CommitEntry| {
            row.mode != Mode::Directory
                && remaining.binary_search_by(|kept| kept.path.cmp(&row.path)).is_err()
        };
        if self.git_dir != GitDir::History || remaining.len() == rows.len() {
            return Ok(());
        }
        let taken_out: Vec<_> = rows.iter().filter(is_taken_out).map(|row| &row.path).collect();
        let lines = taken_out
            .iter()
            .map(|path| format!("{path} is left out, but the history would hold it"));
        Err(Error::new(Code::HiddenContent, text::listing("files could be read with git", lines))
            .with_paths(&taken_out)
            .with_hint("pass --git head, which holds only the files that remain"))
    }

    /// Marks in the new index what a sparse worktree lacks, or git would show it as deleted.
    fn keep_sparse(&self, view: &View, rows: &[&CommitEntry], live: &[Part]) -> Result<()> {
        let mut paths = self.origin.sparse_paths()?;
        paths.retain(|path| {
            rows.binary_search_by(|row| row.path.cmp(path)).is_ok()
                && live.iter().all(|part| Entry::find(&part.entries, path).is_none())
        });
        if paths.is_empty() {
            return Ok(());
        }
        let arguments = ["update-index", "--skip-worktree", "-z", "--stdin"];
        view.run(&arguments, &listing::nul_terminated(paths.iter()))?.records(b'\n').map(drop)
    }

    /// Packs the objects of the made `.git`, unless one of them is withheld.
    fn pack(
        &self,
        view: &View,
        tips: &Tips,
        rows: &[&CommitEntry],
        scope: &Scope,
        to: &NewTree,
    ) -> Result<Vec<PackFile>> {
        if self.git_dir == GitDir::History && !tips.shallow.is_empty() {
            self.warn(Some("the history in .git ends early, since the source is shallow".into()));
        }
        let mut search = ObjectSearch::new(view, self.source, &scope.hidden, to)?;
        let lists = packs::list(view, tips, rows, &mut search)?;
        search.finish(view, &rows.iter().map(|row| &row.object).collect())?;
        packs::write(view, lists, self.git_dir, to.made)
    }
}

/// The entries of a commit that no exclusion or hidden file takes out. A path that is named
/// as a root is taken whatever the patterns say, so what a live root holds remains.
fn remaining<'r>(rows: &'r [CommitEntry], scope: &Scope, live: &[Part]) -> Vec<&'r CommitEntry> {
    let is_held =
        |path: &RelPath| live.iter().any(|part| !Entry::span(&part.entries, path).is_empty());
    let mut taken_out: Option<&RelPath> = None;
    let mut remaining = Vec::with_capacity(rows.len());
    for row in rows {
        let is_directory = matches!(row.mode, Mode::Directory | Mode::Submodule);
        taken_out = taken_out.filter(|above| row.path.is_within(above));
        taken_out =
            taken_out.or_else(|| scope.takes_out(&row.path, is_directory).then_some(&row.path));
        if taken_out.is_none() || is_held(&row.path) {
            remaining.push(row);
        }
    }
    remaining
}

/// A warning for a task that names a commit, and is captured from a worktree at another.
pub(crate) fn ignored_ref_warning(
    source: &Source,
    head: Option<&str>,
    control: &Control,
) -> Option<String> {
    let (Revision::Named(revision), false) = (&source.revision, source.checkout) else {
        return None;
    };
    // Without git's answers there is nothing to warn of: the capture needs none.
    let head = head?;
    let origin = Origin::find(&paths::resolve(&source.root).ok()?, control).ok()?;
    origin.find_commit(revision).ok()?.is_none_or(|commit| commit != head).then(|| {
        format!(
            "the task's ref {} is not HEAD, so its files come from another commit; \
             pass --checkout, and leave tracked files out of the task's roots",
            text::quote(revision)
        )
    })
}
