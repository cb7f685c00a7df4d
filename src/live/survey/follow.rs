//! Links that are followed. What a link leads to is recorded under the link's path, and is
//! confirmed as any entry is. Its *way* is confirmed too: each pass resolves the link again,
//! and must find the same trail.

use std::sync::Arc;

use super::entry::Next;
use super::worker::{ListedDir, Visit, Worker};
use super::{Cause, Refusal, Rules, Sink};
use crate::base::{Context, Name, RelPath, Result, seam};
use crate::fs::Cursor;
use crate::live::evidence::{BRIEF_WAIT, Evidence, Policy};
use crate::live::resolve::{Target, Trail};
use crate::live::tick;
use crate::select::Scope;
use crate::sys::{Dir, Inode, Kind, OsError, Stat};

/// How a link led to its target at the last sighting. No cache keeps this.
pub(crate) struct Way {
    trail: blake3::Hash,
    /// What an equal trail shows.
    evidence: Evidence,
    /// The mode and group of each directory on the way.
    pub(crate) gates: Vec<(u32, u32)>,
    /// Unset if the link was refused.
    end: Option<End>,
}

struct End {
    /// The rules for the target.
    scope: Scope,
    /// Changes when an ignore file above the target does.
    ignore_token: u64,
    /// The directory that holds the target.
    parent: Inode,
}

