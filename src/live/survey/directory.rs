//! Directories. One is stamped before it is listed. Its listing and its mode then hold
//! for as long as those stamps do, or as a watch on it sees only names that are left out.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::merge_join_by;

use super::worker::{Claim, Item, ListedDir, Visit, WalkTask, Worker};
use super::{Cause, Content, Listing, Pass, Purpose, Record, Refusal, Rules, Sink, Watching};
use crate::base::pool::BATCH;
use crate::base::{Context, Name, RelPath, Result, seam};
use crate::fs::Cursor;
use crate::git::DOT_GIT;
use crate::live::busy::Coverage;
use crate::live::evidence::{BRIEF_WAIT, Evidence};
use crate::live::watch::Watch;
use crate::live::{Names, tick};
use crate::model::{LogSuffix, Placed};
use crate::select::{IGNORE_FILE, Omission, Scope};
use crate::sys::inotify::Writes;
use crate::sys::{self, Dir, Identity, Kind, OsError, Stat};

/// The task that starts a pass over one root, at the top of the tree.
pub(super) fn top(pass: &Pass, root: usize, rules: Rules) -> WalkTask {
    let outside = ListedDir {
        root,
        path: RelPath::root(),
        inode: Default::default(),
        scope: pass.filter.scope(&pass.plan.roots[root]),
        is_unmoved: true,
        has_same_names: true,
        left_out_log: false,
        rules,
        volume: Arc::default(),
    };
    let is_known = !pass.records[root].is_empty();
    let item = if is_known { Item::Known(0) } else { Item::New(RelPath::root()) };
    WalkTask::Directory(Arc::new(outside), item, None)
}

/// A selected entry and its inode number.
type Listed = (RelPath, u64);

/// A directory's record from the last pass.
#[derive(Clone)]
struct Before {
    identity: Identity,
    listing: Listing,
    /// The records of all that is below it.
    below: Range<usize>,
}

/// What is known of a directory's last listing, before it is listed again.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LastListing {
    /// It still holds, or that is for another pass to confirm.
    Holds,
    /// It holds if a new one is equal, and the watch has seen nothing.
    Watched,
    /// It holds if a new one is equal, for want of better evidence.
    Unproved,
    /// There is none, or the directory has changed.
    Void,
}

