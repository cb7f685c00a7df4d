//! Listing a store: one row for each id, however many folders it has.

use std::path::PathBuf;

use serde::{Serialize, Serializer};

use super::folders::Folders;
use super::tags::tags_by_id;
use super::{Store, Tag, TagPattern};
use crate::base::{Result, json};
use crate::model::{Digest, Id, Manifest, Totals};

/// One snapshot in a store, as its manifest claims it to be.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stored {
    /// The id that it is filed under.
    pub id: Id,
    /// Its digest, unless its manifest cannot be read.
    pub digest: Option<Digest>,
    /// Its folder. Of several, this is the one that its id opens.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Its entries and bytes.
    #[serde(flatten)]
    pub totals: Totals,
    /// The commit that HEAD was at, if the tree was in a git worktree.
    pub commit: Option<String>,
    /// When a capture or an unpack last returned it, in seconds since 1970.
    pub captured_at: i64,
    /// The tags that name it, in order.
    pub tags: Vec<Tag>,
    /// The root that it was last captured from, if that is known.
    #[serde(serialize_with = "optional_path")]
    pub source: Option<PathBuf>,
    /// Whether a restore stored it, to put back what was in `source`.
    pub undo: bool,
    /// For a checkpoint, its task. `source` is then the workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<Id>,
}

fn optional_path<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(json::Bytes::of).serialize(serializer)
}

impl Store {
    /// Every snapshot, the most recently captured first.
    pub fn list(&self) -> Result<Vec<Stored>> {
        self.list_where(|_| true)
    }

    /// As [`Self::list`], for the snapshots that have a tag which matches.
    pub fn list_tagged(&self, pattern: &TagPattern) -> Result<Vec<Stored>> {
        self.list_where(|tags| tags.iter().any(|tag| pattern.matches(tag)))
    }

    fn list_where(&self, is_wanted: impl Fn(&[Tag]) -> bool) -> Result<Vec<Stored>> {
        let mut tags = tags_by_id(self.tag_files()?.iter().flatten());
        let row = |folders: &Folders| {
            let tags = tags.remove(&folders.id()).unwrap_or_default();
            is_wanted(&tags).then(|| self.describe(folders, tags))?
        };
        Ok(self.all_folders()?.iter().filter_map(row).collect())
    }

    /// Returns `None` if the snapshot has just been removed.
    pub(super) fn describe(&self, folders: &Folders, tags: Vec<Tag>) -> Option<Stored> {
        let preferred = folders.preferred(self);
        let snapshot = self.peek(&preferred.name)?;
        let manifest = snapshot.manifest().ok();
        let mut by_preference = [preferred].into_iter().chain(folders.iter());
        Some(Stored {
            id: folders.id(),
            digest: manifest.as_ref().map(Manifest::digest),
            path: snapshot.path().to_owned(),
            totals: manifest.as_ref().map(Manifest::totals).unwrap_or_default(),
            commit: manifest.as_ref().and_then(Manifest::commit).map(str::to_owned),
            captured_at: folders.captured_at().seconds,
            tags,
            undo: manifest.as_ref().is_some_and(|manifest| manifest.undo.is_some()),
            base: manifest.as_ref().and_then(Manifest::base),
            source: by_preference.find_map(|folder| self.source_of(&folder.name)),
        })
    }
}
