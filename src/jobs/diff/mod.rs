//! What differs between two trees, each a directory, a snapshot or a manifest.

mod rehash;
pub(crate) mod select;
mod side;

use std::path::PathBuf;

use serde::Serialize;

use self::side::Contents;
pub use self::side::Side;
use crate::base::{Code, Control, Error, Result, text};
use crate::jobs::scan::Scan;
use crate::live::{Source, Stillness};
use crate::model;
use crate::model::{Algorithm, Difference, Entry, Limits, Manifest, Placed};
use crate::select::{DOT_GIT, Selection};

/// Compares two trees. Times never count.
#[derive(Clone, Debug, Default)]
pub struct Diff {
    selection: Selection,
    stillness: Stillness,
    limits: Option<Limits>,
}

/// How two trees compare.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[must_use = "the trees may differ"]
pub struct Compared {
    /// What turns the first into the second, in path order.
    pub differences: Vec<Difference>,
    /// For how many milliseconds processes were paused, if any were named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_ms: Option<u64>,
    /// What a person should know.
    pub warnings: Vec<String>,
    #[serde(skip)]
    names: [PathBuf; 2],
}

impl Diff {
    /// Compares everything. `.git` counts only if a manifest holds one that was
    /// captured, and never if it was made for a snapshot.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what is left out, on both sides. Beside a snapshot or a manifest,
    /// `gitignore` and `tracked` leave out only entries that it does not list.
    pub fn selection(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// Sets how still a directory must be, and how long to wait for that.
    pub fn stillness(self, stillness: Stillness) -> Self {
        Self { stillness, ..self }
    }

    /// Sets the most that a directory may hold. Unset, there is no limit.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    /// Trees that differ are no error here: see [`Compared::check`].
    pub fn run(&self, before: &Side, after: &Side, control: &Control) -> Result<Compared> {
        let sides = [before, after];
        let mut selection = self.selection.clone();
        let manifests = || sides.iter().filter_map(|side| side.manifest());
        let mut listed = manifests().flat_map(Manifest::content);
        selection.include_git |= listed.any(|entry| entry.path.name() == Some(DOT_GIT));
        let (algorithm, mut warnings) = (common_algorithm(sides)?, Vec::new());
        let directory = sides.iter().find(|side| side.manifest().is_none()).map(|side| &*side.name);

        let mut paused_ms = None;
        let mut entries_of = |side: &Side| -> Result<Vec<Entry>> {
            if let Some(manifest) = side.manifest() {
                return select::selected(&manifest.entries, &selection, directory, control);
            }
            let selection = match sides.iter().find_map(|other| Some((other, other.manifest()?))) {
                Some((other, manifest)) => selection.for_comparison(
                    &side.name,
                    manifest,
                    other.tree().as_ref(),
                    control,
                )?,
                None => selection.clone(),
            };
            let source =
                Source::new(&side.name).selection(selection).stillness(self.stillness.clone());
            let source = source.limits(self.limits.unwrap_or(Limits::NONE));
            let scanned = Scan::new(source).algorithm(algorithm).run(control)?;
            paused_ms = scanned.paused_ms.map(|more| more + paused_ms.unwrap_or(0));
            let name = text::quote(&side.name);
            warnings.extend(scanned.warnings.iter().map(|warning| format!("in {name}: {warning}")));
            Ok(scanned.manifest.entries)
        };
        let (mut old, mut new) = (entries_of(before)?, entries_of(after)?);
        for made in manifests().flat_map(Manifest::git_roots) {
            old.drain(Entry::span(&old, &made.target));
            new.drain(Entry::span(&new, &made.target));
        }
        rehash::convert(before, &mut old, &new, algorithm, control)?;
        rehash::convert(after, &mut new, &old, algorithm, control)?;
        let differences = model::differences(&old, &new);
        Ok(Compared {
            differences,
            paused_ms,
            warnings,
            names: sides.map(|side| side.name.clone()),
        })
    }
}

impl Compared {
    /// Gives [`Code::Differs`] unless the trees are the same.
    pub fn check(&self) -> Result<()> {
        let places = match self.differences.len() {
            0 => return Ok(()),
            1 => "1 place".to_owned(),
            count => format!("{count} places"),
        };
        let [before, after] = self.names.each_ref().map(text::quote);
        Err(Error::new(Code::Differs, format!("{before} and {after} differ in {places}"))
            .with_paths(self.differences.iter().map(|difference| &difference.path)))
    }
}

/// Chooses the hash that needs the least reading. A bare manifest has no files to
/// hash again, so its own hash must be used.
fn common_algorithm(sides: [&Side; 2]) -> Result<Algorithm> {
    let bare = sides.map(|side| match &side.contents {
        Contents::Manifest(manifest) => Some(manifest.algorithm()),
        _ => None,
    });
    if let [Some(first), Some(second)] = bare
        && first != second
    {
        let [before, after] = sides.map(|side| text::quote(&side.name));
        let message = format!(
            "{before} is hashed with {first} and {after} with {second}, \
             and a manifest has no bytes to read"
        );
        return Err(Error::new(Code::Usage, message)
            .with_paths(sides.map(|side| &side.name))
            .with_hint("name a snapshot or a directory, or scan again with --hash"));
    }
    let listed = sides.iter().filter_map(|side| Some(side.manifest()?.algorithm()));
    // Hashes of two directories never leave the process, so the faster one will do.
    Ok(bare.into_iter().flatten().chain(listed).next().unwrap_or(Algorithm::Blake3))
}
