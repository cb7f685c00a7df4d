//! The absolute path at which a workspace must appear.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::de::{self, Deserialize, Deserializer};
use serde::{Serialize, Serializer};

use crate::base::{Code, Error, MAX_KERNEL_PATH, RelPath, Result, json, text};

/// An absolute path below `/`, in its one plain spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Workdir(PathBuf);

impl Workdir {
    /// Reads a path as people type it: `/a//b/` and `/a/./b` are accepted.
    pub(crate) fn parse(path: &Path) -> Result<Self> {
        let tidy: PathBuf = path.components().collect();
        if tidy.as_os_str().len() > MAX_KERNEL_PATH {
            let problem =
                format!("is longer than {MAX_KERNEL_PATH} bytes, so it cannot be a workdir");
            return Err(Error::about(Code::PathLimit, path, problem).with_hint("shorten it"));
        }
        Self::exact(tidy.as_os_str().as_bytes()).ok_or_else(|| {
            Error::about(Code::Usage, path, "cannot be a workdir")
                .with_hint("give an absolute path below / that has no \"..\", such as /src/app")
        })
    }

    fn exact(bytes: &[u8]) -> Option<Self> {
        let below = RelPath::exact(bytes.strip_prefix(b"/")?)?;
        (!below.is_root() && bytes.len() <= MAX_KERNEL_PATH)
            .then(|| Self(Path::new("/").join(below)))
    }

    pub(crate) fn as_path(&self) -> &Path {
        &self.0
    }

    /// For `serialize_with`, on the public field of a result.
    pub(crate) fn serialize_path<S: Serializer>(
        path: &Option<PathBuf>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        path.as_deref().map(json::Bytes::of).serialize(serializer)
    }
}

impl Serialize for Workdir {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json::path(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for Workdir {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json::Bytes(bytes) = Deserialize::deserialize(deserializer)?;
        Self::exact(&bytes).ok_or_else(|| {
            let shown = text::quote(std::ffi::OsStr::from_bytes(&bytes));
            de::Error::custom(format!("the workdir {shown} is not a plain absolute path"))
        })
    }
}
