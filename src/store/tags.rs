//! The tags of a store.
//!
//! A tag and its hidden twin share one file, so one rename moves both, and a
//! workspace is never paired with another version's hidden files:
//!
//! ```text
//! snapshot sha256:…
//! hidden sha256:…
//! ```
//!
//! Either line may be missing. Whoever sets a tag holds the snapshot's shared lock,
//! and a removal reads the tags under its exclusive lock. So a removal either sees
//! the tag, or finds the snapshot in use.

#[cfg(any(fuzzing, test))]
pub(super) mod fuzzing;

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::folders::SNAPSHOTS;
use super::folders::{belongs_to_another, may_remove};
use super::{Store, StoreLock, Tag};
use crate::base::{Code, Context, Control, Error, Name, Result, Timestamp, text};
use crate::fs::Staging;
use crate::model::Id;
use crate::snapshot::{NamedBy, Snapshot};
use crate::sys::{Dir, Kind, ListBuffer, OsError};

const TAGS: Name = Name::literal("tags");
const MAX_FILE_BYTES: u64 = 1024;

/// A tag that has been set.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tagged {
    /// The name.
    pub tag: Tag,
    /// The snapshot that it names now.
    pub id: Id,
    /// The snapshot that it named before, if any.
    pub previous: Option<Id>,
    /// What a person should know.
    pub warnings: Vec<String>,
}

/// What a tag and its twin name.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Targets {
    visible: Option<Id>,
    hidden: Option<Id>,
}

impl Targets {
    fn of(&self, tag: &Tag) -> Option<Id> {
        if tag.is_hidden() { self.hidden } else { self.visible }
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut targets = Self::default();
        for line in str::from_utf8(bytes).ok()?.lines() {
            let (slot, id) = match line.split_once(' ')? {
                ("snapshot", id) => (&mut targets.visible, id),
                ("hidden", id) => (&mut targets.hidden, id),
                _ => return None,
            };
            if slot.replace(id.parse().ok()?).is_some() {
                return None;
            }
        }
        (targets != Self::default()).then_some(targets)
    }

    fn encode(&self) -> String {
        let lines = [("snapshot", self.visible), ("hidden", self.hidden)];
        lines.iter().filter_map(|(word, id)| Some(format!("{word} {}\n", id.as_ref()?))).collect()
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct TagFile {
    /// Never a twin.
    pub(super) tag: Tag,
    targets: Targets,
    pub(super) owner: u32,
    pub(super) set_at: Timestamp,
}

impl TagFile {
    /// The tag and its twin, as far as they exist, each with its snapshot.
    pub(super) fn tags(&self) -> impl Iterator<Item = (Tag, Id)> {
        let both = [self.tag.clone(), self.tag.hidden()];
        both.into_iter().filter_map(|tag| self.targets.of(&tag).map(|id| (tag, id)))
    }
}

/// The tags of each id that has any, in order.
pub(super) fn tags_by_id<'a>(
    files: impl IntoIterator<Item = &'a TagFile>,
) -> HashMap<Id, Vec<Tag>> {
    let mut by_id = HashMap::<_, Vec<_>>::new();
    for (tag, id) in files.into_iter().flat_map(TagFile::tags) {
        by_id.entry(id).or_default().push(tag);
    }
    by_id.values_mut().for_each(|tags| tags.sort_unstable());
    by_id
}

impl Store {
    /// The id that `tag` names, if there is such a tag.
    pub fn id_of_tag(&self, tag: &Tag) -> Result<Option<Id>> {
        Ok(self.tag_file(tag)?.and_then(|file| file.targets.of(tag)))
    }

    /// Opens the snapshot that `tag` names, as [`Self::open`] does for an id.
    pub fn open_tag(&self, tag: &Tag) -> Result<Snapshot> {
        let read = || self.tag_file(tag).map(|file| file.map(|file| file.targets));
        let mut targets = read()?.unwrap_or_default();
        loop {
            let tried = targets.of(tag).ok_or_else(|| self.no_such_tag(tag))?;
            let error = match self.open_id(tried) {
                Ok(mut snapshot) => {
                    snapshot.named_by = Some(Box::new(NamedBy {
                        tag: tag.visible().to_string(),
                        visible: targets.visible,
                        hidden: targets.hidden,
                        is_hidden: tag.is_hidden(),
                    }));
                    return Ok(snapshot);
                }
                Err(error) if error.code() == Code::NotFound => error,
                Err(error) => return Err(error),
            };
            // The tag may have moved, and its old snapshot have been collected.
            targets = read()?.unwrap_or_default();
            if targets.of(tag) == Some(tried) {
                let hint = format!("capture it again, or run `stillframe tag --delete {tag}`");
                return Err(error.with_hint(hint));
            }
        }
    }

    /// Whether any tag has `id` as its twin.
    pub(crate) fn is_twin(&self, id: Id) -> bool {
        let mut files = self.tag_files().into_iter().flatten().flatten();
        files.any(|file| file.targets.hidden == Some(id))
    }

