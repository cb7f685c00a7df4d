//! The records of workspaces.
//!
//! A record is filed by its directory's path, and holds what tells that directory from a
//! later one at the same path. It is no cache: without it, `exec` refuses the directory.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Store;
use super::folders::may_remove;
use crate::base::{Context, Name, RelPath, Result, Timestamp, json};
use crate::model::{Id, MountMode};
use crate::sys::{Dir, OsError, process};

const WORKSPACES: Name = Name::literal("workspaces");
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
            checkout_time: None,
            hidden_files: HiddenFiles::Withheld,
            is_copying_mounts: false,
            top: None,
            mount_points: Vec::new(),
            workdir: None,
        }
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
    /// A file that is missing or damaged gives `None`.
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
        let Ok(mut file) = serde_json::from_slice::<Self>(&bytes) else { return Ok(None) };
        if mode & 0o7777 == FILE_MODE | RESET_BEGUN {
            file.record.snapshot = None;
        }
        Ok(Some(file))
    }

    fn is_about(&self, dir: &Dir) -> Result<bool, OsError> {
        let stored = self.directory.as_ref().and_then(|hex| const_hex::decode(hex).ok());
        Ok(dir.lasting_id()?.matches(&stored.unwrap_or_default()))
    }
}

fn file_name(path: &Path) -> String {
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
            return Ok(None);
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
    ) -> Result<()> {
        let id = dir.lasting_id().cannot("stat", path)?;
        let file = RecordFile {
            path: json::OwnedPath(path.to_owned()),
            directory: id.to_bytes().map(const_hex::encode),
            record: record.clone(),
        };
        self.write_note(WORKSPACES, Name::literal(&file_name(path)), FILE_MODE, |out| {
            Ok(serde_json::to_writer(out, &file)?)
        })
    }

    /// Unsets the snapshot in an existing record, and takes no space to do so.
    pub(crate) fn mark_reset_begun(&self, path: &Path) -> Result<()> {
        let name = file_name(path);
        let record = self.create_subfolder(WORKSPACES)?.open_file(Name::literal(&name));
        let marked = record.and_then(|record| record.set_mode(FILE_MODE | RESET_BEGUN));
        marked.cannot("write", self.path.join(WORKSPACES).join(name))
    }

    /// Removes the records whose directory is gone.
    pub(super) fn prune_workspaces(&self) {
        self.prune_notes(WORKSPACES, |folder, name| {
            let is_ours = folder.stat_child(name).is_ok_and(|stat| may_remove(stat.owner));
            let file = RecordFile::read(folder, name).ok().flatten();
            is_ours && file.is_some_and(|file| matches!(file.path.0.try_exists(), Ok(false)))
        });
    }
}
