//! Finds the other snapshots that have a damaged file, because it is the same inode.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use serde::Serialize;

use super::folders::FolderName;
use super::tags::tags_by_id;
use super::{Store, Tag};
use crate::base::{Attachment, Control, Error, RelPath, Result, json};
use crate::fs::Cursor;
use crate::model::{Entry, Hash, Id};
use crate::snapshot::Snapshot;
use crate::sys::{Inode, Kind, Stat};

/// Another snapshot in the store, which has the same damage through a hard link.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SharedDamage {
    /// The id that it is filed under.
    pub id: Id,
    /// Its folder.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// The tags that name its id, in order.
    pub tags: Vec<Tag>,
    /// The damaged files, by their paths in that snapshot.
    #[serde(serialize_with = "json::paths")]
    pub files: Vec<PathBuf>,
}

impl Attachment for Vec<SharedDamage> {}

impl Error {
    /// The other snapshots that have the damage which [`Verify`](crate::Verify) found.
    pub fn shared_with(&self) -> &[SharedDamage] {
        self.attachment::<Vec<SharedDamage>>().map_or(&[], Vec::as_slice)
    }
}

/// A search for every name of some inodes.
#[derive(Default)]
struct DamageSearch {
    /// How many names of each inode have not been found yet.
    missing: HashMap<Inode, u64>,
    /// The paths found in each folder, by its index.
    found: BTreeMap<usize, HashSet<RelPath>>,
}

impl Store {
    /// The other folders of its store that share one of the `damaged` entries of `snapshot`.
    /// A folder that this user cannot read is passed over.
    pub(crate) fn shared_damage(
        snapshot: &Snapshot,
        damaged: &[&Entry],
        control: &Control,
    ) -> Result<Vec<SharedDamage>> {
        let Some((store, own)) = Self::holding(snapshot.path()) else { return Ok(Vec::new()) };
        let mut search = DamageSearch::default();
        let tree = snapshot.tree()?;
        let mut cursor = Cursor::new(&tree);
        let mut linked = Vec::new();
        for &entry in damaged {
            if let Some(stat) = linked_file(&mut cursor, &entry.path) {
                let missing = search.missing.entry(stat.identity.inode).or_insert(stat.links);
                *missing = missing.saturating_sub(1);
                linked.push(entry);
            }
        }
        let mut names = store.folder_names()?;
        names.retain(|name| *name != own);

        // A shared file is nearly always at the same path. Manifests are slow to read,
        // so they are searched only while the link counts say that a name is missing.
        let hashes: HashSet<_> = linked.iter().filter_map(|entry| hash_of(entry)).collect();
        for reads_manifests in [false, true] {
            for (index, name) in names.iter().enumerate() {
                if search.missing.values().all(|&count| count == 0) {
                    break;
                }
                let Some(other) = store.peek(name) else { continue };
                if !reads_manifests {
                    search.look_in(index, &other, linked.iter().copied(), control)?;
                } else if let Ok(manifest) = other.manifest() {
                    let is_equal = |it: &&Entry| hash_of(it).is_some_and(|h| hashes.contains(&h));
                    search.look_in(
                        index,
                        &other,
                        manifest.entries.iter().filter(is_equal),
                        control,
                    )?;
                }
            }
        }
        Ok(store.describe_damage(&names, search))
    }

    fn describe_damage(&self, names: &[FolderName], search: DamageSearch) -> Vec<SharedDamage> {
        let tags = tags_by_id(self.tag_files().unwrap_or_default().iter().flatten());
        let describe = |(index, paths): (usize, HashSet<RelPath>)| {
            let name = &names[index];
            let mut paths = Vec::from_iter(paths);
            paths.sort();
            let files = paths.iter().map(|path| path.as_ref().to_owned()).collect();
            let tags = tags.get(&name.id).cloned().unwrap_or_default();
            SharedDamage { id: name.id, path: self.path_of(name), tags, files }
        };
        search.found.into_iter().map(describe).collect()
    }
}

impl DamageSearch {
    fn look_in<'a>(
        &mut self,
        index: usize,
        snapshot: &Snapshot,
        candidates: impl Iterator<Item = &'a Entry>,
        control: &Control,
    ) -> Result<()> {
        let Ok(tree) = snapshot.tree() else { return Ok(()) };
        let mut cursor = Cursor::new(&tree);
        for Entry { path, .. } in candidates {
            control.check()?;
            if let Some(stat) = linked_file(&mut cursor, path)
                && let Some(missing) = self.missing.get_mut(&stat.identity.inode)
                && self.found.entry(index).or_default().insert(path.clone())
            {
                *missing = missing.saturating_sub(1);
            }
        }
        control.check()
    }
}

fn hash_of(entry: &Entry) -> Option<Hash> {
    entry.file().map(|file| file.hash)
}

fn linked_file(cursor: &mut Cursor, path: &RelPath) -> Option<Stat> {
    let stat = cursor.parent_of(path).and_then(|(dir, name)| dir.stat_child(name)).ok()?;
    (stat.identity.kind() == Kind::File && stat.links > 1).then_some(stat)
}
