//! Facts as bytes, in path order. They are searched where they lie, since decoding a large
//! tree's facts would take as long as the walk that asks about them.
//!
//! A fact is the lengths of its path and its value, its identity, its path and its value.
//! After the facts come the offset of each, and their number.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::io::{self, Write};

use itertools::Itertools;

use super::{KnownFile, Names};
use crate::base::{PathRef, RelPath, path_order};
use crate::live::Evidence;
use crate::live::survey::codec::{IDENTITY_BYTES, encode_identity};
use crate::model::Hash;
use crate::sys::Identity;

#[derive(Default)]
pub(super) struct Table {
    bytes: Vec<u8>,
    /// Where each fact starts.
    offsets: Vec<u32>,
}

/// What the entry at a path holds while it has an identity.
pub(crate) struct Fact<'a> {
    path: &'a [u8],
    identity: [u8; IDENTITY_BYTES],
    value: Value<'a>,
}

pub(super) enum Value<'a> {
    File(KnownFile),
    Directory(Names<'a>),
}

/// A fact whose value has not been decoded.
struct Fields<'a> {
    identity: &'a [u8; IDENTITY_BYTES],
    path: &'a [u8],
    value: &'a [u8],
}

impl Table {
    /// Reads the table that follows the first NUL.
    pub(super) fn parse(bytes: Vec<u8>) -> Option<Self> {
        let start = u32::try_from(bytes.iter().position(|&byte| byte == 0)? + 1).ok()?;
        let (rest, count) = bytes.split_last_chunk()?;
        let numbers = rest.as_rchunks().1;
        let numbers = &numbers[numbers.len().checked_sub(u32::from_le_bytes(*count) as usize)?..];
        let offsets =
            numbers.iter().map(|number| start.saturating_add(u32::from_le_bytes(*number)));
        Some(Self { offsets: offsets.collect(), bytes })
    }

    /// Memory costs nothing until it is written, but a buffer that grows leaves its old self behind.
    pub(super) fn reserve(&mut self, facts: usize) {
        const USUAL_BYTES: usize = 160;
        let _ = self.bytes.try_reserve(facts.saturating_mul(USUAL_BYTES));
        let _ = self.offsets.try_reserve(facts);
    }

    /// Adds a fact at the end. Call [`Self::sort`] before any search.
    pub(super) fn push(&mut self, fact: &Fact) {
        if let Ok(offset) = u32::try_from(self.bytes.len()) {
            self.offsets.push(offset);
            fact.encode(&mut self.bytes);
        }
    }

    /// Of several facts about one path, the last to be pushed comes first.
    pub(super) fn sort(&mut self) {
        let path_at = |offset: u32| {
            Fields::at_start_of(&self.bytes[offset as usize..])
                .map_or(&[][..], |fields| fields.path)
        };
        self.offsets.sort_unstable_by(|a, b| path_order(path_at(*a), path_at(*b)).then(b.cmp(a)));
    }

    pub(super) fn len(&self) -> usize {
        self.offsets.len()
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn facts(&self) -> impl Iterator<Item = Fact<'_>> {
        self.offsets.iter().filter_map(|&offset| self.fields_at(offset)?.decode())
    }

    /// Searches outwards from the index `near`, and leaves it just after `path`.
    pub(super) fn find(&self, path: &[u8], near: &mut usize) -> Option<Fact<'_>> {
        let order = |&offset: &u32| match self.fields_at(offset) {
            Some(fields) => path_order(fields.path, path),
            None => Ordering::Greater,
        };
        let offsets = &self.offsets[..];
        let start = (*near).min(offsets.len().checked_sub(1)?);
        let side = order(&offsets[start]);
        let mut window = start..start + 1;
        let mut step = 1;
        while side.is_lt() && window.end < offsets.len() && order(&offsets[window.end - 1]).is_lt()
        {
            (window, step) = (window.end..offsets.len().min(window.end + step), 2 * step);
        }
        while side.is_gt() && window.start > 0 && order(&offsets[window.start]).is_gt() {
            (window, step) = (window.start.saturating_sub(step)..window.start, 2 * step);
        }
        let found =
            if side.is_eq() { Ok(0) } else { offsets[window.clone()].binary_search_by(order) };
        *near = window.start + found.map_or_else(|after| after, |at| at + 1);
        self.fields_at(offsets[window.start + found.ok()?])?.decode()
    }

    fn fields_at(&self, offset: u32) -> Option<Fields<'_>> {
        Fields::at_start_of(self.bytes.get(offset as usize..)?)
    }
}

/// Writes the table of `facts`, which are in order. Of several about one path, it keeps the first.
pub(crate) fn write<'a>(
    facts: impl Iterator<Item = Fact<'a>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    const BLOCK: usize = 64 << 10;
    let mut block = Vec::new();
    let mut written = 0;
    let mut offsets = Vec::new();
    for fact in facts.dedup_by(|first, later| later.path == first.path) {
        let Ok(offset) = u32::try_from(written + block.len()) else { break };
        offsets.push(offset.to_le_bytes());
        fact.encode(&mut block);
        if block.len() >= BLOCK {
            out.write_all(&block)?;
            written += block.len();
            block.clear();
        }
    }
    offsets.push((offsets.len() as u32).to_le_bytes());
    out.write_all(&block)?;
    out.write_all(offsets.as_flattened())
}

