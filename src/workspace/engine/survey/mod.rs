//! Compares a directory with its goal. That takes one stat for each entry in the scope. Only
//! the directories and the files that the cache does not know are read.
//!
//! Whatever would stop the job is refused here, while nothing has been changed.

mod fields;

use std::borrow::Cow;
use std::ops::Range;

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::merge_join_by;

use super::access::{DirModes, Need};
use super::goal::{GoalRow, Want};
use super::index::RowStats;
use super::plan::{Found, Plan, Step};
use super::{Old, RestoreContext};
use crate::base::{Code, Context, Error, Name, RelPath, Result, pool, text};
use crate::fs::{self, Cursor, Reader};
use crate::git::DOT_GIT;
use crate::live::{KnownFiles, Learned, Learner, Lookup};
use crate::model::{Field, Node, Placed};
use crate::select::exclude_pattern;
use crate::sys::{Dir, Kind, ListBuffer, OsError, Stat};

/// Paths take memory in proportion to the square of a tree's depth, so an added
/// directory with a longer path is not entered.
pub(super) const MAX_PATH_BYTES: usize = 16 << 10;

/// The entries of a wide directory are shared among threads in batches of this size.
const BATCH: usize = 4 * pool::BATCH;

/// What becomes of the entries in a directory that the goal lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Additions {
    /// They are outside the scope, so the directory is not even listed.
    Unseen,
    Stay,
    /// They go, unless the selection leaves them out.
    Selected,
    /// They go unless they are excluded. Git's rules do not reach into a `.git`.
    InGit,
    /// As `Selected`, but a `.git` goes too.
    InMountPoint,
    Go,
}

/// Work on the directory at `path`.
struct Visit {
    path: RelPath,
    additions: Additions,
    work: Work,
}

enum Work {
    /// List the directory. It has this stat, and these rows lie below it.
    List(Stat, Range<usize>),
    /// Judge some entries of a wide directory.
    Judge(Vec<Child>),
}

enum Child {
    Row(usize),
    Unlisted(RelPath),
}

/// An entry that is there.
#[derive(Clone, Copy)]
struct Seen<'s> {
    parent: &'s Dir,
    name: Name<'s>,
    path: &'s RelPath,
    stat: Stat,
    /// The rule in its parent.
    additions: Additions,
}

impl Seen<'_> {
    fn kind(&self) -> Kind {
        self.stat.identity.kind()
    }
}

pub(super) fn survey<'a>(
    context: &'a RestoreContext,
    modes: &DirModes,
    known: &KnownFiles,
    stats: &RowStats,
) -> Result<(Plan<'a>, Vec<Learned>)> {
    let goal = context.goal;
    let top = context.dir.dir.stat().cannot("stat", &context.dir.path)?;
    let start = || {
        let surveyor = Surveyor {
            context,
            modes,
            known: known.lookup(),
            stats,
            device: top.identity.inode.device,
            reader: Reader::new(context.template.manifest.algorithm(), context.control),
            buffer: ListBuffer::default(),
            learner: Learner::new(context.control),
            plan: Plan::default(),
        };
        (Cursor::new(&context.dir.dir), surveyor)
    };
    let additions = match goal.rows[0].want {
        _ if goal.takes_everything => Additions::Go,
        Want::Entry(_) => Additions::Selected,
        Want::MountPoint(_) => Additions::InMountPoint,
        _ => Additions::Unseen,
    };
    let first =
        Visit { path: RelPath::root(), additions, work: Work::List(top, 1..goal.rows.len()) };
    let workers =
        pool::run(context.control.readers(), vec![first], start, |worker, visit, more| {
            let (cursor, surveyor) = worker;
            context.control.check()?;
            let dir = cursor
                .enter(visit.path.borrowed())
                .map_err(context.failure("open", &visit.path))?;
            surveyor.visit(dir, visit, more)
        })?;
    let mut plans = Vec::new();
    let mut learned = Vec::new();
    for (_, surveyor) in workers {
        plans.push(surveyor.plan);
        learned.push(surveyor.learner.finish()?);
    }
    Ok((Plan::merge(plans), learned))
}

/// One thread's state.
struct Surveyor<'a, 's> {
    context: &'a RestoreContext<'a>,
    modes: &'s DirModes<'s>,
    known: Lookup<'s>,
    stats: &'s RowStats,
    /// The device of the top directory.
    device: u64,
    reader: Reader<'a>,
    buffer: ListBuffer,
    learner: Learner<'a>,
    plan: Plan<'a>,
}

