//! Runs a task's test on one patch, in a workspace that nothing else has seen.

use std::collections::BTreeSet;

use super::patch::{Applier, FileChange};
use super::{Patch, PatchFilter, Rejected, reports};
use crate::base::{Code, Context, Control, Error, RelPath, Result, Timestamp};
use crate::formats::junit::Report;
use crate::fs::Cursor;
use crate::model::{MountMode, Test, TestEnding};
use crate::sandbox::{Bubblewrap, Log, Machine, Network, SandboxOptions, Subject};
use crate::snapshot::Template;
use crate::store::Store;
use crate::sys::{Kind, Times, clock};
use crate::workspace::{self, Runner, Workspace};

pub(crate) struct Trial<'a> {
    pub(crate) task: Template<'a>,
    pub(crate) twin: Template<'a>,
    pub(crate) test: &'a Test,
    pub(crate) filter: &'a PatchFilter,
    pub(crate) store: &'a Store,
    pub(crate) bubblewrap: &'a Bubblewrap,
    pub(crate) machine: &'a Machine,
    pub(crate) control: &'a Control,
}

/// What became of one patch.
pub(crate) struct Tried {
    /// The paths whose changes were dropped, in order.
    pub(crate) ignored: Vec<RelPath>,
    pub(crate) run: Result<TestRun, Rejected>,
}

pub(crate) struct TestRun {
    pub(crate) ending: TestEnding,
    /// Empty if the test has none, or left none.
    pub(crate) report: Report,
    /// Why it left none.
    pub(crate) why_no_report: Option<String>,
}

impl Trial<'_> {
    pub(crate) fn run(&self, patch: &Patch, log: &mut Log) -> Result<Tried> {
        // Nothing of a trial is kept, so nothing need reach the disk.
        let control = &self.control.clone().sync(false);
        let manifest = self.task.manifest;
        let folder = self.store.work_folder(control)?;
        let applier = match Applier::new(patch, manifest.commit(), &folder, control)? {
            Ok(applier) => applier,
            Err(rejected) => return Ok(Tried { ignored: Vec::new(), run: Err(rejected) }),
        };
        let paths = applier.changes.iter().flat_map(|change| [&change.old, &change.new]);
        let ignored: BTreeSet<_> = paths.filter(|path| self.filter.drops(path)).cloned().collect();

        let mut workspace = Workspace::private(folder.create_dir("workspace")?, control);
        let dir = workspace.dir.path.clone();
        let workdir = manifest.workdir().unwrap_or(&dir);
        let network = if self.test.network { Network::Shared } else { Network::Private };
        let options = SandboxOptions { network: Some(network), ..SandboxOptions::bare() };
        let subject = Subject { store: self.store, template: self.task, dir: &dir, workdir };
        let runner = Runner::new(self.bubblewrap, self.machine, &options, subject, control)?;
        // The mounts come only after the patch, so git cannot touch them.
        workspace.reset(self.task, None, MountMode::ReadOnly, workdir)?;
        let newest = clock::now().max(workspace::time_after(&manifest.entries));
        let run = match self.apply(&applier, &ignored, &workspace, newest)? {
            Ok(()) => {
                workspace.overwrite(self.twin, &[], Some(newest))?;
                Ok(self.test(runner, &mut workspace, log)?)
            }
            Err(rejected) => Err(rejected),
        };
        Ok(Tried { ignored: ignored.into_iter().collect(), run })
    }

    /// A rename may have one end that is dropped. It is applied, and that end is put back, so
    /// that it counts as its deletion and its addition would.
    fn apply(
        &self,
        applier: &Applier,
        ignored: &BTreeSet<RelPath>,
        workspace: &Workspace,
        time: Timestamp,
    ) -> Result<Result<(), Rejected>> {
        let is_wanted = |FileChange { old, new }: &FileChange| {
            [old, new].iter().any(|path| !ignored.contains(path))
                && ![old, new].iter().any(|path| self.filter.is_in_mount(path))
        };
        if let Err(rejected) = applier.apply(&workspace.dir.path, is_wanted)? {
            return Ok(Err(rejected));
        }
        // Git picks changes by their new names, so it has applied all that share a wanted one's.
        let wanted: BTreeSet<_> = applier
            .changes
            .iter()
            .filter(|change| is_wanted(change))
            .map(|change| &change.new)
            .collect();
        let touched = applier.changes.iter().filter(|change| wanted.contains(&change.new));
        let touched: BTreeSet<_> =
            touched.flat_map(|change| [&change.old, &change.new]).cloned().collect();
        let (mut put_back, patched): (Vec<_>, Vec<_>) =
            touched.into_iter().partition(|path| ignored.contains(path));
        put_back.retain(|path| !self.filter.is_in_mount(path));
        put_back.dedup_by(|inner, outer| inner.is_within(outer));
        if !put_back.is_empty() {
            workspace.overwrite(self.task, &put_back, None)?;
        }
        let mut cursor = Cursor::new(&workspace.dir.dir);
        for path in &patched {
            if cursor.stat(path).is_ok_and(|stat| stat.identity.kind() == Kind::File) {
                let file = cursor.parent_of(path).and_then(|(dir, name)| dir.open_file(name));
                file.and_then(|file| file.set_times(Times { accessed: None, modified: time }))
                    .cannot("set the time of", path)?;
            }
        }
        Ok(Ok(()))
    }

    fn test(
        &self,
        mut runner: Runner,
        workspace: &mut Workspace,
        log: &mut Log,
    ) -> Result<TestRun> {
        let control = self.control;
        let glob = self.test.report.as_ref();
        runner.choose_mount_mode(workspace)?;
        let finished = log.record(&self.test.run, |mut program| {
            program.timeout = Some(self.test.timeout());
            runner.run(workspace, &program, |workspace, _| {
                glob.map_or(Ok(()), |glob| reports::remove(&workspace.dir.dir, glob, control))
            })
        });
        let status = finished.map_err(without_shell)?.status;
        // An interrupt ends the command too, and that is no verdict.
        control.check()?;
        let report =
            glob.map(|glob| reports::read(&workspace.dir.dir, glob, control)).transpose()?;
        Ok(TestRun {
            ending: TestEnding { status, report: matches!(report, Some(Ok(_))) },
            why_no_report: report.as_ref().and_then(|report| report.as_ref().err().cloned()),
            report: report.and_then(Result::ok).unwrap_or_default(),
        })
    }
}

/// The statuses 126 and 127 are `exec`'s alone.
pub(crate) fn without_shell(error: Error) -> Error {
    match error.code() {
        Code::CommandNotFound | Code::CommandNotExecutable => error.with_code(Code::CannotConfine),
        _ => error,
    }
}
