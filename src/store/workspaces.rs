//! The records of workspaces.
//!
//! A record is filed by its directory's path, and holds what tells that directory from a
//! later one at the same path. It is no cache: without it, `exec` refuses the directory.
//!
//! A record that was not synced can be empty after a power cut. So a workspace of `exec`'s
//! also has a *claim*: a symbolic link whose text names the directory. A link is whole or absent.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Store;
use super::folders::may_remove;
use crate::base::{Context, Name, RelPath, Result, Timestamp, json};
use crate::fs::{self, Durability};
use crate::model::{Id, MountMode};
use crate::sys::{Dir, OsError, process};

pub(super) const WORKSPACES: Name = Name::literal("workspaces");
const CLAIM: &str = ".claim";
const MAX_BYTES: u64 = 64 << 20;
const FILE_MODE: u32 = 0o600;
/// On a record's file, this mode bit means that a reset has begun. Unlike a new file,
/// it can be set on a full disk.
const RESET_BEGUN: u32 = 0o1000;

/// All the state of an attempt that is not in its files. Records of the first layout have
/// only `snapshot` and `mounts`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkspaceRecord {
    /// Unset from the start of a reset until its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) snapshot: Option<Id>,
    pub(crate) mounts: MountMode,
    #[serde(default)]
    pub(crate) maker: Maker,
    /// The tag by which the snapshot was named.
    pub(crate) tag: Option<String>,
    /// That tag's twin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) twin: Option<Id>,
    /// Where the snapshot is, if that is not in this store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) snapshot_path: Option<json::OwnedPath>,
    /// The mtime of the checked-out files.
    pub(crate) checkout_time: Option<Timestamp>,
    #[serde(default)]
    pub(crate) hidden_files: HiddenFiles,
    /// Set from the start of a copy of the mounts until its end.
    #[serde(default)]
    pub(crate) is_copying_mounts: bool,
    /// What the directory itself was like before the first command.
    pub(crate) top: Option<TopInode>,
    /// The mounts of which the directory has no copy.
    #[serde(default)]
    pub(crate) mount_points: Vec<RelPath>,
    pub(crate) workdir: Option<json::OwnedPath>,
    /// Its file cannot be read, so nothing but `maker` is known.
    #[serde(skip)]
    pub(crate) is_damaged: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Maker {
    /// `exec` found the directory empty, so all in it may be discarded.
    #[default]
    Exec,
    /// The directory is the user's own, and `restore` or `materialize` has written in it.
    User,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HiddenFiles {
    #[default]
    Withheld,
    /// A delivery has begun, so some of them may be there.
    Arriving,
    Delivered,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TopInode {
    pub(crate) mode: u32,
    pub(crate) group: u32,
    pub(crate) flags: u32,
}

impl WorkspaceRecord {
    pub(crate) fn new(maker: Maker) -> Self {
        Self {
            snapshot: None,
            mounts: MountMode::ReadOnly,
            maker,
            tag: None,
            twin: None,
            snapshot_path: None,
            checkout_time: None,
            hidden_files: HiddenFiles::Withheld,
            is_copying_mounts: false,
            top: None,
            mount_points: Vec::new(),
            workdir: None,
            is_damaged: false,
        }
    }

    fn damaged(maker: Maker) -> Self {
        Self { is_damaged: true, ..Self::new(maker) }
    }
}

#[derive(Serialize, Deserialize)]
struct RecordFile {
    path: json::OwnedPath,
    /// The directory's [`Dir::lasting_id`], in hex.
    directory: Option<String>,
    record: WorkspaceRecord,
}

impl RecordFile {
    /// Gives `None` if the file is missing, or is damaged and has no claim.
    fn read(folder: &Dir, name: Name) -> Result<Option<Self>, OsError> {
        let read = || {
            let file = folder.open_file(name)?;
            Ok((file.read_whole(MAX_BYTES)?, file.stat()?.identity.mode))
        };
        let (bytes, mode) = match read() {
            Err(OsError::NotFound | OsError::TooLarge | OsError::WrongKind | OsError::IsALink) => {
                return Ok(None);
            }
            read => read?,
        };
        let Ok(mut file) = serde_json::from_slice::<Self>(&bytes) else {
            return Ok(Self::from_claim(folder, name));
        };
        if mode & 0o7777 == FILE_MODE | RESET_BEGUN {
            file.record.snapshot = None;
        }
        Ok(Some(file))
    }

    fn from_claim(folder: &Dir, name: Name) -> Option<Self> {
        let claim = claim_of(name);
        let claim = Name::new(&claim)?;
        let owner = |name| folder.stat_child(name).map(|stat| stat.owner);
        let text = folder.read_link(claim).ok().filter(|_| owner(claim) == owner(name))?;
        let (directory, path) = text.split_at(text.iter().position(|&byte| byte == b'/')?);
        Some(Self {
            path: json::OwnedPath(OsStr::from_bytes(path).into()),
            directory: String::from_utf8(directory.into()).ok(),
            record: WorkspaceRecord::damaged(Maker::Exec),
        })
    }

    /// A failure only means that a damaged record could not be reset.
    fn update_claim(&self, folder: &Dir, name: Name) {
        let claim = claim_of(name);
        let Some(claim) = Name::new(&claim) else { return };
        let directory = self.directory.as_ref().filter(|_| self.record.maker == Maker::Exec);
        let text = directory.map(|id| [id.as_bytes(), self.path.0.as_os_str().as_bytes()].concat());
        if folder.read_link(claim).ok().as_deref() != text.as_deref() {
            let _ = folder.remove_file(claim);
            text.inspect(|text| _ = folder.create_symlink(claim, text));
        }
    }

    fn is_about(&self, dir: &Dir) -> Result<bool, OsError> {
        let stored = self.directory.as_ref().and_then(|hex| const_hex::decode(hex).ok());
        Ok(dir.lasting_id()?.matches(&stored.unwrap_or_default()))
    }
}

fn claim_of(record: Name) -> Vec<u8> {
    [record.as_bytes(), CLAIM.as_bytes()].concat()
}

pub(super) fn file_name(path: &Path) -> String {
    format!("{}.{}", blake3::hash(path.as_os_str().as_bytes()).to_hex(), process::user())
}

impl Store {
    /// This user's record of `dir`, which is at the resolved `path`.
    pub(crate) fn workspace(&self, dir: &Dir, path: &Path) -> Result<Option<WorkspaceRecord>> {
        let Some(folder) = self.open_subfolder(WORKSPACES)? else { return Ok(None) };
        let name = file_name(path);
        let name = Name::literal(&name);
        // In a shared store, another user could otherwise have us empty any directory.
        if folder.stat_child(name).is_ok_and(|stat| stat.owner != process::user()) {
            return Ok(None);
        }
        let shown = self.path.join(WORKSPACES).join(name);
        let Some(file) = RecordFile::read(&folder, name).cannot("read", shown)? else {
            return Ok(folder.stat_child(name).ok().map(|_| WorkspaceRecord::damaged(Maker::User)));
        };
        let is_same = file.path.0 == path && file.is_about(dir).cannot("stat", path)?;
        Ok(is_same.then_some(file.record))
    }

    /// Every workspace that still exists and whose record we can read.
    pub(crate) fn workspaces(&self) -> Vec<(PathBuf, WorkspaceRecord)> {
        let Ok(Some(folder)) = self.open_subfolder(WORKSPACES) else { return Vec::new() };
        let read = |name: &RelPath| {
            let file = RecordFile::read(&folder, name.name()?).ok()??;
            let exists = file.is_about(&Dir::open(&file.path.0).ok()?).ok()?;
            exists.then_some((file.path.0, file.record))
        };
        folder.names().unwrap_or_default().iter().filter_map(read).collect()
    }

    pub(crate) fn set_workspace(
        &self,
        dir: &Dir,
        path: &Path,
        record: &WorkspaceRecord,
        durability: Durability,
    ) -> Result<()> {
        let id = dir.lasting_id().cannot("stat", path)?;
        let file = RecordFile {
            path: json::OwnedPath(path.to_owned()),
            directory: id.to_bytes().map(const_hex::encode),
            record: record.clone(),
        };
        let name = file_name(path);
        let name = Name::literal(&name);
        let folder = self.lock_notes(WORKSPACES, durability)?;
        file.update_claim(&folder, name);
        fs::replace_file(&folder, name, FILE_MODE, durability, |out| {
            Ok(serde_json::to_writer(out, &file)?)
        })
        .cannot("write in", self.path.join(WORKSPACES))
    }

    /// Unsets the snapshot in an existing record, and takes no space to do so.
    pub(crate) fn mark_reset_begun(&self, path: &Path, durability: Durability) -> Result<()> {
        let name = file_name(path);
        let record = self.create_subfolder(WORKSPACES, durability)?.open_file(Name::literal(&name));
        let marked = record.and_then(|record| {
            record.set_mode(FILE_MODE | RESET_BEGUN).and_then(|()| durability.sync_file(&record))
        });
        marked.cannot("write", self.path.join(WORKSPACES).join(name))
    }

    /// Removes the records whose directory is gone or unknown, and their claims.
    pub(super) fn prune_workspaces(&self) {
        // A record comes before its claim.
        self.prune_notes(WORKSPACES, |folder, name| {
            let is_ours = folder.stat_child(name).is_ok_and(|stat| may_remove(stat.owner));
            let is_gone = |file: RecordFile| matches!(file.path.0.try_exists(), Ok(false));
            is_ours
                && match name.as_bytes().strip_suffix(CLAIM.as_bytes()).and_then(Name::new) {
                    Some(record) => folder.stat_child(record).is_err(),
                    None => {
                        RecordFile::read(folder, name).is_ok_and(|file| file.is_none_or(is_gone))
                    }
                }
        });
    }
}
