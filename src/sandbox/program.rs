//! The command that is to run: its words, its place, its time and its standard streams.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

const KILL_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Program {
    pub(crate) name: OsString,
    pub(crate) arguments: Vec<OsString>,
    /// Relative to the workdir.
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) timeout: Option<Duration>,
    /// How long after a timeout's SIGTERM its processes are killed.
    pub(crate) kill_after: Duration,
    pub(crate) stdin: Option<OwnedFd>,
    pub(crate) stdout: Option<OwnedFd>,
    pub(crate) stderr: Option<OwnedFd>,
}

impl Program {
    pub(crate) fn new(name: OsString) -> Self {
        Self {
            name,
            arguments: Vec::new(),
            cwd: None,
            timeout: None,
            kill_after: KILL_AFTER,
            stdin: None,
            stdout: None,
            stderr: None,
        }
    }

    /// The paths that `execvp` would try, in order, given the folders of `PATH`. They may be
    /// relative to the workdir.
    pub(super) fn candidates(&self, search_path: &[PathBuf]) -> Vec<PathBuf> {
        let cwd = self.cwd.clone().unwrap_or_default();
        match self.name.as_bytes() {
            [] => Vec::new(),
            name if name.contains(&b'/') => vec![cwd.join(&self.name)],
            _ => search_path.iter().map(|folder| cwd.join(folder).join(&self.name)).collect(),
        }
    }
}
