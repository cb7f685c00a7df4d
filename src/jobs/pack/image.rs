//! Adds an image to a layout. Its blobs are staged, and the index names it last,
//! under a lock, so a reader or a rival sees all of the image or none.

use std::cmp::Reverse;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::PackedImage;
use super::packer::{Metadata, Packer};
use crate::base::{Code, Context, Error, Name, Result, pool, text};
use crate::formats::export;
use crate::formats::oci::documents::{
    self, CONFIG_TYPE, Descriptor, ImageManifest, Index, LAYER_TYPE, LAYOUT_VERSION, MANIFEST_TYPE,
    Marker, TAG_KEY,
};
use crate::formats::oci::{BLOBS, INDEX, MARKER, MAX_LAYERS, Measured};
use crate::formats::tar::Compression;
use crate::fs::Durability;
use crate::fs::{self, OutputDir, STAGING_PREFIX, Staging, StagingName};
use crate::model::{Digest, Entry, Manifest, Placed, Root, Totals};
use crate::sys::{self, Dir, ListBuffer, Lock, OsError};

/// In a layer, a name with this prefix means that an entry is deleted.
const WHITEOUT: &[u8] = b".wh.";
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

struct ImageWriter<'a> {
    packer: &'a Packer<'a>,
    staging: Staging<'a>,
    layout: &'a Path,
}

/// A blob that still has its hidden name.
struct StagedBlob {
    name: StagingName,
    measure: (Digest, u64),
}

/// `layout` is resolved. Returns the image, and warnings.
pub(crate) fn write(
    packer: &Packer,
    layout: &Path,
    tag: &str,
) -> Result<(PackedImage, Vec<String>)> {
    let is_whiteout = |entry: &&Entry| {
        entry.path.name().is_some_and(|name| name.as_bytes().starts_with(WHITEOUT))
    };
    export::refuse_names(
        packer.entries().filter(is_whiteout),
        "would be read as a deletion in an OCI layer",
        "pack to an archive with -o, or capture without it",
    )?;
    let output_dir = OutputDir::create(layout)?;
    read_index(&output_dir)?;
    fs::sweep(&output_dir.dir, 1);
    let writer = ImageWriter { packer, staging: Staging::create(&output_dir, 1)?, layout };
    let (mut blobs, contents): (Vec<_>, Vec<_>) = writer.layers()?.into_iter().unzip();
    let layers = blobs.iter().map(|blob| Descriptor::new(LAYER_TYPE, blob.measure)).collect();
    let mut labels = json!({"stillframe.id": packer.trusted.summary.id});
    if let Some(delta) = packer.delta() {
        labels["stillframe.base"] = json!(delta.base);
    }
    let config = writer.document(&json!({
        // OCI requires a platform. It is fixed, so that every machine writes the same bytes.
        "architecture": "amd64",
        "config": {"Labels": labels},
        "os": "linux",
        "rootfs": {"diff_ids": contents, "type": "layers"},
    }))?;
    let manifest = writer.document(&ImageManifest {
        schema_version: 2,
        media_type: Some(MANIFEST_TYPE.into()),
        config: Descriptor::new(CONFIG_TYPE, config.measure),
        layers,
    })?;
    let image = PackedImage { tag: tag.to_owned(), digest: manifest.measure.0 };
    let mut listed = Descriptor::new(MANIFEST_TYPE, manifest.measure);
    listed.annotations.insert(TAG_KEY.into(), tag.into());
    blobs.extend([config, manifest]);
    Ok((image, writer.publish(&blobs, listed)?))
}

/// The index of a layout, or nothing for an empty folder. Any other folder is refused.
fn read_index(output_dir: &OutputDir) -> Result<Option<Index>> {
    let mut is_empty = true;
    let note =
        |name: Name, _, _| is_empty &= name.as_bytes().starts_with(STAGING_PREFIX.as_bytes());
    // Another packer writes the marker before any other file. Listing before we read
    // the marker therefore never takes its new layout for a foreign folder.
    output_dir.dir.list(&mut ListBuffer::default(), note).cannot("list", &output_dir.path)?;
    match documents::read_index(&output_dir.dir, &output_dir.path)? {
        None if !is_empty => Err(Error::about(
            Code::OutputExists,
            &output_dir.path,
            "exists, and is not an OCI layout",
        )
        .with_hint("name a new folder, an empty one or a layout")),
        index => Ok(index),
    }
}

/// The roots of each layer below the top one. If there are too many for a layer each,
/// the smallest share the last, since they gain the least from being stored once.
fn roots_by_layer(manifest: &Manifest) -> Vec<Vec<&Root>> {
    let mut apart: Vec<_> = manifest.roots.iter().collect();
    let mut together = Vec::new();
    if apart.len() >= MAX_LAYERS {
        apart.sort_by_cached_key(|root| Reverse(Totals::of(manifest.own_entries(root)).bytes));
        together = apart.split_off(MAX_LAYERS - 2);
        apart.sort_by_key(|root| &root.target);
        together.sort_by_key(|root| &root.target);
    }
    let together = Some(together).filter(|roots| !roots.is_empty());
    apart.into_iter().map(|root| vec![root]).chain(together).collect()
}