impl<'a> Fields<'a> {
    fn at_start_of(bytes: &'a [u8]) -> Option<Self> {
        let (path_length, rest) = bytes.split_first_chunk()?;
        let (value_length, rest) = rest.split_first_chunk()?;
        let (identity, rest) = rest.split_first_chunk()?;
        let (path, rest) = rest.split_at_checked(u32::from_le_bytes(*path_length) as usize)?;
        let value = rest.get(..u32::from_le_bytes(*value_length) as usize)?;
        Some(Self { identity, path, value })
    }

    fn decode(self) -> Option<Fact<'a>> {
        let file = |tag: &u8, hash: &[u8], basis| {
            let hash = Hash(hash.try_into().ok()?);
            Some(Value::File(KnownFile { hash, basis, is_pristine: tag.is_ascii_uppercase() }))
        };
        let value = match self.value.split_first()? {
            (tag @ (b'f' | b'F'), hash) => file(tag, hash, Evidence::Stamps)?,
            (tag @ (b'w' | b'W'), hash) => file(tag, hash, Evidence::Writeback)?,
            (b'd', names) => Value::Directory(Names(Cow::Borrowed(names))),
            _ => return None,
        };
        Some(Fact { path: self.path, identity: *self.identity, value })
    }
}

impl<'a> Fact<'a> {
    pub(super) fn new(path: PathRef<'a>, identity: Identity, value: Value<'a>) -> Self {
        Self { path: path.as_bytes(), identity: encode_identity(&identity), value }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let (tag, value) = match &self.value {
            Value::File(KnownFile { hash, basis, is_pristine }) => {
                let tag = if *basis == Evidence::Stamps { b'f' } else { b'w' };
                (if *is_pristine { tag.to_ascii_uppercase() } else { tag }, &hash.0[..])
            }
            Value::Directory(names) => (b'd', &*names.0),
        };
        let lengths =
            [self.path.len(), 1 + value.len()].map(|length| (length as u32).to_le_bytes());
        for part in [lengths.as_flattened(), &self.identity, self.path, &[tag], value] {
            out.extend_from_slice(part);
        }
    }

    pub(super) fn order(&self, other: &Self) -> Ordering {
        path_order(self.path, other.path)
    }

    pub(super) fn is_in(&self, table: &Table, near: &mut usize) -> bool {
        table.find(self.path, near).is_some_and(|known| known.identity == self.identity)
    }

    pub(super) fn path(&self) -> Option<RelPath> {
        if self.path.is_empty() { Some(RelPath::root()) } else { RelPath::exact(self.path) }
    }

    pub(super) fn value_under(self, now: &Identity) -> Option<Value<'a>> {
        (self.identity == encode_identity(now)).then_some(self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table_of(paths: &[RelPath]) -> Vec<u8> {
        let fact = |(number, path)| {
            let hash = Hash([number as u8; 32]);
            let value =
                Value::File(KnownFile { hash, basis: Evidence::Stamps, is_pristine: false });
            Fact::new(RelPath::borrowed(path), Identity::default(), value)
        };
        let mut table = Table::default();
        paths.iter().enumerate().rev().map(fact).for_each(|fact| table.push(&fact));
        table.sort();
        let mut bytes = vec![0];
        write(table.facts(), &mut bytes).unwrap();
        bytes
    }

    fn random_path(random: &mut fastrand::Rng) -> RelPath {
        let names = (0..random.usize(1..4)).map(|_| random.choice(["a", "a-", "b", "c"]).unwrap());
        RelPath::exact(names.collect::<Vec<_>>().join("/").as_bytes()).unwrap()
    }

    #[test]
    fn a_search_from_anywhere_finds_the_first_fact_about_a_path_and_no_other() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..60 {
            let paths: Vec<_> = (0..count).map(|_| random_path(&mut random)).collect();
            let table = Table::parse(table_of(&paths)).unwrap();
            for _ in 0..200 {
                let path = random_path(&mut random);
                let near = &mut random.usize(..70);
                let found = table.find(path.as_bytes(), near).map(|fact| match fact.value {
                    Value::File(file) => usize::from(file.hash.0[0]),
                    Value::Directory(_) => unreachable!(),
                });
                assert_eq!(found, paths.iter().position(|listed| *listed == path), "{path}");
            }
        }
    }

    #[test]
    fn a_damaged_table_never_answers_about_another_path() {
        let mut random = fastrand::Rng::with_seed(2);
        let paths: Vec<_> = (0..20).map(|_| random_path(&mut random)).collect();
        for _ in 0..2000 {
            let mut bytes = table_of(&paths);
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
            let table = Table::parse(bytes).unwrap_or_default();
            for path in &paths {
                assert!(
                    table
                        .find(path.as_bytes(), &mut 0)
                        .is_none_or(|fact| fact.path == path.as_bytes())
                );
            }
        }
    }
}
