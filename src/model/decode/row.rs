//! One entry as JSON, in a manifest or a contract.

use serde::Deserialize;
use serde::de::{self, Deserializer};

use crate::base::{MAX_KERNEL_PATH, RelPath, Timestamp, json};
use crate::model::{Algorithm, Entry, FileNode, Hash, Node, STICKY};

/// An entry, and for a file the algorithm that its hash is listed under.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Row {
    entry: Entry,
    algorithm: Option<Algorithm>,
}

impl Row {
    /// Reads a line that holds exactly one row, without its comma. It may return `None`
    /// for any line, since the general reader then reads the row or says what is wrong.
    pub(super) fn from_line(line: &[u8]) -> Option<Self> {
        super::line::parse(line).map(|(entry, algorithm)| Self { entry, algorithm })
    }

    /// Fails unless the row's algorithm is the one that was named so far.
    pub(crate) fn into_entry(self, named: &mut Option<Algorithm>) -> Result<Entry, String> {
        self.algorithm.map_or(Ok(()), |algorithm| agree(named, algorithm)).map(|()| self.entry)
    }
}

/// A document has one algorithm, which is the first that it names.
pub(super) fn agree(named: &mut Option<Algorithm>, algorithm: Algorithm) -> Result<(), String> {
    match *named.get_or_insert(algorithm) {
        first if first == algorithm => Ok(()),
        first => Err(format!("not every hash in it is {first}")),
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Keys::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys<'a> {
    path: RelPath,
    kind: Kind,
    #[serde(default, deserialize_with = "mode")]
    mode: Option<u32>,
    #[serde(default, deserialize_with = "json::present")]
    size: Option<u64>,
    #[serde(default, deserialize_with = "mtime")]
    mtime_ns: Option<Timestamp>,
    #[serde(default, deserialize_with = "json::present")]
    sha256: Option<Hash>,
    #[serde(default, deserialize_with = "json::present")]
    blake3: Option<Hash>,
    #[serde(default, borrow, deserialize_with = "json::present")]
    link: Option<json::Bytes<'a>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Directory,
    File,
    Symlink,
}

impl TryFrom<Keys<'_>> for Row {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        let Keys { path, kind, mode, size, mtime_ns, sha256, blake3, link } = keys;
        let misfit = || Err(format!("the keys of {path} do not fit its kind"));
        let hash = match (sha256, blake3) {
            (Some(_), Some(_)) => return misfit(),
            (Some(hash), None) => Some((Algorithm::Sha256, hash)),
            (None, hash) => hash.map(|hash| (Algorithm::Blake3, hash)),
        };
        let node = match (kind, mode, size, mtime_ns, hash, link) {
            (Kind::Directory, Some(mode), None, None, None, None) => Node::Directory { mode },
            (Kind::File, Some(mode), Some(size), mtime, Some((_, hash)), None)
                if mode & STICKY == 0 =>
            {
                Node::File(FileNode { mode, size, mtime, hash })
            }
            (Kind::Symlink, None, None, None, None, Some(json::Bytes(link))) => {
                if link.len() > MAX_KERNEL_PATH {
                    return Err(format!("the link text of {path} is over {MAX_KERNEL_PATH} bytes"));
                } else if link.is_empty() || link.contains(&0) {
                    return misfit();
                }
                Node::Symlink { link: link.into() }
            }
            _ => return misfit(),
        };
        Ok(Self { entry: Entry { path, node }, algorithm: hash.map(|(algorithm, _)| algorithm) })
    }
}

pub(super) fn mode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    let parse = |text: &str| match text.as_bytes() {
        [b'0' | b'1', _, _, _] => u32::from_str_radix(text, 8).ok(),
        _ => None,
    };
    json::parsed(deserializer, "a mode from \"0000\" to \"1777\"", parse).map(Some)
}

pub(super) fn mtime<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Timestamp>, D::Error> {
    let parse = |text: &str| Timestamp::from_nanos(text.parse().ok()?);
    json::parsed(deserializer, "a string of nanoseconds since 1970", parse).map(Some)
}
