//! Checks another directory in which links stand for what they lead to. Only a scan follows
//! links, so this compares the manifest with one.

use std::path::Path;

use crate::base::{Control, RelPath, Result};
use crate::jobs::diff::select::selected;
use crate::jobs::scan::Scan;
use crate::live::{Asset, Source};
use crate::model::{self, Difference, Entry, Limits, Manifest, Placed, Role};
use crate::select::Selection;

/// How `directory` differs from `manifest` at `path` and below it.
pub(super) fn differences(
    manifest: &Manifest,
    path: &RelPath,
    directory: &Path,
    selection: &Selection,
    control: &Control,
) -> Result<Vec<Difference>> {
    let source = Source::new(directory)
        .with_assets(vec![Asset::new(path.clone(), path.clone(), Role::Copy)])
        .selection(selection.clone())
        .limits(Limits::NONE)
        .without_git();
    let found = Scan::new(source).algorithm(manifest.algorithm()).run(control)?.manifest;
    let content: Vec<_> = manifest.content().cloned().collect();
    let listed = selected(&content[Entry::span(&content, path)], selection, true, control)?;
    Ok(model::differences(&*listed, found.subtree(path)))
}
