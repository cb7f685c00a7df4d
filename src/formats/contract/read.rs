//! Reads a contract as a stream, with any spacing and in any order. Unknown keys and
//! repeated rows are refused.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::Deserialize;

use super::file::FORMAT;
use super::{Action, Contract, Effect, Ending, Rules};
use crate::base::json::{self, Stream};
use crate::base::{Code, Error, Result, text};
use crate::model::{Algorithm, MAX_MANIFEST_BYTES, Row, as_utf8};

const MAX_SIGNAL: u8 = 127;
const REQUIRED_KEYS: [&str; 7] =
    ["format", "exclude", "leftover", "created", "modified", "deleted", "leftovers"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Counted {
    count: NonZeroU64,
    entry: Row,
}

#[derive(Deserialize)]
struct Glob(#[serde(deserialize_with = "glob")] OsString);

fn glob<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<OsString, D::Error> {
    json::Bytes::deserialize(deserializer).map(|bytes| OsStr::from_bytes(&bytes.0).to_owned())
}

impl Contract {
    /// `max_entries` is the limit on the sandbox, and `origin` names the input in errors.
    pub(crate) fn read(input: impl Read, origin: &Path, max_entries: u64) -> Result<Self> {
        let mut text = as_utf8(input);
        let mut json = Stream::new(&mut text, origin, MAX_MANIFEST_BYTES, invalid);
        let mut exit_code = None;
        let mut signal = None;
        let mut rules = Rules::default();
        let mut rows = Rows { origin, max_entries, effects: Vec::new() };
        let mut seen = Vec::new();
        json.object(&[&REQUIRED_KEYS[..], &["exit_code", "signal"]].concat(), |json, key| {
            seen.push(key);
            match key {
                "format" => check_format(&json.value::<String>()?, origin),
                "exit_code" => json.value().map(|code| exit_code = Some(code)),
                "signal" => json.value().map(|number| signal = Some(number)),
                "exclude" => globs(json, &mut rules.exclude),
                "leftover" => globs(json, &mut rules.leftover),
                "created" => rows.read(json, Action::Created),
                "modified" => rows.read(json, Action::Modified),
                "deleted" => rows.read(json, Action::Deleted),
                _ => rows.read(json, Action::Leftover),
            }
        })?;
        for key in REQUIRED_KEYS {
            json.required(seen.contains(&key).then_some(()), key)?;
        }
        json.end()?;
        let ending = match (exit_code, signal) {
            (Some(code), None) => Ok(Ending::Code(code)),
            (None, Some(signal @ 1..=MAX_SIGNAL)) => Ok(Ending::Signal(signal)),
            (None, Some(signal)) => Err(format!("{signal} is not a signal")),
            _ => Err("it needs either \"exit_code\" or \"signal\"".to_owned()),
        };
        let ending = ending.map_err(|problem| invalid(origin, problem))?;
        rules.check().map_err(|problem| invalid(origin, problem.to_string()))?;
        rows.sort().map(|()| Self { ending, rules, effects: rows.effects })
    }
}

/// This is judged at once, since a later version may have keys that this one refuses.
fn check_format(format: &str, origin: &Path) -> Result<()> {
    let shown = text::quote(format);
    if format == FORMAT {
        Ok(())
    } else if format.starts_with("stillframe-contract/") {
        let problem = format!("has the format {shown}, and this release reads only {FORMAT}");
        Err(Error::about(Code::UnsupportedVersion, origin, problem).with_hint("upgrade stillframe"))
    } else {
        Err(invalid(origin, format!("its format is {shown}")))
    }
}

/// Patterns earn no credit with the stream, which bounds their bytes.
fn globs(json: &mut Stream, globs: &mut Vec<OsString>) -> Result<()> {
    json.list(|json| json.value().map(|Glob(glob)| globs.push(glob)))
}

/// The rows of all four lists.
struct Rows<'a> {
    origin: &'a Path,
    max_entries: u64,
    effects: Vec<Effect>,
}

impl Rows<'_> {
    fn read(&mut self, json: &mut Stream, action: Action) -> Result<()> {
        json.list(|json| {
            let Counted { count, entry } = match action {
                Action::Leftover => json.value()?,
                _ => Counted { count: NonZeroU64::MIN, entry: json.value()? },
            };
            let entry = entry.into_entry(&mut Some(Algorithm::Sha256));
            let entry = entry.map_err(|problem| json.error(problem))?;
            if entry.path.is_root() {
                return Err(json.error(format!("{} is the sandbox itself", entry.path)));
            } else if entry.file().is_some_and(|file| file.mtime.is_some()) {
                return Err(json.error(format!("{} has a time", entry.path)));
            }
            json.credit(entry.name_bytes());
            self.push(Effect { action, entry, count: count.get() })
        })
    }

    fn push(&mut self, effect: Effect) -> Result<()> {
        // A command may delete every entry of a full sandbox, and fill it again.
        let most = self.max_entries.saturating_mul(2);
        if self.effects.len() as u64 == most {
            let problem = format!("has over {most} rows");
            return Err(Error::about(Code::EntryLimit, self.origin, problem)
                .with_hint("raise --max-entries"));
        }
        self.effects.push(effect);
        // Rows come in any order. Sorting at each doubling finds a repeated one early.
        if self.effects.len().is_power_of_two() { self.sort() } else { Ok(()) }
    }

    /// Refuses a row that is repeated.
    fn sort(&mut self) -> Result<()> {
        self.effects.sort_by(Effect::order);
        match self.effects.windows(2).find(|pair| pair[0].order(&pair[1]).is_eq()) {
            Some(pair) => {
                Err(invalid(self.origin, format!("{} is listed twice", pair[0].entry.path)))
            }
            None => Ok(()),
        }
    }
}

fn invalid(origin: &Path, problem: String) -> Error {
    Error::about(Code::InvalidContract, origin, format!("is not a valid contract: {problem}"))
        .with_hint("restore it from version control, or delete it and record it with --update")
}
