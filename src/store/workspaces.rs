//! The records of the directories that `exec` made, and so may empty again.
//!
//! A record is filed by the directory's path, and holds what tells that directory from
//! a later one at the same path. It is no cache: without it, a workspace is refused.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Store;
use super::folders::may_remove;
use crate::base::{Context, Name, Result, json};
use crate::fs;
use crate::model::Id;
use crate::sys::{Dir, ListBuffer, OsError, process};

const WORKSPACES: Name = Name::literal("workspaces");
const MAX_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WorkspaceRecord {
    /// Unset from the start of a reset until its end.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "read_id")]
    pub(crate) snapshot: Option<Id>,
    pub(crate) mounts: MountPoints,
}

/// What the files in a workspace's mount points are.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MountPoints {
    /// Only what runs have changed.
    UpperLayers,
    /// The whole mounts.
    Copies,
}

#[derive(Serialize, Deserialize)]
struct RecordFile {
    #[serde(serialize_with = "json::path", deserialize_with = "read_path")]
    path: PathBuf,
    /// From [`Dir::lasting_id`].
    directory: Option<String>,
    record: WorkspaceRecord,
}

fn read_path<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    let json::Bytes(bytes) = Deserialize::deserialize(deserializer)?;
    Ok(std::ffi::OsStr::from_bytes(&bytes).into())
}

fn read_id<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Id>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(serde::de::Error::custom)
}

impl RecordFile {
    /// A file that is missing or damaged gives `None`.
    fn read(folder: &Dir, name: Name) -> Result<Option<Self>, OsError> {
        match folder.open_file(name).and_then(|file| file.read_whole(MAX_BYTES)) {
            Err(OsError::NotFound | OsError::TooLarge | OsError::WrongKind | OsError::IsALink) => {
                Ok(None)
            }
            bytes => Ok(serde_json::from_slice(&bytes?).ok()),
        }
    }

    fn is_about(&self, dir: &Dir) -> Result<bool, OsError> {
        Ok(self.directory.is_some() && self.directory == lasting_id(dir)?)
    }
}

fn lasting_id(dir: &Dir) -> Result<Option<String>, OsError> {
    Ok(dir.lasting_id()?.map(const_hex::encode))
}

fn file_name(path: &Path) -> String {
    format!("{}.{}", blake3::hash(path.as_os_str().as_bytes()).to_hex(), process::user())
}

impl Store {
    /// The record of `dir`, which is at the resolved `path`, if it is this user's workspace.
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
        let is_same = file.path == path && file.is_about(dir).cannot("stat", path)?;
        Ok(is_same.then_some(file.record))
    }

    pub(crate) fn set_workspace(
        &self,
        dir: &Dir,
        path: &Path,
        record: WorkspaceRecord,
    ) -> Result<()> {
        let (folder, name) = (self.create_subfolder(WORKSPACES)?, file_name(path));
        let directory = lasting_id(dir).cannot("stat", path)?;
        let file = RecordFile { path: path.to_owned(), directory, record };
        fs::replace_file(&folder, Name::literal(&name), 0o600, false, |out| {
            Ok(serde_json::to_writer(out, &file)?)
        })
        .cannot("write", self.path.join(WORKSPACES).join(&name))
    }

    /// Removes the records whose directory is gone.
    pub(super) fn prune_workspaces(&self) {
        let Ok(Some(folder)) = self.open_subfolder(WORKSPACES) else { return };
        let _ = folder.list(&mut ListBuffer::default(), |name, _, _| {
            let is_ours = folder.stat_child(name).is_ok_and(|stat| may_remove(stat.owner));
            if is_ours
                && let Ok(Some(file)) = RecordFile::read(&folder, name)
                && matches!(file.path.try_exists(), Ok(false))
            {
                let _ = folder.remove_file(name);
            }
        });
    }
}