impl<S: Sink> Worker<'_, S> {
    pub(super) fn run(
        &mut self,
        cursor: &mut Cursor,
        task: WalkTask,
        more: &mut Vec<WalkTask>,
    ) -> Result<()> {
        self.pass.plan.control.check()?;
        match task {
            _ if self.pass.budget.is_hopeless() => Ok(()),
            WalkTask::Directory(parent, item, seen) => {
                self.directory(cursor, Visit::new(self.pass, &parent, &item), seen, more)
            }
            WalkTask::Entries(parent, items) => self.entries(cursor, &parent, items, more),
        }
    }

    pub(super) fn directory(
        &mut self,
        cursor: &mut Cursor,
        visit: Visit,
        seen: Option<Identity>,
        more: &mut Vec<WalkTask>,
    ) -> Result<()> {
        let pass = self.pass;
        let path = visit.path;
        let parent = visit.parent;
        seam!(pass.plan.control, Opening, path);
        let real = parent.scope.real(path);
        let opened = cursor.enter(real.borrowed()).and_then(|dir| Ok((dir, dir.stat()?)));
        let (dir, stat) = match opened {
            Err(cause) if cause.is_gone_or_replaced() => return self.defer(visit),
            Err(OsError::Denied) => {
                return self.refuse(visit, seen.unwrap_or_default(), Refusal::Denied);
            }
            opened => opened.cannot("open", path)?,
        };
        let now = stat.identity;
        if seen.is_some_and(|seen| !seen.is_same_entry(&now)) {
            return self.defer(visit);
        } else if pass.plan.staging == Some(now.inode) {
            return self.refuse(visit, now, Refusal::OwnOutput);
        }

        let (scope, ignore_token) = pass.filter.enter(&parent.scope, Some(dir), path)?;
        let is_on_same_device = now.inode.device == parent.inode.device;
        let mut listed = ListedDir {
            root: parent.root,
            path: path.clone(),
            inode: now.inode,
            scope,
            is_unmoved: visit.is_unmoved(&now),
            has_same_names: false,
            left_out_log: false,
            rules: parent.rules,
            volume: if is_on_same_device { Arc::clone(&parent.volume) } else { Arc::default() },
        };
        let before = self.before(visit);
        if before.as_ref().is_some_and(|before| before.listing.ignore_token != ignore_token) {
            self.disturb(&path.child(IGNORE_FILE), Cause::Changed, None);
            listed.rules = Rules::Changed;
            pass.watches.rules_changed();
        }
        if pass.round.watching == Watching::Everything {
            self.watch(dir, &listed, Writes::Reported);
        }
        let last = match &before {
            Some(before) => self.judge(dir, visit, &listed, before, &now),
            None => LastListing::Void,
        };
        listed.has_same_names = last != LastListing::Void;

        let items = match before {
            Some(before) if last == LastListing::Holds && listed.rules == Rules::Same => {
                listed.left_out_log = before.listing.left_out_log;
                self.known_items(&listed, before.below)
            }
            before => {
                let longest = if last == LastListing::Watched { BRIEF_WAIT } else { Duration::MAX };
                let settled = tick::wait_out(now.ctime, longest, &pass.plan.control)?;
                let listing = Listing { settled, ignore_token, ..Listing::default() };
                let Some(items) = self.relist(dir, visit, &mut listed, before, &stat, listing)?
                else {
                    return Ok(());
                };
                items
            }
        };
        let listed = Arc::new(listed);
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            more.push(WalkTask::Entries(Arc::clone(&listed), items.by_ref().take(BATCH).collect()));
        }
        Ok(())
    }

    fn before(&self, visit: Visit) -> Option<Before> {
        let (index, record) = visit.prior?;
        let Content::Directory(listing) = record.content else { return None };
        let below = index + 1..Record::end_of(&self.pass.records[visit.parent.root], index);
        Some(Before { identity: record.identity, listing, below })
    }

    /// Compares a directory's stamps with its record, and notes what follows from that.
    fn judge(
        &mut self,
        dir: &Dir,
        visit: Visit,
        listed: &ListedDir,
        before: &Before,
        now: &Identity,
    ) -> LastListing {
        let then = &before.identity;
        let path = visit.path;
        if then.inode == now.inode && listed.rules == Rules::Same && !visit.is_covered(self.pass) {
            return LastListing::Holds;
        } else if !then.is_same_directory(now) {
            self.disturb(path, Cause::Changed, None);
            return LastListing::Void;
        }
        let policy = listed.policy(self.pass, dir);
        if then == now {
            if policy.for_metadata(before.listing.settled) == Evidence::Stamps {
                return LastListing::Holds;
            }
            self.passed_by_rereading();
            return LastListing::Unproved;
        }

        let filter = self.pass.filter;
        let may_be_innocent = || {
            before.listing.left_out_git
                || filter.may_leave_out(&listed.scope, path)
                || (policy.copies_up() && then.mtime == now.mtime)
                || (!filter.selection.include_git && dir.stat_child(DOT_GIT).is_ok())
        };
        let watch = match !self.pass.round.is_first && may_be_innocent() {
            true => self.watch(dir, listed, Writes::Ignored),
            false => Watch::Unavailable,
        };
        if watch == Watch::Unavailable {
            self.disturb(path, Cause::DirectoryStamps, None);
        } else {
            self.rely_on(watch, Claim::Listing(path.clone()), Cause::DirectoryStamps);
        }
        if watch == Watch::Established { LastListing::Watched } else { LastListing::Void }
    }

    /// The entries of a listing that holds, as far as this pass has to visit them.
    fn known_items(&self, listed: &ListedDir, below: Range<usize>) -> Vec<Item> {
        let records = &self.pass.records[listed.root];
        let Coverage::Busy(busy) = &self.pass.round.coverage else {
            return Record::children(records, below).map(Item::Known).collect();
        };
        let ways = busy.ways_from(&listed.path);
        ways.iter().filter_map(|path| Record::find(records, path)).map(Item::Known).collect()
    }

    /// Lists a directory and records it. Returns `None` if it could not be listed.
    fn relist(
        &mut self,
        dir: &Dir,
        visit: Visit,
        listed: &mut ListedDir,
        before: Option<Before>,
        stat: &Stat,
        mut listing: Listing,
    ) -> Result<Option<Vec<Item>>> {
        let path = visit.path;
        let now = stat.identity;
        listing.group = stat.group;
        let known = self.known.as_mut().and_then(|known| known.names_in(path, &now));
        let mut found = match self.list(dir, path, &listed.scope, &mut listing, known) {
            Err(cause) if cause.is_gone_or_replaced() => return self.defer(visit).map(|()| None),
            Err(OsError::Denied) => return self.refuse(visit, now, Refusal::Denied).map(|()| None),
            found => found.cannot("list", path)?,
        };
        listed.left_out_log = listing.left_out_log;
        // A cancellation cuts the listing short.
        self.pass.plan.control.check()?;
        seam!(self.pass.plan.control, Listed, path);
        if let Some(before) = before {
            self.update(visit, now, Content::Directory(listing));
            return self.reconcile(listed, before.below, found).map(Some);
        }
        self.replace(visit, now, Content::Directory(listing))?;
        // Inode order is disk order, which matters when the cache is cold.
        found.sort_unstable_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
        found.dedup();
        Ok(Some(found.into_iter().map(|(path, _)| Item::New(path)).collect()))
    }

    fn list(
        &mut self,
        dir: &Dir,
        path: &RelPath,
        scope: &Scope,
        listing: &mut Listing,
        known: Option<Names>,
    ) -> sys::Result<Vec<Listed>> {
        let source = &scope.root.source;
        if let Some(next) = source.below(path).and_then(|rest| rest.names().next()) {
            return Ok(vec![(path.child(next), 0)]);
        }
        let filter = self.pass.filter;
        let mut listed = Vec::new();
        let expected = &self.pass.plan.expected;
        let expected = &expected[RelPath::span(expected, path)];
        let is_for_listing = self.pass.plan.purpose == Purpose::Listing;
        let control = &self.pass.plan.control;
        let mut add = |name: Name, kind, inode| {
            // Many patterns against a wide directory can take minutes.
            if control.check().is_err() {
                return;
            }
            let child = path.child(name);
            let Some(omission) = filter.omission(scope, &child, kind) else {
                let shared = RelPath::find(expected, &child).map(|at| expected[at].clone());
                return listed.push((shared.unwrap_or(child), inode));
            };
            listing.left_out_git |= omission == Omission::Git;
            listing.left_out_special |=
                omission == Omission::Special && filter.selects(scope, &child, Kind::File);
            listing.left_out_log |= LogSuffix::ends(name.as_bytes());
            if is_for_listing && !scope.root.is_search() {
                self.report.left_out.push((child, omission));
            }
        };
        match known {
            Some(names) => names.iter().for_each(|(name, kind)| add(name, kind, 0)),
            None => dir.list(&mut self.list_buffer, add)?,
        }
        Ok(listed)
    }

    /// Matches a fresh listing with the records of the last one.
    fn reconcile(
        &mut self,
        listed: &mut ListedDir,
        below: Range<usize>,
        found: Vec<Listed>,
    ) -> Result<Vec<Item>> {
        let records = &self.pass.records[listed.root];
        let mut paths: Vec<_> = found.into_iter().map(|(path, _)| path).collect();
        paths.sort_unstable();
        paths.dedup();
        let ways = match &self.pass.round.coverage {
            Coverage::Busy(busy) if listed.rules == Rules::Same => {
                Some(busy.ways_from(&listed.path))
            }
            _ => None,
        };
        let known = Record::children(records, below);
        let mut items = Vec::new();
        for pair in merge_join_by(known, paths, |&index, path| records[index].path.cmp(path)) {
            match pair {
                Both(index, path) => {
                    let is_wanted =
                        ways.as_ref().is_none_or(|ways| ways.binary_search(&path).is_ok());
                    items.extend(is_wanted.then_some(Item::Known(index)));
                    continue;
                }
                Left(index) => {
                    self.disturb(&records[index].path, Cause::Vanished, None);
                    self.drop_subtree(listed.root, index)?;
                }
                Right(path) => {
                    self.disturb(&path, Cause::Appeared, None);
                    items.push(Item::New(path));
                }
            }
            listed.has_same_names = false;
            if !self.pass.round.is_first {
                self.report.busy.push(listed.path.clone());
            }
        }
        Ok(items)
    }
}