impl ImageWriter<'_> {
    fn durability(&self) -> Durability {
        self.packer.control.durability()
    }

    /// Each layer, with the digest of its tar stream.
    fn layers(&self) -> Result<Vec<(StagedBlob, Digest)>> {
        if self.packer.delta().is_some() {
            return Ok(vec![self.layer(Metadata::Included, self.packer.entries())?]);
        }
        let manifest = &self.packer.trusted.manifest;
        // A layer implies its parents with default modes, so the last layer must hold
        // every directory that is above a root, even one that lies in another root.
        let is_above_roots = |entry: &&Entry| {
            let below = &manifest.roots[Root::span(&manifest.roots, &entry.path)];
            below.last().is_some_and(|root| root.target != entry.path)
        };
        let groups: Vec<_> = roots_by_layer(manifest).into_iter().enumerate().collect();
        let made =
            pool::each(self.packer.control.threads(), &groups, Vec::new, |made, (at, roots)| {
                let own = roots.iter().flat_map(|root| manifest.own_entries(root));
                let own = own.filter(|entry| !is_above_roots(entry));
                made.push((*at, self.layer(Metadata::Omitted, own)?));
                Ok(())
            })?;
        let mut made: Vec<_> = made.into_iter().flatten().collect();
        made.sort_unstable_by_key(|(at, _)| *at);
        let top = self.layer(Metadata::Included, manifest.entries.iter().filter(is_above_roots))?;
        Ok(made.into_iter().map(|(_, layer)| layer).chain([top]).collect())
    }

    fn layer<'e>(
        &self,
        metadata: Metadata,
        entries: impl IntoIterator<Item = &'e Entry>,
    ) -> Result<(StagedBlob, Digest)> {
        self.blob(|out| {
            Compression::Gzip.encode(out, self.layout, self.packer.control, |out| {
                let mut tar = Measured::new(out);
                self.packer.write(metadata, entries, &mut tar, self.layout)?;
                Ok(tar.take_measure().0)
            })
        })
    }

    fn document(&self, value: &impl Serialize) -> Result<StagedBlob> {
        let staged =
            self.blob(|out| serde_json::to_writer(out, value).cannot("write", self.layout));
        staged.map(|(blob, ())| blob)
    }

    fn blob<T>(
        &self,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
    ) -> Result<(StagedBlob, T)> {
        let name = StagingName::random();
        let mode = self.packer.output_mode;
        let file =
            self.staging.dir.create_file(name.as_name(), mode).cannot("write", self.layout)?;
        let mut out = Measured::new(BufWriter::with_capacity(256 << 10, &file));
        let value = fill(&mut out)?;
        out.flush()
            .and_then(|()| Ok(self.durability().sync_file(&file)?))
            .cannot("write", self.layout)?;
        Ok((StagedBlob { name, measure: out.take_measure() }, value))
    }

    /// Moves the blobs in and tags the image. Warns if the tag was another image's.
    fn publish(&self, blobs: &[StagedBlob], image: Descriptor) -> Result<Vec<String>> {
        let output_dir = self.staging.output_dir;
        let control = self.packer.control;
        fs::lock(&output_dir.dir, self.layout, Lock::Exclusive, LOCK_TIMEOUT, control)?;
        control.check()?;
        let mut index = match read_index(output_dir)? {
            Some(index) => index,
            None => {
                self.replace(MARKER, &Marker { image_layout_version: LAYOUT_VERSION.into() })?;
                Index::empty()
            }
        };
        self.move_blobs_in(blobs).cannot("write in", self.layout)?;
        let listed = index.manifests.get_or_insert_default();
        let moved = |old: Descriptor| {
            let tag = old.tag().unwrap_or_default();
            let digest = text::escape(&old.digest);
            format!("the tag {tag} was moved from the image {digest}")
        };
        let replaced = listed.extract_if(.., |old| old.tag() == image.tag());
        let warnings = replaced.filter(|old| old.digest != image.digest).map(moved).collect();
        listed.push(image);
        self.replace(INDEX, &index)?;
        output_dir.sync(self.durability()).map(|()| warnings)
    }

    /// A blob that is there already may be damaged, so it is replaced. Whoever
    /// could read the old one can read the new one.
    fn move_blobs_in(&self, blobs: &[StagedBlob]) -> sys::Result<()> {
        let enter = |parent: &Dir, name| match parent.create_dir(name, 0o777) {
            Ok(()) | Err(OsError::AlreadyExists) => {
                self.durability().sync_names(parent).and_then(|()| parent.open_dir(name))
            }
            Err(other) => Err(other),
        };
        let folder = enter(&enter(&self.staging.output_dir.dir, BLOBS[0])?, BLOBS[1])?;
        for StagedBlob { name: hidden, measure: (digest, _) } in blobs {
            let hidden = hidden.as_name();
            let digits = digest.hash.to_hex();
            if let Ok(old) = folder.stat_child(Name::literal(&digits)) {
                let file = self.staging.dir.open_file(hidden)?;
                let is_file = old.identity.kind() == sys::Kind::File;
                let readers = if is_file { old.identity.mode & 0o444 } else { 0 };
                file.set_mode(file.stat()?.identity.permissions() | readers)?;
            }
            self.staging.dir.rename_over(hidden, &folder, Name::literal(&digits))?;
        }
        self.durability().sync_names(&folder)
    }

    /// Replaces a file at the top of the layout. It reveals nothing of a private
    /// snapshot, so it gets the usual mode.
    fn replace(&self, name: Name, value: &impl Serialize) -> Result<()> {
        let replace = || {
            let file = self.staging.dir.create_file(name, 0o666)?;
            (&file).write_all(&serde_json::to_vec(value)?)?;
            self.durability().sync_file(&file)?;
            self.staging.dir.rename_over(name, &self.staging.output_dir.dir, name)?;
            std::io::Result::Ok(())
        };
        replace().cannot("write", self.layout.join(name))
    }
}
