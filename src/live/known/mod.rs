//! The entries of a directory whose content is known for as long as their identity holds:
//! the hash of a file, and the names in a subdirectory.
//!
//! This is what lets a job on a workspace read only what has changed. An entry is known
//! on the same evidence as a capture's, so a run cannot hide a change by putting times
//! or modes back: it cannot put a ctime back.
//!
//! Each fact is true by itself, whenever it was learned. So the facts can be kept in two
//! tables that need not agree: a large one that is seldom written, and a small one of
//! what has been learned since.

mod learner;
mod names;
mod table;

use std::io::{self, Write};
use std::sync::Arc;

use itertools::Itertools;

pub(crate) use self::learner::Learner;
pub(crate) use self::names::Names;
pub(crate) use self::table::Fact;
use self::table::{Table, Value};
use super::survey::Content;
use super::{Confirmed, Evidence, Live};
use crate::base::RelPath;
use crate::model::{Algorithm, Hash};
use crate::sys::Identity;

/// The small table is merged into the large one when it passes this fraction of its size.
const MERGE_AT_ONE_IN: usize = 16;

/// Tables are taken to be mostly stale if they have more bytes than this for each entry.
const MAX_BYTES_PER_ENTRY: usize = 1024;

pub(crate) struct KnownFiles {
    algorithm: Algorithm,
    main: Table,
    recent: Table,
}

#[derive(Clone, Copy)]
pub(crate) struct KnownFile {
    pub(crate) hash: Hash,
    basis: Evidence,
    /// A reset wrote it. Every change to an inode moves its ctime, so it still has no
    /// attribute, flag or hard link that a command gave it.
    pub(crate) is_pristine: bool,
}

/// What one thread has found out, in path order.
#[derive(Default)]
pub(crate) struct Learned(Table);

impl Learned {
    /// All their facts, in path order. A later part is newer, so its facts come first.
    pub(crate) fn merge(parts: &[Self]) -> impl Iterator<Item = Fact<'_>> {
        let by_age = parts.iter().rev().enumerate();
        let numbered = by_age.map(|(age, part)| part.0.facts().map(move |fact| (fact, age)));
        let merged = numbered.kmerge_by(|a, b| a.0.order(&b.0).then(a.1.cmp(&b.1)).is_lt());
        merged.map(|(fact, _)| fact)
    }
}

/// The table to save, once something new has been learned.
pub(crate) struct Update<'a> {
    /// Whether it is the large table, which then holds the recent facts too.
    pub(crate) is_whole: bool,
    facts: Box<dyn Iterator<Item = Fact<'a>> + 'a>,
}

impl Update<'_> {
    pub(crate) fn write_to(self, out: &mut dyn Write) -> io::Result<()> {
        table::write(self.facts, out)
    }
}

/// One thread's place among the facts. A walk asks about neighbours, so the next answer
/// is nearly always beside the last.
pub(crate) struct Lookup<'a> {
    known: &'a KnownFiles,
    near: usize,
}

impl KnownFiles {
    /// Part of the key of a cache of these, so that no release reads another's layout.
    pub(crate) const LAYOUT: u32 = 5;

    pub(crate) fn new(algorithm: Algorithm) -> Self {
        Self::parse(algorithm, Vec::new(), Vec::new())
    }

    /// Takes what an [`Update`] gave, after anything that ends in a NUL. Other bytes are no facts.
    pub(crate) fn parse(algorithm: Algorithm, main: Vec<u8>, recent: Vec<u8>) -> Self {
        let [main, recent] = [main, recent].map(|bytes| Table::parse(bytes).unwrap_or_default());
        Self { algorithm, main, recent }
    }

    pub(crate) fn lookup(&self) -> Lookup<'_> {
        Lookup { known: self, near: 0 }
    }

    /// Returns `None` if there is nothing to save. `learned` is in path order. `keep` tells which
    /// paths are worth their space, and `entries` is about how many of those there are.
    pub(crate) fn update<'a>(
        &'a self,
        learned: impl Iterator<Item = Fact<'a>> + 'a,
        entries: usize,
        keep: &'a dyn Fn(&RelPath) -> bool,
    ) -> Option<Update<'a>> {
        let is_kept = move |fact: &Fact| fact.path().is_some_and(|path| keep(&path));
        let mut near = 0;
        let mut new = learned.filter(move |fact| {
            !fact.is_in(&self.main, &mut near) && !fact.is_in(&self.recent, &mut 0) && is_kept(fact)
        });
        // Only enough are gathered to choose the table. The rest are streamed.
        let room = (self.main.len() / MERGE_AT_ONE_IN).saturating_sub(self.recent.len());
        let first: Vec<_> = new.by_ref().take(room + 1).collect();
        let size = self.main.size() + self.recent.size();
        let is_oversized = size > (entries + 16) * MAX_BYTES_PER_ENTRY;
        if first.is_empty() && !is_oversized {
            return None;
        }
        let is_whole = first.len() > room || is_oversized;
        // Of the facts about one path the first is kept, so the newest must come first.
        let is_first = |a: &Fact, b: &Fact| a.order(b).is_le();
        let new = first.into_iter().chain(new.fuse());
        let facts: Box<dyn Iterator<Item = _>> = if is_whole {
            let old = self.recent.facts().merge_by(self.main.facts(), is_first);
            Box::new(new.merge_by(old.filter(is_kept), is_first))
        } else {
            Box::new(new.merge_by(self.recent.facts(), is_first))
        };
        Some(Update { is_whole, facts })
    }
}

impl<'a> Lookup<'a> {
    /// The file at `path`, if it is known under this identity.
    pub(crate) fn file(&mut self, path: &RelPath, now: &Identity) -> Option<KnownFile> {
        match self.value(path, now)? {
            Value::File(file) => Some(file),
            Value::Directory(_) => None,
        }
    }

    pub(super) fn content_of(&mut self, path: &RelPath, now: &Identity) -> Option<Content> {
        let file = self.file(path, now)?;
        Some(Content::File { hash: Some(file.hash), basis: file.basis })
    }

    /// What is in the directory at `path`, if it is known under this identity.
    pub(super) fn names_in(&mut self, path: &RelPath, now: &Identity) -> Option<Names<'a>> {
        match self.value(path, now)? {
            Value::Directory(names) => Some(names),
            Value::File(_) => None,
        }
    }

    fn value(&mut self, path: &RelPath, now: &Identity) -> Option<Value<'a>> {
        let KnownFiles { main, recent, .. } = self.known;
        let find = |table: &'a Table, near: &mut usize| {
            table.find(path.as_bytes(), near)?.value_under(now)
        };
        find(main, &mut self.near).or_else(|| find(recent, &mut 0))
    }
}

impl Live {
    /// Lets a scan pass over the files in `known`. They go to no sink.
    pub(crate) fn knowing(&mut self, known: Arc<KnownFiles>) {
        if self.can_resume() && known.algorithm == self.survey.plan.algorithm {
            self.survey.plan.known = Some(known);
        }
    }
}

impl Confirmed<'_> {
    /// Every file of a single root that was confirmed with proof, by its path in the source.
    pub(crate) fn facts(&self) -> impl Iterator<Item = Fact<'_>> {
        self.records().iter().take(1).flatten().filter_map(|record| match record.content {
            Content::File { hash: Some(hash), basis } if basis != Evidence::Reread => {
                let file = KnownFile { hash, basis, is_pristine: false };
                Some(Fact::new(record.path.borrowed(), record.identity, Value::File(file)))
            }
            _ => None,
        })
    }
}
