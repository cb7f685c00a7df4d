//! What a reader needs of a layout's JSON, which is not trusted. All other keys are
//! passed over and not kept, so memory stays within a few times the text's size.

use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Index {
    /// `umoci init` writes `null`.
    pub(super) manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
pub(super) struct ImageManifest {
    pub(super) config: Descriptor,
    pub(super) layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    pub(super) media_type: Box<str>,
    pub(super) digest: Box<str>,
    pub(super) size: u64,
    #[serde(default)]
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "org.opencontainers.image.ref.name")]
    tag: Option<Box<str>>,
}

impl Descriptor {
    pub(super) fn tag(&self) -> Option<&str> {
        self.annotations.tag.as_deref()
    }
}
