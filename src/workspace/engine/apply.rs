//! Changes the directory: removes what must go, renames the staged entries into place,
//! and sets the times and modes of directories.
//!
//! A file's bytes and mode are never changed in place, since it may be a hard link to
//! something outside. It is unlinked or renamed over.

use super::access::{DirModes, Need};
use super::plan::{Plan, Step};
use super::stage::Staged;
use super::{RestoreContext, SETGID};
use crate::base::{Context, Name, RelPath, Result, pool};
use crate::fs::{self, Cursor};
use crate::live::{Learned, Learner};
use crate::model::Placed;
use crate::model::{Field, Node};
use crate::sys::{self, Dir, Kind, OsError, Times};

pub(super) struct Changer<'a> {
    pub(super) context: &'a RestoreContext<'a>,
    pub(super) plan: &'a Plan<'a>,
    pub(super) modes: &'a DirModes<'a>,
}

impl Changer<'_> {
    /// Removes the old entries that no rename can replace.
    pub(super) fn remove_unreplaced(&self) -> Result<()> {
        self.remove(must_be_removed)
    }

    /// Also removes the files that will be replaced, to make room for the new ones.
    pub(super) fn remove_all_old(&self) -> Result<()> {
        self.remove(|step| step.found.is_some() && !step.is_in_place())
    }

    fn remove(&self, goes: impl Fn(&Step) -> bool) -> Result<()> {
        self.open_parents();
        let going = self.plan.steps.iter().filter(|step| goes(step));
        let (directories, files): (Vec<_>, Vec<_>) =
            going.partition(|step| step.found_kind() == Some(Kind::Directory));
        let remove = |cursor: &mut Cursor, step: &&Step| self.remove_one(cursor, step);
        pool::each(self.context.control.threads(), &files, || self.cursor(), remove)?;
        let mut cursor = self.cursor();
        directories.iter().rev().try_for_each(|step| remove(&mut cursor, step))
    }

    fn cursor(&self) -> Cursor<'_> {
        Cursor::new(&self.context.dir.dir)
    }

    fn open_parents(&self) {
        if sys::process::user() == 0 {
            return;
        }
        let mut cursor = self.cursor();
        for path in self.plan.changed_directories().iter().chain(&self.plan.with_attributes) {
            // A parent that cannot be entered is one that is still to be made.
            if let Ok(dir) = cursor.enter(path.borrowed()) {
                self.modes.open_up(dir, path, Need::Writing);
            }
        }
    }

    fn remove_one(&self, cursor: &mut Cursor, step: &Step) -> Result<()> {
        let context = self.context;
        let path = &step.path;
        context.control.check()?;
        let (dir, name) = match cursor.parent_of(path) {
            // It went with its parent, when room was made on a full disk.
            Err(OsError::NotFound) if !context.saves() => return Ok(()),
            opened => opened.map_err(context.failure("remove", path))?,
        };
        if step.found.as_ref().is_some_and(|found| found.is_unexplored) {
            self.modes.forget(path);
            return fs::remove(dir, name, context.control.threads());
        }
        let removed = if step.found_kind() == Some(Kind::Directory) {
            dir.remove_dir(name).inspect(|()| self.modes.forget(path))
        } else {
            self.refuse_if_changed(dir, name, step)?;
            dir.remove_file(name)
        };
        match removed {
            Err(OsError::NotFound) => Ok(()),
            Err(cause) if cause.is_not_empty() => Err(context.changed(path)),
            removed => removed.map_err(context.failure("remove", path)),
        }
    }

    /// Renames the new entries into place.
    pub(super) fn move_in(&self, staged: &Staged) -> Result<Vec<Learned>> {
        let context = self.context;
        let steps: Vec<_> = self.plan.topmost().filter(|step| step.writes()).collect();
        let start = || (self.cursor(), self.cursor(), context.learner());
        let workers = pool::each(context.control.threads(), &steps, start, |worker, step| {
            let (source, target, learner) = worker;
            context.control.check()?;
            let failure = context.failure("move in", &step.path);
            let place = staged.place_of(&step.path);
            let (from, name) = source.parent_of(&place).map_err(&failure)?;
            let (into, _) = target.parent_of(&step.path).map_err(&failure)?;
            let rename = || self.rename(from, into, name, step);
            match step.wanted.and_then(|row| row.file()).filter(|_| context.cache.is_some()) {
                Some(file) => learner.renaming(from, name, &step.path, file.hash, rename),
                None => rename(),
            }
        });
        let workers = workers.inspect_err(|_| self.take_back(&steps, staged))?;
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
            Err(OsError::AlreadyExists) => Err(self.context.changed(&step.path)),
            renamed => renamed.map_err(self.context.failure("move in", &step.path)),
        }
    }

    /// A plan that only adds may have no undo. So after a failure, what it has added goes.
    fn take_back(&self, steps: &[&Step], staged: &Staged) {
        let mut cursor = self.cursor();
        for step in steps.iter().filter(|_| self.plan.only_adds()) {
            let was_moved =
                matches!(cursor.stat(&staged.place_of(&step.path)), Err(OsError::NotFound));
            if was_moved && let Ok((dir, name)) = cursor.parent_of(&step.path) {
                let _ = fs::remove(dir, name, self.context.control.threads());
            }
        }
    }

    /// Refuses an entry that is no longer what the undo holds. Its ctime does not
    /// count, since removing one hard link moves that of the others.
    fn refuse_if_changed(&self, dir: &Dir, name: Name, step: &Step) -> Result<()> {
        let context = self.context;
        let Some(found) = step.found.as_ref().filter(|_| context.saves()) else { return Ok(()) };
        match dir.stat_child(name) {
            Ok(now) if now.identity.is_same_but_for_ctime(&found.stat.identity) => Ok(()),
            Ok(_) => Err(context.changed(&step.path)),
            Err(OsError::NotFound) => Ok(()),
            Err(cause) => Err(context.failure("stat", &step.path)(cause)),
        }
    }

    /// Gives the goal's new time to the files that lack nothing else. None has another name.
    pub(super) fn retime(&self) -> Result<Vec<Learned>> {
        let context = self.context;
        let goal = context.goal;
        let times = Times { accessed: None, modified: goal.new_time.time };
        let retime = |(cursor, learner): &mut (Cursor, Learner), (index, seen): &(usize, _)| {
            let row = &goal.rows[*index];
            let Some(file) = row.file() else { return Ok(()) };
            let place = cursor.parent_of(&row.path);
            match place.and_then(|place| learner.retime(place, &row.path, (seen, file.hash), times))
            {
                Err(cause) if cause.is_gone_or_replaced() => Err(context.changed(&row.path)),
                retimed => retimed.map_err(context.failure("set the time of", &row.path)),
            }
        };
        let start = || (self.cursor(), context.learner());
        let workers = pool::each(context.control.threads(), &self.plan.to_retime, start, retime)?;
        workers.into_iter().map(|(_, learner)| learner.finish()).collect()
    }

    /// Completes the directories. The hidden folder in the top goes last, since it tells the
    /// next job that this one was killed.
    pub(super) fn finish(&self, staged: Staged) -> Result<()> {
        let top = self.context.dir;
        let goal = self.context.goal;
        let times = goal.standard_at(&RelPath::root()).times_of_others();
        staged.sweep_below_top(self.modes);
        self.set_times_of_directories()?;
        self.set_modes_and_owners()?;
        self.modes.finish_below_top()?;

        staged.sweep_top(self.modes);
        let set_times = times.map_or(Ok(()), |times| top.dir.set_times(times));
        set_times.cannot("set the time of", &top.path)?;
        if let Some(state) = goal.state() {
            let inherited = top.dir.stat().cannot("stat", &top.path)?.identity.mode & SETGID;
            self.modes.set_later(&RelPath::root(), state.top_mode | inherited);
        }
        self.modes.finish()?;
        // A manifest has no mode for the top, but nothing could use one that cannot be entered.
        match top.dir.stat().cannot("stat", &top.path)?.identity.mode & 0o7777 {
            mode if mode & 0o500 == 0o500 => Ok(()),
            mode => top.dir.set_mode(mode | 0o700).cannot("set the mode of", &top.path),
        }
    }

    /// Comes before the index is written, which would inherit its directory's default ACL.
    pub(super) fn remove_attributes(&self) -> Result<()> {
        let standard = self.context.goal.standard;
        let remove = |dir: &Dir| {
            let stale = standard.stale_attributes(dir, true);
            stale.iter().try_for_each(|name| dir.remove_attribute(name))
        };
        let mut cursor = self.cursor();
        for path in &self.plan.with_attributes {
            match cursor.enter(path.borrowed()).and_then(remove) {
                Err(cause) if cause.is_gone_or_replaced() => {}
                removed => {
                    removed.map_err(self.context.failure("remove the attributes of", path))?
                }
            }
        }
        Ok(())
    }

    /// The survey takes an old whiteout for an addition, so none is left by now.
    pub(super) fn add_whiteouts(&self) -> Result<()> {
        let mut cursor = self.cursor();
        for path in &self.context.goal.whiteouts {
            let failure = self.context.failure("hide", path);
            let (dir, name) = cursor.parent_of(path).map_err(&failure)?;
            self.modes.open_up(dir, &path.parent().unwrap_or_default(), Need::Writing);
            dir.create_whiteout(name).map_err(&failure)?;
        }
        Ok(())
    }

    /// Comes before the index is written, which holds the times of links.
    pub(super) fn set_times_of_links(&self) -> Result<()> {
        let is_link = |step: &&Step| {
            matches!(step.wanted.and_then(|row| row.node()), Some(Node::Symlink { .. }))
        };
        let links = self.plan.steps.iter().filter(is_link);
        self.set_times(&links.map(|step| step.path().clone()).collect::<Vec<_>>())
    }

    /// Covers the new directories and those that changed, but not the top.
    fn set_times_of_directories(&self) -> Result<()> {
        let goal = self.context.goal;
        let is_directory = |step: &&Step| step.wanted.is_some_and(|r| r.directory_mode().is_some());
        let mut paths = self.plan.changed_directories();
        paths.extend(self.plan.steps.iter().filter(is_directory).map(|step| step.path().clone()));
        paths.extend(self.plan.mistimed.iter().cloned());
        paths.extend(goal.whiteouts.iter().filter_map(|path| path.parent()));
        paths.extend(goal.git_index.as_ref().and_then(RelPath::parent));
        // A changed directory may since have been removed, or replaced by a file.
        paths.retain(|path| goal.has_directory(path) && !path.is_root());
        paths.sort_unstable();
        paths.dedup();
        self.set_times(&paths)
    }

    fn set_times(&self, paths: &[RelPath]) -> Result<()> {
        let context = self.context;
        let set = |cursor: &mut Cursor, path: &RelPath| {
            let Some(times) = context.goal.standard_at(path).times_of_others() else {
                return Ok(());
            };
            let set = cursor.parent_of(path).and_then(|(dir, name)| dir.set_times_of(name, times));
            set.map_err(context.failure("set the time of", path))
        };
        pool::each(context.control.threads(), paths, || self.cursor(), set).map(drop)
    }

    fn set_modes_and_owners(&self) -> Result<()> {
        let context = self.context;
        let standard = context.goal.standard;
        for (path, mode) in &self.plan.closed {
            self.modes.set_later(path, mode | 0o500);
        }
        let mut cursor = self.cursor();
        for step in &self.plan.steps {
            let Some(mode) = step.wanted.and_then(|row| row.directory_mode()) else { continue };
            let path = &step.path;
            match step.found.as_ref().filter(|_| step.is_in_place()) {
                Some(found) => {
                    self.modes
                        .set_later(path, standard.mode_of_directory(mode, &found.stat.identity));
                }
                None if mode & 0o700 != 0o700 => self.modes.set_later(path, mode),
                None => {}
            }
            if let Some(owner) = standard.owner()
                && step.is_in_place()
                && step.differs_in(Field::Attributes)
            {
                let dir = cursor.enter(path.borrowed()).map_err(context.failure("open", path))?;
                owner.give(dir, &context.shown(path))?;
            }
        }
        Ok(())
    }
}

/// A rename can replace only what is not a directory, and only by what is not one.
fn must_be_removed(step: &Step) -> bool {
    match step.found_kind() {
        None => false,
        Some(Kind::Directory) => !step.is_in_place(),
        Some(_) => step.wanted.is_none_or(|row| row.directory_mode().is_some()),
    }
}
