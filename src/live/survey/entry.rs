//! The first look at each entry of a directory: its stat, and whether it may be taken.

use std::sync::Arc;

use super::worker::{Item, ListedDir, Visit, WalkTask, Worker};
use super::{Content, Record, Refusal, Sink};
use crate::base::{Context, Name, Result, seam};
use crate::fs::{Cursor, SOLO_FROM};
use crate::live::busy::Coverage;
use crate::model::{Placed, Role};
use crate::select::Symlinks;
use crate::select::git::points_out;
use crate::sys::{Dir, Identity, Kind, OsError, Stat};

/// What is left to do for an entry after the first look.
pub(super) enum Next {
    Nothing,
    List {
        /// The identity that was seen, unless the directory is only passed through.
        seen: Option<Identity>,
        /// Takes the place of its parent, if a link leads to it.
        parent: Option<Arc<ListedDir>>,
    },
    /// A large file is a task of its own, so that its neighbours do not wait for it.
    ReadAlone,
}

impl<S: Sink> Worker<'_, S> {
    pub(super) fn entries(
        &mut self,
        cursor: &mut Cursor,
        parent: &Arc<ListedDir>,
        items: Vec<Item>,
        more: &mut Vec<WalkTask>,
    ) -> Result<()> {
        // This thread may have to open the path anew, and it may lead elsewhere by now.
        let real = parent.scope.real(&parent.path);
        let entered = cursor.enter(real.borrowed()).and_then(|dir| Ok((dir, dir.stat()?)));
        let dir = match entered {
            Ok((dir, stat)) => (stat.identity.inode == parent.inode).then_some(dir),
            Err(cause) if cause.is_gone_or_replaced() || cause == OsError::Denied => None,
            Err(cause) => return Err(cause).cannot("open", &parent.path),
        };
        let is_alone = items.len() == 1;
        let mut subdirectories = Vec::new();
        let mut link_cursor = Cursor::new(&self.pass.plan.top);
        for item in items {
            let visit = Visit::new(self.pass, parent, &item);
            let (Some(dir), Some(name)) = (dir, visit.path.name()) else {
                self.defer(visit)?;
                continue;
            };
            match self.entry(dir, name, visit, is_alone, &mut link_cursor)? {
                Next::Nothing => {}
                Next::List { seen, parent: stand_in } => {
                    let parent = stand_in.unwrap_or_else(|| Arc::clone(parent));
                    subdirectories.push(WalkTask::Directory(parent, item, seen));
                }
                Next::ReadAlone => more.push(WalkTask::Entries(Arc::clone(parent), vec![item])),
            }
        }
        self.charge(&parent.path);
        more.append(&mut subdirectories);
        Ok(())
    }

    fn entry(
        &mut self,
        dir: &Dir,
        name: Name,
        visit: Visit,
        is_alone: bool,
        link_cursor: &mut Cursor,
    ) -> Result<Next> {
        if !visit.is_covered(self.pass) {
            return Ok(self.pass_over(visit));
        }
        seam!(self.pass.plan.control, Looking, visit.path);
        let stat = match dir.stat_child(name) {
            Ok(stat) => stat,
            Err(cause) => return self.absent(visit, cause).map(|()| Next::Nothing),
        };
        match (visit.root().symlinks, stat.identity.kind()) {
            (Symlinks::Follow, Kind::Symlink) => {
                self.follow(link_cursor, name, visit, &stat, is_alone)
            }
            (Symlinks::Follow, _) => self.take_unlinked(dir, name, visit, &stat, is_alone),
            _ => self.take(dir, name, visit, &stat, is_alone),
        }
    }

    /// Takes the entry `name` in `dir` under the path of `visit`.
    pub(super) fn take(
        &mut self,
        dir: &Dir,
        name: Name,
        visit: Visit,
        stat: &Stat,
        is_alone: bool,
    ) -> Result<Next> {
        let path = visit.path;
        let root = visit.root();
        let now = stat.identity;
        let is_large = now.kind() == Kind::File && now.size >= SOLO_FROM;
        if is_large && !is_alone && visit.proof(&now).is_none() {
            return Ok(Next::ReadAlone);
        }
        self.count(visit, &now);
        if let Some(refusal) = self.objection(dir, name, visit, stat)? {
            return self.refuse(visit, now, refusal).map(|()| Next::Nothing);
        }
        let is_mount_point = self.pass.filter.selection.one_file_system
            && now.inode.device != visit.parent.inode.device
            && !root.source.is_within(path);
        match now.kind() {
            Kind::Directory if is_mount_point => self.mount_point(dir, name, visit, now)?,
            Kind::Directory => return Ok(Next::List { seen: Some(now), parent: None }),
            Kind::File => self.file(dir, name, visit, stat)?,
            Kind::Symlink => self.link(dir, name, visit, now)?,
            Kind::Special => self.refuse(visit, now, Refusal::Special)?,
        }
        Ok(Next::Nothing)
    }

    /// Deals with an entry that another pass confirms. It still counts towards the limits,
    /// and what lies below it may be ours to confirm.
    fn pass_over(&mut self, visit: Visit) -> Next {
        let Some((index, record)) = visit.prior else { return Next::Nothing };
        let records = &self.pass.records[visit.parent.root];
        let coverage = &self.pass.round.coverage;
        let is_directory = matches!(record.content, Content::Directory(_));
        if !matches!(coverage, Coverage::Quiet(_)) {
            return if is_directory { self.pass_through(visit) } else { Next::Nothing };
        }
        self.count(visit, &record.identity);
        let below = &records[index + 1..Record::end_of(records, index)];
        if below.iter().any(|record| coverage.covers(&record.path)) {
            return self.pass_through(visit);
        }
        // A directory in which all is busy is not opened, since it may be gone by now.
        below
            .iter()
            .for_each(|record| self.count(Visit { path: &record.path, ..visit }, &record.identity));
        Next::Nothing
    }

    fn pass_through(&self, visit: Visit) -> Next {
        Next::List { seen: None, parent: self.parent_on_last_way(visit) }
    }

    fn absent(&mut self, visit: Visit, cause: OsError) -> Result<()> {
        let is_named = visit.root().source.is_within(visit.path);
        match cause {
            OsError::NotFound | OsError::NameTooLong if is_named => {
                self.refuse(visit, Identity::default(), Refusal::Missing)
            }
            OsError::Denied => self.refuse(visit, Identity::default(), Refusal::Denied),
            _ if cause.is_gone_or_replaced() => self.defer(visit),
            _ => Err(cause).cannot("stat", visit.path),
        }
    }

    fn objection(
        &self,
        dir: &Dir,
        name: Name,
        visit: Visit,
        stat: &Stat,
    ) -> Result<Option<Refusal>> {
        let path = visit.path;
        let root = visit.root();
        let kind = stat.identity.kind();
        if root.is_new_match(path) {
            return Ok(Some(Refusal::NewMatch));
        }
        let Some(target) = root.target_of(path).filter(|target| !target.is_root()) else {
            return Ok(match kind {
                Kind::Directory => None,
                Kind::Symlink => Some(Refusal::LinkOnTheWay),
                _ => Some(Refusal::NotADirectory),
            });
        };
        Ok(if target.as_bytes().len() > self.pass.plan.limits.max_path_bytes {
            Some(Refusal::PathTooLong)
        } else if kind == Kind::Symlink && root.role == Role::Mount && *path == root.source {
            // A bind mount would follow the link.
            Some(Refusal::LinkOnTheWay)
        } else if kind == Kind::Symlink && root.symlinks == Symlinks::Reject {
            Some(Refusal::Link)
        } else if !self.pass.filter.selection.keeps_git_pointers
            && points_out(dir, name, path, kind)?
        {
            Some(Refusal::GitPointer)
        } else if kind == Kind::File {
            self.missing_log(dir, name, visit).map(Refusal::MissingLog)
        } else {
            None
        })
    }
}