impl<'a> Surveyor<'a, '_> {
    fn visit(&mut self, dir: &Dir, visit: Visit, more: &mut Vec<Visit>) -> Result<()> {
        let Visit { path, additions, work } = visit;
        let mut children = match work {
            Work::Judge(children) => children,
            Work::List(stat, below) => {
                let is_in_place = path.is_root() || self.judge_directory(dir, &path, stat, &below);
                if !is_in_place {
                    return Ok(());
                }
                self.note_leftovers(dir, &path, &stat, additions);
                self.list(dir, &path, below, additions)?
            }
        };
        while children.len() > BATCH {
            let batch = children.split_off(children.len() - BATCH);
            more.push(Visit { path: path.clone(), additions, work: Work::Judge(batch) });
        }
        children.iter().try_for_each(|child| self.judge(dir, child, additions, more))
    }

    /// Adds a step if a directory that the goal has is not right itself, and returns whether
    /// it stays. Its row is the one before `below`.
    fn judge_directory(
        &mut self,
        dir: &Dir,
        path: &RelPath,
        stat: Stat,
        below: &Range<usize>,
    ) -> bool {
        let goal = self.context.goal;
        let Some(row) = below.start.checked_sub(1).map(|index| &goal.rows[index]) else {
            return true;
        };
        let Some(Node::Directory { mode }) = row.node() else { return true };
        let name_bytes = || {
            let names = GoalRow::children(&goal.rows, below.clone());
            let names = names.filter_map(|index| goal.rows[index].path.name());
            // This is the size of an entry on ext4, and `.` and `..` take 24 bytes.
            24 + names.map(|name| 8 + name.as_bytes().len().next_multiple_of(4) as u64).sum::<u64>()
        };
        let is_rejected = goal.standard.rejects_directory(dir, &stat, name_bytes);
        let mut fields = Vec::new();
        if stat.identity.mode & 0o7777 != goal.standard.mode_of_directory(*mode, &stat.identity) {
            fields.push(Field::Mode);
        }
        if is_rejected || !goal.standard.accepts_owner(&stat) {
            fields.push(Field::Attributes);
        }
        if !fields.is_empty() {
            let found =
                Some(Box::new(Found { stat, fields, link: None, is_unexplored: is_rejected }));
            self.plan.steps.push(Step { path: row.path.clone(), found, wanted: Some(row) });
        }
        if is_rejected {
            self.add_missing(below.clone());
        } else if !goal.standard_at(path).accepts_times(&stat) {
            self.plan.mistimed.push(path.clone());
        }
        !is_rejected
    }

    /// Notes what a command, or a killed job, has left on a directory itself.
    fn note_leftovers(&mut self, dir: &Dir, path: &RelPath, stat: &Stat, additions: Additions) {
        let goal = self.context.goal;
        // No row says what mode the top, or a directory outside the scope, had before a
        // killed job made it writable. But that job has marked the mode itself.
        if (additions == Additions::Unseen || path.is_root())
            && !self.context.dry_run
            && let Some(mode) = fs::unlifted(stat.identity.mode & 0o7777)
        {
            self.modes.set_later(path, mode);
        }
        let may_be_layer = additions == Additions::InMountPoint
            || (additions != Additions::Stay && !path.is_root() && goal.leads_to_mount_point(path));
        if !goal.standard.stale_attributes(dir, may_be_layer).is_empty() {
            self.plan.with_attributes.push(path.clone());
        }
    }

    fn list(
        &mut self,
        dir: &Dir,
        path: &RelPath,
        below: Range<usize>,
        additions: Additions,
    ) -> Result<Vec<Child>> {
        let rows = &self.context.goal.rows;
        let listed = GoalRow::children(rows, below);
        if additions == Additions::Unseen {
            return Ok(listed.map(Child::Row).collect());
        }
        let names = self.learner.list(dir, path, &mut self.known, &mut self.buffer);
        let names = names.map_err(self.context.failure("list", path))?;
        let order = |row: &usize, (name, _): &(Name, _)| rows[*row].path.name().cmp(&Some(*name));
        let child = |pair| match pair {
            Left(row) | Both(row, _) => Child::Row(row),
            Right((name, _)) => Child::Unlisted(path.child(name)),
        };
        Ok(merge_join_by(listed, names.iter(), order).map(child).collect())
    }

    fn judge(
        &mut self,
        parent: &Dir,
        child: &Child,
        additions: Additions,
        more: &mut Vec<Visit>,
    ) -> Result<()> {
        let context = self.context;
        let path = match child {
            Child::Row(index) => context.goal.rows[*index].path(),
            Child::Unlisted(path) => path,
        };
        let Some(name) = path.name() else { return Ok(()) };
        let stat = match parent.stat_child(name) {
            Err(OsError::NotFound) => None,
            stat => Some(stat.map_err(context.failure("stat", path))?),
        };
        match (child, stat.map(|stat| Seen { parent, name, path, stat, additions })) {
            (Child::Row(index), Some(seen)) => self.judge_row(*index, &seen, more)?,
            (Child::Row(index), None) => self.add_missing(*index..self.below(*index).end),
            (Child::Unlisted(_), Some(seen)) => self.judge_unlisted(&seen, more)?,
            (Child::Unlisted(_), None) => {}
        }
        Ok(())
    }

    fn below(&self, index: usize) -> Range<usize> {
        index + 1..GoalRow::end_of(&self.context.goal.rows, index)
    }

    fn add_missing(&mut self, rows: Range<usize>) {
        for row in &self.context.goal.rows[rows] {
            let path = row.path.clone();
            match row.want {
                Want::Anything => {}
                Want::Nothing => self.plan.absent.push(path.into_owned()),
                _ => {
                    let step = Step { path, found: None, wanted: Some(row) };
                    self.plan.steps.push(step);
                }
            }
        }
    }

    fn judge_row(&mut self, index: usize, seen: &Seen, more: &mut Vec<Visit>) -> Result<()> {
        let row = &self.context.goal.rows[index];
        if self.is_known_to_be_right(index, seen) {
            return Ok(());
        }
        // Nothing is renamed out of or into a parent, so it may be another file system.
        if !matches!(row.want, Want::Parent { .. } | Want::Anything) && self.is_other_mount(seen)? {
            let may_stay =
                matches!(row.want, Want::MountPoint(_)) && seen.additions != Additions::Go;
            if !may_stay && !self.context.rules.skips_other_mounts() {
                return Err(self.mounted(seen.path));
            }
            self.plan.kept.push(seen.path.clone());
            return Ok(());
        }
        let below = self.below(index);
        if seen.kind() != Kind::Directory {
            self.judge_leaf(index, seen)?;
            if !matches!(row.want, Want::Anything) {
                self.add_missing(below);
            }
            return Ok(());
        }
        let additions = match &row.want {
            Want::Parent { mode, .. } => {
                self.refuse_snapshot(seen)?;
                let found = seen.stat.identity.mode & 0o7777;
                // Root could put hidden tests there, but a test runner would not find them.
                if self.context.goal.clears_the_way && found & mode & 0o500 != mode & 0o500 {
                    self.plan.closed.push((seen.path.clone(), found));
                }
                Additions::Unseen
            }
            Want::Anything => Additions::Unseen,
            Want::Nothing => {
                self.add_step(seen, None, Vec::new())?;
                if below.is_empty() { Additions::Go } else { Additions::Stay }
            }
            Want::MountPoint(_) if row.directory_mode().is_some() => {
                self.additions_in(seen, Additions::InMountPoint)
            }
            Want::Entry(Node::Directory { .. }) => self.additions_in(seen, Additions::Selected),
            Want::Entry(_) | Want::MountPoint(_) => {
                self.add_step(seen, Some(row), vec![Field::Kind])?;
                Additions::Go
            }
        };
        self.enter(seen, below, additions, more)
    }

    /// Judges an entry that has a row and is no directory.
    fn judge_leaf(&mut self, index: usize, seen: &Seen) -> Result<()> {
        let goal = self.context.goal;
        let row = &goal.rows[index];
        let fields = match &row.want {
            Want::Anything => return Ok(()),
            Want::Nothing => return self.add_step(seen, None, Vec::new()).map(drop),
            Want::Parent { is_in_root, .. } => match seen.kind() {
                // An overlay's whiteout is a special file.
                Kind::Special => vec![Field::Kind],
                Kind::Symlink if goal.clears_the_way && *is_in_root => vec![Field::Kind],
                Kind::File if goal.clears_the_way => vec![Field::Kind],
                _ => return Err(self.in_the_way(seen)),
            },
            Want::Entry(node) => self.differing_fields(node, seen)?,
            Want::MountPoint(node) => self.differing_fields(node, seen)?,
        };
        if !self.note_if_right(index, seen, &fields) {
            self.add_step(seen, Some(row), fields)?;
        }
        Ok(())
    }

    fn judge_unlisted(&mut self, seen: &Seen, more: &mut Vec<Visit>) -> Result<()> {
        let path = seen.path;
        if self.stays(seen) {
            self.plan.kept.push(path.clone());
        } else if self.is_other_mount(seen)? {
            if seen.additions == Additions::Go {
                return Err(self.mounted(path));
            } else if !self.context.rules.skips_other_mounts() {
                self.plan.other_mounts.push(path.clone());
            }
            self.plan.kept.push(path.clone());
        } else if self.add_step(seen, None, Vec::new())? {
            self.refuse_snapshot(seen)?;
            self.enter(seen, 0..0, self.additions_in(seen, Additions::Selected), more)?;
        }
        Ok(())
    }

    fn stays(&self, seen: &Seen) -> bool {
        let rules = &self.context.rules;
        let Seen { path, .. } = *seen;
        let was_kept = || {
            let undo = self.context.template.manifest.undo.as_ref();
            undo.is_some_and(|undo| undo.kept.binary_search(path).is_ok())
        };
        let is_excluded = || rules.excludes(path, seen.kind()) || was_kept();
        match seen.additions {
            Additions::Unseen | Additions::Stay => true,
            Additions::InGit => is_excluded(),
            Additions::InMountPoint => is_excluded() || rules.git_hides(path, seen.kind()),
            Additions::Selected => {
                is_excluded() || rules.skips_git(path) || rules.git_hides(path, seen.kind())
            }
            Additions::Go => false,
        }
    }

    /// The rule in the directory `seen`, which is `usual` unless its place says otherwise.
    fn additions_in(&self, seen: &Seen, usual: Additions) -> Additions {
        match seen.additions {
            Additions::Go | Additions::Stay => seen.additions,
            _ if self.context.rules.excludes(seen.path, Kind::Directory) => Additions::Stay,
            Additions::InGit | Additions::InMountPoint => seen.additions,
            _ if seen.name == DOT_GIT => Additions::InGit,
            _ => usual,
        }
    }

    fn enter(
        &self,
        seen: &Seen,
        rows: Range<usize>,
        additions: Additions,
        more: &mut Vec<Visit>,
    ) -> Result<()> {
        let path = seen.path;
        if DirModes::is_closed(seen.stat.identity.mode, Need::Reading) {
            let dir =
                seen.parent.open_dir(seen.name).map_err(self.context.failure("open", path))?;
            self.modes.open_up(&dir, path, Need::Reading);
        }
        more.push(Visit { path: path.clone(), additions, work: Work::List(seen.stat, rows) });
        Ok(())
    }

    /// Returns whether `seen` is a directory that may be entered.
    fn add_step(
        &mut self,
        seen: &Seen,
        wanted: Option<&'a GoalRow<'a>>,
        fields: Vec<Field>,
    ) -> Result<bool> {
        let is_directory = seen.kind() == Kind::Directory;
        let is_unexplored = is_directory
            && seen.path.as_bytes().len() > MAX_PATH_BYTES
            && GoalRow::find(&self.context.goal.rows, seen.path).is_none();
        let link = (seen.kind() == Kind::Symlink).then(|| self.read_link(seen)).transpose()?;
        let found = Some(Box::new(Found { stat: seen.stat, fields, link, is_unexplored }));
        self.plan.steps.push(Step { path: Cow::Owned(seen.path.clone()), found, wanted });
        Ok(is_directory && !is_unexplored)
    }

    /// A btrfs subvolume counts too, since nothing can be renamed into it. The device
    /// of a file says nothing, because on an overlay it can be that of a layer.
    fn is_other_mount(&self, seen: &Seen) -> Result<bool> {
        let failure = self.context.failure("stat", seen.path);
        let device = seen.stat.identity.inode.device;
        // A parent may be on another device than the top, and its entries with it.
        let is_on_other_device =
            || Ok(device != self.device && device != seen.parent.stat()?.identity.inode.device);
        match seen.kind() {
            Kind::Symlink => Ok(false),
            Kind::Directory if is_on_other_device().map_err(&failure)? => Ok(true),
            _ => seen.parent.has_mount_at(seen.name).map_err(&failure),
        }
    }

    /// An attempt's files skip this check, or an agent could block every later reset with
    /// a fake snapshot.
    fn refuse_snapshot(&self, seen: &Seen) -> Result<()> {
        let is_snapshot = !matches!(self.context.old, Old::Disposable)
            && seen.parent.open_dir(seen.name).is_ok_and(|dir| fs::is_frozen_snapshot(&dir));
        if !is_snapshot {
            return Ok(());
        }
        let problem = format!("holds the snapshot {}", seen.path);
        let hint = format!(
            "move it, remove it with `stillframe rm`, or leave it alone with --exclude {}",
            text::shell_word(&exclude_pattern(seen.path))
        );
        Err(Error::about(Code::OutputInsideSource, &self.context.dir.path, problem).with_hint(hint))
    }

    fn mounted(&self, path: &RelPath) -> Error {
        Error::about(Code::InUse, self.context.shown(path), "has another file system mounted on it")
            .with_hint("unmount it")
    }

    fn in_the_way(&self, seen: &Seen) -> Error {
        let (code, problem) = match seen.kind() {
            Kind::Symlink => (Code::Symlink, "is a link"),
            _ => (Code::NotADirectory, "is not a directory"),
        };
        let problem = format!("{problem}, and lies on the way to what must be written");
        // `materialize` names the path as the snapshot does, and `restore` names it in full.
        let path = match self.context.goal.clears_the_way {
            true => seen.path.as_ref().to_owned(),
            false => self.context.shown(seen.path),
        };
        Error::about(code, path, problem).with_hint("move it away")
    }
}
