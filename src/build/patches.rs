//! A task's own patches: the solution, and the hidden ones.

use std::collections::BTreeSet;

use super::files::{Sources, with_parents};
use super::task::TaskBuild;
use crate::base::{RelPath, Result};
use crate::formats::task::Solution;
use crate::fs::paths;
use crate::git::records;
use crate::git::repository::Origin;
use crate::grading::{Applier, Patch, Rejected};
use crate::model::Manifest;
use crate::select::Patterns;
use crate::snapshot::OpenSnapshot;

/// What a patch makes of a task.
pub(super) struct Patched {
    /// The paths that it touches.
    pub(super) paths: BTreeSet<RelPath>,
    /// Has those of them that exist afterwards.
    pub(super) files: OpenSnapshot,
}

impl TaskBuild<'_> {
    /// Applies the changes whose paths are `wanted` to copies of the task's files.
    pub(super) fn patch(
        &self,
        task: &Manifest,
        sources: &Sources,
        patch: &Patch,
        wanted: impl Fn(&RelPath) -> bool,
    ) -> Result<Result<Patched, Rejected>> {
        let control = self.shared.control;
        let folder = self.shared.store.work_folder(control)?;
        let applier = match Applier::new(patch, task.commit(), &folder, control)? {
            Ok(applier) => applier,
            Err(rejected) => return Ok(Err(rejected)),
        };
        let changes = applier.changes.iter().filter(|change| wanted(&change.new));
        let paths: BTreeSet<_> =
            changes.flat_map(|change| [&change.old, &change.new]).cloned().collect();
        let is_needed = |path: &RelPath| {
            paths.contains(path)
                || path.name().is_some_and(|name| name.as_bytes() == b".gitattributes")
        };
        let copy = folder.create_dir("files")?;
        sources.copy(&with_parents(&task.entries, |entry| is_needed(&entry.path)), &copy)?;
        if let Err(rejected) = applier.apply(&copy.path, |change| wanted(&change.new))? {
            return Ok(Err(rejected));
        }
        Ok(Ok(Patched { paths, files: self.shared.captures.folder(&copy.path, &[])? }))
    }

    /// The bytes of the solution, for a task whose files are those of `commit`.
    pub(super) fn solution(&self, solution: &Solution, commit: Option<&str>) -> Result<Vec<u8>> {
        let revision = match solution {
            Solution::Patch(file) => return Patch::read_file(file),
            Solution::Commit(revision) => revision,
        };
        let origin = Origin::find(&paths::resolve(&self.source.root)?, self.shared.control)?;
        let fixed = origin.commit(revision)?;
        let diff = [
            "diff-tree",
            "-r",
            "--relative",
            "--no-renames",
            "--ignore-submodules",
            commit.unwrap_or("HEAD"),
            &fixed,
        ];
        let git = origin.git();
        let globs: Vec<_> =
            self.source.selection.exclude.iter().map(|glob| glob.as_encoded_bytes()).collect();
        let excludes = Patterns::from_globs(&globs)?;
        let hidden = self.source.hidden_paths(self.shared.control)?;
        let is_taken_out = |path: &RelPath| {
            hidden.covers(path)
                || path
                    .descent()
                    .any(|step| excludes.excludes(step.as_bytes(), step != *path) == Some(true))
        };
        let changed = git.ask(&[&diff[..], &["--name-only", "-z"]].concat())?;
        let mut command = git.command(&[&diff[..], &["-p", "--binary", "--", "."]].concat());
        for path in records(&changed).filter_map(RelPath::exact).filter(is_taken_out) {
            let mut pathspec = std::ffi::OsString::from(":(exclude,literal)");
            pathspec.push(path.as_ref());
            command.arg(pathspec);
        }
        git.stdout_of(git.output(&mut command, b"")?)
    }
}
