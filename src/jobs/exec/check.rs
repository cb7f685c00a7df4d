//! Compares mounts with the manifest, and reads only the files that the cache does not know.

use std::path::Path;

use super::Job;
use crate::base::Result;
use crate::model::{Difference, Modes, Root};
use crate::snapshot::Comparison;
use crate::sys::Dir;

/// How `mounts` differ from the manifest in `top`, which is at the resolved `path`.
pub(super) fn differences(
    job: &Job,
    top: &Dir,
    path: &Path,
    modes: Modes,
    mounts: &[&Root],
) -> Result<Vec<Difference>> {
    if mounts.is_empty() {
        return Ok(Vec::new());
    }
    let Job { manifest, store, control, .. } = *job;
    let (entries, algorithm, modes) = (&manifest.entries[..], manifest.algorithm(), Some(modes));
    let comparison =
        Comparison { entries, algorithm, top, shown: path, modes, filter: None, control };
    let known = store.known_files(path, algorithm);
    let (mut differences, mut learned) = (Vec::new(), Vec::new());
    for mount in mounts {
        differences.extend(comparison.run_knowing(&mount.target, &known, &mut learned)?);
    }
    store.add_known_files(path, &known, learned, |path| manifest.entry(path).is_some());
    Ok(differences)
}
