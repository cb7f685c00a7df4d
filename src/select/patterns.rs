//! Lists of patterns in gitignore syntax, matched on bytes exactly as git does.
//!
//! A match cannot be interrupted, so a list that would make one slow is refused.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_glob::pattern::Case;
use gix_glob::{Pattern, wildmatch};

use crate::base::{Code, Error, RelPath, Result, text};

const MAX_PATTERNS: usize = 250_000;
/// The total length of a list's patterns that have wildcards.
const MAX_WILDCARD_BYTES: usize = 1 << 20;
/// Each `**/` doubles the time that a pattern takes to fail.
const MAX_DOUBLE_STARS: usize = 8;
/// With more runs of stars than this, the matcher gives up and reports no match.
const MAX_STARS: usize = 63;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Patterns {
    patterns: Vec<Pattern>,
    fold_case: bool,
}

impl Patterns {
    /// `file` names the text in errors.
    pub(crate) fn from_file(text: &[u8], fold_case: bool, file: impl AsRef<Path>) -> Result<Self> {
        let mut list = List::default();
        for (pattern, line, _) in gix_ignore::parse(text, false) {
            list.push(pattern).map_err(|error| error.at(&file, line))?;
        }
        Ok(Self { patterns: list.patterns, fold_case })
    }

    /// Each glob must be one pattern: git would pass over a blank or a comment.
    pub(crate) fn from_globs(globs: &[impl AsRef<[u8]>]) -> Result<Self> {
        let mut list = List::default();
        for glob in globs.iter().map(AsRef::as_ref) {
            // `./a` can match nothing in git's syntax, and here can only mean `/a`.
            let glob = if glob.starts_with(b"./") { &glob[1..] } else { glob };
            let parsed = gix_ignore::parse(glob, false).next().filter(|_| !glob.contains(&b'\n'));
            let Some((pattern, ..)) = parsed else {
                let hint = "use gitignore syntax; write \\# for a leading # and ? for a line break";
                return Err(Error::about(Code::Usage, OsStr::from_bytes(glob), "is not a pattern")
                    .with_hint(hint));
            };
            list.push(pattern)?;
        }
        Ok(Self { patterns: list.patterns, fold_case: false })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// The text of each `!` pattern, without the `!` or a slash at either end.
    pub(super) fn negations(&self) -> impl Iterator<Item = &[u8]> {
        self.patterns.iter().filter(|pattern| pattern.is_negative()).map(|pattern| &**pattern.text)
    }

    /// Whether the last pattern that matches leaves `path` out or lets it back in.
    pub(crate) fn excludes(&self, path: &[u8], is_directory: bool) -> Option<bool> {
        if self.is_empty() {
            return None;
        }
        let name_start = path.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
        let case = if self.fold_case { Case::Fold } else { Case::Sensitive };
        let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
        let matches = |pattern: &&Pattern| {
            let path = path.into();
            pattern.matches_repo_relative_path(path, name_start, Some(is_directory), case, mode)
        };
        self.patterns.iter().rev().find(matches).map(|pattern| !pattern.is_negative())
    }
}

/// Patterns that are within the limits.
#[derive(Default)]
struct List {
    patterns: Vec<Pattern>,
    wildcard_bytes: usize,
}

impl List {
    fn push(&mut self, pattern: Pattern) -> Result<()> {
        let text: &[u8] = &pattern.text;
        self.wildcard_bytes += pattern.first_wildcard_pos.map_or(0, |_| text.len());
        let double_stars = text.windows(3).filter(|part| part == b"**/").count();
        let stars = text.chunk_by(|a, b| a == b).filter(|run| run[0] == b'*').count();
        let (code, problem) = if self.patterns.len() == MAX_PATTERNS {
            (Code::EntryLimit, format!("takes the list past {MAX_PATTERNS} patterns"))
        } else if self.wildcard_bytes > MAX_WILDCARD_BYTES {
            let problem = format!("takes those with wildcards past {MAX_WILDCARD_BYTES} bytes");
            (Code::ByteLimit, problem)
        } else if double_stars > MAX_DOUBLE_STARS {
            (Code::PathLimit, format!("has **/ more than {MAX_DOUBLE_STARS} times"))
        } else if stars > MAX_STARS {
            (Code::PathLimit, format!("has * in more than {MAX_STARS} places"))
        } else {
            self.patterns.push(pattern);
            return Ok(());
        };
        let message = format!("the pattern {} {problem}", text::quote(OsStr::from_bytes(text)));
        Err(Error::new(code, message).with_hint("write fewer or simpler patterns"))
    }
}

/// A pattern for `path` that is safe to print: `?` stands for each byte that is not.
pub(crate) fn exclude_pattern(path: &RelPath) -> String {
    let mut pattern = String::from("/");
    for chunk in path.as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '*' | '?' | '[' | '\\' | ' ' => pattern.extend(['\\', character]),
                '\'' | '"' => pattern.push(character),
                _ if character.escape_debug().len() > 1 => {
                    pattern.push_str(&"?".repeat(character.len_utf8()));
                }
                _ => pattern.push(character),
            }
        }
        pattern.push_str(&"?".repeat(chunk.invalid().len()));
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_pattern_matches_its_path() {
        for name in [&b"a/b"[..], b"*[x]?", b"a\\b ", b"#!", b"new\nline\xff", "é{a,b}".as_bytes()]
        {
            let pattern = exclude_pattern(&RelPath::exact(name).unwrap());
            let patterns = Patterns::from_globs(&[&pattern]).unwrap();
            assert_eq!(patterns.excludes(name, false), Some(true), "{pattern}");
            assert_eq!(patterns.excludes(b"other", false), None, "{pattern}");
        }
    }
}
