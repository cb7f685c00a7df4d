//! The folders in `snapshots/`: their names, their owners and their ages.

use std::cmp::Reverse;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};

use super::Store;
use crate::base::{Code, Context, Error, Name, Result, Timestamp, text};
use crate::fs::{Durability, OutputDir};
use crate::fs::{StagingName, paths};
use crate::model::{Algorithm, Hash, Id};
use crate::snapshot::Snapshot;
use crate::sys::{self, Dir, Kind, ListBuffer, OsError, process};

pub(super) const SNAPSHOTS: Name = Name::literal("snapshots");

const UNSIGNED: &str = "unsigned";
const UNSHARED: &str = ".unshared";
/// How many hex digits stand for a signer in a folder's name.
const SIGNER_DIGITS: usize = 16;

/// `<id>` for the first folder of an id, and `<id>.<uid>.<signer>` for the others.
/// One that shares no file has the longer name and then `.unshared`.
/// All can be worked out, so an insert never has to list the store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FolderName {
    pub(super) id: Id,
    text: String,
}

impl FolderName {
    pub(super) fn first(id: Id) -> Self {
        Self { id, text: id.0.to_hex() }
    }

    /// `signer` is a key's fingerprint, or its certificate.
    pub(super) fn further(id: Id, owner: u32, signer: Option<&str>) -> Self {
        let digits = signer.map(|signer| Algorithm::Sha256.hash(signer.as_bytes()).to_hex());
        let signer = digits.as_ref().map_or(UNSIGNED, |digits| &digits[..SIGNER_DIGITS]);
        Self { id, text: format!("{}.{owner}.{signer}", id.0.to_hex()) }
    }

    pub(super) fn unshared(id: Id, owner: u32, signer: Option<&str>) -> Self {
        Self { id, text: Self::further(id, owner, signer).text + UNSHARED }
    }

    pub(super) fn is_unshared(&self) -> bool {
        self.text.ends_with(UNSHARED)
    }

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?;
        let is_hex = |digits: &str| digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        let (digits, suffix) = text.split_at_checked(64).filter(|(digits, _)| is_hex(digits))?;
        if !suffix.is_empty() {
            let suffix = suffix.strip_suffix(UNSHARED).unwrap_or(suffix);
            let (owner, signer) = suffix.strip_prefix('.')?.split_once('.')?;
            let is_signer = signer == UNSIGNED || (signer.len() == SIGNER_DIGITS && is_hex(signer));
            owner.parse::<u32>().ok().filter(|_| is_signer)?;
        }
        Some(Self { id: Id(Hash::from_hex(digits)?), text: text.to_owned() })
    }

    /// Those of the sorted `names` whose id starts with these lowercase hex digits.
    pub(super) fn starting_with<'a>(names: &'a [Self], digits: &str) -> &'a [Self] {
        let rest = &names[names.partition_point(|name| *name.text < *digits)..];
        &rest[..rest.partition_point(|name| name.text.starts_with(digits))]
    }

    pub(super) fn as_name(&self) -> Name<'_> {
        Name::literal(&self.text)
    }
}

#[derive(Clone)]
pub(super) struct Folder {
    pub(super) name: FolderName,
    pub(super) owner: u32,
    /// When a capture or an unpack last returned it.
    pub(super) captured_at: Timestamp,
}

/// Folders of one id, in the order of their names. There is at least one.
pub(super) struct Folders(Vec<Folder>);

impl Folders {
    fn new(folders: Vec<Folder>) -> Option<Self> {
        (!folders.is_empty()).then_some(Self(folders))
    }

    pub(super) fn id(&self) -> Id {
        self.0[0].name.id
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Folder> {
        self.0.iter()
    }

    pub(super) fn captured_at(&self) -> Timestamp {
        self.iter().map(|folder| folder.captured_at).max().unwrap_or_default()
    }

    /// Those that this user may remove, if there are any.
    pub(super) fn removable(&self) -> Option<Self> {
        Self::new(self.iter().filter(|folder| may_remove(folder.owner)).cloned().collect())
    }

    /// The folder that stands for the id: the user's own that was returned, and so
    /// checked, most recently, or else the first that the user can read. Unshared
    /// folders come first, so that an id or a tag leads to the copy that was set apart.
    pub(super) fn preferred(&self, store: &Store) -> &Folder {
        let own = self.iter().filter(|folder| folder.owner == process::user());
        let is_readable = |folder: &&Folder| {
            store.peek(&folder.name).is_some_and(|snapshot| snapshot.tree().is_ok())
        };
        let unshared = self.iter().filter(|folder| folder.name.is_unshared());
        own.min_by_key(|folder| Reverse((folder.name.is_unshared(), folder.captured_at)))
            .or_else(|| unshared.chain(self.iter()).find(is_readable))
            .unwrap_or(&self.0[0])
    }
}

/// Whether this user may remove a snapshot or a tag that `owner` made.
pub(super) fn may_remove(owner: u32) -> bool {
    [0, owner].contains(&process::user())
}

/// Whether a store has filed `snapshot` as one whose files are never linked.
pub(super) fn is_unshared(snapshot: &Snapshot) -> bool {
    Store::holding(snapshot.path()).is_some_and(|(_, name)| name.is_unshared())
}

pub(super) fn belongs_to_another(path: impl AsRef<Path>, owner: u32) -> Error {
    Error::about(Code::PermissionDenied, path, format!("belongs to another user (uid {owner})"))
        .with_hint("ask that user or root to remove it")
}

impl Store {
    pub(super) fn path_of(&self, name: &FolderName) -> PathBuf {
        self.path.join(SNAPSHOTS).join(name.as_name())
    }