    /// Makes `tag` name `snapshot`, which must be in this store. If the tag named
    /// another snapshot, its twin belonged to that one, and is deleted.
    pub fn tag(&self, tag: &Tag, snapshot: &Snapshot, control: &Control) -> Result<Tagged> {
        self.sync_snapshots(control)?;
        self.tag_synced(tag, snapshot, None, control)
    }

    /// Makes `tag` name `snapshot` and its twin name `hidden`, in one step.
    pub fn tag_with_twin(
        &self,
        tag: &Tag,
        snapshot: &Snapshot,
        hidden: &Snapshot,
        control: &Control,
    ) -> Result<Tagged> {
        self.sync_snapshots(control)?;
        self.tag_synced(tag, snapshot, Some(hidden), control)
    }

    /// Sets a tag for snapshots that the caller has already synced, if it was to.
    pub(crate) fn tag_synced(
        &self,
        tag: &Tag,
        snapshot: &Snapshot,
        hidden: Option<&Snapshot>,
        control: &Control,
    ) -> Result<Tagged> {
        if tag.is_hidden() && hidden.is_some() {
            let problem = "ends in .hidden, so it cannot have a twin";
            return Err(Error::about(Code::Usage, tag.as_str(), problem));
        }
        let id = self.id_of_member(snapshot)?;
        let hidden = hidden.map(|hidden| self.id_of_member(hidden)).transpose()?;
        self.set_tag(tag, id, control, |old| match old.visible {
            _ if tag.is_hidden() => Targets { hidden: Some(id), ..old },
            Some(other) if other != id => Targets { visible: Some(id), hidden },
            _ => Targets { visible: Some(id), hidden: hidden.or(old.hidden) },
        })
    }

    /// Whoever made a snapshot may not have waited for the disk.
    fn sync_snapshots(&self, control: &Control) -> Result<()> {
        let Some(snapshots) = self.open_subfolder(SNAPSHOTS)? else { return Ok(()) };
        control.durability().sync_volume(&snapshots).cannot("sync", &self.path)
    }

    /// Makes `to` name what `from` names. Unless either is a twin, the twin is copied too.
    pub fn copy_tag(&self, from: &Tag, to: &Tag, control: &Control) -> Result<Tagged> {
        // One read gives both ids, so they belong together even if `from` is moving.
        match self.tag_file(from)?.map(|file| file.targets) {
            Some(Targets { visible: Some(visible), hidden: Some(hidden) })
                if !from.is_hidden() && !to.is_hidden() =>
            {
                self.tag_with_twin(to, &self.open_id(visible)?, &self.open_id(hidden)?, control)
            }
            _ => self.tag(to, &self.open_tag(from)?, control),
        }
    }

    /// Deletes `tag` and its twin, or only the twin if `tag` is one. The snapshots
    /// stay. Returns the tags that were deleted.
    pub fn delete_tag(&self, tag: &Tag, control: &Control) -> Result<Vec<Tag>> {
        if self.open_subfolder(TAGS)?.is_none() {
            return Err(self.no_such_tag(tag));
        }
        let lock = self.lock(control)?;
        let old = match self.tag_file(tag) {
            Err(error) if error.code() == Code::InvalidTag && !tag.is_hidden() => {
                return self.write_tag(tag, Targets::default(), &lock).map(|()| vec![tag.clone()]);
            }
            old => old?.ok_or_else(|| self.no_such_tag(tag))?,
        };
        let names = old.tags().map(|(name, _)| name);
        let deleted: Vec<_> = names.filter(|name| name == tag || !tag.is_hidden()).collect();
        if deleted.is_empty() {
            return Err(self.no_such_tag(tag));
        }
        let visible = old.targets.visible.filter(|_| tag.is_hidden());
        self.write_tag(tag, Targets { visible, hidden: None }, &lock).map(|()| deleted)
    }

    /// Returns false, and deletes nothing, if the tag has been set since `file` was read.
    pub(super) fn delete_tag_if_unchanged(
        &self,
        file: &TagFile,
        control: &Control,
    ) -> Result<bool> {
        let lock = self.lock(control)?;
        if self.tag_file(&file.tag)?.as_ref() != Some(file) {
            return Ok(false);
        }
        self.write_tag(&file.tag, Targets::default(), &lock).map(|()| true)
    }

    /// Every tag file, or why it cannot be read.
    pub(super) fn tag_files(&self) -> Result<Vec<Result<TagFile>>> {
        let Some(folder) = self.open_subfolder(TAGS)? else { return Ok(Vec::new()) };
        let mut tags = Vec::new();
        let found = |name: Name, _, _| tags.extend(Tag::from_file_name(name));
        folder.list(&mut ListBuffer::default(), found).cannot("list", self.path.join(TAGS))?;
        tags.sort_unstable();
        Ok(tags.iter().filter_map(|tag| self.read_tag(&folder, tag).transpose()).collect())
    }

    /// The tags as they are at one instant, for a removal. A tag that cannot be read
    /// might name any snapshot, so it is an error.
    pub(super) fn settled_tag_files(&self, control: &Control) -> Result<Vec<TagFile>> {
        let _lock = self.open_subfolder(TAGS)?.map(|_| self.lock(control)).transpose()?;
        self.tag_files()?.into_iter().collect()
    }

