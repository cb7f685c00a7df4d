//! Chooses what to take from a commit and its submodules, and has it written.

use super::NewTree;
use super::budget::Budget;
use super::files::{self, Selected};
use super::listing::{self, CommitEntry};
use super::scope::Scope;
use super::submodules::{self, Modules, Submodule};
use super::view::View;
use crate::base::{Code, Error, RelPath, Result};
use crate::git::tree::Mode;
use crate::model::Entry;

/// A checkout under way.
pub(super) struct Worktree<'a> {
    pub(super) scope: &'a Scope,
    pub(super) to: &'a NewTree<'a>,
    pub(super) budget: &'a mut Budget,
}

#[derive(Default)]
pub(super) struct Written {
    /// In manifest order.
    pub(super) entries: Vec<Entry>,
    pub(super) warnings: Vec<String>,
}

impl Worktree<'_> {
    /// Writes the view's commit, whose listing is `rows`, and then every submodule.
    pub(super) fn write(mut self, view: &View, rows: &[CommitEntry]) -> Result<Written> {
        let prefix = &self.scope.prefix;
        let is_the_prefix = |row: &CommitEntry| row.path == *prefix && row.mode == Mode::Directory;
        if !prefix.is_root() && !rows.iter().any(is_the_prefix) {
            let problem = format!("is the root, but is no directory in commit {}", view.commit);
            return Err(Error::about(Code::NotFound, prefix, problem)
                .with_hint("name the top of the worktree, or another commit"));
        }
        let mut written = Written::default();
        let mut missing = Vec::new();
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
        rows: &[CommitEntry],
        top: &RelPath,
        written: &mut Written,
    ) -> Result<Vec<Submodule>> {
        let prefix = &self.scope.prefix;
        let modules = Modules::read(view, rows)?;
        let mut selected = Vec::new();
        let mut submodules = Vec::new();
        let mut left_out = None;
        for row in rows {
            let from_top = top.join(row.path.borrowed());
            let Some(path) = from_top.below(prefix).map(|rest| rest.to_path()) else { continue };
            if path.is_root() || left_out.as_ref().is_some_and(|above| path.is_within(above)) {
                continue;
            }
            let is_directory = matches!(row.mode, Mode::Directory | Mode::Submodule);
            if self.scope.is_live(&path) || self.scope.takes_out(&path, is_directory) {
                left_out = Some(path);
                continue;
            }
            if !is_directory {
                self.scope.refuse_above_live_root(&path)?;
            }
            self.budget.add_entry(&path)?;
            if row.mode == Mode::Submodule && !modules.lists(row) {
                let warning =
                    "is a submodule that .gitmodules lacks, so it is empty, as in a clone";
                written.warnings.push(format!("{path} {warning}"));
            } else if row.mode == Mode::Submodule {
                submodules.extend(modules.submodule(view, row, from_top));
            }
            if is_directory {
                written.entries.push(Entry::supplied(path));
            } else {
                selected.push(Selected { row, path });
            }
        }
        written.entries.extend(files::write(view, rows, selected, self.to, self.budget)?);
        Ok(submodules)
    }
}
