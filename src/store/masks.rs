//! The places that a snapshot's attempts must not see: its sources, the folders of
//! hidden files, and the keys that signed it.
//!
//! ```text
//! masks/list-<key>              places, each as a letter for its kind, its path and a NUL
//! masks/<id>.<key>              an empty file: the snapshot with this id has that list
//! masks/<id>.<key>.outside      the same, for a snapshot that is not in a store
//! ```
//!
//! A key starts with its list's hash, so the tasks of one file share a list. No file is ever
//! rewritten, so a second capture of one id adds to the first one's masks.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::Store;
use super::sources::note_mode;
use crate::base::{Code, Context, Control, Error, Name, RelPath, Result};
use crate::fs;
use crate::model::Id;
use crate::snapshot::Snapshot;
use crate::sys::{Dir, File, OsError, process};

const MASKS: Name = Name::literal("masks");
const LIST: &str = "list-";
const OUTSIDE: &str = ".outside";
const MAX_LIST_BYTES: u64 = 256 << 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mask {
    pub(crate) kind: MaskKind,
    /// Absolute. It may be gone.
    pub(crate) path: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(crate) enum MaskKind {
    Source = b's',
    HiddenFiles = b'h',
    Key = b'k',
    /// A snapshot outside any store.
    Snapshot = b'o',
}

/// Masks as a file holds them. Tasks share one, so it is encoded and hashed once.
#[derive(Clone, Debug, Default)]
pub(crate) struct MaskList {
    bytes: Vec<u8>,
    hash: [u8; 32],
}

impl MaskList {
    pub(crate) fn new(masks: impl IntoIterator<Item = Mask>) -> Self {
        let mut bytes = Vec::new();
        for Mask { kind, path } in BTreeSet::from_iter(masks) {
            bytes.push(kind as u8);
            bytes.extend(path.as_os_str().as_bytes());
            bytes.push(0);
        }
        Self { hash: blake3::hash(&bytes).into(), bytes }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    fn digits(&self) -> String {
        const_hex::encode(&self.hash[..16])
    }
}

/// The file that ties a list to a snapshot.
struct Marker<'a> {
    /// In hex digits.
    id: &'a str,
    list: &'a str,
    is_outside: bool,
}

impl<'a> Marker<'a> {
    fn parse(name: Name<'a>) -> Option<Self> {
        let (id, rest) = str::from_utf8(name.as_bytes()).ok()?.split_once('.')?;
        let list = rest.strip_suffix(OUTSIDE).unwrap_or(rest);
        Some(Self { id, list, is_outside: list != rest })
    }
}

impl Store {
    /// Adds to the masks of a snapshot that has just been captured.
    pub(crate) fn add_masks(
        &self,
        snapshot: &Snapshot,
        id: Id,
        list: &MaskList,
        control: &Control,
    ) -> Result<()> {
        let durability = control.durability();
        let mode = note_mode(snapshot.dir.stat().cannot("stat", snapshot.path())?.identity.mode);
        // Each user and mode gets a file of its own, since one may be unable to read another's.
        let key = format!("{}-{}-{mode:o}", list.digits(), process::user());
        let suffix = if Self::holding(snapshot.path()).is_some() { "" } else { OUTSIDE };
        let marker = format!("{}.{key}{suffix}", id.0.to_hex());
        let list_name = format!("{LIST}{key}");
        // The lock keeps `gc` from the list until the marker names it.
        let folder = self.lock_notes(MASKS, durability)?;
        let write = || -> std::io::Result<()> {
            let list_name = Name::literal(&list_name);
            let holds_list = |file: &File| {
                file.read_whole(list.bytes.len() as u64).is_ok_and(|bytes| bytes == list.bytes)
            };
            match folder.open_file(list_name).ok().filter(holds_list) {
                Some(file) => durability.sync_file(&file)?,
                None => fs::replace_file(&folder, list_name, mode, durability, |out| {
                    out.write_all(&list.bytes)
                })?,
            }
            match folder.create_file(Name::literal(&marker), 0o444) {
                Ok(_) | Err(OsError::AlreadyExists) => Ok(durability.sync_names(&folder)?),
                Err(cause) => Err(cause.into()),
            }
        };
        write().cannot("write in", self.path.join(MASKS))
    }

    /// What every capture of `id` that this store knows of has asked to mask.
    pub(crate) fn masks(&self, id: Id) -> Result<Vec<Mask>> {
        let mut masks = Vec::new();
        if let Some(folder) = self.open_subfolder(MASKS)? {
            let digits = id.0.to_hex();
            let names = folder.names().cannot("list", self.path.join(MASKS))?;
            let markers = names.iter().filter_map(RelPath::name).filter_map(Marker::parse);
            for marker in markers.filter(|marker| marker.id == digits) {
                masks.extend(self.read_list(&folder, marker.list)?);
            }
        }
        // An earlier release kept the masks in `sources/` alone.
        let has_lists = !masks.is_empty();
        for name in self.folder_names()?.iter().filter(|name| name.id == id) {
            if !has_lists {
                self.refuse_damaged_origins(name)?;
            }
            let mut origins = self.read_origins(name).into_iter().flatten();
            masks.extend(origins.next().map(|path| Mask { kind: MaskKind::Source, path }));
            masks.extend(origins.map(|path| Mask { kind: MaskKind::HiddenFiles, path }));
        }
        masks.sort();
        masks.dedup();
        Ok(masks)
    }

    /// A damaged list is an error, because an empty one would unmask its places.
    fn read_list(&self, folder: &Dir, key: &str) -> Result<Vec<Mask>> {
        let name = format!("{LIST}{key}");
        let path = self.path.join(MASKS).join(&name);
        let damaged = || {
            Error::about(Code::Io, &path, "is missing or damaged, and tells what to mask")
                .with_hint("capture the snapshot again")
        };
        let file = match folder.open_file(Name::literal(&name)) {
            // This is the list of another user's private capture.
            Err(OsError::Denied) => return Ok(Vec::new()),
            Err(OsError::NotFound) => return Err(damaged()),
            opened => opened.cannot("read", &path)?,
        };
        let bytes = file.read_whole(MAX_LIST_BYTES).cannot("read", &path)?;
        let list = MaskList { hash: blake3::hash(&bytes).into(), bytes };
        let kinds = [MaskKind::Source, MaskKind::HiddenFiles, MaskKind::Key, MaskKind::Snapshot];
        let decode = |field: &[u8]| {
            let (letter, path) = field.strip_suffix(b"\0")?.split_first()?;
            let kind = kinds.into_iter().find(|kind| *kind as u8 == *letter)?;
            Some(Mask { kind, path: OsStr::from_bytes(path).into() })
        };
        let fields = list.bytes.split_inclusive(|&byte| byte == 0);
        let masks = fields.map(decode).collect::<Option<_>>();
        masks.filter(|_| key.starts_with(&list.digits())).ok_or_else(damaged)
    }

    /// Removes the masks that nothing needs. Those of a stored snapshot go with it and its
    /// last workspace. Those of any other go once none of their places exists.
    pub(super) fn prune_masks(&self) {
        let mut needed_ids = None;
        let mut needed_lists = HashSet::new();
        // Markers start with hex digits, so they all come before the lists.
        self.prune_notes(MASKS, |folder, name| {
            if let Some(key) = name.as_bytes().strip_prefix(LIST.as_bytes()) {
                return !needed_lists.contains(key);
            }
            let Some(marker) = Marker::parse(name) else { return false };
            let is_needed = if marker.is_outside {
                let exists = |mask: &Mask| mask.kind != MaskKind::Key && mask.path.exists();
                let masks = self.read_list(folder, marker.list).unwrap_or_default();
                masks.is_empty() || masks.iter().any(exists)
            } else {
                let ids = needed_ids.get_or_insert_with(|| self.ids_in_use());
                ids.as_ref().is_none_or(|ids| ids.contains(marker.id))
            };
            // Another user's marker may be one that we cannot remove.
            if is_needed || folder.remove_file(name).is_err() {
                needed_lists.insert(marker.list.as_bytes().to_owned());
            }
            false
        });
    }

    /// The hex digits of each id that has a folder or a workspace.
    fn ids_in_use(&self) -> Option<HashSet<String>> {
        let stored = self.folder_names().ok()?.into_iter().map(|name| name.id);
        let attempted = self.workspaces().into_iter().filter_map(|(_, record)| record.snapshot);
        Some(stored.chain(attempted).map(|id| id.0.to_hex()).collect())
    }
}
