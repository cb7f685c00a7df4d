//! How a run compares with its contract.

use std::path::PathBuf;

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::base::{Code, Error, Result, text};
use crate::formats::contract::{Breach, Ending};

/// A command that has run, and how that compares with its contract.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the contract may be broken"]
pub struct Ran {
    /// How the command ended.
    pub ending: Ending,
    /// How the contract said it would, if there was one before this run.
    pub expected_ending: Option<Ending>,
    /// Whether the contract was recorded from this run.
    pub updated: bool,
    /// How many paths the command created, modified or deleted.
    pub effects: u64,
    /// Where the effects differ from the contract as it was, in path order.
    pub differences: Vec<Breach>,
    /// What a person should know.
    pub warnings: Vec<String>,
    pub(super) contract: PathBuf,
    pub(super) hint: String,
}

impl Ran {
    /// Gives [`Code::ContractBroken`] unless the contract holds, or was just recorded.
    pub fn check(&self) -> Result<()> {
        let ending = self.expected_ending.filter(|expected| *expected != self.ending);
        let ending = ending.map(|expected| format!("expected {expected}, found {}", self.ending));
        let rows = match self.differences.len() {
            0 => None,
            1 => Some("1 effect differs".to_owned()),
            count => Some(format!("{count} effects differ")),
        };
        let problems: Vec<_> = ending.into_iter().chain(rows).collect();
        if problems.is_empty() || self.updated {
            return Ok(());
        }
        let message = format!("{} is broken: {}", text::quote(&self.contract), problems.join("; "));
        Err(Error::new(Code::ContractBroken, message)
            .with_paths(self.differences.iter().map(|breach| &breach.difference.path))
            .with_hint(&self.hint))
    }
}

impl Serialize for Ran {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let halves = |ending| match ending {
            Some(Ending::Code(code)) => (Some(code), None),
            Some(Ending::Signal(signal)) => (None, Some(signal)),
            None => (None, None),
        };
        let found = halves(Some(self.ending));
        let expected = halves(self.expected_ending);
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("exit_code", &found.0)?;
        map.serialize_entry("signal", &found.1)?;
        map.serialize_entry("expected_exit_code", &expected.0)?;
        map.serialize_entry("expected_signal", &expected.1)?;
        map.serialize_entry("updated", &self.updated)?;
        map.serialize_entry("effects", &self.effects)?;
        map.serialize_entry("differences", &self.differences)?;
        map.serialize_entry("warnings", &self.warnings)?;
        map.end()
    }
}
