//! The log of one task's commands. It is kept only if the task fails in one of them.

use std::fs;
use std::path::PathBuf;

use super::secrets::Secrets;
use crate::base::{Code, Error, Result, text};
use crate::sandbox::Log;
use crate::store::Store;

pub(super) struct TaskLog<'a> {
    pub(super) log: Log,
    path: PathBuf,
    secrets: &'a Secrets,
    is_kept: bool,
}

impl<'a> TaskLog<'a> {
    pub(super) fn create(store: &Store, secrets: &'a Secrets) -> Result<Self> {
        let (file, path) = store.create_log()?;
        Ok(Self { log: Log::new(file, path.clone()), path, secrets, is_kept: false })
    }

    /// An error that shows `output`, which is the end of a command's, and names this log.
    pub(super) fn failure(&mut self, code: Code, problem: &str, output: &[u8]) -> Error {
        let output = self.secrets.redact(output);
        let lines = output
            .split(|byte| b"\n\r".contains(byte))
            .map(text::one_line)
            .filter(|line| !line.is_empty());
        let mut lines: Vec<_> =
            lines.rev().take(text::SCREENFUL).map(|line| format!("\n  | {line}")).collect();
        lines.reverse();
        let redact = || fs::write(&self.path, self.secrets.redact(&fs::read(&self.path)?));
        self.is_kept = self.secrets.variables.is_empty() || redact().is_ok();
        let message =
            format!("{problem}{}\n  the whole log is {}", lines.concat(), text::quote(&self.path));
        Error::new(code, message).with_paths([&self.path])
    }
}

impl Drop for TaskLog<'_> {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = fs::remove_file(&self.path);
        }
    }
}
