//! Questions that only git can answer about the worktree around a root.
//!
//! We take no git lock, never write the index, and run no hook or fsmonitor.
//! Only the two checks of `--clean`, in `status` and `clean`, run anything that the
//! repository configures: its clean filters.

mod clean;
mod nested;
mod operations;
mod pointers;
mod rules;
mod stamps;
mod status;

use std::env;
use std::path::{Path, PathBuf};

pub(crate) use self::clean::Taken;
pub(super) use self::nested::{NestedRepositories, NestedRepository};
pub(crate) use self::pointers::{captured_git_warnings, points_out};
pub(super) use self::rules::user_rules;
use crate::base::{Control, RelPath, Result, text};
use crate::fs::{OutputDir, Staging, paths};
use crate::git::Git;
use crate::sys::Dir;

pub(crate) struct Worktree {
    /// Runs in the root.
    git: Git,
    top: PathBuf,
    /// The root's path from the top.
    prefix: RelPath,
}

impl Worktree {
    /// The worktree that holds the resolved path `root`, and the commit of its
    /// HEAD unless that is unborn. Fails if git is missing or refuses it.
    pub(crate) fn find(root: &Path, control: &Control) -> Result<Option<(Self, Option<String>)>> {
        // Starting git costs more than capturing a small tree.
        if !root.ancestors().any(|above| above.join(".git").symlink_metadata().is_ok()) {
            return Ok(None);
        }
        let git = Git::new(root, control);
        let asked = ["rev-parse", "--is-inside-work-tree", "--show-cdup", "-q", "--verify", "HEAD"];
        let answer = match git.ask(&asked) {
            Err(error) if error.to_string().contains("not a git repository (or any") => {
                return Ok(None);
            }
            answer => answer?,
        };
        let answer = String::from_utf8_lossy(&answer);
        let mut lines = answer.lines();
        let (Some("true"), Some(way_up)) = (lines.next(), lines.next()) else { return Ok(None) };
        let top = root.ancestors().nth(way_up.matches("..").count()).unwrap_or(root);
        let below_top = Path::new(".").join(root.strip_prefix(top).unwrap_or(Path::new("")));
        let prefix = RelPath::parse(&below_top).unwrap_or_default();
        Ok(Some((Self { git, top: top.to_owned(), prefix }, lines.next().map(str::to_owned))))
    }

    /// The commit that `revision` names, if any.
    pub(crate) fn commit(&self, revision: &str) -> Result<Option<String>> {
        let peeled = format!("{revision}^{{commit}}");
        let answer = self.git.ask(&["rev-parse", "-q", "--verify", "--end-of-options", &peeled])?;
        Ok(Some(text::one_line(&answer)).filter(|commit| !commit.is_empty()))
    }

    /// Whether the root or its repository is no longer where it was found.
    pub(crate) fn has_vanished(&self) -> bool {
        !(self.git.directory.exists() && self.top.join(".git").exists())
    }
}

/// Calls `work` with the path and handle of a private folder in `$TMPDIR`, and then removes it.
fn in_temporary_folder<T>(work: impl FnOnce(&Path, &Dir) -> Result<T>) -> Result<T> {
    let temporary = paths::resolve(&env::temp_dir())?;
    let output_dir = OutputDir::existing(paths::open_dir(&temporary)?, temporary);
    let folder = Staging::create(&output_dir, 1)?;
    work(&output_dir.path.join(folder.name.as_name()), &folder.dir)
}
