//! Tag names, and patterns for them.

use std::fmt;
use std::str::FromStr;

use gix_glob::wildmatch;
use serde::Serialize;

use crate::base::{Code, Error, Name, Result};

const HIDDEN_SUFFIX: &str = ".hidden";
/// A tag is one file name, which may have 255 bytes.
const MAX_BYTES: usize = 200;
/// Stands for `/` in a file name, so that `suite` and `suite/t1` can both be tags.
const SLASH_ON_DISK: &str = "%";

/// A name for a snapshot in a store, such as `suite/t1`.
///
/// It is one or more parts joined by `/`, of at most 200 bytes in all. A part is made
/// of letters, digits and `_ . - + = @`, and does not start with `.` or `-`.
/// `NAME.hidden` is the twin of `NAME`, and names a task's hidden files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Tag(String);

impl Tag {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is a twin: whether it ends in `.hidden`.
    pub fn is_hidden(&self) -> bool {
        self.0.ends_with(HIDDEN_SUFFIX)
    }

    /// This name with `.hidden` at its end. A twin gives itself.
    pub fn hidden(&self) -> Self {
        Self(format!("{}{HIDDEN_SUFFIX}", self.visible()))
    }

    /// This name without `.hidden`.
    pub(super) fn visible(&self) -> Self {
        Self(self.0.strip_suffix(HIDDEN_SUFFIX).unwrap_or(&self.0).to_owned())
    }

    /// The name of the file that this tag shares with its twin.
    pub(super) fn file_name(&self) -> String {
        self.visible().0.replace('/', SLASH_ON_DISK)
    }

    pub(super) fn from_file_name(name: Name) -> Option<Self> {
        let tag = str::from_utf8(name.as_bytes()).ok()?.replace(SLASH_ON_DISK, "/").parse().ok();
        tag.filter(|tag: &Self| !tag.is_hidden())
    }
}

impl FromStr for Tag {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.strip_suffix(HIDDEN_SUFFIX).unwrap_or(text);
        if name.len() > MAX_BYTES {
            let problem = format!("a tag may have {MAX_BYTES} bytes, and this has {}", name.len());
            return Err(Error::new(Code::Usage, problem));
        }
        let is_allowed = |c: char| c.is_alphanumeric() || "/_.-+=@".contains(c);
        let problem = if let Some(refused) = name.chars().find(|&c| !is_allowed(c)) {
            format!("it holds {refused:?}")
        } else if name.split('/').any(str::is_empty) {
            "it has an empty part".to_owned()
        } else if name.split('/').any(|part| part.starts_with(['.', '-'])) {
            "a part of it starts with '.' or '-'".to_owned()
        } else if name.ends_with(HIDDEN_SUFFIX) {
            "a hidden twin has no twin of its own".to_owned()
        } else {
            return Ok(Self(text.to_owned()));
        };
        Err(Error::about(Code::Usage, text, format!("is not a tag: {problem}"))
            .with_hint("use letters, digits and _ . - + = @, with / between parts"))
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A glob for whole tags, with `*`, `?` and `[a-z]`. As in `git tag --list`, `*` matches `/` too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagPattern(String);

impl TagPattern {
    /// Whether the whole of `tag` matches.
    pub fn matches(&self, tag: &Tag) -> bool {
        wildmatch(self.0.as_str().into(), tag.as_str().into(), wildmatch::Mode::empty())
    }
}

impl FromStr for TagPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if !(1..=2 * MAX_BYTES).contains(&text.len()) {
            let problem = format!("a pattern for tags must have 1 to {} bytes", 2 * MAX_BYTES);
            return Err(Error::new(Code::Usage, problem));
        }
        Ok(Self(text.to_owned()))
    }
}
