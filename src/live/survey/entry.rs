//! The first look at each entry of a directory: its stat, and the policies on it.

use std::sync::Arc;
use std::time::Duration;

use super::budget::Amount;
use super::examiner::{Examiner, Folder, Item, Subject, Task};
use super::{Cause, Content, Refusal, Sink, tick};
use crate::base::{Context, Name, Result, seam};
use crate::fs::{Cursor, SOLO_FROM};
use crate::model::Role;
use crate::select::git::points_out;
use crate::select::{DOT_GIT, Symlinks};
use crate::sys::{Dir, Identity, Kind, OsError, Stat};

/// What is left to do for an entry after the first look.
enum Next {
    Nothing,
    List(Identity),
    ReadAlone,
}

impl<S: Sink> Examiner<'_, S> {
    pub(super) fn entries(
        &mut self,
        cursor: &mut Cursor,
        folder: &Arc<Folder>,
        items: Vec<Item>,
        more: &mut Vec<Task>,
    ) -> Result<()> {
        // This thread may have had to descend anew, and by now to another directory.
        let entered = cursor.enter(folder.path.borrowed()).and_then(|dir| Ok((dir, dir.stat()?)));
        let dir = match entered {
            Ok((dir, stat)) => (stat.identity.inode == folder.inode).then_some(dir),
            Err(cause) if cause.is_gone_or_replaced() || cause == OsError::Denied => None,
            Err(cause) => return Err(cause).cannot("open", &folder.path),
        };
        let (is_alone, mut subdirectories) = (items.len() == 1, Vec::new());
        for item in items {
            let subject = Subject::new(self.pass, folder, &item);
            let (Some(dir), Some(name)) = (dir, subject.path.name()) else {
                self.lose(subject)?;
                continue;
            };
            match self.entry(dir, name, subject, is_alone)? {
                Next::Nothing => {}
                Next::List(seen) => {
                    subdirectories.push(Task::Directory(Arc::clone(folder), item, Some(seen)));
                }
                Next::ReadAlone => more.push(Task::Entries(Arc::clone(folder), vec![item])),
            }
        }
        self.charge(&folder.path);
        more.append(&mut subdirectories);
        Ok(())
    }

    fn entry(&mut self, dir: &Dir, name: Name, subject: Subject, is_alone: bool) -> Result<Next> {
        let (path, root) = (subject.path, subject.root());
        seam!(self.pass.plan.control, Looking, path);
        let stat = match dir.stat_child(name) {
            Ok(stat) => stat,
            Err(cause) => return self.absent(subject, cause).map(|()| Next::Nothing),
        };
        let now = stat.identity;
        let size = if now.kind() == Kind::File { now.size } else { 0 };
        if size >= SOLO_FROM && !is_alone && !subject.is_proven(&now) {
            return Ok(Next::ReadAlone);
        }
        if path.is_within(&root.source) {
            let amount = Amount { entries: 1, bytes: size };
            self.uncharged.add(amount);
            if subject.is_anchored(&now) {
                self.report.anchored.add(amount);
            }
        }
        if let Some(refusal) = self.objection(dir, name, subject, &stat)? {
            return self.refuse(subject, now, refusal).map(|()| Next::Nothing);
        }
        let is_boundary = self.pass.filter.selection.one_file_system
            && now.inode.device != subject.folder.inode.device
            && !root.source.is_within(path);
        match now.kind() {
            Kind::Directory if is_boundary => self.boundary(subject, now)?,
            Kind::Directory => return Ok(Next::List(now)),
            Kind::File => self.file(dir, name, subject, &stat)?,
            Kind::Symlink => self.link(dir, name, subject, now)?,
            Kind::Special => self.refuse(subject, now, Refusal::Special)?,
        }
        Ok(Next::Nothing)
    }

    fn absent(&mut self, subject: Subject, cause: OsError) -> Result<()> {
        let is_named = subject.root().source.is_within(subject.path);
        match cause {
            OsError::NotFound | OsError::NameTooLong if is_named => {
                self.refuse(subject, Identity::default(), Refusal::Missing)
            }
            OsError::Denied => self.refuse(subject, Identity::default(), Refusal::Denied),
            _ if cause.is_gone_or_replaced() => self.lose(subject),
            _ => Err(cause).cannot("stat", subject.path),
        }
    }

    fn objection(
        &self,
        dir: &Dir,
        name: Name,
        subject: Subject,
        stat: &Stat,
    ) -> Result<Option<Refusal>> {
        let (path, root, kind) = (subject.path, subject.root(), stat.identity.kind());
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
            // Binding it would follow it.
            Some(Refusal::LinkOnTheWay)
        } else if kind == Kind::Symlink && root.symlinks == Symlinks::Reject {
            Some(Refusal::Link)
        } else if name == DOT_GIT && points_out(dir, path, kind)? {
            Some(Refusal::GitPointer)
        } else {
            None
        })
    }

    /// The stamps of a mount point belong to what is left out.
    fn boundary(&mut self, subject: Subject, now: Identity) -> Result<()> {
        let now = Identity { inode: now.inode, mode: now.mode, ..Identity::default() };
        match subject.record() {
            Some(old) if old.identity == now && old.content == Content::Boundary => Ok(()),
            _ => self.replace(subject, now, Content::Boundary),
        }
    }

    fn link(&mut self, dir: &Dir, name: Name, subject: Subject, now: Identity) -> Result<()> {
        let old = subject.record().filter(|old| matches!(old.content, Content::Link(_)));
        if old.is_some_and(|old| old.identity == now) {
            return Ok(());
        }
        // A link made within the same tick could reuse the whole identity.
        tick::wait_out(now.ctime, Duration::MAX, &self.pass.plan.control)?;
        seam!(self.pass.plan.control, Opening, subject.path);
        let content = match dir.read_link(name) {
            Err(cause) if cause.is_gone_or_replaced() => return self.lose(subject),
            text => Content::Link(text.cannot("read the link", subject.path)?),
        };
        let is_same = |other: &Identity| other.is_same_but_for_ctime(&now);
        if old.is_some_and(|old| is_same(&old.identity) && old.content == content) {
            self.amend(subject, now, content);
            return Ok(());
        }
        // No descriptor ties the text to the stat, so stat again.
        match dir.stat_child(name) {
            Ok(after) if is_same(&after.identity) => self.replace(subject, now, content),
            Err(cause) if !cause.is_gone_or_replaced() => Err(cause).cannot("stat", subject.path),
            _ => {
                self.disturb(subject.path, Cause::WhileOpening, None);
                self.replace(subject, now, Content::Pending)
            }
        }
    }
}
