//! Removing snapshots that the user names. The folders of an id go together or not at all.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::folders::{Folder, FolderName, Folders, belongs_to_another};
use super::tags::tags_by_id;
use super::{Hold, Store, Tag};
use crate::base::{Code, Context, Control, Error, Result, text};
use crate::fs::paths;
use crate::model::Id;
use crate::snapshot::{Removal, Removed, Snapshot};
use crate::sys::process;

const TAG_PREFIX: &str = "tag:";

/// A snapshot that the user has named.
struct Target {
    id: Id,
    /// The tag that it was named by.
    tag: Option<Tag>,
    path: PathBuf,
    condemned: Condemned,
}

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
        self.remove_each(&[prefix], control).swap_remove(0)
    }

    /// Removes `tag` and its snapshot, unless that is in use or has another tag.
    /// The twin is deleted too, and its snapshot is left for [`Self::gc`].
    pub fn remove_tagged(&self, tag: &Tag, control: &Control) -> Result<Removed> {
        self.remove(&format!("{TAG_PREFIX}{tag}"), control)
    }

    /// Removes many snapshots, each named by the start of its id or as `tag:NAME`, and gives
    /// the outcomes in that order. This reads the store's tags far less often than one call
    /// for each would.
    pub fn remove_each(
        &self,
        names: &[impl AsRef<str>],
        control: &Control,
    ) -> Vec<Result<Removed>> {
        // Each snapshot of a batch holds some descriptors until the batch is done.
        let most = (process::descriptor_limit() / 8).max(1);
        let mut outcomes = Vec::new();
        let mut names = names.iter().map(AsRef::as_ref).peekable();
        while names.peek().is_some() {
            let folders = self.folder_names();
            let mut batch = Vec::new();
            let mut ids = HashSet::new();
            while let Some(name) = names.peek().filter(|_| batch.len() < most) {
                let target = folders.as_ref().map_err(Error::clone);
                let target = target.and_then(|folders| self.target(name, folders));
                // A second name of one snapshot would find it under our own lock.
                if target.as_ref().is_ok_and(|target| !ids.insert(target.id)) {
                    break;
                }
                batch.push(target);
                names.next();
            }
            outcomes.extend(self.remove_batch(&batch, control));
        }
        self.prune_layers(control);
        outcomes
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
            let tags = tags_by_id(&store.settled_tag_files(control)?);
            refuse_tagged(name.id, tags.get(&name.id).into_iter().flatten())?;
        }
        let removed = removal.finish(control)?;
        store.forget_source(&name);
        store.prune_layers(control);
        Ok(removed)
    }

    /// `names` are those of all the store's folders.
    fn target(&self, name: &str, names: &[FolderName]) -> Result<Target> {
        let tag = name.strip_prefix(TAG_PREFIX).map(str::parse::<Tag>).transpose()?;
        let id = match &tag {
            Some(tag) => self.id_of_tag(tag)?.ok_or_else(|| self.no_such_tag(tag))?,
            None => self.find_among(names, name)?,
        };
        let all = self.folders_among(names, id)?;
        let folders = all.removable().ok_or_else(|| {
            let folder = all.preferred(self);
            belongs_to_another(self.path_of(&folder.name), folder.owner)
        })?;
        let path = self.path_of(&folders.preferred(self).name);
        Ok(Target { id, tag, path, condemned: Condemned::new(self, &folders) })
    }

    fn remove_batch(&self, batch: &[Result<Target>], control: &Control) -> Vec<Result<Removed>> {
        let locked = batch.iter().map(|target| {
            let target = target.as_ref().map_err(Error::clone)?;
            target.condemned.lock(control).map(|locked| (target, locked))
        });
        let locked: Vec<_> = locked.collect();
        // Nobody can tag a snapshot while we have it locked, so this reading is final.
        let tags = self.settled_tag_files(control).map(|files| tags_by_id(&files));
        let mut deleted = HashSet::new();
        let remove = |locked: Result<(&Target, Locked)>| {
            let (Target { id, tag, path, .. }, locked) = locked?;
            control.check()?;
            let own: Vec<_> = tag.iter().flat_map(|tag| [tag.clone(), tag.hidden()]).collect();
            let all = tags.as_ref().map_err(Error::clone)?.get(id).into_iter().flatten();
            refuse_tagged(*id, all.filter(|tag| !own.contains(tag) && !deleted.contains(*tag)))?;
            let still_names_it = |tag: &&Tag| self.id_of_tag(tag).is_ok_and(|now| now == Some(*id));
            if let Some(tag) = tag.as_ref().filter(still_names_it) {
                deleted.extend(self.delete_tag(tag, control)?);
            }
            locked.remove(self, control).map(|()| Removed { path: path.clone() })
        };
        locked.into_iter().map(remove).collect()
    }
}

fn refuse_tagged<'a>(id: Id, tags: impl Iterator<Item = &'a Tag>) -> Result<()> {
    let names: Vec<_> = tags.map(Tag::to_string).collect();
    if names.is_empty() {
        return Ok(());
    }
    let tags = if names.len() == 1 { "the tag " } else { "" };
    let message = format!("{id} still has {tags}{}", text::listing("tags", names.into_iter()));
    Err(Error::new(Code::Tagged, message)
        .with_hint("delete its tags first, with `stillframe tag --delete NAME...`"))
}
