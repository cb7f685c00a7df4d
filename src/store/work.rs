//! The folders in which builds and gradings do their work, and the logs that builds keep.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use super::Store;
use crate::base::{Context, Control, Name, Result};
use crate::fs::{self, Durability, WorkFolder};
use crate::model::Algorithm;
use crate::sys::process;

const WORK: Name = Name::literal("work");
const LOGS: Name = Name::literal("logs");

impl Store {
    /// No sandbox shows a store, so nothing here is in any command's sight.
    pub(crate) fn work_folder(&self, control: &Control) -> Result<WorkFolder> {
        let parent = self.create_subfolder(WORK, Durability::Unsynced)?;
        // Unmounting an overlay writes the folder's files out. To remove each one may then wait
        // for the disk to discard its blocks.
        WorkFolder::inside(parent, &self.path.join(WORK), control.readers().waiting)
    }

    /// Creates a log that only this user can read. No collection removes it while it is open.
    pub(crate) fn create_log(&self) -> Result<(File, PathBuf)> {
        let _folder = self.lock_notes(LOGS, Durability::Unsynced)?;
        let random = Algorithm::Blake3.hash(fs::StagingName::random().as_name().as_bytes());
        let name = format!("{}-{}.log", process::user(), &random.to_hex()[..16]);
        let path = self.path.join(LOGS).join(name);
        let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path);
        let file = file.cannot("create", &path)?;
        let _ = file.try_lock_shared();
        Ok((file, path))
    }

    /// Removes what killed jobs left, and the logs of finished ones.
    pub(super) fn prune_work(&self, control: &Control) {
        if let Ok(Some(work)) = self.open_subfolder(WORK) {
            fs::sweep(&work, control.threads());
        }
        self.prune_notes(LOGS, |_, name| {
            File::open(self.path.join(LOGS).join(name)).is_ok_and(|log| log.try_lock().is_ok())
        });
    }
}
