//! The command line that records a run, for hints.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use super::{Run, Start};
use crate::base::text;
use crate::model::Limits;

impl Run<'_> {
    /// The same run with `--update`, as a shell would read it.
    pub(super) fn update_command(&self, command: &Command) -> String {
        let mut line = vec!["stillframe run".to_owned(), word(self.sandbox.as_ref())];
        let mut flag = |name: &str, value: Option<&OsStr>| {
            line.push(match value {
                Some(value) if value.as_bytes().starts_with(b"-") => {
                    format!("--{name}={}", word(value))
                }
                Some(value) => format!("--{name} {}", word(value)),
                None => format!("--{name}"),
            });
        };
        flag("contract", Some(self.contract.as_ref()));
        flag("update", None);
        self.rules.leftover.iter().for_each(|glob| flag("leftover", Some(glob)));
        self.rules.exclude.iter().for_each(|glob| flag("exclude", Some(glob)));
        if let Some(writable) = &self.confine {
            flag("confine", None);
            writable.iter().for_each(|path| flag("allow-write", Some(path.as_ref())));
        }
        match &self.start {
            Start::AsItIs => {}
            Start::Scanned(manifest) => flag("before", Some(manifest.as_ref())),
            Start::Filled(snapshot, trust) => {
                flag("from", Some(snapshot.path().as_ref()));
                trust.signers.iter().for_each(|key| flag("signer", Some(key.as_ref())));
                trust
                    .allowed_signers
                    .iter()
                    .for_each(|f| flag("allowed-signers", Some(f.as_ref())));
                trust.id.iter().for_each(|id| flag("id", Some(&OsString::from(id.to_string()))));
                if trust.allow_unsigned {
                    flag("allow-unsigned", None);
                }
            }
        }
        let (limits, usual) = (self.limits.unwrap_or_default(), Limits::default());
        for (name, value, usual) in [
            ("max-bytes", limits.max_bytes, usual.max_bytes),
            ("max-entries", limits.max_entries, usual.max_entries),
            ("max-path-bytes", limits.max_path_bytes as u64, usual.max_path_bytes as u64),
        ] {
            if value != usual {
                flag(name, Some(value.to_string().as_ref()));
            }
        }
        flag("", None);
        line.extend([command.get_program()].into_iter().chain(command.get_args()).map(word));
        line.join(" ")
    }
}

/// What is not safe to print is spelled in `$'…'`.
fn word(word: &OsStr) -> String {
    let is_safe = |c: char| "'\"\\".contains(c) || c.escape_debug().len() == 1;
    if let Some(text) = word.to_str().filter(|text| text.chars().all(is_safe)) {
        return text::shell_word(text).into_owned();
    }
    format!("$'{}'", word.as_bytes().escape_ascii())
}
