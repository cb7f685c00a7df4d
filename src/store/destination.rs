//! Where a new snapshot goes: to a path of its own, or into a store under its id.

use std::path::{Path, PathBuf};

use super::Store;
use crate::base::Control;
use crate::base::Result;
use crate::fs::{OutputDir, paths};

/// Where a snapshot is published.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Destination {
    /// At this path, which must not exist. Missing parents are made.
    Path(PathBuf),
    /// In this store, under its id.
    Store(Store),
}

impl Destination {
    /// Resolves a path, and refuses it if it exists.
    pub(crate) fn resolved(&self) -> Result<Self> {
        let Self::Path(path) = self else { return Ok(self.clone()) };
        let resolved = paths::resolve_parent(path)?;
        OutputDir::refuse_existing(&resolved).map(|()| Self::Path(resolved))
    }

    /// The snapshot's folder, or the store's.
    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::Path(path) => path,
            Self::Store(store) => store.path(),
        }
    }

    /// Opens the directory to stage in, making it if need be.
    pub(crate) fn output_dir(&self, control: &Control) -> Result<OutputDir> {
        match self {
            Self::Path(path) => OutputDir::create(path.parent().unwrap_or(path)),
            Self::Store(store) => store.output_dir(control),
        }
    }
}
