//! Gives a command another environment than ours, which still names our store and keys.
//!
//! A shell user writes `-- env -i …`. The Python package cannot: a missing program would
//! then pass for a command that exited 127, and `ps` would show the values.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use stillframe::{Code, Error, Result, escape};

/// Linux starts no program with a larger environment.
const MAX_BYTES: usize = 6 << 20;

#[derive(clap::Args)]
pub struct EnvironmentArgs {
    /// The command's whole environment, as `env -0` prints one
    #[arg(long, value_name = "FILE", hide = true)]
    environment: Option<PathBuf>,
}

impl EnvironmentArgs {
    /// Returns `None` if the command is to get the usual variables.
    pub fn variables(&self) -> Result<Option<Vec<(OsString, OsString)>>> {
        let Some(path) = &self.environment else { return Ok(None) };
        let unusable = |problem: &str| {
            Error::new(Code::Usage, format!("the environment in {} {problem}", escape(path)))
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| unusable(&format!("cannot be read: {cause}")))?;
        if bytes.len() > MAX_BYTES {
            return Err(unusable(&format!("is over {MAX_BYTES} bytes")));
        }
        let variable = |entry| {
            let (name, value) = split_variable(entry);
            Some((name.to_owned(), value?.to_owned()))
        };
        let entries = bytes.split(|&byte| byte == 0).filter(|entry| !entry.is_empty());
        let variables = entries.map(variable).collect::<Option<_>>();
        variables.map(Some).ok_or_else(|| unusable("has an entry that is not NAME=VALUE"))
    }
}

/// Reads a word of `--env`.
pub fn named_variable(word: &OsStr) -> Result<(&OsStr, Option<&OsStr>)> {
    match split_variable(word.as_bytes()) {
        (name, _) if name.is_empty() => {
            Err(Error::new(Code::Usage, format!("--env {:?} has no name", escape(word))))
        }
        variable => Ok(variable),
    }
}

/// Reads `NAME` or `NAME=VALUE`.
fn split_variable(word: &[u8]) -> (&OsStr, Option<&OsStr>) {
    let mut halves = word.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (halves.next().unwrap_or_default(), halves.next())
}
