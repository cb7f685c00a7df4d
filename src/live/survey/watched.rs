//! Entries accepted because inotify reported no change. They are judged at the end of the pass,
//! when every event up to their sighting has arrived.

use std::sync::Arc;

use super::worker::{Claim, ListedDir, Worker};
use super::{Cause, Disturbance, Report, Sink};
use crate::base::RelPath;
use crate::live::watch::{Events, Watch, Watched};
use crate::sys::Dir;
use crate::sys::inotify::Writes;

impl<S: Sink> Worker<'_, S> {
    /// Watches the directory `dir`, unless its volume would not report every change.
    pub(super) fn watch(&self, dir: &Dir, listed: &ListedDir, writes: Writes) -> Watch {
        if !listed.policy(self.pass, dir).can_watch() {
            return Watch::Unavailable;
        }
        let rules = Some((Arc::clone(self.pass.filter), listed.scope.clone()));
        let watched = Watched { path: listed.path.clone(), rules };
        self.pass.watches.watch(dir, listed.root, watched, writes)
    }

    /// Deals with a file or link that is as it was, although its ctime has moved.
    ///
    /// That is what a hard link from another tree does. But so does a mode that was
    /// changed and changed back, and only a watch can tell the two apart.
    pub(super) fn excuse_ctime(&mut self, dir: &Dir, parent: &ListedDir, path: &RelPath) {
        if self.pass.round.is_first || parent.scope.follows(path) {
            // The stamp moved before this job began, or is part of a link's trail.
            // The next pass confirms the new one.
            self.report.unconfirmed = true;
            return;
        }
        let watch = self.watch(dir, parent, Writes::Reported);
        self.rely_on(watch, Claim::Entry(path.clone()), Cause::Relinked);
    }

    /// Accepts an entry if `watch` reports no change. Without a watch, doubts it for `cause`.
    pub(super) fn rely_on(&mut self, watch: Watch, claim: Claim, cause: Cause) {
        let (Claim::Listing(path) | Claim::Entry(path)) = &claim;
        if watch != Watch::Established {
            self.report.doubts.push(Disturbance::new(path, cause));
        }
        match watch {
            // Without a watch, the only way to pass is between two moves of the stamp.
            Watch::Unavailable => self.report.busy.push(path.clone()),
            _ => self.watched.push(claim),
        }
    }
}

pub(super) fn judge(claims: Vec<Claim>, events: &Events, report: &mut Report) {
    for claim in claims {
        let (Claim::Listing(path) | Claim::Entry(path)) = &claim;
        if events.touched.contains(path) {
            report.disturbances.push(Disturbance::new(path, Cause::Changed));
        }
        if let (Claim::Listing(_), Some(names)) = (&claim, events.renamed.get(path)) {
            let changed = names.iter().map(|name| Disturbance::new(name, Cause::Changed));
            report.disturbances.extend(changed);
            report.busy.push(path.clone());
        }
        if events.lost {
            // That may have been a flood of names that are left out, so try again.
            report.doubts.push(Disturbance::new(path, Cause::Unwatched));
        }
    }
}
