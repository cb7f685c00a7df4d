//! Chooses what to take from a commit and its submodules, and has it written.

use std::collections::{BTreeSet, HashSet};

use super::Build;
use super::budget::Budget;
use super::files::{self, Selected};
use super::listing::{self, Row};
use super::submodules::{self, Modules, Submodule};
use super::view::View;
use crate::base::{Code, Error, RelPath, Result};
use crate::git::objects::ObjectId;
use crate::git::tree::Mode;
use crate::model::Entry;
use crate::select::{HiddenPaths, Patterns};

/// Which part of a commit becomes the root `.`.
pub(super) struct Scope {
    /// The directory of the commit that is taken.
    pub(super) prefix: RelPath,
    pub(super) excludes: Patterns,
    pub(super) live_targets: BTreeSet<RelPath>,
    pub(super) hidden: HiddenPaths,
}

impl Scope {
    /// `path` is relative to the prefix.
    fn leaves_out(&self, path: &RelPath, is_directory: bool) -> bool {
        self.live_targets.contains(path)
            || self.hidden.covers(path)
            || self.excludes.excludes(path.as_bytes(), is_directory) == Some(true)
    }

    /// Refuses a file or link at `path` if a live root needs a directory there.
    fn refuse_above_live_root(&self, path: &RelPath) -> Result<()> {
        let next = self.live_targets.range(path..).next();
        let Some(target) = next.filter(|target| target.is_within(path)) else { return Ok(()) };
        let problem = format!("is no directory in the commit, so it cannot hold the root {target}");
        Err(Error::about(Code::NotADirectory, path, problem)
            .with_hint("give that root another target, or use --exclude"))
    }
}

/// A checkout under way.
pub(super) struct Worktree<'a> {
    pub(super) scope: &'a Scope,
    pub(super) to: &'a Build<'a>,
    pub(super) budget: &'a mut Budget,
}

#[derive(Default)]
pub(super) struct Written {
    /// In manifest order.
    pub(super) entries: Vec<Entry>,
    /// The blobs that are now files of the checkout.
    pub(super) blobs: HashSet<ObjectId>,
}

impl Worktree<'_> {
    /// Writes the view's commit, whose listing is `rows`, and then every submodule.
    pub(super) fn write(mut self, view: &View, rows: &[Row]) -> Result<Written> {
        let prefix = &self.scope.prefix;
        let is_the_prefix = |row: &Row| row.path == *prefix && row.mode == Mode::Directory;
        if !prefix.is_root() && !rows.iter().any(is_the_prefix) {
            let problem = format!("is the root, but is no directory in commit {}", view.commit);
            return Err(Error::about(Code::NotFound, prefix, problem)
                .with_hint("name the top of the worktree, or another commit"));
        }
        let (mut written, mut missing) = (Written::default(), Vec::new());
        let mut pending = self.write_one(view, rows, &RelPath::root(), &mut written)?;
        while let Some(submodule) = pending.pop() {
            let Some(view) = submodule.open(self.to.output_dir, view.control)? else {
                missing.push(submodule);
                continue;
            };
            let rows = listing::list(&view, &self.budget.limits)?;
            pending.extend(self.write_one(&view, &rows, &submodule.path, &mut written)?);
        }
        if !missing.is_empty() {
            return Err(submodules::missing(missing));
        }
        written.entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(written)
    }

    /// Writes one repository whose top is at `top`, and gives its submodules.
    fn write_one(
        &mut self,
        view: &View,
        rows: &[Row],
        top: &RelPath,
        written: &mut Written,
    ) -> Result<Vec<Submodule>> {
        let prefix = &self.scope.prefix;
        let modules = Modules::read(view, rows)?;
        let (mut selected, mut submodules, mut left_out) = (Vec::new(), Vec::new(), None);
        for row in rows {
            let from_top = top.join(row.path.borrowed());
            let Some(path) = from_top.below(prefix).map(|rest| rest.to_path()) else { continue };
            if path.is_root() || left_out.as_ref().is_some_and(|above| path.is_within(above)) {
                continue;
            }
            let is_directory = matches!(row.mode, Mode::Directory | Mode::Submodule);
            if self.scope.leaves_out(&path, is_directory) {
                left_out = Some(path);
                continue;
            }
            if !is_directory {
                self.scope.refuse_above_live_root(&path)?;
            }
            self.budget.add_entry(&path)?;
            if row.mode == Mode::Submodule {
                submodules.extend(modules.submodule(view, row, from_top));
            }
            if is_directory {
                written.entries.push(Entry::supplied(path));
            } else {
                written.blobs.insert(row.object.clone());
                selected.push(Selected { row, path });
            }
        }
        written.entries.extend(files::write(view, selected, self.to, self.budget)?);
        Ok(submodules)
    }
}