    fn set_tag(
        &self,
        tag: &Tag,
        id: Id,
        control: &Control,
        change: impl FnOnce(Targets) -> Targets,
    ) -> Result<Tagged> {
        let lock = self.lock(control)?;
        let old = match self.tag_file(tag) {
            Err(error) if error.code() == Code::InvalidTag => Targets::default(),
            old => old?.map(|file| file.targets).unwrap_or_default(),
        };
        let new = change(old);
        self.write_tag(tag, new, &lock)?;
        let lost_twin = (old.hidden.is_some() && new.hidden.is_none()).then(|| {
            format!("{} was deleted, since {tag} names another snapshot now", tag.hidden())
        });
        let is_also_path = Path::new(tag.as_str()).symlink_metadata().is_ok();
        let ambiguous = is_also_path.then(|| {
            format!("the tag {tag} is also a path here, so commands need tag:{tag} or ./{tag}")
        });
        let warnings = lost_twin.into_iter().chain(ambiguous).collect();
        Ok(Tagged { tag: tag.clone(), id, previous: old.of(tag), warnings })
    }

    /// Replaces the file of `tag`, or removes it if `targets` is empty.
    fn write_tag(&self, tag: &Tag, targets: Targets, lock: &StoreLock) -> Result<()> {
        let folder = self.create_subfolder(TAGS, lock.durability)?;
        let file_name = tag.file_name();
        let name = Name::literal(&file_name);
        let path = self.path_of_tag(tag);
        if let Some(stat) = folder.stat_child(name).ok().filter(|stat| !may_remove(stat.owner)) {
            return Err(belongs_to_another(path, stat.owner));
        } else if targets == Targets::default() {
            let removed = folder.remove_file(name).or_else(|cause| match cause {
                OsError::IsADirectory => folder.remove_dir(name),
                _ => Err(cause),
            });
            return removed
                .and_then(|()| lock.durability.sync_names(&folder))
                .cannot("remove", path);
        }
        // What a crash leaves among the snapshots is swept, so the file is written there.
        let staging = Staging::create(&lock.snapshots, 1)?;
        let write = || {
            let file = staging.dir.create_file(name, 0o444)?;
            (&file).write_all(targets.encode().as_bytes())?;
            // Every user's `gc` must be able to read it, whatever our umask.
            file.set_mode(0o444).and_then(|()| lock.durability.sync_file(&file))?;
            staging.dir.rename_over(name, &folder, name)?;
            std::io::Result::Ok(lock.durability.sync_names(&folder)?)
        };
        write().cannot("write", path)
    }

    fn tag_file(&self, tag: &Tag) -> Result<Option<TagFile>> {
        self.open_subfolder(TAGS)?.map_or(Ok(None), |folder| self.read_tag(&folder, tag))
    }

    fn read_tag(&self, folder: &Dir, tag: &Tag) -> Result<Option<TagFile>> {
        let damaged = || {
            let tag = tag.visible();
            Error::about(Code::InvalidTag, self.path_of_tag(&tag), "does not name a snapshot")
                .with_hint(format!("set it again, or run `stillframe tag --delete {tag}`"))
        };
        let read = || {
            let file = folder.open_file(Name::literal(&tag.file_name()))?;
            match file.stat()? {
                stat if stat.identity.kind() != Kind::File => Err(OsError::WrongKind),
                stat => Ok((stat, file.read_whole(MAX_FILE_BYTES)?)),
            }
        };
        let (stat, bytes) = match read() {
            Err(OsError::NotFound) => return Ok(None),
            Err(OsError::WrongKind | OsError::IsALink | OsError::TooLarge) => return Err(damaged()),
            read => read.cannot("read", self.path_of_tag(tag))?,
        };
        let targets = Targets::parse(&bytes).ok_or_else(damaged)?;
        let owner = stat.owner;
        let set_at = stat.identity.mtime;
        Ok(Some(TagFile { tag: tag.visible(), targets, owner, set_at }))
    }

    fn path_of_tag(&self, tag: &Tag) -> PathBuf {
        self.path.join(TAGS).join(tag.file_name())
    }

    fn id_of_member(&self, snapshot: &Snapshot) -> Result<Id> {
        let filed = Self::holding(snapshot.path()).filter(|(store, _)| store == self);
        filed.map(|(_, name)| name.id).ok_or_else(|| {
            let problem = format!("is not in the store {}", text::quote(&self.path));
            Error::about(Code::Usage, snapshot.path(), problem)
                .with_hint("bring it in with `stillframe pack SNAPSHOT -o - | stillframe unpack -`")
        })
    }

    pub(super) fn no_such_tag(&self, tag: &Tag) -> Error {
        let problem = format!("is not a tag in the store {}", text::quote(&self.path));
        Error::about(Code::NotFound, tag.as_str(), problem)
            .with_hint("`stillframe list` shows the tags")
    }
}
