//! The command that is to run: its words, its environment and its standard streams.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where `execvp` looks if `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

#[derive(Debug)]
pub(crate) struct Program {
    pub(crate) name: OsString,
    pub(crate) arguments: Vec<OsString>,
    /// Those that the caller set, over our own environment.
    pub(crate) variables: BTreeMap<OsString, OsString>,
    pub(crate) inherits_variables: bool,
    pub(crate) stdin: Option<OwnedFd>,
    pub(crate) stdout: Option<OwnedFd>,
    pub(crate) stderr: Option<OwnedFd>,
}

impl Program {
    pub(crate) fn new(name: OsString) -> Self {
        let (arguments, variables, stdin, stdout, stderr) = Default::default();
        Self { name, arguments, variables, inherits_variables: true, stdin, stdout, stderr }
    }

    pub(crate) fn is_a_path(&self) -> bool {
        self.name.as_bytes().contains(&b'/')
    }

    /// The paths that `execvp` would try, in order. They may be relative.
    pub(crate) fn candidates(&self) -> Vec<PathBuf> {
        if self.is_a_path() {
            return vec![self.name.clone().into()];
        }
        let inherited = || env::var_os("PATH").filter(|_| self.inherits_variables);
        let path = self.variables.get(OsStr::new("PATH")).cloned().or_else(inherited);
        let folders = path.unwrap_or_else(|| DEFAULT_PATH.into());
        let in_folder = |folder: PathBuf| folder.join(Path::new(&self.name));
        env::split_paths(&folders).filter(|_| !self.name.is_empty()).map(in_folder).collect()
    }
}

/// Whether a variable of ours names a place that the command does not have, so that a
/// program would fail there rather than use its private home or `/tmp`.
pub(crate) fn is_withheld(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    name.starts_with("STILLFRAME_")
        || (name.starts_with("XDG_") && name.ends_with("_HOME"))
        || ["OLDPWD", "TEMP", "TMP", "TMPDIR", "XDG_RUNTIME_DIR"].contains(&&*name)
}
