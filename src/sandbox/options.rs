//! All that a caller can choose about a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::Access;
use crate::model::MountMode;

#[derive(Debug)]
pub(crate) struct SandboxOptions {
    pub(crate) writable_mounts: bool,
    pub(crate) copy_mounts: bool,
    pub(crate) workdir: Option<PathBuf>,
    pub(crate) network: Network,
    pub(crate) allowed: Vec<(PathBuf, Access)>,
    /// Whether the command gets `PATH`, the locale and the like, and a git identity.
    pub(crate) has_usual_variables: bool,
    /// Names and globs of our own variables that it gets too.
    pub(crate) passed_variables: Vec<OsString>,
    pub(crate) variables: BTreeMap<OsString, OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
            network: Network::Shared,
            allowed: Vec::new(),
            has_usual_variables: true,
            passed_variables: Vec::new(),
            variables: BTreeMap::new(),
        }
    }
}

impl SandboxOptions {
    pub(crate) fn mount_mode(&self) -> MountMode {
        match (self.copy_mounts, self.writable_mounts) {
            (true, _) => MountMode::Copy,
            (false, true) => MountMode::Overlay,
            (false, false) => MountMode::ReadOnly,
        }
    }
}
