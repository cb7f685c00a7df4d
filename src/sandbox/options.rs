//! All that a caller can choose about a sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Access;
use crate::model::{Manifest, MountMode};

/// What the commands in a sandbox get, beyond what their snapshot asks for.
#[derive(Clone, Debug)]
pub struct SandboxOptions {
    pub(crate) writable_mounts: bool,
    pub(crate) copy_mounts: bool,
    pub(crate) workdir: Option<PathBuf>,
    /// Unset, a built task has none, and any other snapshot shares ours.
    pub(crate) network: Option<Network>,
    pub(crate) ports: BTreeSet<u16>,
    pub(crate) allowed: Vec<(PathBuf, Access)>,
    /// Whether the command gets `PATH`, the locale and the like, and a git identity.
    pub(crate) has_usual_variables: bool,
    /// Names and globs of our own variables that it gets too.
    pub(crate) passed_variables: Vec<OsString>,
    pub(crate) variables: BTreeMap<OsString, OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Network {
    Shared,
    Private,
}

impl Default for SandboxOptions {
    fn default() -> Self {
        Self {
            writable_mounts: false,
            copy_mounts: false,
            workdir: None,
            network: None,
            ports: BTreeSet::new(),
            allowed: Vec::new(),
            has_usual_variables: true,
            passed_variables: Vec::new(),
            variables: BTreeMap::new(),
        }
    }
}

impl SandboxOptions {
    /// Sets a variable. Otherwise a command gets only this process's `PATH`, `USER`,
    /// `LOGNAME`, `TERM`, `LANG`, `LC_*` and `TZ`, with its own `HOME` and a git identity.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Passes on this process's variables that have this name, or that match it as a glob.
    pub fn pass_env(mut self, pattern: impl Into<OsString>) -> Self {
        self.passed_variables.push(pattern.into());
        self
    }

    /// Leaves out the usual variables, so that a command has only what [`Self::env`] and
    /// [`Self::pass_env`] give it, with `HOME` and `PWD`.
    pub fn env_clear(self) -> Self {
        Self { has_usual_variables: false, ..self }
    }

    /// Lets commands change the mounts. The changes are kept in the workspace.
    pub fn writable_mounts(self, writable_mounts: bool) -> Self {
        Self { writable_mounts, ..self }
    }

    /// Makes the mounts writable copies, in which every rename works, and uses no overlay.
    pub fn copy_mounts(self, copy_mounts: bool) -> Self {
        Self { copy_mounts, ..self }
    }

    /// Shows the workspace at this absolute path, in place of the manifest's or its own.
    pub fn workdir(self, path: impl Into<PathBuf>) -> Self {
        Self { workdir: Some(path.into()), ..self }
    }

    /// Gives commands this machine's network, or only a loopback device of their own.
    /// Unset, a built task gets none.
    pub fn network(self, is_shared: bool) -> Self {
        Self { network: Some(if is_shared { Network::Shared } else { Network::Private }), ..self }
    }

    /// Gives commands a private network, in which this TCP port of our loopback answers.
    pub fn allow_port(mut self, port: u16) -> Self {
        self.ports.insert(port);
        self
    }

    /// Shows this file or directory too, read-only.
    pub fn allow_read(mut self, path: impl Into<PathBuf>) -> Self {
        self.allowed.push((path.into(), Access::ReadOnly));
        self
    }

    /// Shows this file, directory or device too, and lets commands change it.
    pub fn allow_write(mut self, path: impl Into<PathBuf>) -> Self {
        self.allowed.push((path.into(), Access::Writable));
        self
    }

    /// Passes on none of our variables.
    pub(crate) fn bare() -> Self {
        Self { has_usual_variables: false, ..Self::default() }
    }

    pub(crate) fn mount_mode(&self, manifest: &Manifest) -> MountMode {
        match (self.copy_mounts, self.writable_mounts || manifest.sandbox.is_some()) {
            (true, _) => MountMode::Copy,
            (false, true) => MountMode::Overlay,
            (false, false) => MountMode::ReadOnly,
        }
    }
}
