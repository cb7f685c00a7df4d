//! The reader. It accepts any spelling of the JSON, and is strict about its meaning.
//!
//! It reads a stream, and judges each item of each list as it comes. So the cost of a
//! refusal does not depend on what follows the first bad byte.

mod checkpoint;
mod grading;
mod line;
mod row;
mod tally;

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

pub(crate) use self::row::Row;
use self::row::agree;
use self::tally::{List, Tally};
use super::{Algorithm, Digest, Entry, Format, Limits, MAX_MANIFEST_BYTES, Manifest};
use super::{Pattern, Root, Undo, validate};
use crate::base::json::Stream;
use crate::base::{Code, Error, RelPath, Result, text};

const MAX_PATTERNS: usize = 100_000;

/// Reads all of `input`. The digests are left unchecked.
pub(super) fn read(input: impl Read, origin: &Path, limits: Limits) -> Result<Manifest> {
    let (manifest, format) = Reader::run(input, origin, limits, Keep::All)?;
    validate::shape(&manifest, format).map_err(|problem| invalid(origin, problem))?;
    Ok(manifest)
}

/// Makes those checks of [`read`] that need no memory, and gives the digest that is claimed.
pub(super) fn screen(input: impl Read, origin: &Path, limits: Limits) -> Result<Digest> {
    Reader::run(input, origin, limits, Keep::Last).map(|(remnant, _)| remnant.digest)
}

/// Whether the name of our format is anywhere in the text, which ends at any NUL.
pub(super) fn names_format(input: impl Read) -> io::Result<bool> {
    const NAME: &[u8] = b"\"stillframe-manifest";
    let mut text = as_utf8(input.take(MAX_MANIFEST_BYTES));
    let mut window = Vec::new();
    while text.by_ref().take(64 << 10).read_to_end(&mut window)? > 0 {
        if memchr::memmem::find(&window, NAME).is_some() {
            return Ok(true);
        } else if window.contains(&0) {
            break;
        }
        window.drain(..window.len().saturating_sub(NAME.len()));
    }
    Ok(false)
}

/// Follows the byte order mark that an editor may have added.
pub(crate) fn as_utf8(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

struct Reader<'a> {
    origin: &'a Path,
    tally: Tally<'a>,
    /// The first that was named.
    algorithm: Option<Algorithm>,
    keep: Keep,
}

/// Which items of a list are kept. The next item is checked against the last one alone.
#[derive(PartialEq, Eq)]
enum Keep {
    All,
    Last,
}

