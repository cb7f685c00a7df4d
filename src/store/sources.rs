//! The path that each folder was captured from, for `list` to show.
//!
//! It stays out of the manifest, where it would change the id. A file holds the path
//! and then a NUL, without which it was cut short. No failure here fails a job.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Store;
use super::folders::FolderName;
use crate::base::Name;
use crate::sys::ListBuffer;

const SOURCES: Name = Name::literal("sources");
const MAX_BYTES: u64 = 64 << 10;

impl Store {
    pub(super) fn source_of(&self, name: &FolderName) -> Option<PathBuf> {
        let file = self.open_subfolder(SOURCES).ok()??.open_file(name.as_name()).ok()?;
        Some(OsStr::from_bytes(file.read_whole(MAX_BYTES).ok()?.strip_suffix(b"\0")?).into())
    }

    /// `folder_mode` keeps the path as private as the snapshot is.
    pub(super) fn set_source(&self, name: &FolderName, source: &Path, folder_mode: u32) {
        if self.source_of(name).as_deref() == Some(source) {
            return;
        }
        let Ok(sources) = self.create_subfolder(SOURCES) else { return };
        let _ = sources.remove_file(name.as_name());
        if let Ok(file) = sources.create_file(name.as_name(), folder_mode & 0o044 | 0o400) {
            let _ = file.write_all_at(&[source.as_os_str().as_bytes(), b"\0"].concat(), 0);
        }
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
