//! The entries that keep changing, which are read last and confirmed first.
//!
//! An instant T is proved when each entry was seen once before T and once, unchanged,
//! after it. Only an entry's own two sightings must lie around T. So the busy entries
//! are visited alone, again and again, until one such pass finds them as the last one
//! left them. T is the start of that pass. The quiet rest was read earlier, and is then
//! confirmed at leisure, whatever the busy entries do next. The window that a writer
//! must miss depends on the busy entries, and not on the size of the tree.
//!
//! This holds under three conditions:
//!
//! - Every first sighting ends before any second one begins. If either pass has to
//!   read anything anew, T moves, and both passes are made again.
//! - Both passes use the same set, so that each record is confirmed by one of them.
//! - A quiet entry in a busy directory was there at T. The directory's listing shows
//!   that its name was. To put another entry under that name and take it away again
//!   needs a rename or a link, and either moves the quiet entry's own ctime.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::RelPath;
use crate::model::Placed;

/// Up to this many paths, every path that has ever changed counts as busy.
const FEW: usize = 256;

/// Which entries a pass examines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Coverage {
    Whole,
    Busy(BusySet),
    /// All but these, which the last pass confirmed.
    Quiet(BusySet),
}

/// Source paths, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct BusySet(Arc<[RelPath]>);

/// For each path, how many passes have found it changing.
#[derive(Default)]
pub(super) struct Activity(BTreeMap<RelPath, u32>);

impl Coverage {
    pub(super) fn covers(&self, path: &RelPath) -> bool {
        match self {
            Self::Whole => true,
            Self::Busy(busy) => busy.contains(path),
            Self::Quiet(busy) => !busy.contains(path),
        }
    }
}

impl BusySet {
    pub(super) fn is_small(&self) -> bool {
        self.0.len() <= FEW
    }

    /// The children of `directory` that are busy, or that lead to something busy.
    pub(super) fn ways_from(&self, directory: &RelPath) -> Vec<RelPath> {
        let below = self.0[RelPath::span(&self.0, directory)].iter();
        let names = below.filter_map(|path| path.below(directory)?.names().next());
        let mut children: Vec<_> = names.map(|name| directory.child(name)).collect();
        children.dedup();
        children
    }

    fn contains(&self, path: &RelPath) -> bool {
        self.0.binary_search(path).is_ok()
    }
}

impl Activity {
    /// Counts the paths that one pass found changing.
    pub(super) fn note(&mut self, mut paths: Vec<RelPath>) {
        paths.sort_unstable();
        paths.dedup();
        if self.0.len() > FEW {
            // A burst of changes, or temporary files with random names, must not widen
            // the window for good. Only what changed again is remembered.
            self.0.retain(|path, count| *count > 1 || paths.binary_search(path).is_ok());
        }
        for path in paths {
            *self.0.entry(path).or_default() += 1;
        }
    }

    /// The entries to visit next, and alone if any are known to be busy.
    pub(super) fn coverage(&self) -> Coverage {
        let often = |at_least| self.0.iter().filter(move |(_, count)| **count >= at_least);
        // Narrow a large set down to its busiest paths, which one quick writer would
        // otherwise have to miss as a whole.
        let mut at_least = 1;
        while often(at_least).count() > FEW && often(2 * at_least).next().is_some() {
            at_least *= 2;
        }
        match often(at_least).map(|(path, _)| path.clone()).collect::<Arc<[_]>>() {
            paths if paths.is_empty() => Coverage::Whole,
            paths => Coverage::Busy(BusySet(paths)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(names: impl IntoIterator<Item: AsRef<str>>) -> Vec<RelPath> {
        names.into_iter().map(|name| RelPath::exact(name.as_ref().as_bytes()).unwrap()).collect()
    }

    #[test]
    fn a_burst_of_changes_is_soon_forgotten() {
        let mut activity = Activity::default();
        assert_eq!(activity.coverage(), Coverage::Whole);
        activity.note(paths((0..1000).map(|n| n.to_string()).chain(["log".to_owned()])));
        activity.note(paths(["log"]));
        assert_eq!(activity.coverage(), Coverage::Busy(BusySet(paths(["log"]).into())));
    }

    #[test]
    fn the_ways_to_busy_entries_are_each_given_once() {
        let busy = BusySet(paths(["a", "a/b/c", "a/b/d", "a/e", "ab/f"]).into());
        assert_eq!(busy.ways_from(&paths(["a"])[0]), paths(["a/b", "a/e"]));
        assert_eq!(busy.ways_from(&RelPath::root()), paths(["a", "ab"]));
    }
}