    /// The store that has filed the folder at a resolved path, and its name there.
    pub(super) fn holding(path: &Path) -> Option<(Self, FolderName)> {
        let (snapshots, name) = paths::split(path)?;
        let (store, _) = paths::split(snapshots).filter(|(_, name)| *name == SNAPSHOTS)?;
        Some((Self { path: store.to_owned() }, FolderName::parse(name.as_bytes())?))
    }

    /// The store that has filed `snapshot`, if one has.
    pub(crate) fn of_snapshot(snapshot: &Snapshot) -> Option<Self> {
        Self::holding(snapshot.path()).map(|(store, _)| store)
    }

    /// Makes the store's folder if it is missing.
    pub(crate) fn create(&self, durability: Durability) -> Result<Dir> {
        OutputDir::create(&self.path)?.keep(durability)
    }

    /// Opens a folder without its lock, which `gc` would take for use.
    pub(super) fn peek(&self, name: &FolderName) -> Option<Snapshot> {
        let path = self.path_of(name);
        Dir::open(&path).ok().map(|dir| Snapshot::held(path, dir))
    }

    /// Every folder's name, in order. This stats nothing.
    pub(super) fn folder_names(&self) -> Result<Vec<FolderName>> {
        let Some(snapshots) = self.open_subfolder(SNAPSHOTS)? else { return Ok(Vec::new()) };
        let mut names = Vec::new();
        let found = |name: Name, kind, _| {
            names.extend(FolderName::parse(name.as_bytes()).filter(|_| kind == Kind::Directory));
        };
        snapshots
            .list(&mut ListBuffer::default(), found)
            .cannot("list", self.path.join(SNAPSHOTS))?;
        names.sort_unstable_by(|a, b| a.text.cmp(&b.text));
        Ok(names)
    }

    pub(super) fn folders_of(&self, id: Id) -> Result<Folders> {
        self.folders_among(&self.folder_names()?, id)
    }

    /// As [`Self::folders_of`], given what [`Self::folder_names`] gave.
    pub(super) fn folders_among(&self, names: &[FolderName], id: Id) -> Result<Folders> {
        self.stat_folders(FolderName::starting_with(names, &id.0.to_hex()))?.pop().ok_or_else(
            || {
                let problem = format!("is not in the store {}", text::quote(&self.path));
                Error::about(Code::NotFound, id.to_string(), problem)
            },
        )
    }

    /// The folders of every id, the most recently captured first.
    pub(super) fn all_folders(&self) -> Result<Vec<Folders>> {
        let mut all = self.stat_folders(&self.folder_names()?)?;
        sort_by_age(&mut all);
        Ok(all)
    }

    fn stat_folders(&self, names: &[FolderName]) -> Result<Vec<Folders>> {
        let Some(snapshots) = self.open_subfolder(SNAPSHOTS)? else { return Ok(Vec::new()) };
        let stat = |name: &FolderName| {
            let stat = snapshots.stat_child(name.as_name()).ok()?;
            Some(Folder { name: name.clone(), owner: stat.owner, captured_at: stat.identity.mtime })
        };
        let ids = names.chunk_by(|a, b| a.id == b.id);
        Ok(ids.filter_map(|names| Folders::new(names.iter().filter_map(stat).collect())).collect())
    }

    pub(super) fn open_subfolder(&self, name: Name) -> Result<Option<Dir>> {
        let path = self.path.join(name);
        match Dir::open(&path) {
            Err(OsError::NotFound) => Ok(None),
            opened => opened.map(Some).map_err(|cause| Error::input("open", path, cause)),
        }
    }

    /// Opens one of the store's own folders, making it if need be. In a store that
    /// several users can write, it gets the store's group and mode, whatever the umask.
    pub(super) fn create_subfolder(&self, name: Name, durability: Durability) -> Result<Dir> {
        let top = self.create(durability)?;
        let stat = top.stat().cannot("stat", &self.path)?;
        let path = self.path.join(name);
        if stat.identity.mode & 0o022 != 0 && top.stat_child(name).is_err() {
            // Another user must never find it with the wrong mode, so rename it into place.
            let hidden = StagingName::random();
            top.create_dir(hidden.as_name(), 0o700).cannot("create", &path)?;
            // This fails if we are not in the group, which then is not how we got in.
            let _ = chown(self.path.join(hidden.as_name()), None, Some(stat.group));
            let publish = || -> sys::Result<()> {
                top.open_dir(hidden.as_name())?.set_mode(stat.identity.mode & 0o3777)?;
                top.rename_new(hidden.as_name(), &top, name)?;
                durability.sync_names(&top)
            };
            match publish().inspect_err(|_| _ = top.remove_dir(hidden.as_name())) {
                Err(OsError::AlreadyExists) => {}
                published => published.cannot("create", &path)?,
            }
        }
        OutputDir::create(&path)?.keep(durability)
    }
}

/// Puts the most recently captured first.
pub(super) fn sort_by_age(ids: &mut [Folders]) {
    ids.sort_unstable_by_key(|folders| Reverse((folders.captured_at(), folders.id().0.0)));
}
