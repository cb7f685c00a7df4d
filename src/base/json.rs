//! Names in JSON: a string, or `{"hex":"…"}` where the bytes are not UTF-8.

mod stream;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde::ser::{Serialize, SerializeMap, Serializer};

pub(crate) use self::stream::Stream;
use crate::base::{RelPath, text};

/// A name, path or link text as JSON carries it.
pub(crate) struct Bytes<'a>(pub(crate) Cow<'a, [u8]>);

impl<'a> Bytes<'a> {
    pub(crate) fn of(path: &'a Path) -> Self {
        Self(path.as_os_str().as_bytes().into())
    }
}

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(&self.0) {
            return serializer.serialize_str(text);
        }
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("hex", &const_hex::encode(&self.0))?;
        map.end()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Bytes<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(BytesVisitor).map(Bytes)
    }
}

/// A path in a file of our own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OwnedPath(pub(crate) PathBuf);

impl Serialize for OwnedPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Bytes::of(&self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OwnedPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Bytes::deserialize(deserializer).map(|bytes| Self(OsStr::from_bytes(&bytes.0).into()))
    }
}

struct BytesVisitor;

impl<'de> Visitor<'de> for BytesVisitor {
    type Value = Cow<'de, [u8]>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or {\"hex\":…}")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.as_bytes().into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.as_bytes().to_vec().into())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Encoded {
            hex: String,
        }
        let Encoded { hex } = Encoded::deserialize(de::value::MapAccessDeserializer::new(map))?;
        let mut bytes = vec![0; hex.len() / 2];
        const_hex::decode_to_slice(&hex, &mut bytes)
            .map_err(|_| de::Error::custom("bad hex digits"))?;
        Ok(bytes.into())
    }
}

impl Serialize for RelPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        path(self.as_ref(), serializer)
    }
}

impl<'de> Deserialize<'de> for RelPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Bytes(bytes) = Bytes::deserialize(deserializer)?;
        Self::exact(&bytes).ok_or_else(|| {
            let shown = text::quote(std::ffi::OsStr::from_bytes(&bytes));
            de::Error::custom(format!("{shown} is not a plain relative path"))
        })
    }
}

/// For `serialize_with`.
pub(crate) fn path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    Bytes::of(path).serialize(serializer)
}

/// For `serialize_with`.
pub(crate) fn paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| Bytes::of(path)))
}

/// For `deserialize_with`.
pub(crate) fn read_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    OwnedPath::deserialize(deserializer).map(|path| path.0)
}

/// For `deserialize_with` on optional keys, where `null` is not absence.
pub(crate) fn present<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    T::deserialize(deserializer).map(Some)
}

/// The start of what the parser says, which may quote any amount of input.
pub(crate) fn complaint(cause: &serde_json::Error) -> String {
    let mut start = io::Cursor::new([0; 300]);
    let more = if write!(start, "{cause}").is_ok() { "" } else { "…" };
    text::one_line(&start.get_ref()[..start.position() as usize]) + more
}

/// Reads a string through `parse` without allocating.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    struct Parser<F>(&'static str, F);

    impl<T, F: FnOnce(&str) -> Option<T>> Visitor<'_> for Parser<F> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.1(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self.0))
        }
    }
    deserializer.deserialize_str(Parser(expected, parse))
}