impl Reader<'_> {
    /// Also returns the format that the manifest claims.
    fn run(
        input: impl Read,
        origin: &Path,
        limits: Limits,
        keep: Keep,
    ) -> Result<(Manifest, Format)> {
        let mut text = as_utf8(input);
        let mut reader =
            Reader { origin, tally: Tally::new(origin, limits), algorithm: None, keep };
        reader.manifest(&mut Stream::new(&mut text, origin, MAX_MANIFEST_BYTES, invalid))
    }

    fn push<T>(&self, list: &mut Vec<T>, item: T) {
        if self.keep == Keep::Last {
            list.clear();
        }
        list.push(item);
    }

    fn manifest(&mut self, json: &mut Stream) -> Result<(Manifest, Format)> {
        let mut format = None;
        let mut hash = None;
        let mut digest = None;
        let mut git = None;
        let mut workdir = None;
        let mut undo = None;
        let mut checkpoint = None;
        let mut sandbox = None;
        let mut grading = None;
        let mut deleted = None;
        let mut roots = None;
        let mut entries = None;
        let keys = [
            "format",
            "hash",
            "digest",
            "git",
            "workdir",
            "undo",
            "checkpoint",
            "sandbox",
            "grading",
            "deleted",
            "roots",
            "entries",
        ];
        json.object(&keys, |json, key| {
            match key {
                "format" => format = Some(self.format(json)?),
                "hash" => hash = Some(json.value().and_then(|name| self.agree(json, name))?),
                "digest" => digest = Some(self.digest(json)?),
                "git" => git = Some(json.value()?),
                "workdir" => workdir = Some(json.value()?),
                "undo" => undo = Some(Box::new(self.undo(json)?)),
                "checkpoint" => checkpoint = Some(Box::new(self.checkpoint(json)?)),
                "sandbox" => sandbox = Some(json.value()?),
                "grading" => grading = Some(Box::new(self.grading(json)?)),
                "deleted" => deleted = Some(self.paths(json, List::Deleted)?),
                "roots" => roots = Some(self.roots(json)?),
                _ => entries = Some(self.entries(json)?),
            }
            Ok(())
        })?;
        let format = json.required(format, "format")?;
        json.required(hash, "hash")?;
        let digest = json.required(digest, "digest")?;
        let roots = json.required(roots, "roots")?;
        let entries = json.required(entries, "entries")?;
        json.end().map(|()| {
            (
                Manifest {
                    digest,
                    git,
                    workdir,
                    undo,
                    checkpoint,
                    sandbox,
                    grading,
                    deleted,
                    roots,
                    entries,
                },
                format,
            )
        })
    }

    /// This is judged at once, since a later version may have keys that this one refuses.
    fn format(&self, json: &mut Stream) -> Result<Format> {
        let name: String = json.value()?;
        Format::named(&name).ok_or_else(|| unknown_format(self.origin, &name))
    }

    fn digest(&mut self, json: &mut Stream) -> Result<Digest> {
        let digest: Digest = json.value()?;
        self.agree(json, digest.algorithm).map(|()| digest)
    }

    fn agree(&mut self, json: &Stream, algorithm: Algorithm) -> Result<()> {
        agree(&mut self.algorithm, algorithm).map_err(|problem| json.error(problem))
    }

    fn entries(&mut self, json: &mut Stream) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        json.list(|json| {
            let row = match json.line(Row::from_line)? {
                Some(row) => row,
                None => json.value()?,
            };
            let entry = row.into_entry(&mut self.algorithm).map_err(|why| json.error(why))?;
            validate::next_entry(entries.last(), &entry).map_err(|why| json.error(why))?;
            self.tally.add_entry(&entry)?;
            json.credit(entry.name_bytes());
            self.push(&mut entries, entry);
            Ok(())
        })?;
        Ok(entries)
    }

    fn roots(&mut self, json: &mut Stream) -> Result<Vec<Root>> {
        let mut roots = Vec::new();
        json.list(|json| {
            let root = self.root(json)?;
            validate::next_root(roots.last(), &root).map_err(|why| json.error(why))?;
            self.tally.add_root(&root)?;
            json.credit(root.source.as_bytes().len() + root.target.as_bytes().len());
            self.push(&mut roots, root);
            Ok(())
        })?;
        Ok(roots)
    }

    fn root(&mut self, json: &mut Stream) -> Result<Root> {
        let mut source = None;
        let mut target = None;
        let mut role = None;
        let mut digest = None;
        let mut scratch = Vec::new();
        json.object(&["source", "target", "role", "digest", "scratch"], |json, key| {
            match key {
                "source" => source = Some(json.value()?),
                "target" => target = Some(json.value()?),
                "role" => role = Some(json.value()?),
                "digest" => digest = Some(self.digest(json)?),
                _ => scratch = self.paths(json, List::Scratch)?,
            }
            Ok(())
        })?;
        Ok(Root {
            source: json.required(source, "source")?,
            target: json.required(target, "target")?,
            role: json.required(role, "role")?,
            digest: json.required(digest, "digest")?,
            scratch,
        })
    }

    fn undo(&mut self, json: &mut Stream) -> Result<Undo> {
        let mut absent = None;
        let mut kept = None;
        let mut exclude = None;
        let mut gitignore = None;
        let mut partial = None;
        json.object(&["absent", "kept", "exclude", "gitignore", "partial"], |json, key| {
            match key {
                "absent" => absent = Some(self.paths(json, List::Absent)?),
                "kept" => kept = Some(self.paths(json, List::Kept)?),
                "exclude" => exclude = Some(self.patterns(json)?),
                "gitignore" => gitignore = Some(json.value()?),
                _ => partial = Some(json.value()?),
            }
            Ok(())
        })?;
        Ok(Undo {
            absent: json.required(absent, "absent")?,
            kept: json.required(kept, "kept")?,
            exclude: json.required(exclude, "exclude")?,
            gitignore: json.required(gitignore, "gitignore")?,
            partial: json.required(partial, "partial")?,
        })
    }

    /// Reads a list of paths, which must be in order.
    fn paths(&mut self, json: &mut Stream, list: List) -> Result<Vec<RelPath>> {
        let mut paths = Vec::new();
        json.list(|json| {
            let path: RelPath = json.value()?;
            if paths.last().is_some_and(|previous| *previous >= path) {
                return Err(json.error(format!("{path} is repeated or out of order in its {list}")));
            }
            self.tally.add_path(list, &path)?;
            json.credit(path.as_bytes().len());
            self.push(&mut paths, path);
            Ok(())
        })?;
        Ok(paths)
    }

    /// Patterns have no order and may repeat. They earn no credit, which bounds their bytes.
    fn patterns(&self, json: &mut Stream) -> Result<Vec<Pattern>> {
        let mut patterns = Vec::new();
        json.list(|json| {
            if patterns.len() == MAX_PATTERNS {
                return Err(json.error(format!("it has over {MAX_PATTERNS} patterns")));
            }
            json.value().map(|pattern| patterns.push(pattern))
        })?;
        Ok(patterns)
    }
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
    let newest = Format::Three.name();
    let problem = format!("has the format {shown}, and this release reads only up to {newest}");
    Error::about(Code::UnsupportedVersion, origin, problem).with_hint("upgrade stillframe")
}
