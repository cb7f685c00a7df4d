//! A trusted manifest in the formats of other tools. A name that a format
//! cannot carry is refused, never dropped.

use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;
use serde_json::json;

use crate::base::{Code, Context, Control, Error, Result, json, text};
use crate::fs::{Existing, Output};
use crate::model::{Algorithm, Entry, FileNode, Manifest};
use crate::snapshot::{Snapshot, Summary, Trust, Trusted};

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:stillframe:snapshot:1";

/// What [`Export`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// Lines that `sha256sum -c` or `b3sum -c` checks from inside `tree`.
    Checksums,
    /// An in-toto Statement whose subjects are the manifest and every file.
    InToto,
}

/// Restates a trusted manifest. The tree is not read: that is for whoever checks the export.
#[derive(Clone, Debug)]
pub struct Export {
    format: ExportFormat,
    trust: Trust,
}

/// A manifest that was exported.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// Which snapshot it is.
    #[serde(flatten)]
    pub summary: Summary,
    /// The file, as an absolute path; `-` for a stream.
    #[serde(serialize_with = "json::path")]
    pub output: PathBuf,
    /// What a person should know.
    pub warnings: Vec<String>,
}

impl FromStr for ExportFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "checksums" => Ok(Self::Checksums),
            "in-toto" => Ok(Self::InToto),
            _ => Err(Error::about(Code::Usage, name, "is not checksums or in-toto")),
        }
    }
}

impl Export {
    /// Trusts the user's own list of signers.
    pub fn new(format: ExportFormat) -> Self {
        Self { format, trust: Trust::default() }
    }

    /// Sets whose snapshots are accepted.
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// A file that exists is replaced.
    pub fn run(&self, snapshot: &Snapshot, output: Output, control: &Control) -> Result<Exported> {
        let Trusted { manifest, summary } = snapshot.authenticate(&self.trust)?;
        self.refuse_uncarried(&manifest)?;
        let (shown, resolved) = (output.shown(), snapshot.admit_output(&output)?);
        output.write(Existing::Replace, control, |out| {
            match self.format {
                ExportFormat::Checksums => write_checksums(&manifest, out),
                ExportFormat::InToto => write_statement(&manifest, &summary, out),
            }
            .cannot("write", &shown)
        })?;
        let mut warnings = Vec::new();
        if self.format == ExportFormat::Checksums {
            if summary.totals.files == 0 {
                warnings.push("the snapshot has no files, so the list is empty".to_owned());
            }
            if let links @ 1.. = summary.totals.symlinks {
                warnings.push(format!("a checksum list covers no links; the snapshot has {links}"));
            }
        }
        Ok(Exported { summary, output: resolved, warnings })
    }

    fn refuse_uncarried(&self, manifest: &Manifest) -> Result<()> {
        let (is_carried, problem): (fn(&str) -> bool, _) = match (self.format, manifest.algorithm())
        {
            (ExportFormat::Checksums, Algorithm::Sha256) => return Ok(()),
            // b3sum takes U+FFFD for the trace of a name that it could not read.
            (ExportFormat::Checksums, Algorithm::Blake3) => (
                |name| !name.contains(char::REPLACEMENT_CHARACTER) && !name.ends_with('\r'),
                "cannot be checked by b3sum, which needs UTF-8 without U+FFFD or a final CR",
            ),
            (ExportFormat::InToto, _) => (|_| true, "is not UTF-8, as an in-toto name must be"),
        };
        let entries = files(manifest).map(|(entry, _)| entry);
        refuse_names(
            entries.filter(|entry| !str::from_utf8(entry.path.as_bytes()).is_ok_and(is_carried)),
            problem,
            "rename it, or export the checksums of a sha256 snapshot, which carry any name",
        )
    }
}

/// Refuses `entries`, if there are any, as names that a format cannot carry.
pub(crate) fn refuse_names<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    problem: &str,
    way_out: &str,
) -> Result<()> {
    let paths: Vec<_> = entries.map(|entry| &entry.path).collect();
    if paths.is_empty() {
        return Ok(());
    }
    let lines = paths.iter().map(|path| format!("{path} {problem}"));
    let message = text::listing("names are refused", lines);
    Err(Error::new(Code::UnsupportedName, message).with_paths(paths).with_hint(way_out))
}

fn files(manifest: &Manifest) -> impl Iterator<Item = (&Entry, &FileNode)> {
    manifest.entries.iter().filter_map(|entry| Some((entry, entry.file()?)))
}

fn write_checksums(manifest: &Manifest, out: &mut dyn Write) -> io::Result<()> {
    let mut name = Vec::new();
    for (entry, file) in files(manifest) {
        name.clear();
        for &byte in entry.path.as_bytes() {
            match byte {
                b'\\' => name.extend(br"\\"),
                b'\n' => name.extend(br"\n"),
                // Older releases of b3sum do not know this escape.
                b'\r' if manifest.algorithm() == Algorithm::Sha256 => name.extend(br"\r"),
                _ => name.push(byte),
            }
        }
        let escaped = if name.len() > entry.path.as_bytes().len() { "\\" } else { "" };
        // Without "./", the name "-" would stand for stdin.
        write!(out, "{escaped}{}  ./", file.hash.to_hex())?;
        out.write_all(&name)?;
        out.write_all(b"\n")?;
    }
    Ok(())
}

/// One subject a line, named from the snapshot's folder.
fn write_statement(manifest: &Manifest, summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let id = summary.id.0.to_hex();
    writeln!(out, r#"{{"_type":"{STATEMENT_TYPE}","subject":["#)?;
    write!(out, r#"{{"name":"manifest.json","digest":{{"sha256":"{id}"}}}}"#)?;
    for (entry, file) in files(manifest) {
        let name = json!(format!("tree/{}", String::from_utf8_lossy(entry.path.as_bytes())));
        let (algorithm, hash) = (manifest.algorithm(), file.hash.to_hex());
        write!(out, ",\n{{\"name\":{name},\"digest\":{{\"{algorithm}\":\"{hash}\"}}}}")?;
    }
    let mut predicate =
        json!({"id": summary.id, "digest": summary.digest, "roots": manifest.roots});
    if let Some(git) = &manifest.git {
        predicate["git"] = json!(git);
    }
    writeln!(out, "\n],\n\"predicateType\":\"{PREDICATE_TYPE}\",\n\"predicate\":{predicate}}}")
}
