//! Lists of patterns in gitignore syntax, matched on bytes exactly as git does.

use gix_glob::pattern::Case;
use gix_glob::{Pattern, wildmatch};

use crate::base::{Code, Error, RelPath, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Patterns {
    patterns: Vec<Pattern>,
    fold_case: bool,
}

impl Patterns {
    pub(crate) fn from_file(text: &[u8], fold_case: bool) -> Self {
        let patterns = gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).collect();
        Self { patterns, fold_case }
    }

    /// Each glob must be one pattern: git would pass over a blank or a comment.
    pub(crate) fn from_globs(globs: &[impl AsRef<[u8]>]) -> Result<Self> {
        let one = |glob: &[u8]| {
            // `./a` can match nothing in git's syntax, and here can only mean `/a`.
            let glob = if glob.starts_with(b"./") { &glob[1..] } else { glob };
            match <[Pattern; 1]>::try_from(Self::from_file(glob, false).patterns) {
                Ok([pattern]) if !glob.contains(&b'\n') => Ok(pattern),
                _ => Err(Error::about(
                    Code::Usage,
                    &*String::from_utf8_lossy(glob),
                    "is not a pattern",
                )
                .with_hint(
                    "use gitignore syntax; write \\# for a leading # and ? for a line break",
                )),
            }
        };
        let patterns = globs.iter().map(|glob| one(glob.as_ref())).collect::<Result<_>>()?;
        Ok(Self { patterns, fold_case: false })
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
