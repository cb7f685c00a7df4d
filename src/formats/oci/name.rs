//! How an image is named: `DIR[:TAG]`, where either part may hold colons and slashes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::MARKER;
use crate::base::{Code, Error, Result, text};
use crate::model::Id;

/// Starts the tag of an image that is in a layout only because a task needs it.
pub(super) const NEEDED: &str = "needs-";
const DEFAULT_TAG: &str = "latest";

/// Names an image: the folder of an OCI layout, and perhaps a tag in it.
///
/// Without a tag, packing writes `latest`, and unpacking takes the layout's only
/// image, or else `latest`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    layout: PathBuf,
    pub(super) tag: Option<String>,
}

impl Image {
    /// The tag must be a name that the OCI image specification allows, such as `v1` or
    /// `example.test/tasks:v1`. For unpacking, any that a registry takes will do too.
    pub fn new(layout: impl Into<PathBuf>, tag: Option<&str>) -> Result<Self> {
        if let Some(tag) = tag.filter(|tag| !is_layout_name(tag) && !is_registry_tag(tag)) {
            return Err(not_a_tag(tag));
        }
        Ok(Self { layout: layout.into(), tag: tag.map(str::to_owned) })
    }

    /// Reads `DIR[:TAG]`. The tag starts after the last colon, unless a slash follows that.
    /// If that names no folder, it starts after the first colon that follows a layout or
    /// an empty folder.
    pub fn parse(text: impl AsRef<OsStr>) -> Result<Self> {
        let bytes = text.as_ref().as_bytes();
        let dir = |end: usize| Path::new(OsStr::from_bytes(&bytes[..end]));
        let last = bytes.iter().rposition(|byte| b":/".contains(byte));
        let mut end = last.filter(|&at| bytes[at] == b':').unwrap_or(bytes.len());
        if !dir(end).exists() {
            end = (0..end).find(|&at| bytes[at] == b':' && takes_images(dir(at))).unwrap_or(end);
        }
        Self::new(dir(end), bytes.get(end + 1..).map(String::from_utf8_lossy).as_deref())
    }

    /// The image in the same layout that has the snapshot `id`, which a task there needs.
    pub(crate) fn of_need(&self, id: Id) -> Self {
        Self { layout: self.layout.clone(), tag: Some(format!("{NEEDED}{}", id.0.to_hex())) }
    }

    pub(crate) fn layout(&self) -> &Path {
        &self.layout
    }

    pub(super) fn tag_or_default(&self) -> &str {
        self.tag.as_deref().unwrap_or(DEFAULT_TAG)
    }

    /// A warning if a new layout has a colon in its path, which may have been meant for a tag.
    pub(crate) fn ambiguity(&self) -> Option<String> {
        let has_colon = self.layout.as_os_str().as_bytes().contains(&b':');
        (has_colon && !self.layout.exists()).then(|| {
            format!(
                "the new layout is {}; for a tag with a colon or a slash, make the layout's folder first",
                text::quote(&self.layout)
            )
        })
    }

    /// Other tools could not select an image under a name that only a registry takes.
    pub(crate) fn tag_to_write(&self) -> Result<&str> {
        let tag = self.tag_or_default();
        if is_layout_name(tag) { Ok(tag) } else { Err(not_a_tag(tag)) }
    }
}

fn takes_images(dir: &Path) -> bool {
    dir.read_dir().is_ok_and(|mut names| names.next().is_none() || dir.join(MARKER).exists())
}

/// The grammar of `org.opencontainers.image.ref.name`.
fn is_layout_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    let is_separator = |run: &str| ["", "-", "--", ".", "_", ":", "@", "+", "/"].contains(&run);
    name.starts_with(is_plain) && name.ends_with(is_plain) && name.split(is_plain).all(is_separator)
}

fn is_registry_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn not_a_tag(tag: &str) -> Error {
    Error::about(Code::Usage, tag, "is not a tag that an OCI layout allows")
        .with_hint("use runs of letters and digits, joined by one of - . _ : @ + / or by --")
}
