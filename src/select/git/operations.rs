//! The signs that git is in the middle of an operation.

use super::Worktree;
use crate::base::{Code, Error, RelPath, Result, text};
use crate::git::{Git, records};

/// Entries of the git directory, and what each shows.
const MARKERS: [(&str, &str); 7] = [
    ("index.lock", "git is updating the index"),
    ("MERGE_HEAD", "a merge is under way"),
    ("rebase-merge", "a rebase is under way"),
    ("rebase-apply", "a rebase is under way"),
    ("CHERRY_PICK_HEAD", "a cherry-pick is under way"),
    ("REVERT_HEAD", "a revert is under way"),
    ("sequencer", "a cherry-pick or revert of several commits is under way"),
];

/// The markers that a reftable repository keeps among its refs, not as files.
const REFS: [&str; 2] = ["CHERRY_PICK_HEAD", "REVERT_HEAD"];

impl Worktree {
    /// Fails while a lock, an unfinished operation or a conflict shows that git is at work.
    pub(crate) fn refuse_busy(&self) -> Result<()> {
        let directory = self.git.path(&["rev-parse", "--absolute-git-dir"])?.unwrap_or_default();
        let has_reftable = directory.join("reftable").is_dir();
        for (name, meaning) in MARKERS {
            let path = directory.join(name);
            if path.symlink_metadata().is_ok()
                || (has_reftable && REFS.contains(&name) && self.commit(name)?.is_some())
            {
                let way_out = "finish or abort that, or retry with --wait 30s; \
                               a crashed git can leave its lock behind";
                let problem = format!("exists: {meaning}");
                return Err(Error::about(Code::GitBusy, path, problem).with_hint(way_out));
            }
        }
        self.refuse_conflicts()
    }

    /// `merge --squash`, `cherry-pick -n` and `stash pop` leave no marker when they stop.
    fn refuse_conflicts(&self) -> Result<()> {
        let git = Git::new(&self.top, &self.git.control);
        let unmerged = git.ask(&["ls-files", "-z", "--unmerged"])?;
        let path = |row: &[u8]| RelPath::exact(row.splitn(2, |&byte| byte == b'\t').nth(1)?);
        let mut paths: Vec<_> = records(&unmerged).filter_map(path).collect();
        paths.dedup();
        if paths.is_empty() {
            return Ok(());
        }
        let lines = paths.iter().map(|path| format!("{path} has an unresolved conflict"));
        Err(Error::new(Code::GitBusy, text::listing("paths have conflicts", lines))
            .with_paths(&paths)
            .with_hint("resolve that and `git add` it, or give up with `git reset --merge`"))
    }
}
