//! The manifest of a live tree: capture's checks, and no copy.

use serde::Serialize;

use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::fs::{Existing, Output, paths};
use crate::live::HashOnly;
use crate::live::{Evidence, Source, Trees};
use crate::model::{Algorithm, Digest, Manifest, Totals};
use crate::select::exclude_pattern;
use crate::sys::Kind;

/// Describes a state that the whole tree had at one instant, without times.
#[derive(Clone, Debug)]
pub struct Scan {
    source: Source,
    algorithm: Algorithm,
}

/// A tree as it was at one instant.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Scanned {
    /// Every entry.
    #[serde(skip)]
    pub manifest: Manifest,
    /// The digest that a capture of the same tree has.
    pub digest: Digest,
    /// Its entries and bytes.
    #[serde(flatten)]
    pub totals: Totals,
    /// The commit that HEAD was at, if the tree is in a git worktree.
    pub commit: Option<String>,
    /// What shows that the files stood still.
    pub evidence: Evidence,
    /// For how many milliseconds processes were paused, if any were named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_ms: Option<u64>,
    /// What a person should know.
    pub warnings: Vec<String>,
}

impl Scan {
    /// Hashes with SHA-256.
    pub fn new(source: Source) -> Self {
        Self { source, algorithm: Algorithm::default() }
    }

    /// Sets the hash.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self }
    }

    /// Reads the tree, and writes nothing.
    pub fn run(&self, control: &Control) -> Result<Scanned> {
        let scan = |source: &Source| Scanned::of(&mut self.open(source, control)?, self.algorithm);
        self.source.with_matches(control, scan)
    }

    /// Also writes the manifest. A file that exists is replaced, and one that
    /// the scan would take is refused.
    pub fn write(&self, output: Output, control: &Control) -> Result<Scanned> {
        let scanned = self.source.with_matches(control, |source| {
            let mut trees = self.open(source, control)?;
            if let Output::File(path) = &output {
                let path = paths::resolve(path)?;
                trees.each().try_for_each(|live| live.admit_output(&path, Kind::File))?;
            }
            Scanned::of(&mut trees, self.algorithm)
        })?;
        let shown = output.shown();
        output.write(Existing::Replace, control, |out| {
            scanned.manifest.write_to(out).cannot("write", shown)
        })?;
        Ok(scanned)
    }

    fn open(&self, source: &Source, control: &Control) -> Result<Trees> {
        if source.checkout {
            return Err(Error::new(
                Code::Usage,
                "the task takes a checkout, which a scan cannot read",
            )
            .with_hint("capture it instead, or list it with `stillframe ls`"));
        }
        source.open_trees(self.algorithm, control)
    }
}

impl Scanned {
    pub(crate) fn of(trees: &mut Trees, algorithm: Algorithm) -> Result<Self> {
        let confirmed = trees.settle(|| HashOnly)?;
        let own = &confirmed.own;
        let manifest = Manifest::compose(algorithm, own.git(), confirmed.parts(false))?;
        let dangling = manifest.dangling_links_warning(Some(own.root()));
        Ok(Self {
            digest: manifest.digest(),
            totals: manifest.totals(),
            commit: own.commit(),
            evidence: confirmed.evidence(),
            paused_ms: own.paused_ms(),
            warnings: confirmed.warnings().into_iter().chain(dangling).collect(),
            manifest,
        })
    }
}

/// Replaces a scan's hint with `way_out`, for a command that lacks the flags it names.
pub(crate) fn advise(error: Error, way_out: &str) -> Error {
    let flag = |path: RelPath| format!(" --exclude {}", text::shell_word(&exclude_pattern(&path)));
    let paths = error.paths().iter().filter_map(|path| RelPath::parse(path).ok());
    let flags: String = paths.filter(|p| !p.is_root()).take(text::SCREENFUL).map(flag).collect();
    match flags.is_empty() {
        true => error.with_hint(way_out),
        false => error.with_hint(format!("{way_out}, or leave that out with{flags}")),
    }
}

/// As [`advise`], for a tree that was busy.
pub(crate) fn advise_if_busy(error: Error) -> Error {
    match error.code() {
        Code::GitBusy => error,
        code if code.is_busy() => advise(error, "try again once nothing writes there"),
        _ => error,
    }
}
