//! The JSON of a layout, as we write it. What other tools put in an index is kept.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{INDEX, MARKER};
use crate::base::{Code, Error, Name, Result, json, text};
use crate::formats::tar::invalid;
use crate::model::Digest;
use crate::sys::{Dir, OsError};

pub(crate) const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";
pub(crate) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
pub(crate) const LAYER_TYPE: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
pub(crate) const TAG_KEY: &str = "org.opencontainers.image.ref.name";
pub(crate) const LAYOUT_VERSION: &str = "1.0.0";
pub(crate) const MAX_DOCUMENT_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Marker {
    pub(crate) image_layout_version: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Index {
    schema_version: u32,
    /// `umoci init` writes `null`.
    pub(crate) manifests: Option<Vec<Descriptor>>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ImageManifest {
    pub(crate) schema_version: u32,
    pub(crate) media_type: Option<String>,
    pub(crate) config: Descriptor,
    pub(crate) layers: Vec<Descriptor>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    pub(crate) media_type: String,
    /// Text, since an index may list other images under other algorithms.
    pub(crate) digest: String,
    pub(crate) size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl Descriptor {
    pub(crate) fn new(media_type: &str, (digest, size): (Digest, u64)) -> Self {
        let (annotations, other) = Default::default();
        Self { media_type: media_type.into(), digest: digest.to_string(), size, annotations, other }
    }

    pub(crate) fn tag(&self) -> Option<&str> {
        self.annotations.get(TAG_KEY).map(String::as_str)
    }
}

impl Index {
    pub(crate) fn empty() -> Self {
        let other = Map::from_iter([("mediaType".into(), INDEX_TYPE.into())]);
        Self { schema_version: 2, manifests: None, other }
    }
}

/// Reads a layout's index as a `T`. Gives nothing if the folder is not marked as a layout.
pub(crate) fn read_index<T: DeserializeOwned>(layout: &Dir, path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        schema_version: u32,
    }
    let Some(marker) = read(layout, path, MARKER)? else { return Ok(None) };
    let Marker { image_layout_version } = parse(&marker, &path.join(MARKER))?;
    let empty = || serde_json::to_vec(&Index::empty()).unwrap_or_default();
    let index = read(layout, path, INDEX)?.unwrap_or_else(empty);
    let origin = path.join(INDEX);
    let Version { schema_version } = parse(&index, &origin)?;
    if image_layout_version != LAYOUT_VERSION || schema_version != 2 {
        let problem = format!("is not an OCI layout of version {LAYOUT_VERSION} and schema 2");
        return Err(Error::about(Code::UnsupportedVersion, path, problem)
            .with_hint("upgrade stillframe, or copy the image to a new layout"));
    }
    parse(&index, &origin).map(Some)
}

fn read(layout: &Dir, path: &Path, name: Name) -> Result<Option<Vec<u8>>> {
    match layout.open_linked_file(name).and_then(|file| file.read_whole(MAX_DOCUMENT_BYTES)) {
        Err(OsError::NotFound) => Ok(None),
        read => read.map(Some).map_err(|cause| unreadable(&path.join(name), cause)),
    }
}

pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8], origin: &Path) -> Result<T> {
    let parsed = text::decode(bytes)
        .and_then(|text| serde_json::from_str(&text).map_err(|cause| json::complaint(&cause)));
    parsed.map_err(|problem| invalid(origin, format!("is not what an OCI layout holds: {problem}")))
}

/// The error for a file of a layout that cannot be opened or read whole.
pub(crate) fn unreadable(path: &Path, cause: OsError) -> Error {
    match cause {
        OsError::NotFound | OsError::NotADirectory => invalid(path, "is missing"),
        OsError::WrongKind | OsError::IsALink => invalid(path, "is not a regular file"),
        OsError::TooLarge => invalid(path, format!("is over {MAX_DOCUMENT_BYTES} bytes")),
        _ => Error::io("read", path, cause),
    }
}
