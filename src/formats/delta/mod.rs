//! A delta: a snapshot as a tar stream without what another one, its base, has.
//!
//! Its members are `delta.json`, `manifest.json.delta`, the signature, `tree/`, and the
//! files whose content the base lacks. It does not start with `manifest.json`, so a
//! reader that knows no deltas refuses it. Nothing in it is trusted: the manifest that
//! is rebuilt is judged as any other, and then vouches for every file.

mod text;

use std::io;
use std::path::Path;

use serde::Deserialize;

pub(crate) use self::text::{Rebuilt, difference};
use crate::base::text::quote;
use crate::base::{Code, Error, Name, Result, json};
use crate::formats::tar::invalid;
use crate::model::Id;

pub(crate) const HEADER: Name = Name::literal("delta.json");
pub(crate) const MANIFEST_DELTA: Name = Name::literal("manifest.json.delta");
pub(crate) const MAX_HEADER_BYTES: u64 = 64 << 10;
const FORMAT: &str = "stillframe-delta/1";

/// The content of `delta.json`.
pub(crate) fn header(base: Id) -> Vec<u8> {
    format!("{{\"format\":\"{FORMAT}\",\"base\":\"{base}\"}}\n").into_bytes()
}

/// The id of the base that a header names.
pub(crate) fn parse_header(bytes: &[u8], origin: &Path) -> Result<Id> {
    #[derive(Deserialize)]
    struct Version {
        format: String,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Header {
        #[serde(rename = "format")]
        _format: String,
        base: String,
    }
    let damaged = |problem: String| invalid(origin, format!("has a damaged delta.json: {problem}"));
    let unreadable = |cause| damaged(json::complaint(&cause));
    // The format is judged first, since a later version may have keys that this one refuses.
    let Version { format } = serde_json::from_slice(bytes).map_err(unreadable)?;
    if format != FORMAT {
        let problem = format!("has the format {}, and this release reads {FORMAT}", quote(format));
        return Err(Error::about(Code::UnsupportedVersion, origin, problem)
            .with_hint("upgrade stillframe, or pack the snapshot without --base"));
    }
    let Header { base, .. } = serde_json::from_slice(bytes).map_err(unreadable)?;
    base.parse().map_err(|cause: Error| damaged(cause.to_string()))
}

fn damaged_difference(origin: &Path) -> io::Error {
    io::Error::other(invalid(origin, "has a damaged manifest.json.delta"))
}
