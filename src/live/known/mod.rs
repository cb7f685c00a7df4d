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

pub(crate) struct KnownFiles {
    algorithm: Algorithm,
    main: Table,
    recent: Table,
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
    pub(crate) const LAYOUT: u32 = 4;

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

    /// Returns `None` if nothing in `learned` is new. `keep` tells which paths are
    /// still worth their space.
    pub(crate) fn update(
        &self,
        learned: Vec<Learned>,
        keep: impl Fn(&RelPath) -> bool,
    ) -> Option<Update> {
        let (mut lookup, learned) = (self.lookup(), learned.iter().flat_map(|part| &part.0));
        let new = learned.filter(|(path, identity, _)| lookup.value(path, identity).is_none());
        let mut facts: Vec<_> = new
            .map(|(path, identity, value)| Fact::new(path.borrowed(), *identity, value.borrowed()))
            .collect();
        if facts.is_empty() {
            return None;
        }
        // Of the facts about one path the first is kept, so the newest must come first.
        facts.reverse();
        facts.extend(self.recent.facts());
        if facts.len() * MERGE_AT_ONE_IN <= self.main.len() {
            return Some(Update::Recent(table::encode(facts)));
        }
        facts.extend(self.main.facts());
        facts.retain(|fact| fact.path().is_some_and(|path| path.is_root() || keep(&path)));
        Some(Update::Main(table::encode(facts)))
    }
}

impl<'a> Lookup<'a> {
    /// The hash of the file at `path`, if it is known under this identity.
    pub(crate) fn hash_of(&mut self, path: &RelPath, now: &Identity) -> Option<Hash> {
        match self.value(path, now)? {
            Value::File { hash, .. } => Some(hash),
            Value::Directory(_) => None,
        }
    }

    pub(super) fn content_of(&mut self, path: &RelPath, now: &Identity) -> Option<Content> {
        match self.value(path, now)? {
            Value::File { hash, basis } => Some(Content::File { hash: Some(hash), basis }),
            Value::Directory(_) => None,
        }
    }

    /// What is in the directory at `path`, if it is known under this identity.
    pub(super) fn names_in(&mut self, path: &RelPath, now: &Identity) -> Option<Names<'a>> {
        match self.value(path, now)? {
            Value::Directory(names) => Some(names),
            Value::File { .. } => None,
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
                Some((path.clone(), *identity, Value::File { hash, basis }))
            }
            _ => None,
        };
        Learned(self.records().iter().flatten().filter_map(learn).collect())
    }
}
