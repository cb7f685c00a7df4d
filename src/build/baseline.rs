//! Makes the result of setup the baseline of the task's `.git`, so that `git status` starts clean.
//!
//! What the steps did to the `.git` itself is dropped. It is made again from the base's.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::files::{Sources, as_committed, overlaid, with_parents};
use super::task::TaskBuild;
use crate::base::{Context, RelPath, Result, Timestamp};
use crate::git::tree::Mode;
use crate::git::{DOT_GIT, Git, GitDir, records};
use crate::model::{Entry, Part, Placed, Role};
use crate::select::exclude_pattern;
use crate::snapshot::OpenSnapshot;

impl TaskBuild<'_> {
    /// Returns the root of the `.git`, and the snapshot that has its new files. `entries` is the
    /// rest of the workspace, which `parts` divides.
    pub(super) fn baseline(
        &self,
        base: &OpenSnapshot,
        sources: &Sources,
        entries: &[Entry],
        parts: &[Part],
    ) -> Result<(Part, OpenSnapshot)> {
        let control = self.shared.control;
        let dot_git = RelPath::from(DOT_GIT);
        let old_git = base.manifest.subtree(&dot_git);
        let committed = base.manifest.roots.iter().filter(|root| root.role == Role::Checkout);
        let committed = committed.flat_map(|root| base.manifest.own_entries(root));
        let now = |path: &RelPath| Entry::find(entries, path).map(|index| &entries[index]);
        let is_edited = |old: &&Entry| {
            !old.is_directory() && now(&old.path).is_none_or(|new| is_another_blob(old, new))
        };
        let edited: HashSet<_> = committed.filter(is_edited).map(|entry| &entry.path).collect();

        let folder = self.shared.store.work_folder(control)?;
        let worktree = folder.create_dir("worktree")?;
        if !edited.is_empty() {
            let files = with_parents(entries, |entry| {
                !entry.is_directory() && edited.contains(&entry.path)
            });
            sources.copy(&overlaid(old_git, files), &worktree)?;
            commit(
                &Git::new(&worktree.path, control),
                &edited,
                self.source.git_dir == Some(GitDir::History),
            )?;
        }
        let mut added: Vec<_> = parts.iter().map(|part| &part.target).collect();
        added.retain(|path| !path.is_root() && !is_in_checkout(base, path));
        added.sort();
        added.dedup_by(|inner, outer| inner.is_within(outer));
        let lines: String = added.into_iter().map(|path| exclude_pattern(path) + "\n").collect();
        let info = worktree.path.join(".git/info");
        fs::create_dir_all(&info)
            .and_then(|()| fs::write(info.join("exclude"), lines))
            .cannot("write in", &info)?;

        let written = self.shared.captures.folder(&worktree.path, &["/*", "!/.git"])?;
        let new = written.manifest.entries.iter().map(as_committed).collect();
        Ok((Part::new(dot_git, Role::Git, overlaid(old_git, new)), written))
    }
}

/// A root with a `from` is in the base too, but not in its commit.
fn is_in_checkout(base: &OpenSnapshot, path: &RelPath) -> bool {
    let owner = base.manifest.roots.iter().rev().find(|root| path.is_within(&root.target));
    base.manifest.entry(path).is_some() && owner.is_some_and(|root| root.role == Role::Checkout)
}

fn is_another_blob(old: &Entry, new: &Entry) -> bool {
    match (old.file(), new.file()) {
        (Some(was), Some(is)) => was.hash != is.hash || Mode::of(&old.node) != Mode::of(&new.node),
        _ => old.node != new.node,
    }
}

/// Commits the `edited` paths as the worktree has them, in the place of HEAD or after it.
fn commit(git: &Git, edited: &HashSet<&RelPath>, keeps_history: bool) -> Result<()> {
    let date = format!("@{} +0000", { Timestamp::FIXED.seconds });
    let run = |arguments: &[&str], input: &[u8]| {
        let settings = [
            "-c",
            "user.name=stillframe",
            "-c",
            "user.email=stillframe@localhost",
            "-c",
            "core.logAllRefUpdates=false",
        ];
        let mut command = git.isolated(Path::new(".git"), &[&settings, arguments].concat());
        command.envs([("GIT_AUTHOR_DATE", &date), ("GIT_COMMITTER_DATE", &date)]);
        git.stdout_of(git.output(&mut command, input)?)
    };
    let id = |output: Vec<u8>| String::from_utf8_lossy(output.trim_ascii()).into_owned();
    // The files of a submodule are in the checkout, but not in this index.
    let tracked = run(&["ls-files", "-z"], b"")?;
    let paths = records(&tracked)
        .filter(|path| RelPath::exact(path).is_some_and(|path| edited.contains(&path)));
    let paths: Vec<_> = paths.flat_map(|path| path.iter().copied().chain([0])).collect();
    run(&["update-index", "--remove", "-z", "--stdin"], &paths)?;
    let tree = id(run(&["write-tree"], b"")?);
    let place: &[&str] = if keeps_history {
        &["-p", "HEAD", "-m", "Set up the task"]
    } else {
        &["-m", "Initial commit"]
    };
    let commit = id(run(&[&["commit-tree", &tree], place].concat(), b"")?);
    run(&["update-ref", "HEAD", &commit], b"")?;
    // A fresh index has no stat data, which would differ from one build to the next.
    run(&["read-tree", "--empty"], b"")?;
    run(&["read-tree", "HEAD"], b"").map(drop)
}
