//! The contract file. It is written in one form, with one row on each line. It is
//! read with any spacing and order, but unknown keys and repeated rows are refused.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fmt, io};

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, SeqAccess, Visitor};

use super::effect::{Action, Effect};
use super::{Ending, Leftovers};
use crate::base::{Code, Error, Result, json, text};
use crate::model::{Algorithm, Rows, write_entry};
use crate::select::Patterns;

const FORMAT: &str = "stillframe-contract/1";
const MAX_SIGNAL: u8 = 127;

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document<'a> {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    #[serde(default, deserialize_with = "json::present")]
    exit_code: Option<u8>,
    #[serde(default, deserialize_with = "json::present")]
    signal: Option<u8>,
    #[serde(borrow)]
    exclude: Vec<json::Bytes<'a>>,
    #[serde(borrow)]
    leftover: Vec<json::Bytes<'a>>,
    created: Rows,
    modified: Rows,
    deleted: Rows,
    leftovers: Vec<Counted>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Counted {
    count: NonZeroU64,
    #[serde(deserialize_with = "one_row")]
    entry: Rows,
}

impl Contract {
    pub(crate) fn parse(bytes: &[u8], origin: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: String,
        }
        let text = text::decode(bytes).map_err(|problem| invalid(origin, problem))?;
        let unreadable = |cause: serde_json::Error| {
            invalid(origin, text::one_line(cause.to_string().as_bytes()))
        };
        // The format is checked first, because a later version may have keys that this one refuses.
        let Head { format } = serde_json::from_str(&text).map_err(unreadable)?;
        if format != FORMAT && format.starts_with("stillframe-contract/") {
            let shown = text::quote(&format);
            let problem = format!("has the format {shown}, and this release reads only {FORMAT}");
            return Err(Error::about(Code::UnsupportedVersion, origin, problem)
                .with_hint("upgrade stillframe"));
        } else if format != FORMAT {
            return Err(invalid(origin, format!("its format is {}", text::quote(&format))));
        }
        let document: Document = serde_json::from_str(&text).map_err(unreadable)?;
        document.interpret().map_err(|problem| invalid(origin, problem))
    }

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

impl Document<'_> {
    fn interpret(self) -> Result<Contract, String> {
        let ending = match (self.exit_code, self.signal) {
            (Some(code), None) => Ending::Code(code),
            (None, Some(signal @ 1..=MAX_SIGNAL)) => Ending::Signal(signal),
            (None, Some(signal)) => return Err(format!("{signal} is not a signal")),
            _ => return Err("it needs either \"exit_code\" or \"signal\"".to_owned()),
        };
        let [exclude, leftover] = [self.exclude, self.leftover]
            .map(|globs| globs.iter().map(|glob| OsStr::from_bytes(&glob.0).to_owned()).collect());
        let rules = Rules { exclude, leftover };
        rules.check().map_err(|problem| problem.to_string())?;

        let named = [
            (Action::Created, 1, self.created),
            (Action::Modified, 1, self.modified),
            (Action::Deleted, 1, self.deleted),
        ];
        let counted = |row: Counted| (Action::Leftover, row.count.get(), row.entry);
        let mut effects = Vec::new();
        for (action, count, rows) in
            named.into_iter().chain(self.leftovers.into_iter().map(counted))
        {
            if rows.algorithm.is_some_and(|algorithm| algorithm != Algorithm::Sha256) {
                return Err("not every hash in it is sha256".to_owned());
            }
            effects.extend(rows.entries.into_iter().map(|entry| Effect { action, entry, count }));
        }
        effects.sort_by(Effect::order);
        for (index, effect @ Effect { entry, .. }) in effects.iter().enumerate() {
            let problem = if entry.path.is_root() {
                "is the sandbox itself"
            } else if entry.file().is_some_and(|file| file.mtime.is_some()) {
                "has a time"
            } else if effects.get(index + 1).is_some_and(|next| next.order(effect).is_eq()) {
                "is listed twice"
            } else {
                continue;
            };
            return Err(format!("{} {problem}", entry.path));
        }
        Ok(Contract { ending, rules, effects })
    }
}

/// Reads a single row as a list of one.
fn one_row<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Rows, D::Error> {
    struct Single<D>(Option<D>);

    impl<'de, D: Deserializer<'de>> SeqAccess<'de> for Single<D> {
        type Error = D::Error;

        fn next_element_seed<S: DeserializeSeed<'de>>(
            &mut self,
            seed: S,
        ) -> Result<Option<S::Value>, D::Error> {
            self.0.take().map(|row| seed.deserialize(row)).transpose()
        }
    }
    Rows::default().visit_seq(Single(Some(deserializer)))
}

fn invalid(origin: &Path, problem: impl fmt::Display) -> Error {
    Error::about(Code::InvalidContract, origin, format!("is not a valid contract: {problem}"))
        .with_hint("mend it, or delete it and record it again with --update")
}
