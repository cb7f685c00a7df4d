//! Directories. One is stamped before it is listed, and its listing holds for as
//! long as those stamps do, or as a watch on it sees only names that are left out.

use std::sync::Arc;
use std::time::Duration;

use super::examiner::{Examiner, Folder, Item, Subject, Task};
use super::{Cause, Content, Listing, Pass, Record, Refusal, Sink, tick};
use crate::base::pool::BATCH;
use crate::base::{Context, RelPath, Result, seam};
use crate::base::{Pair, pairs};
use crate::fs::Cursor;
use crate::model::Placed;
use crate::select::{DOT_GIT, IGNORE_FILE, Scope};
use crate::sys::{self, Dir, Identity, Kind, OsError};

/// The task that starts a pass over one root, at the top of the tree.
pub(super) fn top(pass: &Pass, root: usize) -> Task {
    let outside = Folder {
        root,
        path: RelPath::root(),
        inode: Default::default(),
        scope: pass.filter.scope(&pass.plan.roots[root]),
        anchored: true,
        still: true,
        relist: pass.round.relist,
    };
    let is_known = !pass.records[root].is_empty();
    let item = if is_known { Item::Known(0) } else { Item::New(RelPath::root()) };
    Task::Directory(Arc::new(outside), item, None)
}

/// A selected entry and its inode number.
type Listed = (RelPath, u64);

