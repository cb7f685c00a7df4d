//! A directory's listing, in the form in which a cache keeps it.

use std::borrow::Cow;

use crate::base::Name;
use crate::sys::{self, Dir, Kind, ListBuffer};

const KINDS: [(u8, Kind); 4] =
    [(b'f', Kind::File), (b'd', Kind::Directory), (b'l', Kind::Symlink), (b's', Kind::Special)];

/// For each entry, in the byte order of the names: a letter for its kind, its name and a NUL.
#[derive(Clone)]
pub(crate) struct Names<'a>(pub(super) Cow<'a, [u8]>);

impl Names<'_> {
    pub(crate) fn list(dir: &Dir, buffer: &mut ListBuffer) -> sys::Result<Self> {
        let mut bytes = Vec::new();
        let mut spans = Vec::new();
        dir.list(buffer, |name, kind, _| {
            let start = bytes.len();
            bytes.extend(KINDS.iter().find(|(_, each)| *each == kind).map(|(letter, _)| letter));
            bytes.extend(name.as_bytes());
            bytes.push(0);
            spans.push(start..bytes.len());
        })?;
        let mut entries: Vec<_> = spans.into_iter().map(|span| &bytes[span]).collect();
        entries.sort_unstable_by_key(|entry| &entry[1..]);
        Ok(Self(entries.concat().into()))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Name<'_>, Kind)> {
        self.0.split(|&byte| byte == 0).filter_map(|entry| {
            let (letter, name) = entry.split_first()?;
            let (_, kind) = KINDS.iter().find(|(each, _)| each == letter)?;
            Some((Name::new(name)?, *kind))
        })
    }
}
