//! Tells which other snapshots share a snapshot's damage.

use std::fmt::Write;

use crate::base::{Code, Control, Error, RelPath, text};
use crate::model::{Change, Difference, Entry, Field, Manifest};
use crate::snapshot::Snapshot;
use crate::store::{SharedDamage, Store};

/// A snapshot whose own tree has failed a check.
pub(super) struct Damaged<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) manifest: &'a Manifest,
}

impl Damaged<'_> {
    /// Adds to the error of that check.
    pub(super) fn explain(&self, error: Error, control: &Control) -> Error {
        let differences = error.differences();
        if error.code() != Code::Differs || self.snapshot.tree().is_err() {
            return error;
        }
        let modified = differences.iter().filter(|found| found.change == Change::Modified);
        let modified: Vec<_> = modified.filter_map(|found| self.entry_of(found)).collect();
        // The verdict stands even if the search fails.
        let (shared, note) = match Store::shared_damage(self.snapshot, &modified, control) {
            Ok(shared) => (shared, String::new()),
            Err(cause) => (Vec::new(), format!("\n  other snapshots were not searched: {cause}")),
        };
        let message = format!("{error}{note}{}", naming(&shared));
        let mut hint = error.hint().unwrap_or_default().to_owned();
        if !shared.is_empty() {
            hint += "; each of those snapshots needs the same. \
                     `capture --no-share` keeps a snapshot's files apart";
        }
        // If only modes differ, the hint already has a way to the files.
        if !differences.iter().all(|found| found.fields == [Field::Mode]) {
            hint += "; `materialize --only PATH` still delivers the intact files";
        }
        Error::new(Code::Differs, message)
            .with_differences(differences.to_vec())
            .with_hint(hint)
            .attach(shared)
    }

    fn entry_of(&self, difference: &Difference) -> Option<&Entry> {
        self.manifest.entry(&RelPath::parse(&difference.path).ok()?)
    }
}

fn naming(shared: &[SharedDamage]) -> String {
    let line = |other: &SharedDamage| {
        let tag = other.tags.first().map(|tag| format!(" ({tag})")).unwrap_or_default();
        format!("\n    {}{tag}", text::quote(&other.path))
    };
    let mut lines: String = shared.iter().take(text::SCREENFUL).map(line).collect();
    if shared.len() > text::SCREENFUL {
        let _ = write!(lines, "\n    and {} more", shared.len() - text::SCREENFUL);
    }
    match shared.len() {
        0 => lines,
        1 => format!("\n  1 other snapshot shares a damaged file:{lines}"),
        count => format!("\n  {count} other snapshots share a damaged file:{lines}"),
    }
}