impl<S: Sink> Examiner<'_, S> {
    pub(super) fn directory(
        &mut self,
        cursor: &mut Cursor,
        subject: Subject,
        seen: Option<Identity>,
        more: &mut Vec<Task>,
    ) -> Result<()> {
        let (pass, path, parent) = (self.pass, subject.path, subject.folder);
        seam!(pass.plan.control, Opening, path);
        let opened = cursor.enter(path.borrowed()).and_then(|dir| Ok((dir, dir.stat()?)));
        let (dir, stat) = match opened {
            Err(cause) if cause.is_gone_or_replaced() => return self.lose(subject),
            Err(OsError::Denied) => {
                return self.refuse(subject, seen.unwrap_or_default(), Refusal::Denied);
            }
            opened => opened.cannot("open", path)?,
        };
        let now = stat.identity;
        if seen.is_some_and(|seen| !seen.is_same_entry(&now)) {
            return self.lose(subject);
        } else if pass.plan.staging == Some(now.inode) {
            return self.refuse(subject, now, Refusal::OwnOutput);
        }

        let before = subject.prior.and_then(|(index, record)| match record.content {
            Content::Directory(listing) => Some((index, record.identity, listing)),
            _ => None,
        });
        let (scope, ignore_token) = pass.filter.enter(&parent.scope, Some(dir), path)?;
        let mut listing = Listing { ignore_token, group: stat.group, ..Listing::default() };
        let (mut still, mut relist) = (false, parent.relist);
        if let Some((_, then, old)) = before {
            if old.ignore_token != ignore_token {
                self.disturb(&path.child(IGNORE_FILE), Cause::Changed, None);
                relist = true;
            }
            if then == now && old.watch.is_none() {
                (still, listing) = (true, Listing { ignore_token, ..old });
            } else {
                still = self.excuse(dir, path, &scope, (then, old), (now, &mut listing));
            }
        }

        let records = &pass.records[parent.root];
        let known = before.map_or(0..0, |(index, ..)| index + 1..Record::end_of(records, index));
        let known = Record::children(records, known);
        let items: Vec<_> = if still && !relist && listing.watch.is_none() {
            known.map(Item::Known).collect()
        } else {
            if listing.watch.is_none() {
                tick::wait_out(now.ctime, Duration::MAX, &pass.plan.control)?;
            }
            let mut listed = match self.list(dir, path, &scope, &mut listing) {
                Err(cause) if cause.is_gone_or_replaced() => return self.lose(subject),
                Err(OsError::Denied) => return self.refuse(subject, now, Refusal::Denied),
                listed => listed.cannot("list", path)?,
            };
            seam!(pass.plan.control, Listed, path);
            if before.is_some() {
                self.reconcile(parent.root, known, listed, &mut still)?
            } else {
                self.retire(subject, &now)?;
                // Inode order is disk order, which matters when the cache is cold.
                listed.sort_unstable_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
                listed.dedup();
                listed.into_iter().map(|(path, _)| Item::New(path)).collect()
            }
        };
        match before {
            Some(_) => self.amend(subject, now, Content::Directory(listing)),
            None => self.add(subject, now, Content::Directory(listing)),
        }

        let (root, anchored) = (parent.root, subject.is_anchored(&now));
        let (path, inode) = (path.clone(), now.inode);
        let folder = Arc::new(Folder { root, path, inode, scope, anchored, still, relist });
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            more.push(Task::Entries(Arc::clone(&folder), items.by_ref().take(BATCH).collect()));
        }
        Ok(())
    }

    /// Deals with stamps that moved, or that a watch stands in for. Tells
    /// whether a watch has covered the directory ever since the last pass.
    fn excuse(
        &mut self,
        dir: &Dir,
        path: &RelPath,
        scope: &Scope,
        (then, old): (Identity, Listing),
        (now, new): (Identity, &mut Listing),
    ) -> bool {
        let pass = self.pass;
        if then.inode != now.inode || then.mode != now.mode {
            self.disturb(path, Cause::Changed, None);
            return false;
        }
        let may_be_innocent = || {
            old.watch.is_some()
                || old.left_out_git
                || pass.filter.may_leave_out(scope, path)
                || (!pass.filter.selection.include_git && dir.stat_child(DOT_GIT).is_ok())
        };
        if !pass.round.is_first && may_be_innocent() {
            new.watch = pass.watches.watch(dir, path, pass.filter, scope);
        }
        if new.watch.is_none() {
            self.disturb(path, Cause::Stirred, None);
        }
        // A new watch knows nothing of the time before it: the instant moves on.
        let is_covered = new.watch.is_some() && new.watch == old.watch;
        self.report.unconfirmed |= !is_covered;
        is_covered
    }

    fn list(
        &mut self,
        dir: &Dir,
        path: &RelPath,
        scope: &Scope,
        listing: &mut Listing,
    ) -> sys::Result<Vec<Listed>> {
        let source = &scope.root.source;
        if let Some(next) = source.below(path).and_then(|rest| rest.names().next()) {
            return Ok(vec![(path.child(next), 0)]);
        }
        let (filter, mut listed) = (self.pass.filter, Vec::new());
        dir.list(&mut self.list_buffer, |name, kind, inode| {
            let child = path.child(name);
            if filter.selects(scope, &child, kind) {
                listed.push((child, inode));
            } else {
                listing.left_out_git |= name == DOT_GIT && !filter.selection.include_git;
                listing.left_out_special |=
                    kind == Kind::Special && filter.selects(scope, &child, Kind::File);
            }
        })?;
        Ok(listed)
    }

    /// Matches a fresh listing with the records of the last one.
    fn reconcile(
        &mut self,
        root: usize,
        known: impl Iterator<Item = usize>,
        listed: Vec<Listed>,
        still: &mut bool,
    ) -> Result<Vec<Item>> {
        let records = &self.pass.records[root];
        let mut paths: Vec<_> = listed.into_iter().map(|(path, _)| path).collect();
        paths.sort_unstable();
        paths.dedup();
        let mut items = Vec::with_capacity(paths.len());
        for pair in pairs(known, paths, |&index, path| records[index].path.cmp(path)) {
            *still &= matches!(pair, Pair::Both(..));
            match pair {
                Pair::Both(index, _) => items.push(Item::Known(index)),
                Pair::Left(index) => {
                    self.disturb(&records[index].path, Cause::Vanished, None);
                    self.drop_subtree(root, index)?;
                }
                Pair::Right(path) => {
                    self.disturb(&path, Cause::Appeared, None);
                    items.push(Item::New(path));
                }
            }
        }
        Ok(items)
    }
}
