//! Makes the snapshot's mounts ready for a command: bound, under overlays, or copied.

use std::path::Path;

use super::mount_point::{Point, refuse_links};
use super::workspace::{RESET_HINT, Workspace};
use super::{Job, MountMode, Warnings, check, lower};
use crate::base::{Code, Context, Error, RelPath, Result};
use crate::fs::paths;
use crate::jobs::materialize::Materialize;
use crate::model::{Entry, Modes, Placed, Role, Root};
use crate::sandbox::bubblewrap::Bubblewrap;
use crate::sandbox::view::{Access, Mount, View, below};
use crate::snapshot::TREE;
use crate::store::{Layer, MountPoints};
use crate::sys::{Kind, Volume};
use crate::workspace::work_folder::WorkFolder;

pub(super) struct Mounts {
    pub(super) mode: MountMode,
    /// By their paths in the workspace. A later one lies over an earlier one.
    placed: Vec<(RelPath, Mount)>,
    /// These stay locked while the command runs.
    layers: Vec<Layer>,
    work: Option<WorkFolder>,
}

fn roots<'a>(job: &Job<'a>) -> impl Iterator<Item = (&'a Root, Kind)> {
    let (entries, roots) = (&job.manifest.entries, job.manifest.roots.iter());
    roots.filter(|root| root.role == Role::Mount).map(|root| {
        let file = Entry::find(entries, &root.target).and_then(|index| entries[index].file());
        (root, if file.is_some() { Kind::File } else { Kind::Directory })
    })
}

/// Why overlays, if they are wanted, cannot be had. The kernel may still refuse them later.
pub(super) fn why_no_overlay(
    job: &Job,
    bubblewrap: &Bubblewrap,
    workspace: &Workspace,
) -> Result<Option<String>> {
    let has_directory = roots(job).any(|(_, kind)| kind == Kind::Directory);
    if job.options.mounts == Access::ReadOnly || !has_directory {
        return Ok(None);
    }
    let (dir, path) = (workspace.dir(), workspace.path());
    let parent = paths::open_dir(path.parent().unwrap_or(path))?;
    let reason = if !bubblewrap.has_overlays(job.control)? {
        "this version of bubblewrap has no overlays"
    } else if dir.volume().cannot("stat", path)? == Volume::Overlay {
        "the workspace is on overlayfs, which cannot hold an upper layer"
    } else if dir.is_mounted_on(&parent).cannot("stat", path)? {
        "the workspace is a mount point, so an overlay's work directory cannot lie beside it"
    } else {
        return Ok(None);
    };
    Ok(Some(reason.to_owned()))
}

impl Mounts {
    /// `no_overlay` is the reason why overlays cannot be had, if one is known.
    pub(super) fn prepare(
        job: &Job,
        workspace: &mut Workspace,
        no_overlay: Option<String>,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let points = roots(job).map(|(root, kind)| Point::inspect(workspace, root, kind));
        let points = points.collect::<Result<Vec<_>>>()?;
        let own = Mount::Bind { source: workspace.path().to_owned(), access: Access::Writable };
        let placed = vec![(RelPath::root(), own)];
        let mut mounts = Self { mode: MountMode::ReadOnly, placed, layers: Vec::new(), work: None };
        match job.options.mounts {
            Access::ReadOnly => mounts.bind(job, workspace, &points)?,
            Access::Writable => {
                let no_overlay = mounts.choose_mode(job, workspace, &points, no_overlay)?;
                warnings
                    .extend(no_overlay.map(|reason| format!("the mounts are copied: {reason}")));
                mounts.make_writable(job, workspace, &points)?;
            }
        }
        for Point { root, .. } in &points {
            for scratch in root.scratch.iter().map(|path| root.target.join(path.borrowed())) {
                // The snapshot has no link on the way there, but the workspace may.
                if mounts.mode != MountMode::ReadOnly {
                    refuse_links(workspace, &scratch)?;
                }
                mounts.placed.push((scratch, Mount::Tmpfs(Access::Writable)));
            }
        }
        Ok(mounts)
    }

