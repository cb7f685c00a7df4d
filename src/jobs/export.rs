//! A trusted manifest in the formats of other tools. A name that a format
//! cannot carry is refused, never dropped.

use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;

use crate::base::{Code, Context, Control, Error, Result, json, text};
use crate::formats::export::{files, refuse_names, write_checksums, write_statement};
use crate::fs::{Existing, Output};
use crate::model::{Algorithm, Manifest};
use crate::snapshot::{Snapshot, Summary, Trust, Trusted};

/// What [`Export`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// Lines that `sha256sum -c --strict` or `b3sum -c` checks from inside `tree`.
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
        let Trusted { manifest, summary } = snapshot.authenticate(&self.trust, control)?;
        self.refuse_unsupported_names(&manifest)?;
        let shown = output.shown();
        let resolved = snapshot.admit_output(&output)?;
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
            warnings.extend(carriage_return_warning(&manifest));
        }
        Ok(Exported { summary, output: resolved, warnings })
    }

    fn refuse_unsupported_names(&self, manifest: &Manifest) -> Result<()> {
        let (is_supported, problem): (fn(&str) -> bool, _) =
            match (self.format, manifest.algorithm()) {
                (ExportFormat::Checksums, Algorithm::Sha256) => return Ok(()),
                // b3sum prints U+FFFD for bytes that are not UTF-8, so it refuses to check it.
                (ExportFormat::Checksums, Algorithm::Blake3) => (
                    |name| !name.contains(char::REPLACEMENT_CHARACTER) && !name.ends_with('\r'),
                    "cannot be checked by b3sum, which needs UTF-8 without U+FFFD or a final CR",
                ),
                (ExportFormat::InToto, _) => (|_| true, "is not UTF-8, as an in-toto name must be"),
            };
        let entries = files(manifest).map(|(entry, _)| entry);
        refuse_names(
            entries.filter(|entry| !str::from_utf8(entry.path.as_bytes()).is_ok_and(is_supported)),
            problem,
            "rename it, or export the checksums of a sha256 snapshot, which carry any name",
        )
    }
}

/// coreutils 8 does not know the escape `\r`. It skips such a line, and still exits 0.
fn carriage_return_warning(manifest: &Manifest) -> Option<String> {
    let paths = files(manifest).map(|(entry, _)| &entry.path);
    let mut paths = paths.filter(|path| path.as_bytes().contains(&b'\r'));
    let first = paths.next().filter(|_| manifest.algorithm() == Algorithm::Sha256)?;
    let names = match paths.count() {
        0 => format!("the name {} has", text::quote(first)),
        more => format!("{} and {more} more names have", text::quote(first)),
    };
    Some(format!(
        "{names} a carriage return, so sha256sum before coreutils 9 skips the line and still \
         exits 0; check with `sha256sum -c --strict`, which fails instead"
    ))
}
