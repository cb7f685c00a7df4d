//! Where each folder was captured from, for `list` to show and `exec` to mask.
//!
//! This stays out of the manifest, where it would change the id. A file holds the
//! source's path and then the folders of any hidden files, each followed by a NUL.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Store;
use super::folders::FolderName;
use crate::base::{Context, Name, Result};
use crate::fs;
use crate::snapshot::Snapshot;
use crate::sys::{Kind, ListBuffer};

const SOURCES: Name = Name::literal("sources");
const MAX_BYTES: u64 = 16 << 20;
const MAX_PATHS: usize = 100_000;
/// Linux opens no longer path.
const MAX_PATH_BYTES: usize = 4096;

impl Store {
    /// The source's path and then the hidden files' folders, if `snapshot` was captured
    /// into this store. They may be gone, or lie in one another.
    pub(crate) fn origins(&self, snapshot: &Snapshot) -> Vec<PathBuf> {
        let filed = Self::holding(snapshot.path()).filter(|(store, _)| store == self);
        let Some((_, own)) = filed else { return Vec::new() };
        let mut origins = self.read_origins(&own).unwrap_or_default();
        // An id opens only one of its folders, and tasks may have been captured into another.
        let names = self.folder_names().unwrap_or_default();
        for name in names.iter().filter(|name| name.id == own.id && **name != own) {
            let has_source = !origins.is_empty();
            origins.extend(self.read_origins(name).into_iter().flatten().skip(has_source.into()));
        }
        origins
    }

    pub(super) fn source_of(&self, name: &FolderName) -> Option<PathBuf> {
        self.read_origins(name)?.into_iter().next()
    }

    /// `folder_mode` keeps the path as private as the snapshot is. A failure fails no job.
    pub(super) fn set_source(&self, name: &FolderName, source: &Path, folder_mode: u32) {
        let mut origins = self.read_origins(name).unwrap_or_default();
        if origins.first().is_none_or(|noted| noted != source) {
            origins.splice(..origins.len().min(1), [source.to_owned()]);
            let _ = self.write_origins(name, &origins, folder_mode);
        }
    }

    /// Adds to the hidden files' folders of a snapshot that has just been captured from
    /// `source`. Those of earlier captures stay. One that is in no store has no note.
    pub(crate) fn add_hidden_folders(
        snapshot: &Snapshot,
        source: &Path,
        folders: &[PathBuf],
    ) -> Result<()> {
        let Some((store, name)) = Self::holding(snapshot.path()) else { return Ok(()) };
        let noted = store.read_origins(&name).unwrap_or_default();
        let mut origins: Vec<_> = noted.iter().skip(1).chain(folders).cloned().collect();
        origins.sort();
        origins.dedup();
        origins.insert(0, source.to_owned());
        if origins == noted {
            return Ok(());
        }
        let mode = snapshot.dir.stat().cannot("stat", snapshot.path())?.identity.mode;
        store.write_origins(&name, &origins, mode)
    }

    fn read_origins(&self, name: &FolderName) -> Option<Vec<PathBuf>> {
        let file = self.open_subfolder(SOURCES).ok()??.open_file(name.as_name()).ok()?;
        let identity = file.stat().ok()?.identity;
        let is_plausible = identity.kind() == Kind::File && identity.size <= MAX_BYTES;
        is_plausible.then(|| decode(BufReader::new((&file).take(MAX_BYTES))))?
    }

    fn write_origins(
        &self,
        name: &FolderName,
        origins: &[PathBuf],
        folder_mode: u32,
    ) -> Result<()> {
        let (sources, mode) = (self.create_subfolder(SOURCES)?, folder_mode & 0o044 | 0o400);
        fs::replace_file(&sources, name.as_name(), mode, false, |out| {
            out.write_all(&encode(origins)?)
        })
        .cannot("write in", self.path.join(SOURCES))
    }

    pub(super) fn forget_source(&self, name: &FolderName) {
        if let Ok(Some(sources)) = self.open_subfolder(SOURCES) {
            let _ = sources.remove_file(name.as_name());
        }
    }

    /// Removes the files whose folder is gone.
    pub(super) fn prune_sources(&self) {
        let Ok(Some(sources)) = self.open_subfolder(SOURCES) else { return };
        let _ = sources.list(&mut ListBuffer::default(), |name, _, _| {
            if FolderName::parse(name.as_bytes()).is_some_and(|name| !self.path_of(&name).exists())
            {
                let _ = sources.remove_file(name);
            }
        });
    }
}

/// Refuses what [`decode`] would, since a note that is lost unmasks its folders.
fn encode(origins: &[PathBuf]) -> io::Result<Vec<u8>> {
    let paths = origins.iter().map(|path| path.as_os_str().as_bytes());
    let bytes = paths.flat_map(|path| [path, b"\0"]).collect::<Vec<_>>().concat();
    if bytes.len() as u64 > MAX_BYTES || decode(&bytes[..]).is_none() {
        let problem = format!(
            "it takes {MAX_PATHS} folders of hidden files, \
             of {MAX_PATH_BYTES} bytes each and {MAX_BYTES} in all"
        );
        return Err(io::Error::new(ErrorKind::FileTooLarge, problem));
    }
    Ok(bytes)
}

/// Stops at the first thing that is not an absolute path.
fn decode(mut input: impl BufRead) -> Option<Vec<PathBuf>> {
    let (mut paths, mut field) = (Vec::new(), Vec::new());
    while (&mut input).take(MAX_PATH_BYTES as u64 + 1).read_until(0, &mut field).ok()? > 0 {
        let path = field.strip_suffix(b"\0").filter(|path| path.starts_with(b"/"))?;
        (paths.len() <= MAX_PATHS).then(|| paths.push(OsStr::from_bytes(path).into()))?;
        field.clear();
    }
    Some(paths)
}
