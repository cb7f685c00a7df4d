//! Keeps private signing keys out of snapshots.

use crate::base::{Code, Error, RelPath, Result, text};
use crate::fs::paths;
use crate::live::Live;
use crate::model::{Entry, Manifest};
use crate::select::exclude_pattern;
use crate::snapshot::Signing;
use crate::sys::Kind;

/// Refuses, before anything is made, if a key is or would be among the captured paths.
pub(super) fn refuse_places(live: &Live, signing: &Signing) -> Result<()> {
    for key in signing.key_paths() {
        if let Some(path) = live.would_take(&paths::resolve(&key)?, Kind::File)? {
            return Err(refusal(&path));
        }
    }
    Ok(())
}

/// Refuses a key that got in under another name, as a copy or a hard link.
pub(crate) fn refuse_copies(manifest: &Manifest, signing: &Signing) -> Result<()> {
    let secrets = signing.key_hashes(manifest.algorithm());
    let is_secret = |entry: &&Entry| entry.file().is_some_and(|file| secrets.contains(&file.hash));
    let Some(entry) = manifest.entries.iter().find(is_secret) else { return Ok(()) };
    // Where roots nest, the last one that holds the entry is its own.
    let source =
        manifest.roots.iter().rev().find_map(|root| entry.path.rebased(&root.target, &root.source));
    Err(refusal(source.as_ref().unwrap_or(&entry.path)))
}

fn refusal(path: &RelPath) -> Error {
    let pattern = exclude_pattern(path);
    Error::about(
        Code::KeyInsideSource,
        path,
        "is the private signing key, which must not be captured",
    )
    .with_hint(format!(
        "keep the key elsewhere, or leave it out with --exclude {}",
        text::shell_word(&pattern)
    ))
}
