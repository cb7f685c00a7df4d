//! Turns a snapshot into an archive or an image.

mod image;
mod packer;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use self::packer::{Metadata, Packer};
use crate::base::{Control, Result, json};
use crate::formats::oci::{Image, Layers};
use crate::formats::tar::Compression;
use crate::fs::{Existing, Output, paths};
use crate::model::{Digest, Id};
use crate::snapshot::{Snapshot, Summary, Trust};
use crate::store::Store;

/// Packs a trusted snapshot. The same snapshot gives the same bytes.
#[derive(Clone, Debug, Default)]
pub struct Pack {
    trust: Trust,
    base: Option<Arc<Snapshot>>,
    store: Option<Store>,
}

/// A snapshot that was packed, every file with its listed hash.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Packed {
    /// Which snapshot it is.
    #[serde(flatten)]
    pub summary: Summary,
    /// The archive or the layout, as an absolute path; `-` for a stream.
    #[serde(serialize_with = "json::path")]
    pub output: PathBuf,
    /// The image, if one was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<PackedImage>,
    /// What was sent, if there was a base.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta: Option<PackedDelta>,
    /// The system and the home that a built task needs, or a checkpoint's task. An OCI layout gets them too, and an
    /// archive does not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Id>,
    /// What a person should know.
    pub warnings: Vec<String>,
}

/// What a delta holds.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct PackedDelta {
    /// The snapshot that whoever unpacks it must have.
    pub base: Id,
    /// The files whose content the base lacks.
    pub files: u64,
    /// The sum of their sizes.
    pub bytes: u64,
}

/// An image in an OCI layout.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PackedImage {
    /// Its name in the layout.
    pub tag: String,
    /// The hash of its OCI manifest, by which a registry serves it.
    pub digest: Digest,
}

impl Pack {
    /// Trusts the user's own list of signers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whose snapshots are accepted.
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// Writes a delta, which leaves out each file whose content `base` has under any name.
    /// Whoever unpacks it needs `base` in a store. Its signature is not looked at.
    pub fn base(self, base: Snapshot) -> Self {
        Self { base: Some(Arc::new(base)), ..self }
    }

    /// Sets the store that has what a task needs, if the task is in none. Unset, that is the
    /// user's own.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Writes a tar archive. A file that exists is refused.
    pub fn to_archive(
        &self,
        snapshot: &Snapshot,
        output: Output,
        compression: Compression,
        control: &Control,
    ) -> Result<Packed> {
        let packer = Packer::new(snapshot, self.base.as_deref(), &self.trust, control)?;
        let shown = output.shown();
        let resolved = snapshot.admit_output(&output)?;
        output.write_with_mode(Existing::Refuse, packer.output_mode, control, |out| {
            compression.encode(out, &shown, control, |out| {
                packer.write(Metadata::Included, packer.entries(), out, &shown)
            })
        })?;
        let delta = packer.delta();
        let needs = packer.trusted.manifest.needs();
        let summary = packer.trusted.summary;
        Ok(Packed { summary, output: resolved, image: None, delta, needs, warnings: Vec::new() })
    }

    /// Adds an image to an OCI layout, which is made if it is missing. The tag
    /// moves if another image has it.
    pub fn to_image(
        &self,
        snapshot: &Snapshot,
        image: &Image,
        control: &Control,
    ) -> Result<Packed> {
        let tag = image.tag_to_write()?;
        let packer = Packer::new(snapshot, self.base.as_deref(), &self.trust, control)?;
        let layout = paths::resolve(image.layout())?;
        snapshot.refuse_inside(&layout)?;
        let warning = image.ambiguity();
        let needs = packer.trusted.manifest.needs();
        needs.iter().try_for_each(|&id| self.add_needed(snapshot, id, image, control))?;
        let (image, mut warnings) = image::write(&packer, &layout, tag)?;
        warnings.extend(warning);
        let delta = packer.delta();
        let summary = packer.trusted.summary;
        Ok(Packed { summary, output: layout, image: Some(image), delta, needs, warnings })
    }

    /// Many tasks need one system, so it is packed only if the layout lacks it.
    fn add_needed(&self, task: &Snapshot, id: Id, beside: &Image, control: &Control) -> Result<()> {
        let image = beside.of_need(id);
        if Layers::open(&image).is_ok_and(|layers| layers.are_intact(control)) {
            return Ok(());
        }
        let store = self
            .store
            .clone()
            .or_else(|| Store::of_snapshot(task))
            .map_or_else(Store::from_env, Ok)?;
        let needed = store.open_needed(task, id, control)?;
        Self::new()
            .trust(Trust::default().id(id))
            .to_image(&needed.snapshot, &image, control)
            .map(drop)
    }
}
