//! Turns a snapshot into an archive or an image.

mod image;
mod packer;

use std::path::PathBuf;

use serde::Serialize;

use self::packer::{Metadata, Packer};
use crate::base::{Control, Result, json};
use crate::formats::oci::Image;
use crate::formats::tar::Compression;
use crate::fs::{Existing, Output, paths};
use crate::model::Digest;
use crate::snapshot::{Snapshot, Summary, Trust};

/// Packs a trusted snapshot. The same snapshot gives the same bytes.
#[derive(Clone, Debug, Default)]
pub struct Pack {
    trust: Trust,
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
    /// What a person should know.
    pub warnings: Vec<String>,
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
        Self { trust }
    }

    /// Writes a tar archive. A file that exists is refused.
    pub fn to_archive(
        &self,
        snapshot: &Snapshot,
        output: Output,
        compression: Compression,
        control: &Control,
    ) -> Result<Packed> {
        let packer = Packer::new(snapshot, &self.trust, control)?;
        let (shown, resolved) = (output.shown(), snapshot.admit_output(&output)?);
        output.write_with_mode(Existing::Refuse, 0o666 & packer.allowed_mode, control, |out| {
            compression.encode(out, &shown, control, |out| {
                packer.write(Metadata::Included, &packer.trusted.manifest.entries, out, &shown)
            })
        })?;
        let summary = packer.trusted.summary;
        Ok(Packed { summary, output: resolved, image: None, warnings: Vec::new() })
    }

    /// Adds an image to an OCI layout, which is made if it is missing. The tag
    /// moves if another image has it.
    pub fn to_image(
        &self,
        snapshot: &Snapshot,
        image: &Image,
        control: &Control,
    ) -> Result<Packed> {
        let packer = Packer::new(snapshot, &self.trust, control)?;
        let layout = paths::resolve(image.layout())?;
        snapshot.refuse_inside(&layout)?;
        let (image, warnings) = image::write(&packer, &layout, image.tag_or_default())?;
        Ok(Packed { summary: packer.trusted.summary, output: layout, image: Some(image), warnings })
    }
}
