//! Patterns for entries whose names are random.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::base::{Code, Error, Name, Result};
use crate::model::Entry;
use crate::select::Patterns;

/// Patterns for random names, each with the name that stands for its matches.
pub(crate) struct Leftovers<'a>(Vec<(Patterns, Name<'a>)>);

impl<'a> Leftovers<'a> {
    pub(crate) fn new(globs: &'a [OsString]) -> Result<Self> {
        let one = |glob: &'a OsString| {
            let bytes = glob.as_bytes();
            let last = bytes.strip_suffix(b"/").unwrap_or(bytes).rsplit(|&b| b == b'/').next();
            match last.and_then(Name::new).filter(|_| !bytes.starts_with(b"!")) {
                Some(name) => Ok((Patterns::from_globs(&[bytes])?, name)),
                None => Err(Error::about(Code::Usage, glob, "is not a pattern for a name")
                    .with_hint("write it as in --leftover 'rpt_*.partial', without a leading !")),
            }
        };
        globs.iter().map(one).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn stand_in(&self, entry: &Entry) -> Option<Name<'a>> {
        let matches = |patterns: &Patterns| {
            patterns.excludes(entry.path.as_bytes(), entry.is_directory()) == Some(true)
        };
        self.0.iter().find(|(patterns, _)| matches(patterns)).map(|(_, name)| *name)
    }
}
