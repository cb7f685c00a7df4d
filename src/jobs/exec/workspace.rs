//! The directory of an attempt. Only one that was empty when we first saw it is ever reset.

use std::path::Path;

use super::Job;
use crate::base::{Code, Context, Error, Result};
use crate::jobs::restore;
use crate::model::Id;
use crate::store::{MountPoints, WorkspaceRecord};
use crate::sys::{self, Dir, ListBuffer};
use crate::workspace::engine::goal;
use crate::workspace::{LockedDir, guard};

pub(super) use crate::sandbox::RESET_HINT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    Continue,
    Reset,
}

pub(super) struct Workspace<'a> {
    job: &'a Job<'a>,
    locked: LockedDir,
    record: WorkspaceRecord,
}

impl<'a> Workspace<'a> {
    /// Locks the directory at a resolved path, and makes it if it is missing.
    pub(super) fn open(job: &'a Job, path: &Path) -> Result<Self> {
        guard::refuse_dangerous(path, job.snapshot, Some(job.store))?;
        let mode = sys::identity_at(path).map(|found| found.mode & 0o7777);
        let locked = LockedDir::create(path, job.control)?;
        let record = if is_empty(&locked.dir).cannot("list", path)? {
            WorkspaceRecord { snapshot: None, mounts: MountPoints::UpperLayers }
        } else {
            job.store.workspace(&locked.dir, path)?.ok_or_else(|| {
                // To be locked, a directory that kept its owner out had to be opened up.
                if let Some(mode) = mode.ok().filter(|mode| mode & 0o500 != 0o500) {
                    let _ = locked.dir.set_mode(mode);
                }
                let problem = "is not empty, and is not a workspace that exec made with this store";
                Error::about(Code::NotAWorkspace, path, problem)
                    .with_hint("name a new or empty directory")
            })?
        };
        Ok(Self { job, locked, record })
    }

    pub(super) fn dir(&self) -> &Dir {
        &self.locked.dir
    }

    pub(super) fn path(&self) -> &Path {
        &self.locked.path
    }

    pub(super) fn mount_points(&self) -> MountPoints {
        self.record.mounts
    }

    /// Refuses to go on with an attempt on another snapshot.
    pub(super) fn needs_restore(&self, id: Id) -> Result<bool> {
        match self.record.snapshot {
            _ if self.job.options.start == Start::Reset => Ok(true),
            // The directory is new, or its last reset was cut short.
            None => Ok(true),
            Some(held) if held == id => Ok(false),
            Some(held) => {
                let problem = format!("holds an attempt on another snapshot, {held}");
                Err(Error::about(Code::WrongSnapshot, self.path(), problem)
                    .with_hint(format!("name that snapshot, or {RESET_HINT}")))
            }
        }
    }

    pub(super) fn restore(&mut self, id: Id, mounts: MountPoints) -> Result<()> {
        let Job { snapshot, manifest, store, control, .. } = *self.job;
        let wanted = match mounts {
            MountPoints::UpperLayers => goal::Mounts::Points,
            MountPoints::Copies => goal::Mounts::Copies,
        };
        self.save(WorkspaceRecord { snapshot: None, mounts })?;
        restore::reset(snapshot, manifest, &self.locked, wanted, store, control)?;
        self.save(WorkspaceRecord { snapshot: Some(id), mounts })
    }

    pub(super) fn switch_to_copies(&mut self) -> Result<()> {
        self.save(WorkspaceRecord { mounts: MountPoints::Copies, ..self.record })
    }

    fn save(&mut self, record: WorkspaceRecord) -> Result<()> {
        self.record = record;
        self.job.store.set_workspace(self.dir(), self.path(), record)
    }
}

pub(super) fn is_empty(dir: &Dir) -> sys::Result<bool> {
    let mut is_empty = true;
    dir.list(&mut ListBuffer::default(), |_, _, _| is_empty = false).map(|()| is_empty)
}