    /// Adds the workspace and its mounts, at the resolved path `at`.
    pub(super) fn add_to(&self, view: &mut View, at: &Path) {
        for (path, mount) in &self.placed {
            view.insert(below(at, path), mount.clone());
        }
        // An allowed path may hold the workspace's parent.
        if let Some(work) = self.work.as_ref().map(WorkFolder::path)
            && view.on_host(&work).is_some_and(|shown| shown == work)
        {
            view.insert(work, Mount::Tmpfs(Access::ReadOnly));
        }
    }

    fn bind(&mut self, job: &Job, workspace: &Workspace, points: &[Point]) -> Result<()> {
        // A whole copy that nothing has changed hides nothing when it is covered.
        let filled: Vec<_> = points.iter().filter(|p| !p.is_empty).map(|p| p.root).collect();
        for root in filled {
            let (top, path) = (workspace.dir(), workspace.path());
            if !check::differences(job, top, path, Modes::Thawed, &[root])?.is_empty() {
                let problem = "holds changes to a mount, which a read-only mount would hide";
                return Err(Error::about(Code::MountsChanged, &root.target, problem)
                    .with_hint(format!("go on with --writable-mounts, or {RESET_HINT}")));
            }
        }
        let (tree, path) = (job.snapshot.tree()?, job.snapshot.path().join(TREE));
        let roots: Vec<_> = points.iter().map(|point| point.root).collect();
        let differences = check::differences(job, &tree, &path, Modes::Frozen, &roots)?;
        if !differences.is_empty() {
            return Err(job.snapshot.damaged(differences));
        }
        self.placed.extend(roots.iter().map(|Root { target, .. }| {
            (target.clone(), Mount::Bind { source: below(&path, target), access: Access::ReadOnly })
        }));
        Ok(())
    }

    /// Chooses between overlays and copies. Returns the reason for copies, if it is known.
    fn choose_mode(
        &mut self,
        job: &Job,
        workspace: &mut Workspace,
        points: &[Point],
        mut no_overlay: Option<String>,
    ) -> Result<Option<String>> {
        self.mode = MountMode::Copy;
        if workspace.mount_points() == MountPoints::Copies {
            return Ok(no_overlay);
        }
        let mut directories = points.iter().filter(|point| point.kind == Kind::Directory);
        if no_overlay.is_none() && directories.clone().next().is_some() {
            match WorkFolder::beside(workspace.path(), job.control.threads()) {
                Ok(work) => self.work = Some(work),
                Err(error) if error.code() == Code::PermissionDenied => {
                    no_overlay = Some(format!("an overlay needs a work directory, but we {error}"));
                }
                Err(error) => return Err(error),
            }
        }
        let Some(reason) = no_overlay else {
            self.mode = MountMode::Overlay;
            return Ok(None);
        };
        if let Some(Point { root, .. }) = directories.find(|point| !point.is_empty) {
            let problem = format!("holds an overlay's upper layer, but {reason}");
            return Err(
                Error::about(Code::MountsChanged, &root.target, problem).with_hint(RESET_HINT)
            );
        }
        workspace.switch_to_copies().map(|()| Some(reason))
    }

    fn make_writable(&mut self, job: &Job, workspace: &Workspace, points: &[Point]) -> Result<()> {
        let mut to_copy = Vec::new();
        for (number, Point { root, kind, is_empty }) in points.iter().enumerate() {
            // A single file cannot have an overlay.
            let Some(work) = self.work.as_ref().filter(|_| *kind == Kind::Directory) else {
                to_copy.extend(is_empty.then_some(&root.target));
                continue;
            };
            let layer = lower::layer_for(job, root)?;
            let overlay = Mount::Overlay {
                lower: below(&layer.tree_path(), &root.target),
                upper: below(workspace.path(), &root.target),
                work: work.create(number)?,
            };
            self.placed.push((root.target.clone(), overlay));
            self.layers.push(layer);
        }
        if !to_copy.is_empty() {
            let copy = Materialize::new().trust(job.options.trust.clone()).copy_mounts(true);
            let copy = to_copy.into_iter().fold(copy, |copy, target| copy.only(target.as_ref()));
            copy.to_directory(job.snapshot, workspace.path(), job.control)?;
        }
        Ok(())
    }
}
