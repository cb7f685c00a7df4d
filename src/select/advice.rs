//! Warnings about exclusions that cannot do what they seem to be meant for.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::{Filter, Patterns, RootPlan, exclude_pattern};
use crate::base::{RelPath, text};
use crate::fs::{Cursor, paths};
use crate::sys::Dir;

/// Advice is sought only where it is cheap: in short patterns, and in a list's first negations.
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_NEGATIONS: usize = 100;

impl Filter {
    /// Warnings about the exclusions of a walk over `roots` in the directory `top`.
    pub(crate) fn warnings(&self, top: &Dir, roots: &[Arc<RootPlan>]) -> Vec<String> {
        let globs = self.selection.exclude.iter().filter(|glob| glob.len() <= MAX_PATTERN_BYTES);
        let mut warnings: Vec<_> = globs.filter_map(|glob| misplaced(glob, top)).collect();
        let is_named = |path: &RelPath| roots.iter().any(|root| root.source.is_within(path));
        warnings.extend(idle_negations(&self.excludes, is_named));
        warnings.extend(roots.iter().flat_map(|root| idle_negations(&root.excludes, |_| false)));
        warnings.truncate(text::SCREENFUL);
        warnings
    }
}

/// Warns of a pattern that is a path from the working directory or from `/`, and not from the root.
fn misplaced(glob: &OsStr, top: &Dir) -> Option<String> {
    let (sign, pattern) = match glob.as_bytes() {
        [b'!', rest @ ..] => ("!", rest),
        all => ("", all),
    };
    // A pattern with no slash before its end matches at any depth.
    pattern.split_last().filter(|(_, start)| start.contains(&b'/'))?;
    let (literal, rest) = split_literal(pattern);
    let typed = Path::new(OsStr::from_bytes(literal));
    let exists = |path: &RelPath| {
        let mut cursor = Cursor::new(top);
        path.is_root()
            || cursor.parent_of(path).and_then(|(dir, name)| dir.stat_child(name)).is_ok()
    };
    let as_read = RelPath::parse(&Path::new(".").join(typed.strip_prefix("/").unwrap_or(typed)));
    if as_read.as_ref().is_ok_and(exists) {
        return None;
    }
    let root = top.stat().ok()?.identity.inode;
    let inside = |path: &Path| paths::inside(&paths::resolve_parent(path).ok()?, root);
    let meant = inside(typed).filter(|meant| as_read.as_ref() != Ok(meant))?;
    // From inside the root, any relative path leads into it, so only one that exists is a sign.
    if typed.is_relative() && inside(Path::new(".")).is_some() && !exists(&meant) {
        return None;
    }
    let start = if meant.is_root() { String::new() } else { exclude_pattern(&meant) };
    let better =
        text::escape(format!("{sign}{start}{}", String::from_utf8_lossy(rest))).to_string();
    (better.len() > sign.len()).then(|| {
        format!(
            "--exclude {} matches nothing, because patterns are relative to the root: write {}",
            text::quote(glob),
            text::shell_word(&better)
        )
    })
}

/// Splits a pattern after its last leading name that has no wildcard.
fn split_literal(pattern: &[u8]) -> (&[u8], &[u8]) {
    let end = match pattern.iter().position(|byte| b"*?[\\".contains(byte)) {
        Some(wild) => pattern[..wild].iter().rposition(|&byte| byte == b'/').unwrap_or(0),
        None => pattern.strip_suffix(b"/").unwrap_or(pattern).len(),
    };
    pattern.split_at(end)
}

/// Warns of each `!` pattern below an excluded directory, which a walk never enters.
fn idle_negations(patterns: &Patterns, is_named: impl Fn(&RelPath) -> bool) -> Vec<String> {
    let warning = |pattern: &[u8]| {
        let (literal, rest) = split_literal(pattern);
        let path = RelPath::exact(literal).filter(|path| !path.is_root())?;
        let directory = if rest.is_empty() { path.parent()? } else { path };
        let excluded = directory.descent().find(|above| {
            !is_named(above) && patterns.excludes(above.as_bytes(), true) == Some(true)
        })?;
        Some(format!(
            "the pattern {} lets nothing back in, because {excluded} is excluded: \
             exclude {} instead",
            text::quote(OsStr::from_bytes(&[b"!", pattern].concat())),
            text::shell_word(&format!("{}/*", exclude_pattern(&excluded)))
        ))
    };
    let short = patterns.negations().filter(|pattern| pattern.len() <= MAX_PATTERN_BYTES);
    short.take(MAX_NEGATIONS).filter_map(warning).collect()
}
