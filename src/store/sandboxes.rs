//! The sockets of running sandboxes, each under the name of its workspace's record.
//!
//! A socket is made and removed only under its workspace's lock. A sandbox that is stopped
//! removes its own, so one at which nobody listens is that of a sandbox that died.

use std::io::ErrorKind::{ConnectionRefused, NotFound};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use super::Store;
use super::workspaces::{WORKSPACES, file_name};
use crate::base::{Code, Context, Error, Name, RelPath, Result};
use crate::fs::{Durability, StagingName};
use crate::sys::{Dir, OsError, process, socket};

const SANDBOXES: Name = Name::literal("sandboxes");

/// The place of this user's socket for one workspace.
pub(crate) struct SandboxSocket<'a> {
    store: &'a Store,
    name: String,
}

/// What a connection to that place finds.
pub(crate) enum Knock {
    NoSandbox,
    Died,
    Answered(UnixStream),
}

impl Store {
    /// `dir` is resolved.
    pub(crate) fn sandbox_socket(&self, dir: &Path) -> SandboxSocket<'_> {
        SandboxSocket { store: self, name: file_name(dir) }
    }

    pub(crate) fn sandbox_sockets(&self) -> Result<Vec<SandboxSocket<'_>>> {
        let Some(folder) = self.open_subfolder(SANDBOXES)? else { return Ok(Vec::new()) };
        let names = folder.names().cannot("list", self.path.join(SANDBOXES))?;
        let suffix = format!(".{}", process::user());
        let ours = |name: &RelPath| {
            let name =
                str::from_utf8(name.as_bytes()).ok().filter(|name| name.ends_with(&suffix))?;
            Some(SandboxSocket { store: self, name: name.to_owned() })
        };
        Ok(names.iter().filter_map(ours).collect())
    }

    /// Removes the dead sockets of workspaces that are gone.
    pub(super) fn prune_sandboxes(&self) {
        self.prune_notes(SANDBOXES, |folder, name| {
            matches!(self.path.join(WORKSPACES).join(name).try_exists(), Ok(false))
                && folder.connect_to(name).is_err_and(|cause| cause.kind() == ConnectionRefused)
        });
    }
}

impl SandboxSocket<'_> {
    pub(crate) fn knock(&self) -> Result<Knock> {
        let Some(folder) = self.store.open_subfolder(SANDBOXES)? else {
            return Ok(Knock::NoSandbox);
        };
        let stream = match folder.connect_to(self.name()) {
            Err(cause) if cause.kind() == NotFound => return Ok(Knock::NoSandbox),
            Err(cause) if cause.kind() == ConnectionRefused => return Ok(Knock::Died),
            connected => connected.cannot("connect to", self.path())?,
        };
        // In a shared store, another user could otherwise collect our commands and our streams.
        if socket::peer(&stream).cannot("connect to", self.path())?.0 != process::user() {
            return Err(Error::about(
                Code::PermissionDenied,
                self.path(),
                "is another user's socket",
            )
            .with_hint("have it removed, or use a store of your own"));
        }
        Ok(Knock::Answered(stream))
    }

    /// The socket gets its name only once it listens, so that it is never taken for a dead one.
    pub(crate) fn listen(&self) -> Result<UnixListener> {
        let folder = self.store.lock_notes(SANDBOXES, Durability::Unsynced)?;
        let hidden = StagingName::random();
        let listener = folder.listen_at(hidden.as_name()).cannot("create", self.path())?;
        let publish = |folder: &Dir| {
            folder.open_mount_point(hidden.as_name())?.set_mode(0o600)?;
            folder.rename_over(hidden.as_name(), folder, self.name())
        };
        publish(&folder).cannot("create", self.path()).map(|()| listener)
    }

    pub(crate) fn remove(&self) -> Result<()> {
        let Some(folder) = self.store.open_subfolder(SANDBOXES)? else { return Ok(()) };
        match folder.remove_file(self.name()) {
            Err(OsError::NotFound) => Ok(()),
            removed => removed.cannot("remove", self.path()),
        }
    }

    fn name(&self) -> Name<'_> {
        Name::literal(&self.name)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.store.path.join(SANDBOXES).join(&self.name)
    }
}
