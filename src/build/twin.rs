//! Gathers a task's hidden files, as whole files and deletions.

use super::files::{Sources, as_committed};
use super::task::TaskBuild;
use crate::base::{Code, Error, RelPath, Result, text};
use crate::formats::task::HiddenChange;
use crate::grading::{Patch, Rejected};
use crate::jobs::capture::refuse_inside_mounts;
use crate::model::{Algorithm, Manifest, Part, Role};
use crate::snapshot::OpenSnapshot;

/// A twin that has no `grading` yet, and the snapshots that have its files.
pub(super) struct Twin {
    pub(super) manifest: Manifest,
    pub(super) snapshots: Vec<OpenSnapshot>,
}

impl TaskBuild<'_> {
    pub(super) fn twin(&self, task: &Manifest, sources: &Sources) -> Result<Twin> {
        let mut parts = Vec::new();
        let mut deleted = Vec::new();
        let mut snapshots = Vec::from_iter(self.shared.captures.live_hidden(self.task)?);
        for live in snapshots.iter().map(|live| &live.manifest) {
            for root in &live.roots {
                let entries = live.own_entries(root).cloned().collect();
                parts.push(Part {
                    source: root.source.clone(),
                    ..Part::new(root.target.clone(), root.role, entries)
                });
            }
        }
        for change in &self.task.recipe.hidden {
            let (paths, files) = self.hidden_change(change, task, sources)?;
            for path in paths {
                match files.manifest.subtree(&path) {
                    [] => deleted.push(path),
                    entries => parts.push(Part::new(
                        path,
                        Role::Copy,
                        entries.iter().map(as_committed).collect(),
                    )),
                }
            }
            snapshots.push(files);
        }
        let mut manifest = Manifest::compose(Algorithm::default(), None, parts)
            .map_err(|error| error.with_code(Code::InvalidTask).with_hint("hide each path once"))?;
        // A root replaces all that was at its target, and a file all that was in its way.
        let is_replaced = |path: &RelPath| {
            manifest.entry(path).is_some()
                || manifest
                    .roots
                    .iter()
                    .any(|root| root.role == Role::Copy && path.is_within(&root.target))
        };
        deleted.retain(|path| !is_replaced(path));
        deleted.sort();
        deleted.dedup_by(|inner, outer| inner.is_within(outer));
        manifest.deleted = Some(deleted);
        refuse_inside_mounts(
            &manifest,
            &task.mounts().map(|root| root.target.clone()).collect::<Vec<_>>(),
        )?;
        self.shared.options.limits.admit(&manifest)?;
        Ok(Twin { manifest, snapshots })
    }

    /// The paths that `change` replaces, and a snapshot that has those which it does not delete.
    fn hidden_change(
        &self,
        change: &HiddenChange,
        task: &Manifest,
        sources: &Sources,
    ) -> Result<(Vec<RelPath>, OpenSnapshot)> {
        match change {
            HiddenChange::Commit { revision, source } => {
                let files = self.shared.captures.committed(&self.source.root, revision, source)?;
                if files.manifest.entry(source).or(task.entry(source)).is_none() {
                    let problem = format!(
                        "is to be hidden, but is neither in the task nor in {}",
                        text::quote(revision)
                    );
                    return Err(Error::about(Code::NotFound, source, problem)
                        .with_hint("correct it; it cannot be a glob"));
                }
                Ok((vec![source.clone()], files))
            }
            HiddenChange::Patch(file) => {
                match self.patch(task, sources, &Patch::new(Patch::read_file(file)?), |_| true)? {
                    Ok(patched) => Ok((patched.paths.into_iter().collect(), patched.files)),
                    Err(Rejected(why)) => Err(Error::about(
                        Code::InvalidTask,
                        file,
                        format!("does not apply to the task: {why}"),
                    )
                    .with_hint("make the patch against the task's ref")),
                }
            }
        }
    }
}
