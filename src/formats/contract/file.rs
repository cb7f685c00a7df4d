//! The contract file, which is written in one form, with one row on each line.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;

use super::effect::{Action, Effect};
use super::{Ending, Leftovers};
use crate::base::{Result, json};
use crate::model::{Algorithm, write_entry};
use crate::select::Patterns;

pub(super) const FORMAT: &str = "stillframe-contract/1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Contract {
    pub(crate) ending: Ending,
    pub(crate) rules: Rules,
    /// In [`Effect::order`].
    pub(crate) effects: Vec<Effect>,
}

/// Patterns in gitignore syntax, in the order given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rules {
    pub(crate) exclude: Vec<OsString>,
    pub(crate) leftover: Vec<OsString>,
}

impl Rules {
    pub(crate) fn check(&self) -> Result<()> {
        for globs in [&self.exclude, &self.leftover] {
            Patterns::from_globs(&Vec::from_iter(globs.iter().map(|glob| glob.as_bytes())))?;
        }
        Leftovers::new(&self.leftover).map(drop)
    }
}

impl Contract {
    pub(crate) fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut out = match self.ending {
            Ending::Code(code) => format!("{{\"format\":\"{FORMAT}\",\n\"exit_code\":{code}"),
            Ending::Signal(signal) => format!("{{\"format\":\"{FORMAT}\",\n\"signal\":{signal}"),
        }
        .into_bytes();
        for (key, globs) in [("exclude", &self.rules.exclude), ("leftover", &self.rules.leftover)] {
            write_list(key, globs, &mut out, |glob, out| {
                Ok(serde_json::to_writer(out, &json::Bytes::of(glob.as_ref()))?)
            })?;
        }
        let rows = |action| self.effects.iter().filter(move |effect| effect.action == action);
        for action in [Action::Created, Action::Modified, Action::Deleted] {
            write_list(action.name(), rows(action), &mut out, |effect, out| {
                write_entry(&effect.entry, Algorithm::Sha256, out)
            })?;
        }
        write_list("leftovers", rows(Action::Leftover), &mut out, |effect, out| {
            out.extend(format!(r#"{{"count":{},"entry":"#, effect.count).bytes());
            write_entry(&effect.entry, Algorithm::Sha256, out).map(|()| out.push(b'}'))
        })?;
        out.extend(b"}\n");
        Ok(out)
    }
}

fn write_list<T>(
    key: &str,
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    out.extend(format!(",\n\"{key}\":[").bytes());
    let mut is_empty = true;
    for item in items {
        out.extend(if std::mem::take(&mut is_empty) { "\n" } else { ",\n" }.bytes());
        write(item, out)?;
    }
    out.extend(if is_empty { "]" } else { "\n]" }.bytes());
    Ok(())
}
