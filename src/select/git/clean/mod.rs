//! Compares captured entries with a commit.
//!
//! `git status` cannot vouch for a capture. It trusts the index's stat cache, and
//! it runs at another moment than the one at which a busy file was read. So the
//! entries themselves are judged here, by their hashes. A live file is read only
//! if git must convert it, and then only if it still has the captured hash.

mod blobs;
mod convert;
mod untracked;

use super::Worktree;
use crate::base::{Code, Error, RelPath, Result};
use crate::git::DOT_GIT;
use crate::git::tree::{self, Committed, Mode};
use crate::git::{Git, index};
use crate::model::{Algorithm, Entry, Node, Placed};
use crate::sys::Kind;

/// What a capture took from a root.
pub(crate) struct Taken<'a> {
    /// Sorted, under their paths in the source.
    pub(crate) entries: Vec<Entry>,
    pub(crate) algorithm: Algorithm,
    /// Whether a tracked entry at this path would have been taken, had it been there.
    pub(crate) selects: &'a dyn Fn(&RelPath, Kind) -> bool,
}

/// The worktree or one of its submodules. Paths are relative to its own top.
struct Checkout {
    git: Git,
    /// Its path from the top of the worktree.
    at: RelPath,
    committed: Vec<Committed>,
    entries: Vec<Entry>,
    algorithm: Algorithm,
}

impl Worktree {
    /// The paths, from the top of the worktree, at which `taken` is not what `commit`
    /// holds. Entries that git ignores do not count.
    pub(crate) fn changes_since(&self, commit: &str, taken: Taken) -> Result<Vec<RelPath>> {
        let git = Git::new(&self.top, &self.git.control);
        let committed = tree::list(&git, commit)?;
        if !self.prefix.is_root() && Committed::span(&committed, &self.prefix).is_empty() {
            let problem = "is inside a git worktree, but no part of its commit";
            return Err(Error::about(Code::Usage, self.top.join(&self.prefix), problem)
                .with_hint("drop --clean, or capture it as a PATH of that worktree"));
        }
        let Taken { mut entries, algorithm, selects } = taken;
        for entry in &mut entries {
            entry.path = self.prefix.join(entry.path.borrowed());
        }
        entries.retain(|entry| !entry.path.borrowed().names().any(|name| name == DOT_GIT));

        let mut changes = Vec::new();
        let mut pending =
            vec![Checkout { git, at: RelPath::root(), committed, entries, algorithm }];
        while let Some(mut checkout) = pending.pop() {
            let at = checkout.at.clone();
            let mut found = checkout.missing(|path, kind| {
                let path = at.join(path.borrowed());
                path.below(&self.prefix).is_some_and(|path| selects(&path.to_path(), kind))
            })?;
            found.extend(checkout.split_off_submodules(&mut pending)?);
            found.extend(checkout.modified()?);
            found.extend(checkout.untracked()?);
            changes.extend(found.iter().map(|path| at.join(path.borrowed())));
        }
        changes.sort_unstable();
        changes.dedup();
        Ok(changes)
    }
}

impl Checkout {
    fn committed_at(&self, path: &RelPath) -> Option<&Committed> {
        Committed::find(&self.committed, path).map(|index| &self.committed[index])
    }

    /// The commit's entries that were selected but not found.
    fn missing(&self, selects: impl Fn(&RelPath, Kind) -> bool) -> Result<Vec<RelPath>> {
        let is_missing = |row: &&Committed| {
            Entry::find(&self.entries, &row.path).is_none() && selects(&row.path, row.mode.kind())
        };
        let missing = self.committed.iter().filter(is_missing);
        let mut missing: Vec<_> = missing.map(|row| row.path.clone()).collect();
        if !missing.is_empty() && self.git.is_set("core.sparseCheckout")? {
            let listing = index::list(&self.git)?;
            let sparse = index::rows(&listing).filter(index::IndexRow::skips_worktree);
            let mut sparse: Vec<_> = sparse.map(|row| row.path).collect();
            sparse.sort_unstable();
            missing.retain(|path| RelPath::find(&sparse, path).is_none());
        }
        Ok(missing)
    }

    /// Moves the entries inside each submodule to a checkout of their own in `pending`.
    /// Returns the files in submodules that are not checked out, which no commit holds.
    fn split_off_submodules(&mut self, pending: &mut Vec<Self>) -> Result<Vec<RelPath>> {
        let mut strays = Vec::new();
        for row in self.committed.iter().filter(|row| row.mode == Mode::Submodule) {
            let mut span = Entry::span(&self.entries, &row.path);
            if span.is_empty() {
                continue;
            }
            // The submodule's own folder is an entry of the outer commit.
            span.start += usize::from(self.entries[span.start].path == row.path);
            let inside = self.entries.drain(span);
            let Some(git) = self.git.submodule(&row.path)? else {
                strays.extend(inside.filter(|entry| !entry.is_directory()).map(|entry| entry.path));
                continue;
            };
            let rebase =
                |Entry { path, node }| Some(Entry { path: path.below(&row.path)?.to_path(), node });
            pending.push(Self {
                at: self.at.join(row.path.borrowed()),
                committed: tree::list(&git, &row.object)?,
                entries: inside.filter_map(rebase).collect(),
                algorithm: self.algorithm,
                git,
            });
        }
        Ok(strays)
    }

    /// The tracked entries whose kind, execute bit or content is not the commit's.
    fn modified(&self) -> Result<Vec<RelPath>> {
        let mut modified = Vec::new();
        let mut alike = Vec::new();
        for entry in &self.entries {
            match self.committed_at(&entry.path) {
                Some(row) if row.mode != Mode::of(&entry.node) => modified.push(entry.path.clone()),
                Some(row) if row.mode != Mode::Submodule => alike.push((entry, row)),
                _ => {}
            }
        }
        let mut to_convert = Vec::new();
        for (entry, row) in blobs::unequal(&self.git, &alike, self.algorithm)? {
            match &entry.node {
                Node::File(file) => to_convert.push((file, row)),
                _ => modified.push(entry.path.clone()),
            }
        }
        modified.extend(self.unequal_once_converted(&to_convert)?);
        Ok(modified)
    }
}
