//! The reader. It accepts any spelling of the JSON, and is strict about its meaning.

use std::fmt;
use std::io::{BufRead, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

use super::{Algorithm, Digest, Entry, FileNode, Format, Git, Hash, Manifest, Node, Root};
use super::{Undo, Workdir, validate};
use crate::base::{Code, Error, RelPath, Result, Timestamp, json, text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    format: String,
    hash: Algorithm,
    digest: Digest,
    #[serde(default, deserialize_with = "json::present")]
    git: Option<Git>,
    #[serde(default, deserialize_with = "json::present")]
    workdir: Option<Workdir>,
    #[serde(default, deserialize_with = "json::present")]
    undo: Option<Undo>,
    roots: Vec<Root>,
    entries: Rows,
}

pub(super) fn parse(bytes: &[u8], origin: &Path) -> Result<Manifest> {
    let text = text::decode(bytes).map_err(|problem| invalid(origin, problem))?;
    let document = match serde_json::from_str::<Document>(&text) {
        Ok(document) => document,
        Err(problem) => {
            // A later version may have keys that this one refuses.
            #[derive(Deserialize)]
            struct Head {
                format: String,
            }
            return Err(match serde_json::from_str::<Head>(&text) {
                Ok(head) if Format::named(&head.format).is_none() => {
                    unknown_format(origin, &head.format)
                }
                _ => invalid(origin, text::one_line(problem.to_string().as_bytes())),
            });
        }
    };
    checked(document, origin)
}

/// Reads a line at a time, so that the text of a large manifest is never held
/// whole. Returns `None` if the text is invalid or not laid out as we write it;
/// the caller then tries [`parse`], which can say what is wrong.
pub(super) fn parse_lines(mut input: impl BufRead) -> Option<Manifest> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n\"entries\":[\n") {
        input.read_until(b'\n', &mut line).ok().filter(|&count| count > 0)?;
    }
    line.extend(b"]}");
    let mut document: Document = serde_json::from_slice(&line).ok()?;
    loop {
        line.clear();
        input.read_until(b'\n', &mut line).ok()?;
        let text = str::from_utf8(&line).ok()?;
        let before_comma = text.strip_suffix(",\n");
        document.entries.push(serde_json::from_str(before_comma.unwrap_or(text)).ok()?).ok()?;
        if before_comma.is_none() {
            break;
        }
    }
    line.clear();
    input.take(4).read_to_end(&mut line).ok()?;
    let is_whole = line == b"]}\n";
    checked(document, Path::new("")).ok().filter(|_| is_whole)
}

fn checked(document: Document, origin: &Path) -> Result<Manifest> {
    let Document { format, hash, digest, git, workdir, undo, roots, entries } = document;
    let format = Format::named(&format).ok_or_else(|| unknown_format(origin, &format))?;
    let Rows { entries, algorithm } = entries;
    let mut named = roots.iter().map(|root| root.digest.algorithm).chain(algorithm);
    if digest.algorithm != hash || named.any(|algorithm| algorithm != hash) {
        return Err(invalid(origin, format!("not every hash in it is {hash}")));
    }
    let manifest = Manifest { digest, git, workdir, undo, roots, entries };
    validate::shape(&manifest, format).map_err(|problem| invalid(origin, problem))?;
    Ok(manifest)
}

pub(super) fn invalid(origin: &Path, problem: impl fmt::Display) -> Error {
    Error::about(Code::InvalidManifest, origin, format!("is not a valid manifest: {problem}"))
        .with_hint("get an undamaged copy, or capture the tree again")
}

fn unknown_format(origin: &Path, format: &str) -> Error {
    let shown = text::quote(format);
    if !format.starts_with("stillframe-manifest/") {
        return invalid(origin, format!("its format is {shown}"));
    }
    let newest = Format::Two.name();
    let problem = format!("has the format {shown}, and this release reads only up to {newest}");
    Error::about(Code::UnsupportedVersion, origin, problem).with_hint("upgrade stillframe")
}

/// A list of rows, and the one algorithm that its files name.
#[derive(Default)]
pub(crate) struct Rows {
    pub(crate) entries: Vec<Entry>,
    pub(crate) algorithm: Option<Algorithm>,
}

impl Rows {
    fn push(&mut self, row: Row) -> Result<(), String> {
        let Some(node) = row.node(&mut self.algorithm) else {
            return Err(format!("the keys of {} do not fit its kind and hash", row.path));
        };
        self.entries.push(Entry { path: row.path, node });
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Rows {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut rows: A) -> Result<Self, A::Error> {
        while let Some(row) = rows.next_element::<Row>()? {
            self.push(row).map_err(de::Error::custom)?;
        }
        Ok(self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row<'a> {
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

impl Row<'_> {
    fn node(&self, named_so_far: &mut Option<Algorithm>) -> Option<Node> {
        let hash = match (self.sha256, self.blake3) {
            (Some(hash), None) => Some((Algorithm::Sha256, hash)),
            (None, Some(hash)) => Some((Algorithm::Blake3, hash)),
            (None, None) => None,
            (Some(_), Some(_)) => return None,
        };
        match (self.kind, self.mode, self.size, self.mtime_ns, hash, &self.link) {
            (Kind::Directory, Some(mode), None, None, None, None) => Some(Node::Directory { mode }),
            (Kind::File, Some(mode), Some(size), mtime, Some((algorithm, hash)), None) => {
                let agrees = *named_so_far.get_or_insert(algorithm) == algorithm;
                agrees.then_some(Node::File(FileNode { mode, size, mtime, hash }))
            }
            (Kind::Symlink, None, None, None, None, Some(json::Bytes(link))) => {
                let valid = !link.is_empty() && !link.contains(&0);
                valid.then(|| Node::Symlink { link: link.as_ref().into() })
            }
            _ => None,
        }
    }
}

fn mode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    let parse = |text: &str| match text.as_bytes() {
        [b'0', _, _, _] => u32::from_str_radix(text, 8).ok(),
        _ => None,
    };
    json::parsed(deserializer, "a mode from \"0000\" to \"0777\"", parse).map(Some)
}

fn mtime<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let parse = |text: &str| Timestamp::from_nanos(text.parse().ok()?);
    json::parsed(deserializer, "a string of nanoseconds since 1970", parse).map(Some)
}
