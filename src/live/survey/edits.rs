//! Changes to the records. No thread writes the records while a pass runs, so each
//! collects its changes, and all are applied at the end.

use std::ops::Range;

use super::Record;
use crate::base::pool;
use crate::model::Placed;

/// Up to this many records are inserted one by one, which is quicker than a sort.
const INSERT_UP_TO: usize = 8;

/// Indexed by root. The roots after the last one that has edits are left out.
#[derive(Default)]
pub(super) struct Edits(Vec<RootEdits>);

#[derive(Default)]
struct RootEdits {
    dropped: Vec<Range<usize>>,
    added: Vec<Record>,
}

impl Edits {
    pub(super) fn drop_records(&mut self, root: usize, range: Range<usize>) {
        self.of(root).dropped.push(range);
    }

    pub(super) fn add(&mut self, root: usize, record: Record) {
        self.of(root).added.push(record);
    }

    pub(super) fn absorb(&mut self, other: Self) {
        for (root, theirs) in other.0.into_iter().enumerate() {
            let ours = self.of(root);
            ours.dropped.extend(theirs.dropped);
            append(&mut ours.added, theirs.added);
        }
    }

    pub(super) fn apply(self, roots: &mut [Vec<Record>], threads: usize) {
        self.0.into_iter().zip(roots).for_each(|(edits, records)| edits.apply(records, threads));
    }

    fn of(&mut self, root: usize) -> &mut RootEdits {
        if self.0.len() <= root {
            self.0.resize_with(root + 1, RootEdits::default);
        }
        &mut self.0[root]
    }
}

impl RootEdits {
    /// The time that this takes lies in the window that busy entries must be quiet for.
    /// So a record that is only replaced is replaced where it is, and nothing else moves.
    fn apply(self, records: &mut Vec<Record>, threads: usize) {
        let Self { dropped, mut added } = self;
        if !dropped.is_empty() {
            let mut keep = vec![true; records.len()];
            dropped.into_iter().for_each(|range| keep[range].fill(false));
            added.retain_mut(|new| {
                let Some(index) = Record::find(records, &new.path) else { return true };
                std::mem::swap(&mut records[index], new);
                keep[index] = true;
                false
            });
            if keep.contains(&false) {
                let mut keep = keep.into_iter();
                records.retain(|_| keep.next().unwrap_or(true));
            }
        }
        if records.is_empty() {
            // This sort needs no memory, which counts when a whole tree is new.
            pool::sort(threads, &mut added, |a, b| a.path.cmp(&b.path));
            *records = added;
        } else if added.len() <= INSERT_UP_TO {
            for new in added {
                records.insert(records.partition_point(|old| old.path < new.path), new);
            }
        } else {
            // The stable sort merges a run that is sorted already in one go.
            records.append(&mut added);
            records.sort_by(|a, b| a.path.cmp(&b.path));
        }
    }
}

/// Moves the smaller list into the larger a part at a time, so that no record takes memory twice.
fn append(records: &mut Vec<Record>, mut more: Vec<Record>) {
    const PART: usize = 1 << 16;
    if records.len() < more.len() {
        std::mem::swap(records, &mut more);
    }
    records.reserve_exact(more.len());
    while !more.is_empty() {
        records.extend(more.drain(more.len().saturating_sub(PART)..));
        more.shrink_to_fit();
    }
}
