//! Links and mount points: the entries that are neither listed nor copied.

use std::time::Duration;

use super::worker::{Claim, Visit, Worker};
use super::{Cause, Content, Sink};
use crate::base::{Context, Name, Result, seam};
use crate::live::evidence::{BRIEF_WAIT, Evidence, Policy};
use crate::live::tick;
use crate::live::watch::{Watch, Watched};
use crate::sys::inotify::Writes;
use crate::sys::{Dir, Identity, Volume};

impl<S: Sink> Worker<'_, S> {
    pub(super) fn link(
        &mut self,
        dir: &Dir,
        name: Name,
        visit: Visit,
        now: Identity,
    ) -> Result<()> {
        let control = &self.pass.plan.control;
        let before = visit.record().and_then(|record| match &record.content {
            Content::Link { text, settled } => Some((record.identity, text, *settled)),
            _ => None,
        });
        if let Some((then, _, settled)) = before
            && then == now
            && visit.parent.policy(self.pass, dir).for_metadata(settled) == Evidence::Stamps
        {
            return Ok(());
        }
        // A link that is made within the same tick could have the very same identity.
        let settled = tick::wait_out(now.ctime, Duration::MAX, control)?;
        seam!(control, Opening, visit.path);
        let text = match dir.read_link(name) {
            Err(cause) if cause.is_gone_or_replaced() => return self.defer(visit),
            text => text.cannot("read the link", visit.path)?,
        };
        // No descriptor ties the text to the stat, so stat again.
        match dir.stat_child(name) {
            Ok(after) if after.identity.is_same_but_for_ctime(&now) => {}
            Err(cause) if !cause.is_gone_or_replaced() => {
                return Err(cause).cannot("stat", visit.path);
            }
            _ => {
                self.disturb(visit.path, Cause::WhileOpening, None);
                return self.replace(visit, now, Content::Pending);
            }
        }
        let same =
            before.filter(|(then, old, _)| then.is_same_but_for_ctime(&now) && **old == text);
        let content = Content::Link { text, settled };
        let Some((then, ..)) = same else { return self.replace(visit, now, content) };
        if then != now {
            self.excuse_ctime(dir, visit.parent, visit.path);
        }
        self.passed_by_rereading();
        self.update(visit, now, content);
        Ok(())
    }

    /// Only the mode of a mount point is taken. Its stamps also move for what is in it.
    pub(super) fn mount_point(
        &mut self,
        dir: &Dir,
        name: Name,
        visit: Visit,
        now: Identity,
    ) -> Result<()> {
        let pass = self.pass;
        let path = visit.path;
        let content = Content::MountPoint {
            settled: tick::wait_out(now.ctime, BRIEF_WAIT, &pass.plan.control)?,
        };
        let before = visit.record().filter(|old| old.identity.is_same_directory(&now));
        let Some((then, &Content::MountPoint { settled })) =
            before.map(|old| (old.identity, &old.content))
        else {
            return self.replace(visit, now, content);
        };
        let mounted = match dir.open_mount_point(name) {
            Err(cause) if cause.is_gone_or_replaced() => return self.defer(visit),
            opened => opened.cannot("open", path)?,
        };
        let policy = Policy::new(mounted.volume().unwrap_or(Volume::Other), &pass.plan.stillness);
        if then.ctime != now.ctime || policy.for_metadata(settled) != Evidence::Stamps {
            let watched = Watched { path: path.clone(), rules: None };
            let watch = match then.ctime != now.ctime && policy.can_watch() && !pass.round.is_first
            {
                true => pass.watches.watch(&mounted, visit.parent.root, watched, Writes::Ignored),
                false => Watch::Unavailable,
            };
            match watch {
                // What happens on a file system that is left out must not make the tree busy.
                Watch::Unavailable => self.passed_by_rereading(),
                _ => self.rely_on(watch, Claim::Entry(path.clone()), Cause::DirectoryStamps),
            }
        }
        self.update(visit, now, content);
        Ok(())
    }
}
