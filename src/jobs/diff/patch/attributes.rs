//! Warns of the attributes under which `git apply` may refuse a patch of the bytes on disk.
//!
//! Git applies a patch to what it would commit. It allows for line endings, but not for
//! a filter such as Git LFS, for `ident`, or for another encoding.

use super::blobs::Blobs;
use super::changes::{Change, Leaf};
use super::warning;
use crate::base::{Name, Result, text};
use crate::formats::patch::Blob;
use crate::model::Entry;
use crate::select::Patterns;

const ATTRIBUTES_FILE: Name = Name::literal(".gitattributes");

/// Macros, and rules that unset an attribute again, are not followed.
pub(super) fn warning_for(
    before: &[Entry],
    changes: &[Change],
    blobs: &mut Blobs,
) -> Result<Option<String>> {
    let mut converted = Vec::new();
    for entry in before.iter().filter(|entry| entry.path.name() == Some(ATTRIBUTES_FILE)) {
        let (Some(file), Some(directory)) = (entry.file(), entry.path.parent()) else { continue };
        let rest = &changes[changes.partition_point(|change| *change.path() < directory)..];
        let below = &rest[..rest.partition_point(|change| change.path().is_within(&directory))];
        if below.is_empty() {
            continue;
        }
        let Blob::Loaded(rules) = blobs.version(&entry.path, Leaf::File(file))?.blob else {
            continue;
        };
        // Rules that are past the limits cost only this warning, and not the patch.
        let Ok(patterns) = converting(&rules) else { continue };
        converted.extend(below.iter().map(Change::path).filter(|path| {
            let inside = path.below(&directory);
            inside.is_some_and(|inside| patterns.excludes(inside.as_bytes(), false) == Some(true))
        }));
    }
    converted.sort();
    converted.dedup();
    let heading = "git converts these files, so `git apply` may refuse the patch unless \
                   .git/info/attributes has `* -filter -ident !working-tree-encoding`";
    Ok(warning(heading, converted.iter().map(text::quote)))
}

/// The patterns of the rules that set such an attribute.
fn converting(rules: &[u8]) -> Result<Patterns> {
    let converts = |word: &[u8]| {
        word == b"ident"
            || word.starts_with(b"filter=")
            || word.starts_with(b"working-tree-encoding=")
    };
    let patterns = rules.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        words.next().filter(|_| words.any(converts))
    });
    Patterns::from_file(&patterns.collect::<Vec<_>>().join(&b'\n'), false, ATTRIBUTES_FILE)
}
