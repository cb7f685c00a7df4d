//! Compares a directory with its goal: one stat for each entry in the scope, and a
//! reading only of the directories that are not known, and of such files of the right size.
//!
//! Whatever would stop the restore is refused here, while nothing has been changed.

use std::ops::{Range, RangeInclusive};

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::merge_join_by;

use super::access::{self, DirModes, Need};
use super::goal::{Row, Want};
use super::plan::{Found, Plan, Step};
use super::{Job, Times};
use crate::base::{Code, Context, Error, Name, RelPath, Result, pool, text};
use crate::fs::{self, Cursor, Input, Reader};
use crate::git::DOT_GIT;
use crate::live::{KnownFiles, Learned, Learner, Lookup};
use crate::model::{Field, FileNode, Hash, Node, Placed};
use crate::select::exclude_pattern;
use crate::sys::{Dir, Identity, Kind, ListBuffer, OsError, Stat};

/// Paths take memory in proportion to the square of a tree's depth, so an added
/// directory with a longer path is not entered.
pub(crate) const MAX_PATH_BYTES: usize = 16 << 10;

/// A file that got the time of its delivery has a ctime this many seconds after its mtime.
/// Otherwise someone has set the mtime since. A coarse ctime may lag by a tick.
const DELIVERY_SECONDS: RangeInclusive<i64> = -2..=3600;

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

enum Task {
    /// Lists a directory, below which are these rows.
    List {
        path: RelPath,
        rows: Range<usize>,
        additions: Additions,
    },
    Judge {
        parent: RelPath,
        children: Vec<Child>,
        additions: Additions,
    },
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

pub(crate) fn survey<'a>(
    job: &'a Job,
    modes: &DirModes,
    known: &KnownFiles,
) -> Result<(Plan<'a>, Vec<Learned>)> {
    let (rows, top) = (&job.goal.rows, &job.dir);
    let device = top.dir.stat().cannot("stat", &top.path)?.identity.inode.device;
    let start = || {
        let reader = Reader::new(job.manifest.algorithm(), job.control);
        let (learner, plan) = (Learner::new(job.control), Plan::default());
        let known = known.lookup();
        let surveyor = Surveyor { job, modes, known, device, reader, learner, plan };
        (Cursor::new(&top.dir), ListBuffer::default(), surveyor)
    };
    let additions = match rows[0].want {
        _ if job.is_reset() => Additions::Go,
        Want::Entry(_) => Additions::Selected,
        Want::MountPoint(_) => Additions::InMountPoint,
        _ => Additions::Unseen,
    };
    let first = Task::List { path: RelPath::root(), rows: 1..rows.len(), additions };
    let workers = pool::run(job.control.readers(), vec![first], start, |worker, task, more| {
        let (cursor, buffer, surveyor) = worker;
        let (Task::List { path, .. } | Task::Judge { parent: path, .. }) = &task;
        job.control.check()?;
        let dir = cursor.enter(path.borrowed()).map_err(job.failure("open", path))?;
        match task {
            Task::List { path, rows, additions } => {
                let mut children = surveyor.list(dir, &path, rows, additions, buffer)?;
                while children.len() > BATCH {
                    let children = children.split_off(children.len() - BATCH);
                    more.push(Task::Judge { parent: path.clone(), children, additions });
                }
                surveyor.judge_each(dir, &children, additions, more)
            }
            Task::Judge { children, additions, .. } => {
                surveyor.judge_each(dir, &children, additions, more)
            }
        }
    })?;
    let (mut plans, mut learned) = (Vec::new(), Vec::new());
    for (_, _, surveyor) in workers {
        plans.push(surveyor.plan);
        learned.push(surveyor.learner.finish()?);
    }
    Ok((Plan::merge(plans), learned))
}

/// One thread's state.
struct Surveyor<'a, 's> {
    job: &'a Job<'a>,
    modes: &'s DirModes<'s>,
    known: Lookup<'s>,
    /// The device of the directory itself.
    device: u64,
    reader: Reader<'a>,
    learner: Learner<'a>,
    plan: Plan<'a>,
}

