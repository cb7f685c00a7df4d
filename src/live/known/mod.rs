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

use std::sync::Arc;

pub(crate) use self::learner::Learner;
pub(crate) use self::names::Names;
use self::table::{Fact, Table, Value};
use super::survey::{Content, Record};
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

/// What one thread, or one scan, has found out.
#[derive(Default)]
pub(crate) struct Learned(Vec<(RelPath, Identity, Value<'static>)>);

/// The bytes to save, once something new has been learned.
pub(crate) enum Update {
    Recent(Vec<u8>),
    /// This holds the recent facts too.
    Main(Vec<u8>),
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

    pub(crate) fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    pub(crate) fn lookup(&self) -> Lookup<'_> {
        Lookup { known: self, near: 0 }
    }

    /// Returns `None` if there is nothing to save. `keep` tells which paths are worth their
    /// space, and `entries` is about how many of those there are.
    pub(crate) fn update(
        &self,
        learned: Vec<Learned>,
        entries: usize,
        keep: impl Fn(&RelPath) -> bool,
    ) -> Option<Update> {
        let mut lookup = self.lookup();
        let mut facts = Vec::new();
        for (path, identity, value) in learned.iter().flat_map(|part| &part.0) {
            if lookup.value(path, identity).is_none() && keep(path) {
                facts.push(Fact::new(path.borrowed(), *identity, value.borrowed()));
            }
        }
        let size = self.main.size() + self.recent.size();
        let is_oversized = size > (entries + 16) * MAX_BYTES_PER_ENTRY;
        if facts.is_empty() && !is_oversized {
            return None;
        }
        // Of the facts about one path the first is kept, so the newest must come first.
        facts.reverse();
        facts.extend(self.recent.facts());
        if facts.len() * MERGE_AT_ONE_IN <= self.main.len() && !is_oversized {
            return Some(Update::Recent(table::encode(facts)));
        }
        facts.extend(self.main.facts());
        facts.retain(|fact| fact.path().is_some_and(|path| keep(&path)));
        Some(Update::Main(table::encode(facts)))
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
        let find = |table: &'a Table, near: &mut usize| table.find(path, near)?.value_under(now);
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
    /// Every file that was confirmed with proof and is not in `known`, by its path in the source.
    pub(crate) fn learned(&self, known: &KnownFiles) -> Learned {
        let mut lookup = known.lookup();
        let learn = |Record { path, identity, content }: &Record| match *content {
            Content::File { hash: Some(hash), basis }
                if basis != Evidence::Reread && lookup.value(path, identity).is_none() =>
            {
                let file = KnownFile { hash, basis, is_pristine: false };
                Some((path.clone(), *identity, Value::File(file)))
            }
            _ => None,
        };
        Learned(self.records().iter().flatten().filter_map(learn).collect())
    }
}
