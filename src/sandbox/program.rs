//! The command that is to run: its words, its place, its time and its standard streams.

use std::ffi::OsString;
use std::fs::File;
use std::io;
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
    /// Whether a signal to us is passed on to it. Otherwise an interrupt kills it.
    pub(crate) gets_signals: bool,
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
            gets_signals: true,
            stdin: None,
            stdout: None,
            stderr: None,
        }
    }

    /// One of a task's own commands. It reads nothing, and all that it prints goes to `output`.
    pub(crate) fn shell(command: &str, output: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            arguments: vec!["-c".into(), command.into()],
            gets_signals: false,
            stdin: Some(File::open("/dev/null")?.into()),
            stdout: Some(output.try_clone()?),
            stderr: Some(output),
            ..Self::new("/bin/sh".into())
        })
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