impl<'a> Surveyor<'a, '_> {
    fn list(
        &mut self,
        dir: &Dir,
        path: &RelPath,
        below: Range<usize>,
        additions: Additions,
        buffer: &mut ListBuffer,
    ) -> Result<Vec<Child>> {
        let (job, rows) = (self.job, &self.job.goal.rows);
        let listed = Row::children(rows, below);
        if additions == Additions::Unseen || path.is_root() {
            self.note_if_left_writable(dir, path);
        }
        if additions == Additions::Unseen {
            return Ok(listed.map(Child::Row).collect());
        }
        let may_be_layer = job.is_reset() || additions == Additions::InMountPoint;
        if may_be_layer && !job.stale_attributes(dir).is_empty() {
            self.plan.with_attributes.push(path.clone());
        }
        let names = self.learner.list(dir, path, &mut self.known, buffer);
        let names = names.map_err(job.failure("list", path))?;
        let order = |row: &usize, (name, _): &(Name, _)| rows[*row].path.name().cmp(&Some(*name));
        let child = |pair| match pair {
            Left(row) | Both(row, _) => Child::Row(row),
            Right((name, _)) => Child::Unlisted(path.child(name)),
        };
        Ok(merge_join_by(listed, names.iter(), order).map(child).collect())
    }

    /// No row says what mode the top, or a directory outside the scope, had before a
    /// killed job made it writable. But that job has marked the mode itself.
    fn note_if_left_writable(&self, dir: &Dir, path: &RelPath) {
        let before = dir.stat().ok().and_then(|stat| fs::unlifted(stat.identity.mode & 0o7777));
        if let Some(mode) = before.filter(|_| !self.job.dry_run) {
            self.modes.set_later(path, mode);
        }
    }

    fn judge_each(
        &mut self,
        parent: &Dir,
        children: &[Child],
        additions: Additions,
        more: &mut Vec<Task>,
    ) -> Result<()> {
        let job = self.job;
        for child in children {
            let path = match child {
                Child::Row(index) => &job.goal.rows[*index].path,
                Child::Unlisted(path) => path,
            };
            let Some(name) = path.name() else { continue };
            let seen = match parent.stat_child(name) {
                Err(OsError::NotFound) => None,
                stat => Some(stat.map_err(job.failure("stat", path))?),
            };
            let seen = seen.map(|stat| Seen { parent, name, path, stat, additions });
            match (child, seen) {
                (Child::Row(index), Some(seen)) => self.judge_row(*index, seen, more)?,
                (Child::Row(index), None) => self.add_missing(*index..self.below(*index).end),
                (Child::Unlisted(_), Some(seen)) => self.judge_unlisted(seen, more)?,
                (Child::Unlisted(_), None) => {}
            }
        }
        Ok(())
    }

    fn below(&self, index: usize) -> Range<usize> {
        index + 1..Row::end_of(&self.job.goal.rows, index)
    }

    fn add_missing(&mut self, rows: Range<usize>) {
        for row in &self.job.goal.rows[rows] {
            let path = row.path.clone();
            match row.want {
                Want::Anything => {}
                Want::Nothing => self.plan.absent.push(path),
                _ => {
                    let step = Step { path, found: None, wanted: Some(row), fields: Vec::new() };
                    self.plan.steps.push(step);
                }
            }
        }
    }

    fn judge_row(&mut self, index: usize, seen: Seen, more: &mut Vec<Task>) -> Result<()> {
        let (row, below) = (&self.job.goal.rows[index], self.below(index));
        if self.is_known_to_be_right(row, &seen) {
            return Ok(());
        } else if self.is_other_mount(&seen)? {
            let may_stay = matches!(row.want, Want::MountPoint(_)) && !self.job.is_reset();
            if !may_stay && !self.job.rules.skips_other_mounts() {
                return Err(self.mounted(seen.path));
            }
            self.plan.kept.push(seen.path.clone());
            return Ok(());
        }
        let is_directory = seen.kind() == Kind::Directory;
        let additions = match &row.want {
            Want::Parent { .. } if !is_directory => return Err(self.in_the_way(&seen)),
            Want::Anything if !is_directory => return Ok(()),
            Want::Parent { .. } | Want::Anything => Additions::Unseen,
            Want::Nothing => {
                self.add_step(&seen, None, Vec::new())?;
                if below.is_empty() { Additions::Go } else { Additions::Stay }
            }
            Want::Entry(node) | Want::MountPoint(node) => {
                let fields = self.differing_fields(node, &seen)?;
                let is_replaced = fields == [Field::Kind];
                if !fields.is_empty() {
                    self.add_step(&seen, Some(row), fields)?;
                }
                match row.want {
                    _ if is_replaced => Additions::Go,
                    Want::MountPoint(_) => self.additions_in(&seen, Additions::InMountPoint),
                    _ => self.additions_in(&seen, Additions::Selected),
                }
            }
        };
        match is_directory {
            true => self.enter(&seen, below, additions, more),
            false => {
                self.add_missing(below);
                Ok(())
            }
        }
    }

    /// The usual case, which must cost nothing but the stat that has been made.
    fn is_known_to_be_right(&mut self, row: &Row, seen: &Seen) -> bool {
        let Some(Node::File(wanted)) = row.node() else { return false };
        self.known.hash_of(seen.path, &seen.stat.identity) == Some(wanted.hash)
            && self.differing_attributes(wanted, &seen.stat).next().is_none()
    }

    fn judge_unlisted(&mut self, seen: Seen, more: &mut Vec<Task>) -> Result<()> {
        let path = seen.path;
        if self.stays(&seen) {
            self.plan.kept.push(path.clone());
        } else if self.is_other_mount(&seen)? {
            if seen.additions == Additions::Go {
                return Err(self.mounted(path));
            } else if !self.job.rules.skips_other_mounts() {
                self.plan.other_mounts.push(path.clone());
            }
            self.plan.kept.push(path.clone());
        } else {
            let is_entered = self.add_step(&seen, None, Vec::new())?;
            if is_entered {
                self.refuse_snapshot(&seen)?;
                self.enter(&seen, 0..0, self.additions_in(&seen, Additions::Selected), more)?;
            }
        }
        Ok(())
    }

    fn stays(&self, seen: &Seen) -> bool {
        let (rules, path, kind) = (&self.job.rules, seen.path, seen.kind());
        let was_kept = || {
            let undo = self.job.manifest.undo.as_ref();
            undo.is_some_and(|undo| undo.kept.binary_search(path).is_ok())
        };
        let is_excluded = || rules.excludes(path, kind) || was_kept();
        match seen.additions {
            Additions::Unseen | Additions::Stay => true,
            Additions::InGit => is_excluded(),
            Additions::InMountPoint => is_excluded() || rules.git_hides(path, kind),
            Additions::Selected => {
                is_excluded() || rules.skips_git(path) || rules.git_hides(path, kind)
            }
            Additions::Go => false,
        }
    }

    /// The rule in the directory `seen`, which is `usual` unless its place says otherwise.
    fn additions_in(&self, seen: &Seen, usual: Additions) -> Additions {
        match seen.additions {
            Additions::Go | Additions::Stay => seen.additions,
            _ if self.job.rules.excludes(seen.path, Kind::Directory) => Additions::Stay,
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
        more: &mut Vec<Task>,
    ) -> Result<()> {
        let path = seen.path;
        if DirModes::is_closed(seen.stat.identity.mode, Need::Reading) {
            let dir = seen.parent.open_dir(seen.name).map_err(self.job.failure("open", path))?;
            self.modes.open_up(&dir, path, Need::Reading);
        }
        more.push(Task::List { path: path.clone(), rows, additions });
        Ok(())
    }

    /// Returns whether `seen` is a directory that may be entered.
    fn add_step(
        &mut self,
        seen: &Seen,
        wanted: Option<&'a Row>,
        fields: Vec<Field>,
    ) -> Result<bool> {
        let is_directory = seen.kind() == Kind::Directory;
        let is_unexplored = is_directory
            && seen.path.as_bytes().len() > MAX_PATH_BYTES
            && Row::find(&self.job.goal.rows, seen.path).is_none();
        let link = (seen.kind() == Kind::Symlink).then(|| self.read_link(seen)).transpose()?;
        let found = Some(Found { stat: seen.stat, link, is_unexplored });
        self.plan.steps.push(Step { path: seen.path.clone(), found, wanted, fields });
        Ok(is_directory && !is_unexplored)
    }

    fn differing_fields(&mut self, wanted: &Node, seen: &Seen) -> Result<Vec<Field>> {
        let identity = seen.stat.identity;
        let only_if = |differs: bool, field| Vec::from_iter(differs.then_some(field));
        Ok(match (wanted, seen.kind()) {
            (Node::Directory { mode }, Kind::Directory) => {
                only_if(identity.mode & 0o7777 != self.job.mode_for(*mode, &identity), Field::Mode)
            }
            (Node::Symlink { link }, Kind::Symlink) => {
                only_if(self.read_link(seen)? != *link, Field::Target)
            }
            (Node::File(file), Kind::File) => {
                let mut fields = match identity.size == file.size {
                    true => only_if(self.hash(seen)? != Some(file.hash), Field::Content),
                    false => vec![Field::Content, Field::Size],
                };
                // Other content nearly always has another time, which is not worth a mention.
                let is_edited = !fields.is_empty();
                let attributes = self.differing_attributes(file, &seen.stat);
                fields.extend(attributes.filter(|field| *field != Field::Mtime || !is_edited));
                fields
            }
            _ => vec![Field::Kind],
        })
    }

    fn differing_attributes(&self, wanted: &FileNode, found: &Stat) -> impl Iterator<Item = Field> {
        let is_whole = self.job.times == Times::Exact;
        let Identity { mtime, ctime, .. } = found.identity;
        let has_other_time = match wanted.mtime {
            Some(listed) => mtime != listed,
            None => !DELIVERY_SECONDS.contains(&ctime.seconds.saturating_sub(mtime.seconds)),
        };
        let verdicts = [
            (Field::Mode, found.identity.mode & 0o7777 != wanted.mode),
            (Field::Mtime, is_whole && has_other_time),
            // The next run's writes would reach the file's other names.
            (Field::Links, is_whole && found.links > 1),
        ];
        verdicts.into_iter().filter_map(|(field, differs)| differs.then_some(field))
    }

    /// Returns `None` if the file cannot be read, or changes meanwhile. It is then replaced.
    fn hash(&mut self, seen: &Seen) -> Result<Option<Hash>> {
        let (path, identity) = (seen.path, &seen.stat.identity);
        if let Some(hash) = self.known.hash_of(path, identity) {
            return Ok(Some(hash));
        }
        let file = match access::open_file(seen.parent, seen.name, &seen.stat, 1) {
            Err(OsError::Denied) => return Ok(None),
            opened => opened.map_err(self.job.failure("read", path))?,
        };
        let stat = file.stat().map_err(self.job.failure("stat", path))?;
        match stat.identity.is_same_but_for_ctime(identity) {
            true => self.learner.hash(Input { file: &file, stat: &stat, path }, &mut self.reader),
            false => Ok(None),
        }
    }

    fn read_link(&self, seen: &Seen) -> Result<Box<[u8]>> {
        seen.parent.read_link(seen.name).map_err(self.job.failure("read", seen.path))
    }

    /// A btrfs subvolume counts too, since nothing can be renamed into it. The device
    /// of a file says nothing, because on an overlay it can be that of a layer.
    fn is_other_mount(&self, seen: &Seen) -> Result<bool> {
        let is_on_other_device = seen.stat.identity.inode.device != self.device;
        Ok(match seen.kind() {
            Kind::Directory if is_on_other_device => true,
            Kind::Symlink => false,
            _ => {
                seen.parent.has_mount_at(seen.name).map_err(self.job.failure("stat", seen.path))?
            }
        })
    }

    /// A reset does not ask, since a run could stop every later one with a fake snapshot.
    fn refuse_snapshot(&self, seen: &Seen) -> Result<()> {
        let is_snapshot = !self.job.is_reset()
            && seen.parent.open_dir(seen.name).is_ok_and(|dir| fs::is_frozen_snapshot(&dir));
        if !is_snapshot {
            return Ok(());
        }
        let problem = format!("holds the snapshot {}", seen.path);
        Err(Error::about(Code::OutputInsideSource, &self.job.dir.path, problem).with_hint(format!(
            "move it, remove it with `stillframe rm`, or leave it alone with --exclude {}",
            text::shell_word(&exclude_pattern(seen.path))
        )))
    }

    fn mounted(&self, path: &RelPath) -> Error {
        Error::about(Code::InUse, self.job.shown(path), "has another file system mounted on it")
            .with_hint("unmount it")
    }

    fn in_the_way(&self, seen: &Seen) -> Error {
        let (code, problem) = match seen.kind() {
            Kind::Symlink => (Code::Symlink, "is a link"),
            _ => (Code::NotADirectory, "is not a directory"),
        };
        let problem = format!("{problem}, and lies on the way to what must be restored");
        Error::about(code, self.job.shown(seen.path), problem).with_hint("move it away")
    }
}
