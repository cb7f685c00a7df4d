//! Facts as bytes, in path order. They are searched where they lie, since decoding a large
//! tree's facts would take as long as the walk that asks about them.
//!
//! A fact is the lengths of its path and its value, its identity, its path and its value.
//! After the facts come the offset of each, and their number.

use std::borrow::Cow;
use std::cmp::Ordering;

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
pub(super) struct Fact<'a> {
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
    pub(super) fn find(&self, path: &RelPath, near: &mut usize) -> Option<Fact<'_>> {
        let order = |&offset: &u32| match self.fields_at(offset) {
            Some(fields) => path_order(fields.path, path.as_bytes()),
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

/// The table of `facts`. Of several about one path, it keeps the first.
pub(super) fn encode(mut facts: Vec<Fact>) -> Vec<u8> {
    facts.sort_by(|a, b| path_order(a.path, b.path));
    facts.dedup_by(|later, first| later.path == first.path);
    let mut out = Vec::new();
    let mut offsets = Vec::new();
    for Fact { path, identity, value } in &facts {
        let (tag, value) = match value {
            Value::File(KnownFile { hash, basis, is_pristine }) => {
                let tag = if *basis == Evidence::Stamps { b'f' } else { b'w' };
                (if *is_pristine { tag.to_ascii_uppercase() } else { tag }, &hash.0[..])
            }
            Value::Directory(names) => (b'd', &*names.0),
        };
        let numbers = [out.len(), path.len(), 1 + value.len()].map(u32::try_from);
        let [Ok(offset), Ok(path_length), Ok(length)] = numbers else { continue };
        offsets.push(offset);
        let lengths = [path_length, length].map(u32::to_le_bytes);
        for part in [lengths.as_flattened(), identity, path, &[tag], value] {
            out.extend_from_slice(part);
        }
    }
    offsets.push(offsets.len() as u32);
    out.extend(offsets.into_iter().flat_map(u32::to_le_bytes));
    out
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

    pub(super) fn path(&self) -> Option<RelPath> {
        if self.path.is_empty() { Some(RelPath::root()) } else { RelPath::exact(self.path) }
    }

    pub(super) fn value_under(self, now: &Identity) -> Option<Value<'a>> {
        (self.identity == encode_identity(now)).then_some(self.value)
    }
}

impl Value<'_> {
    pub(super) fn borrowed(&self) -> Value<'_> {
        match self {
            Self::File(file) => Value::File(*file),
            Self::Directory(names) => Value::Directory(Names(Cow::Borrowed(&names.0))),
        }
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
        [vec![0], encode(paths.iter().enumerate().map(fact).collect())].concat()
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
                let found = table.find(&path, near).map(|fact| match fact.value {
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
                assert!(table.find(path, &mut 0).is_none_or(|fact| fact.path == path.as_bytes()));
            }
        }
    }
}