impl<S: Sink> Worker<'_, S> {
    /// Takes what the link `name` leads to. `cursor` was made after its directory was seen.
    pub(super) fn follow(
        &mut self,
        cursor: &mut Cursor,
        name: Name,
        visit: Visit,
        link: &Stat,
        is_alone: bool,
    ) -> Result<Next> {
        let plan = self.pass.plan;
        let path = visit.path;
        seam!(plan.control, Opening, path);
        let mut trail = Trail::default();
        let start = visit.parent.scope.real(&visit.parent.path);
        let found = match trail.resolve(cursor, &start, name.as_bytes()) {
            Err(cause) if cause.is_gone_or_replaced() => {
                return self.defer(visit).map(|()| Next::Nothing);
            }
            Err(OsError::Denied) => Err(Refusal::Denied),
            found => found.cannot("follow", path)?,
        };
        seam!(plan.control, Probed, path);
        let admitted = match found {
            Ok(target) => self.admit(cursor, visit, target)?,
            Err(refusal) => Err(refusal),
        };
        let settled = tick::wait_out(trail.latest_ctime, BRIEF_WAIT, &plan.control)?;
        let evidence = Policy::new(trail.volume, &plan.stillness).for_metadata(settled);
        let mut way = Way { trail: trail.sum(), evidence, gates: trail.gates, end: None };
        let ((real, stat), scope, ignore_token) = match admitted {
            Ok(admitted) => admitted,
            Err(refusal) => {
                let parent = self.note_way(visit, Some(way));
                self.count(visit, &link.identity);
                self.refuse(Visit { parent: &parent, ..visit }, link.identity, refusal)?;
                return Ok(Next::Nothing);
            }
        };
        let opened = cursor.parent_of(&real).and_then(|(dir, name)| Ok((dir, name, dir.stat()?)));
        let (dir, name, holder) = match opened {
            Err(cause) if cause.is_gone_or_replaced() => {
                return self.defer(visit).map(|()| Next::Nothing);
            }
            opened => opened.cannot("follow", path)?,
        };
        way.end = Some(End { scope, ignore_token, parent: holder.identity.inode });
        let parent = self.note_way(visit, Some(way));
        self.take_under(parent, dir, name, visit, &stat, is_alone)
    }

    /// Takes an entry that is no link, in a root where it may have been one.
    pub(super) fn take_unlinked(
        &mut self,
        dir: &Dir,
        name: Name,
        visit: Visit,
        stat: &Stat,
        is_alone: bool,
    ) -> Result<Next> {
        let root = visit.root();
        // No rule is asked of a path that the user has named, but a hidden file stays hidden.
        if root.source.is_within(visit.path)
            && root.hidden.covers(&visit.parent.scope.real(visit.path))
        {
            return self
                .refuse(visit, stat.identity, Refusal::LeadsToLeftOut)
                .map(|()| Next::Nothing);
        } else if self.way_of(visit).is_none() {
            return self.take(dir, name, visit, stat, is_alone);
        }
        let parent = self.note_way(visit, None);
        self.take_under(parent, dir, name, visit, stat, is_alone)
    }

    /// The parent under which to enter a directory whose link another pass confirms.
    pub(super) fn parent_on_last_way(&self, visit: Visit) -> Option<Arc<ListedDir>> {
        let end = self.way_of(visit)?.end.as_ref();
        Some(Arc::new(stand_in(visit.parent, end)))
    }

    fn take_under(
        &mut self,
        parent: ListedDir,
        dir: &Dir,
        name: Name,
        visit: Visit,
        stat: &Stat,
        is_alone: bool,
    ) -> Result<Next> {
        Ok(match self.take(dir, name, Visit { parent: &parent, ..visit }, stat, is_alone)? {
            Next::List { seen, .. } => Next::List { seen, parent: Some(Arc::new(parent)) },
            next => next,
        })
    }

    /// Gives the target with its rules, unless the link may not lead there.
    fn admit(
        &self,
        cursor: &mut Cursor,
        visit: Visit,
        target: Target,
    ) -> Result<Result<(Target, Scope, u64), Refusal>> {
        let (real, stat) = &target;
        let kind = stat.identity.kind();
        let outer = &visit.parent.scope;
        let root = &outer.root;
        let filter = self.pass.filter;
        if kind == Kind::Directory && outer.loops(visit.path, real) {
            return Ok(Err(Refusal::Loops));
        }
        // The listing took it for a link, which a pattern such as `build/` does not match.
        let is_left_out = !root.source.is_within(visit.path)
            && filter.omission_by_pattern(root, visit.path, kind).is_some();
        Ok(match filter.scope_of_target(cursor, root, real, kind)? {
            Some((scope, token)) if !is_left_out => {
                let scope = scope.following(outer, visit.path, real);
                Ok((target, scope, token))
            }
            _ => Err(Refusal::LeadsToLeftOut),
        })
    }

    fn way_of(&self, visit: Visit) -> Option<&Way> {
        self.pass.ways[visit.parent.root].get(visit.path)
    }

    /// Compares an entry's way with the last one, and keeps it. Returns the parent that the
    /// entry is to be taken under.
    fn note_way(&mut self, visit: Visit, way: Option<Way>) -> ListedDir {
        let path = visit.path;
        let old = self.pass.ways[visit.parent.root].get(path);
        let rules_of = |way: Option<&Way>| -> Option<(RelPath, u64)> {
            let end = way?.end.as_ref()?;
            Some((end.scope.real(path).into_owned(), end.ignore_token))
        };
        let has_same_rules = rules_of(old) == rules_of(way.as_ref());
        let is_same =
            has_same_rules && old.map(|old| old.trail) == way.as_ref().map(|way| way.trail);
        let mut parent = stand_in(visit.parent, way.as_ref().and_then(|way| way.end.as_ref()));
        parent.is_unmoved &= is_same;
        if !is_same {
            self.report.unconfirmed = true;
            if visit.prior.is_some() {
                self.disturb(path, Cause::Changed, None);
            }
        } else if old.is_some_and(|old| old.evidence != Evidence::Stamps) {
            self.passed_by_rereading();
        }
        let was_directory =
            visit.record().is_some_and(|old| old.identity.kind() == Kind::Directory);
        if was_directory && !has_same_rules {
            parent.rules = Rules::Changed;
            self.pass.watches.rules_changed();
        }
        self.new_ways.push((visit.parent.root, path.clone(), way));
        parent
    }
}

/// The link's directory, with the place and the rules of the one that holds its target.
fn stand_in(parent: &ListedDir, end: Option<&End>) -> ListedDir {
    let Some(End { scope, parent: inode, .. }) = end else { return parent.clone() };
    ListedDir { scope: scope.clone(), inode: *inode, volume: Arc::default(), ..parent.clone() }
}
