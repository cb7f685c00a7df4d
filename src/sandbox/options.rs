//! All that a caller can choose about a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::Access;
use crate::model::{Manifest, MountMode};

#[derive(Clone, Debug)]
pub(crate) struct SandboxOptions {
    pub(crate) writable_mounts: bool,
    pub(crate) copy_mounts: bool,
    pub(crate) workdir: Option<PathBuf>,
    /// Unset, a built task has none, and any other snapshot shares ours.
    pub(crate) network: Option<Network>,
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
            network: None,
            allowed: Vec::new(),
            has_usual_variables: true,
            passed_variables: Vec::new(),
            variables: BTreeMap::new(),
        }
    }
}

impl SandboxOptions {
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
