//! A database keeps its log. Without it, a copy silently lacks committed rows, or has half
//! of a transaction.

use super::worker::{Visit, Worker};
use super::{Record, Sink};
use crate::base::Name;
use crate::model::{LogSuffix, Placed};
use crate::sys::{Dir, Kind};

impl<S: Sink> Worker<'_, S> {
    /// The suffix of a log that lies beside the file `name`, is not empty, and is not taken.
    pub(super) fn missing_log(&self, dir: &Dir, name: Name, visit: Visit) -> Option<LogSuffix> {
        let scope = &visit.parent.scope;
        let is_named = *visit.path == scope.root.source;
        let is_link = scope.follows(visit.path);
        if !(self.pass.plan.requires_logs && (visit.parent.left_out_log || is_named || is_link)) {
            return None;
        }
        let filter = self.pass.filter;
        let is_missing = |suffix: &LogSuffix| {
            let suffix = suffix.text();
            let on_disk = [name.as_bytes(), suffix.as_bytes()].concat();
            let found = Name::new(&on_disk).and_then(|log| dir.stat_child(log).ok());
            if !found.is_some_and(|log| log.identity.kind() == Kind::File && log.identity.size > 0)
            {
                return false;
            }
            let log = visit.path.with_suffix(suffix);
            let is_taken = match is_link {
                // A second link would have to lead to the log.
                true => Record::find(&self.pass.records[visit.parent.root], &log).is_some(),
                false => filter.selects(scope, &log, Kind::File),
            };
            !is_taken
                && !filter.names_in_exclusion(&scope.root, &log)
                && self.pass.plan.roots.iter().all(|root| root.source != log)
        };
        LogSuffix::ALL.into_iter().find(is_missing)
    }
}
