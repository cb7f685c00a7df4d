//! Where each folder was captured from, for `list` to show.
//!
//! This stays out of the manifest, where it would change the id. A file holds the
//! source's path and a NUL. In a store from before `masks/`, more paths to mask may follow.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Store;
use super::folders::FolderName;
use crate::base::{Code, Error, Result};
use crate::base::{MAX_KERNEL_PATH, Name};
use crate::fs::Durability;
use crate::sys::Kind;

const SOURCES: Name = Name::literal("sources");
const MAX_BYTES: u64 = 16 << 20;
const MAX_PATHS: usize = 100_000;

impl Store {
    pub(super) fn source_of(&self, name: &FolderName) -> Option<PathBuf> {
        self.read_origins(name)?.into_iter().next()
    }

    /// `folder_mode` keeps the path as private as the snapshot is. A failure fails no job.
    pub(super) fn set_source(
        &self,
        name: &FolderName,
        source: &Path,
        folder_mode: u32,
        durability: Durability,
    ) {
        let mut origins = self.read_origins(name).unwrap_or_default();
        if origins.first().is_some_and(|noted| noted == source) {
            return;
        }
        // The earlier paths stay, since this file may be all that masks them.
        origins.retain(|noted| noted != source);
        origins.insert(0, source.to_owned());
        let _ =
            self.write_note(SOURCES, name.as_name(), note_mode(folder_mode), durability, |out| {
                let mut paths = origins.iter().map(|path| path.as_os_str().as_bytes());
                paths.try_for_each(|path| out.write_all(&[path, b"\0"].concat()))
            });
    }

    /// Every path in the folder's file, the source first.
    pub(super) fn read_origins(&self, name: &FolderName) -> Option<Vec<PathBuf>> {
        let file = self.open_subfolder(SOURCES).ok()??.open_file(name.as_name()).ok()?;
        let identity = file.stat().ok()?.identity;
        let is_plausible = identity.kind() == Kind::File && identity.size <= MAX_BYTES;
        is_plausible.then(|| decode(BufReader::new((&file).take(MAX_BYTES))))?
    }

    /// Refuses a file that is ours to read, and names no source.
    pub(super) fn refuse_damaged_origins(&self, name: &FolderName) -> Result<()> {
        let folder = self.open_subfolder(SOURCES)?;
        let is_there = folder.is_some_and(|folder| folder.open_file(name.as_name()).is_ok());
        if !is_there || self.source_of(name).is_some() {
            return Ok(());
        }
        let path = self.path.join(SOURCES).join(name.as_name());
        Err(Error::about(Code::Io, path, "is damaged, and tells what to mask")
            .with_hint("capture the snapshot again"))
    }

    pub(super) fn forget_source(&self, name: &FolderName) {
        if let Ok(Some(sources)) = self.open_subfolder(SOURCES) {
            let _ = sources.remove_file(name.as_name());
        }
    }

    /// Removes the files whose folder is gone.
    pub(super) fn prune_sources(&self) {
        self.prune_notes(SOURCES, |_, name| {
            FolderName::parse(name.as_bytes()).is_some_and(|name| !self.path_of(&name).exists())
        });
    }
}

/// The mode of a note that those may read who can read a folder of `folder_mode`.
pub(super) fn note_mode(folder_mode: u32) -> u32 {
    folder_mode & 0o044 | 0o400
}

/// Stops at the first thing that is not an absolute path.
fn decode(mut input: impl BufRead) -> Option<Vec<PathBuf>> {
    let mut paths = Vec::new();
    let mut field = Vec::new();
    while (&mut input).take(MAX_KERNEL_PATH as u64 + 1).read_until(0, &mut field).ok()? > 0 {
        let path = field.strip_suffix(b"\0").filter(|path| path.starts_with(b"/"))?;
        (paths.len() <= MAX_PATHS).then(|| paths.push(OsStr::from_bytes(path).into()))?;
        field.clear();
    }
    Some(paths)
}
