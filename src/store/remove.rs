//! Removing snapshots that the user names. The folders of an id go together or not at all.

use std::path::{Path, PathBuf};

use super::folders::{Folder, Folders, belongs_to_another};
use super::{Hold, Store, Tag};
use crate::base::{Code, Context, Control, Error, Result, text};
use crate::fs::paths;
use crate::model::Id;
use crate::snapshot::{Removal, Removed, Snapshot};

/// The folders of one id that are to be removed, with their paths.
pub(super) struct Condemned(Vec<(Folder, PathBuf)>);

/// Those of them that still exist, under exclusive locks.
pub(super) struct Locked<'a>(Vec<(&'a Folder, Removal<'a>)>);

impl Condemned {
    pub(super) fn new(store: &Store, folders: &Folders) -> Self {
        let with_path = |folder: &Folder| (folder.clone(), store.path_of(&folder.name));
        Self(folders.iter().map(with_path).collect())
    }

    /// Returns `None` if any of the folders is in use, or a result still names them.
    pub(super) fn try_lock(&self, control: &Control) -> Result<Option<Locked<'_>>> {
        let locked = match self.lock(control) {
            Err(error) if error.code() == Code::InUse => return Ok(None),
            locked => locked?,
        };
        let is_held = self.0.first().map_or(Ok(false), |(_, path)| Hold::exists(path))?;
        Ok((!is_held).then_some(locked))
    }

    fn lock(&self, control: &Control) -> Result<Locked<'_>> {
        let mut locked = Vec::new();
        for (folder, path) in &self.0 {
            match Removal::lock(path, true, control) {
                Err(error) if error.code() == Code::NotFound => {}
                removal => locked.push((folder, removal?)),
            }
        }
        Ok(Locked(locked))
    }
}

impl Locked<'_> {
    /// Whether a capture or an unpack has returned any of them since they were listed.
    pub(super) fn was_captured_again(&self, store: &Store) -> Result<bool> {
        for (folder, removal) in &self.0 {
            let stat = removal.dir.stat().cannot("stat", store.path_of(&folder.name))?;
            if stat.identity.mtime != folder.captured_at {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn remove(self, store: &Store, control: &Control) -> Result<()> {
        self.0.into_iter().try_for_each(|(folder, removal)| {
            store.forget_source(&folder.name);
            removal.finish(control).map(drop)
        })
    }
}

impl Store {
    /// Removes the snapshot whose id starts with `prefix`, unless it is in use or has
    /// a tag. Other users' folders of that id stay, unless this is root.
    pub fn remove(&self, prefix: &str, control: &Control) -> Result<Removed> {
        self.remove_id(self.find(prefix)?, None, control)
    }

    /// Removes `tag` and its snapshot, unless that is in use or has another tag.
    /// The twin is deleted too, and its snapshot is left for [`Self::gc`].
    pub fn remove_tagged(&self, tag: &Tag, control: &Control) -> Result<Removed> {
        let id = self.id_of_tag(tag)?.ok_or_else(|| self.no_such_tag(tag))?;
        self.remove_id(id, Some(tag), control)
    }

    /// As [`Snapshot::remove`], but if the folder is in a store and is the last one
    /// of its id, it is refused while a tag names it.
    pub fn remove_path(path: impl AsRef<Path>, control: &Control) -> Result<Removed> {
        let path = paths::resolve_parent(path.as_ref())?;
        let Some((store, name)) = Self::holding(&path) else {
            return Snapshot::remove(path, control);
        };
        let removal = Removal::lock(&path, false, control)?;
        if store.folders_of(name.id)?.iter().count() == 1 {
            store.refuse_tagged(name.id, None, control)?;
        }
        let removed = removal.finish(control)?;
        store.forget_source(&name);
        store.prune_layers(control);
        Ok(removed)
    }

    fn remove_id(&self, id: Id, named_by: Option<&Tag>, control: &Control) -> Result<Removed> {
        let all = self.folders_of(id)?;
        let folders = all.removable().ok_or_else(|| {
            let folder = all.preferred(self);
            belongs_to_another(self.path_of(&folder.name), folder.owner)
        })?;
        let path = self.path_of(&folders.preferred(self).name);
        let condemned = Condemned::new(self, &folders);
        let locked = condemned.lock(control)?;
        self.refuse_tagged(id, named_by, control)?;
        if let Some(tag) =
            named_by.filter(|tag| self.id_of_tag(tag).is_ok_and(|now| now == Some(id)))
        {
            self.delete_tag(tag, control)?;
        }
        locked.remove(self, control)?;
        self.prune_layers(control);
        Ok(Removed { path })
    }

    /// Refuses if `id` has any tag but `named_by` and its twin.
    fn refuse_tagged(&self, id: Id, named_by: Option<&Tag>, control: &Control) -> Result<()> {
        let files = self.settled_tag_files(control)?;
        let is_named =
            |tag: &Tag| named_by.is_some_and(|named| [named, &named.hidden()].contains(&tag));
        let tags = files.iter().flat_map(|file| file.tags());
        let others: Vec<_> = tags.filter(|(tag, of)| *of == id && !is_named(tag)).collect();
        if others.is_empty() {
            return Ok(());
        }
        let names = others.iter().map(|(tag, _)| tag.to_string());
        let tags = if others.len() == 1 { "the tag " } else { "" };
        let message = format!("{id} still has {tags}{}", text::listing("tags", names));
        Err(Error::new(Code::Tagged, message)
            .with_hint("delete its tags first, with `stillframe tag --delete NAME...`"))
    }
}
