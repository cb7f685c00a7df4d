//! A manifest as a checksum list, or as an in-toto Statement.

use std::io::{self, Write};

use serde_json::json;

use crate::base::{Code, Error, Result, text};
use crate::model::{Algorithm, Entry, FileNode, Manifest};
use crate::snapshot::Summary;

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:stillframe:snapshot:1";

/// Refuses `entries`, if there are any, as names that a format cannot carry.
pub(crate) fn refuse_names<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    problem: &str,
    hint: &str,
) -> Result<()> {
    let paths: Vec<_> = entries.map(|entry| &entry.path).collect();
    if paths.is_empty() {
        return Ok(());
    }
    let lines = paths.iter().map(|path| format!("{path} {problem}"));
    let message = text::listing("names are refused", lines);
    Err(Error::new(Code::UnsupportedName, message).with_paths(paths).with_hint(hint))
}

pub(crate) fn files(manifest: &Manifest) -> impl Iterator<Item = (&Entry, &FileNode)> {
    manifest.entries.iter().filter_map(|entry| Some((entry, entry.file()?)))
}

/// Writes lines for `sha256sum -c` or `b3sum -c`, with names relative to `tree`.
pub(crate) fn write_checksums(manifest: &Manifest, out: &mut dyn Write) -> io::Result<()> {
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

/// Writes one subject on each line, with names relative to the snapshot's folder.
pub(crate) fn write_statement(
    manifest: &Manifest,
    summary: &Summary,
    out: &mut dyn Write,
) -> io::Result<()> {
    let id = summary.id.0.to_hex();
    writeln!(out, r#"{{"_type":"{STATEMENT_TYPE}","subject":["#)?;
    write!(out, r#"{{"name":"manifest.json","digest":{{"sha256":"{id}"}}}}"#)?;
    for (entry, file) in files(manifest) {
        let name = json!(format!("tree/{}", String::from_utf8_lossy(entry.path.as_bytes())));
        let algorithm = manifest.algorithm();
        let hash = file.hash.to_hex();
        write!(out, ",\n{{\"name\":{name},\"digest\":{{\"{algorithm}\":\"{hash}\"}}}}")?;
    }
    let mut predicate =
        json!({"id": summary.id, "digest": summary.digest, "roots": manifest.roots});
    if let Some(git) = &manifest.git {
        predicate["git"] = json!(git);
    }
    if let Some(workdir) = &manifest.workdir {
        predicate["workdir"] = json!(workdir);
    }
    writeln!(out, "\n],\n\"predicateType\":\"{PREDICATE_TYPE}\",\n\"predicate\":{predicate}}}")
}
