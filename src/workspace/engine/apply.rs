//! Changes the workspace: removes what must go, renames the staged entries into
//! place, and sets the modes of directories.
//!
//! A file is only ever unlinked or renamed over, never written or chmodded, since it
//! may be a hard link to something outside.

use super::Job;
use super::access::{DirModes, Need};
use super::goal::Want;
use super::plan::{Plan, Step};
use crate::base::{Code, Context, Error, Name, RelPath, Result, pool};
use crate::fs::{self, Cursor};
use crate::live::{Learned, Learner};
use crate::model::Node;
use crate::sys::{self, Dir, Kind, OsError};

pub(crate) struct Changer<'a> {
    pub(crate) job: &'a Job<'a>,
    pub(crate) plan: &'a Plan<'a>,
    pub(crate) modes: &'a DirModes<'a>,
}

impl Changer<'_> {
    /// Removes all but the entries that a rename will replace.
    pub(crate) fn remove(&self) -> Result<()> {
        let job = self.job;
        self.open_parents();
        let going = self.plan.steps.iter().filter(|step| must_be_removed(step));
        let (directories, files): (Vec<_>, Vec<_>) =
            going.partition(|step| step.found_kind() == Some(Kind::Directory));
        let start = || Cursor::new(&job.dir.dir);
        let remove = |cursor: &mut Cursor, step: &&Step| self.remove_one(cursor, step);
        pool::each(job.control.threads(), &files, start, remove)?;
        let mut cursor = start();
        directories.iter().rev().try_for_each(|step| remove(&mut cursor, step))
    }

    fn open_parents(&self) {
        if sys::process::user() == 0 {
            return;
        }
        let changing = self.plan.steps.iter().filter(|step| !step.is_chmod());
        let parents = changing.filter_map(|step| step.path.parent());
        let mut paths: Vec<_> = parents.chain(self.plan.with_attributes.iter().cloned()).collect();
        paths.sort_unstable();
        paths.dedup();
        let mut cursor = Cursor::new(&self.job.dir.dir);
        for path in paths {
            // A parent that cannot be entered is one that is still to be made.
            if let Ok(dir) = cursor.enter(path.borrowed()) {
                self.modes.open_up(dir, &path, Need::Writing);
            }
        }
    }

    fn remove_one(&self, cursor: &mut Cursor, step: &Step) -> Result<()> {
        let (job, path) = (self.job, &step.path);
        job.control.check()?;
        let (dir, name) = cursor.parent_of(path).map_err(job.failure("remove", path))?;
        if step.found.as_ref().is_some_and(|found| found.is_unexplored) {
            return fs::remove(dir, name, job.control.threads());
        }
        let removed = if step.found_kind() == Some(Kind::Directory) {
            dir.remove_dir(name).inspect(|()| self.modes.forget(path))
        } else {
            self.refuse_if_changed(dir, name, step)?;
            dir.remove_file(name)
        };
        match removed {
            Err(OsError::NotFound) => Ok(()),
            Err(cause) if cause.is_not_empty() => Err(changed(job, path)),
            removed => removed.map_err(job.failure("remove", path)),
        }
    }

    /// Renames the new entries from `staged` into place.
    pub(crate) fn move_in(&self, staged: &Dir) -> Result<Vec<Learned>> {
        let job = self.job;
        let steps: Vec<_> = self.plan.topmost().filter(|step| step.writes()).collect();
        let start = || (Cursor::new(staged), Cursor::new(&job.dir.dir), Learner::new(job.control));
        let workers = pool::each(job.control.threads(), &steps, start, |worker, step| {
            let ((source, target, learner), path) = (worker, &step.path);
            job.control.check()?;
            let (from, name) = source.parent_of(path).map_err(job.failure("move in", path))?;
            let (into, _) = target.parent_of(path).map_err(job.failure("move in", path))?;
            let rename = || self.rename(from, into, name, step);
            match step.wanted.and_then(|row| row.node()) {
                Some(Node::File(file)) => learner.renaming(from, name, path, file.hash, rename),
                _ => rename(),
            }
        })?;
        workers.into_iter().map(|(.., learner)| learner.finish()).collect()
    }

    fn rename(&self, from: &Dir, into: &Dir, name: Name, step: &Step) -> Result<()> {
        let renamed = if step.found.is_some() && !must_be_removed(step) {
            self.refuse_if_changed(into, name, step)?;
            from.rename_over(name, into, name)
        } else {
            from.rename_new(name, into, name)
        };
        match renamed {
            Err(OsError::AlreadyExists) => Err(changed(self.job, &step.path)),
            renamed => renamed.map_err(self.job.failure("move in", &step.path)),
        }
    }

    /// Refuses an entry that is no longer what the undo holds. Its ctime does not
    /// count, since removing one hard link moves that of the others.
    fn refuse_if_changed(&self, dir: &Dir, name: Name, step: &Step) -> Result<()> {
        let Some(found) = step.found.as_ref().filter(|_| self.job.saves()) else { return Ok(()) };
        match dir.stat_child(name) {
            Ok(now) if now.identity.is_same_but_for_ctime(&found.stat.identity) => Ok(()),
            Ok(_) => Err(changed(self.job, &step.path)),
            Err(OsError::NotFound) => Ok(()),
            Err(cause) => Err(self.job.failure("stat", &step.path)(cause)),
        }
    }

    /// Gives the directories their modes, and removes their extended attributes.
    pub(crate) fn finish(&self) -> Result<()> {
        let (job, mut cursor) = (self.job, Cursor::new(&self.job.dir.dir));
        for path in &self.plan.with_attributes {
            let remove = |dir: &Dir| {
                job.stale_attributes(dir).iter().try_for_each(|name| dir.remove_attribute(name))
            };
            match cursor.enter(path.borrowed()).and_then(remove) {
                Err(cause) if cause.is_gone_or_replaced() => {}
                removed => removed.map_err(job.failure("remove the attributes of", path))?,
            }
        }
        for step in &self.plan.steps {
            let Some(row) = step.wanted else { continue };
            let ((Some(Node::Directory { mode }), _) | (_, Want::Parent { mode })) =
                (row.node(), &row.want)
            else {
                continue;
            };
            match step.found.as_ref().filter(|_| step.is_chmod()) {
                Some(found) => {
                    self.modes.set_later(&step.path, job.mode_for(*mode, &found.stat.identity));
                }
                None if mode & 0o700 != 0o700 => self.modes.set_later(&step.path, *mode),
                None => {}
            }
        }
        self.modes.finish()?;
        self.open_top()
    }

    /// A manifest has no mode for the directory itself. But nothing could use one that
    /// its owner cannot enter, and a reset must leave one that can be written.
    fn open_top(&self) -> Result<()> {
        let (top, shown) = (&self.job.dir.dir, &self.job.dir.path);
        let mode = top.stat().cannot("stat", shown)?.identity.mode & 0o7777;
        let needed = if self.job.is_reset() { 0o700 } else { 0o500 };
        match mode & needed == needed {
            true => Ok(()),
            false => top.set_mode(mode | 0o700).cannot("set the mode of", shown),
        }
    }
}

/// A rename can replace only what is not a directory, and only by what is not one.
fn must_be_removed(step: &Step) -> bool {
    let wanted = step.wanted.and_then(|row| row.node());
    match step.found_kind() {
        None => false,
        Some(Kind::Directory) => !step.is_chmod(),
        Some(_) => matches!(wanted, None | Some(Node::Directory { .. })),
    }
}

pub(crate) fn changed(job: &Job, path: &RelPath) -> Error {
    Error::about(Code::ChangedAfterCopying, job.shown(path), "changed during the restore")
        .with_hint("stop the process that writes there")
}
