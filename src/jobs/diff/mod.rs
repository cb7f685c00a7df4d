//! What differs between two trees, each a directory, a snapshot, an archive or a manifest.

mod directory;
mod kept;
mod mounts;
mod patch;
mod rehash;
pub(crate) mod select;
mod side;
mod trees;

use std::path::PathBuf;

use serde::Serialize;

pub use self::patch::Patched;
pub use self::side::Side;
use self::trees::{Purpose, Trees};
use crate::base::{Code, Control, Error, Result, json, text};
use crate::git::DOT_GIT;
use crate::live::Stillness;
use crate::model::{Difference, Limits, Manifest};
use crate::select::Selection;
use crate::store::Store;

/// Compares two trees. Times never count.
#[derive(Clone, Debug, Default)]
pub struct Diff {
    selection: Selection,
    stillness: Stillness,
    limits: Option<Limits>,
    store: Option<Store>,
}

/// How two trees compare.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[must_use = "the trees may differ"]
pub struct Compared {
    /// What turns the first into the second, in path order.
    pub differences: Vec<Difference>,
    /// The targets of the mounts in which something other than a mode has changed.
    #[serde(serialize_with = "json::paths")]
    pub mounts_changed: Vec<PathBuf>,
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

    /// Remembers in this store's cache what the files of a workspace hold, so that only
    /// those that have changed are read. If the store does not exist, it is not made.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Trees that differ are no error here: see [`Compared::check`]. An empty mount
    /// point in a directory stands for the mount that the other side has there.
    pub fn run(&self, before: &Side, after: &Side, control: &Control) -> Result<Compared> {
        let sides = [before, after];
        let mut selection = self.selection.clone();
        let mut listed = sides.into_iter().filter_map(Side::manifest).flat_map(Manifest::content);
        selection.include_git |= listed.any(|entry| entry.path.name() == Some(DOT_GIT));
        let compare = |sides: [&Side; 2]| {
            Ok(Trees::read(self, sides, &selection, Purpose::List, control)?.compared)
        };
        let algorithms = sides.map(|side| side.manifest().map(Manifest::algorithm));
        let rehashes = matches!(algorithms, [Some(first), Some(second)] if first != second);
        // Ignore files are read from the snapshot.
        if rehashes || selection.gitignore {
            side::with_files(sides, control, compare)
        } else {
            compare(sides)
        }
    }
}

impl Compared {
    fn empty(sides: [&Side; 2]) -> Self {
        let (differences, mounts_changed, paused_ms, warnings) = Default::default();
        let names = sides.map(|side| side.name.clone());
        Self { differences, mounts_changed, paused_ms, warnings, names }
    }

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
