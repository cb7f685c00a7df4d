//! The bytes of `.git/index`, as `gitformat-index(5)` describes them.
//!
//! A workspace's index is read as data, because running git there would run whatever an
//! attempt has configured. The bytes may be anything, so every parser returns an `Option`.

use super::objects::ObjectFormat;
use crate::sys::Stat;

/// The most that is read of an index.
pub(crate) const MAX_INDEX_BYTES: u64 = 1 << 30;
const HEADER_BYTES: usize = 12;
/// An entry starts with ten numbers: its stat data, with its mode as the seventh.
const NUMBERS_BYTES: usize = 40;
const MODE_AT: usize = 24;
const HAS_EXTENDED_FLAGS: u16 = 0x4000;

/// One entry, at `offset` in the file.
pub(crate) struct IndexEntry<'a> {
    pub(crate) offset: usize,
    pub(crate) object: &'a [u8],
    pub(crate) path: &'a [u8],
}

/// What git compares to tell that a file is unchanged without reading it.
#[derive(Clone, Copy, Default)]
pub(crate) struct StatData([u32; 9]);

impl From<&Stat> for StatData {
    /// Git keeps the low 32 bits of each number.
    fn from(stat: &Stat) -> Self {
        let identity = stat.identity;
        Self([
            identity.ctime.seconds as u32,
            identity.ctime.nanos,
            identity.mtime.seconds as u32,
            identity.mtime.nanos,
            identity.inode.device as u32,
            identity.inode.number as u32,
            stat.owner,
            stat.group,
            identity.size as u32,
        ])
    }
}

/// Calls `visit` with each entry in order, and returns the bytes that follow the last.
pub(crate) fn visit_entries(
    index: &[u8],
    format: ObjectFormat,
    mut visit: impl FnMut(IndexEntry),
) -> Option<&[u8]> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let version = Some(u32::from_be_bytes(*version)).filter(|version| (2..=4).contains(version))?;
    let count = u32::from_be_bytes(*rest.first_chunk()?);
    let mut offset = HEADER_BYTES;
    // Version 4 gives each path as a change to the one before.
    let mut previous = Vec::new();
    for _ in 0..count {
        let rest = index.get(offset + NUMBERS_BYTES..)?;
        let (object, rest) = rest.split_at_checked(format.id_bytes())?;
        let (flags, mut rest) = rest.split_first_chunk()?;
        if u16::from_be_bytes(*flags) & HAS_EXTENDED_FLAGS != 0 {
            rest = rest.get(2..)?;
        }
        if version == 4 {
            let dropped = take_varint(&mut rest)?;
            previous.truncate(previous.len().checked_sub(dropped)?);
        }
        let text = &rest[..memchr::memchr(0, rest)?];
        let end = index.len() - rest.len() + text.len() + 1;
        if version == 4 {
            previous.extend_from_slice(text);
            visit(IndexEntry { offset, object, path: &previous });
            offset = end;
        } else {
            visit(IndexEntry { offset, object, path: text });
            offset += (end - offset).next_multiple_of(8);
        }
    }
    index.get(offset..)
}

fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

/// The name of the file that holds the other entries of a split index. `extensions` is
/// what [`visit_entries`] returned.
pub(crate) fn shared_index_name(mut extensions: &[u8], format: ObjectFormat) -> Option<String> {
    loop {
        let (signature, rest) = extensions.split_first_chunk::<4>()?;
        let (size, rest) = rest.split_first_chunk()?;
        if signature == b"link" {
            let id = rest.get(..format.id_bytes())?;
            return Some(format!("sharedindex.{}", const_hex::encode(id)));
        }
        extensions = rest.get(u32::from_be_bytes(*size) as usize..)?;
    }
}

/// Replaces the stat data of every entry with what `stat_of` gives. Returns the index without
/// its old checksum.
pub(crate) fn set_stat_data(
    index: &mut [u8],
    format: ObjectFormat,
    mut stat_of: impl FnMut() -> StatData,
) -> Option<&[u8]> {
    let mut offsets = Vec::new();
    visit_entries(index, format, |entry| offsets.push(entry.offset))?;
    for offset in offsets {
        let numbers = stat_of().0.map(u32::to_be_bytes);
        let (before_mode, after_mode) = numbers.as_flattened().split_at(MODE_AT);
        index[offset..offset + MODE_AT].copy_from_slice(before_mode);
        index[offset + MODE_AT + 4..offset + NUMBERS_BYTES].copy_from_slice(after_mode);
    }
    index.get(..index.len().checked_sub(format.id_bytes())?)
}

/// The bytes that end an index.
pub(crate) fn checksum(body: &[u8], format: ObjectFormat) -> Vec<u8> {
    let mut hasher = format.hasher();
    hasher.update(body);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn index_of_version(version: u32) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let script = format!(
            "git init -q --object-format=sha1; mkdir d; touch a d/{{one,one-{long},two}} z; git add a d
             [ {version} = 2 ] || git add --intent-to-add z; git update-index --index-version {version}",
            long = "x".repeat(200)
        );
        let mut bash = Command::new("bash");
        assert!(bash.args(["-ec", &script]).current_dir(&folder).status().unwrap().success());
        std::fs::read(folder.path().join(".git/index")).unwrap()
    }

    #[test]
    fn every_version_gives_the_paths_that_git_added() {
        for version in 2..=4 {
            let mut paths = Vec::new();
            let note =
                |entry: IndexEntry| paths.push(String::from_utf8(entry.path.into()).unwrap());
            visit_entries(&index_of_version(version), ObjectFormat::Sha1, note).unwrap();
            let last = if version == 2 { "" } else { " z" };
            assert_eq!(paths.join(" "), format!("a d/one d/one-{} d/two{last}", "x".repeat(200)));
        }
    }

    #[test]
    fn a_damaged_index_causes_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for whole in (2..=4).map(index_of_version) {
            let mut refused = 0;
            for _ in 0..3000 {
                let mut index = whole[..random.usize(whole.len() / 2..=whole.len())].to_vec();
                let at = random.usize(..index.len());
                index[at] = random.u8(..);
                let set = set_stat_data(&mut index, ObjectFormat::Sha1, StatData::default);
                refused += usize::from(set.is_none());
            }
            assert!((1..3000).contains(&refused), "{refused}");
        }
    }
}
