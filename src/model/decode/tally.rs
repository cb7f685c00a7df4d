//! Holds a manifest to its limits while it is read.

use std::fmt;
use std::path::Path;

use crate::base::{Code, Error, RelPath, Result, text};
use crate::model::{Entry, Limits, Root};

/// A path that is not an entry's may be this long under any limit.
const USUAL_PATH_BYTES: usize = 4096;

/// Each list may be as long as the limit on entries.
#[derive(Clone, Copy)]
pub(super) enum List {
    Entries,
    Roots,
    /// Those of all roots together.
    Scratch,
    Absent,
    Kept,
    Deleted,
    Generated,
    Required,
    Times,
}

impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Entries => "entries",
            Self::Roots => "roots",
            Self::Scratch => "scratch paths",
            Self::Absent => "absent paths",
            Self::Times => "times",
            Self::Kept => "undo's kept paths",
            Self::Deleted => "deleted paths",
            Self::Generated => "generated paths",
            Self::Required => "required tests",
        })
    }
}

pub(super) struct Tally<'a> {
    origin: &'a Path,
    limits: Limits,
    /// For each [`List`].
    counts: [u64; 9],
    bytes: u64,
}

impl<'a> Tally<'a> {
    pub(super) fn new(origin: &'a Path, limits: Limits) -> Self {
        Self { origin, limits, counts: [0; 9], bytes: 0 }
    }

    pub(super) fn add_entry(&mut self, entry: &Entry) -> Result<()> {
        self.count(List::Entries)?;
        self.bytes = self.bytes.saturating_add(entry.file().map_or(0, |file| file.size));
        if self.bytes > self.limits.max_bytes {
            let problem = format!("lists over {}", text::bytes(self.limits.max_bytes));
            let error = Error::about(Code::ByteLimit, self.origin, problem);
            return Err(error.with_hint("raise --max-bytes"));
        }
        self.measure(&entry.path, self.limits.max_path_bytes)
    }

    pub(super) fn add_root(&mut self, root: &Root) -> Result<()> {
        self.measure(&root.source, self.limits.max_path_bytes.max(USUAL_PATH_BYTES))?;
        // Every root has an entry, but for the one at the top.
        if root.target.is_root() { Ok(()) } else { self.add_path(List::Roots, &root.target) }
    }

    pub(super) fn add_path(&mut self, list: List, path: &RelPath) -> Result<()> {
        self.count(list)?;
        self.measure(path, self.limits.max_path_bytes.max(USUAL_PATH_BYTES))
    }

    pub(super) fn count(&mut self, list: List) -> Result<()> {
        self.counts[list as usize] += 1;
        if self.counts[list as usize] <= self.limits.max_entries {
            return Ok(());
        }
        let most = text::counted(self.limits.max_entries, "item", "items");
        let problem = format!("has more than {most} in its {list}");
        Err(Error::about(Code::EntryLimit, self.origin, problem).with_hint("raise --max-entries"))
    }

    fn measure(&self, path: &RelPath, limit: usize) -> Result<()> {
        if path.as_bytes().len() <= limit {
            return Ok(());
        }
        Err(Limits::too_long(path, limit))
    }
}
