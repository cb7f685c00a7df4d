//! Where a new snapshot goes: to a path of its own, or into a store under its id.

use std::path::{Path, PathBuf};

use crate::base::{Code, Control, Error, Name, RelPath, Result};
use crate::fs::{OutputDir, paths};
use crate::model::{Id, Manifest};
use crate::snapshot::{self, Sealed, Snapshot};
use crate::store::Store;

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
    pub(crate) fn output_dir(&self) -> Result<OutputDir> {
        match self {
            Self::Path(path) => OutputDir::create(path.parent().unwrap_or(path)),
            Self::Store(store) => store.output_dir(),
        }
    }

    /// Gives the snapshot, and whether it is `sealed` rather than an intact one
    /// of the same id that the store had already, perhaps with another signature.
    pub(crate) fn publish(
        &self,
        sealed: &Sealed,
        manifest: &Manifest,
        control: &Control,
    ) -> Result<(Snapshot, bool)> {
        let store = match self {
            Self::Store(store) => store,
            Self::Path(path) => {
                let published =
                    paths::split(path).map(|(_, name)| sealed.publish(name)).transpose()?.flatten();
                let folder = published.ok_or_else(|| OutputDir::output_exists(path))?;
                return Ok((Snapshot::held(path.clone(), folder), true));
            }
        };
        let (digits, path) = (sealed.id.0.to_hex(), store.path_of(sealed.id));
        // A collection may remove what is in our way at any moment.
        for _ in 0..16 {
            if let Some(folder) = sealed.publish(Name::literal(&digits))? {
                return Ok((Snapshot::held(path, folder), true));
            }
            let Ok(existing) = store.open_id(sealed.id) else { continue };
            if is_intact(&existing, manifest, sealed.id, control)? {
                return Ok((existing, false));
            }
            // Our lock on it would keep it from the sweep.
            drop(existing);
            match sealed.replace(Name::literal(&digits)) {
                Err(_) if !path.exists() => {}
                folder => return Ok((Snapshot::held(path, folder?), true)),
            }
        }
        Err(Error::about(Code::InUse, path, "is in the way, and cannot be opened")
            .with_hint("try again, or remove it"))
    }
}

/// Whether a stored snapshot is, to its last byte, the one that `manifest` describes.
pub(crate) fn is_intact(
    snapshot: &Snapshot,
    manifest: &Manifest,
    id: Id,
    control: &Control,
) -> Result<bool> {
    let is_canonical = |bytes: Vec<u8>| crate::model::Algorithm::Sha256.hash(&bytes) == id.0;
    let is_intact = snapshot.manifest_bytes().is_ok_and(is_canonical)
        && snapshot::check(snapshot, manifest, &RelPath::root(), true, control).is_ok();
    control.check().map(|()| is_intact)
}
