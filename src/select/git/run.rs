//! Starts git so that neither our environment nor the repository can redirect it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::base::{Code, Control, Error, Result, text};
use crate::sys::program;

/// What a hook inherits from git, and would point us at another repository.
const REDIRECTING_VARIABLES: [&str; 14] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// Settings that would run a program, write in the repository or hide a change.
const SETTINGS: [&str; 11] = [
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.checkStat=default",
    "core.trustctime=true",
    "core.fileMode=true",
    "core.symlinks=true",
    "core.ignoreStat=false",
    "core.useReplaceRefs=false",
    "status.renames=false",
];

#[derive(Clone)]
pub(crate) struct Git {
    pub(super) directory: PathBuf,
    /// An index to use in place of the repository's.
    pub(super) index: Option<PathBuf>,
    pub(super) control: Control,
}

impl Git {
    pub(crate) fn new(directory: &Path, control: &Control) -> Self {
        Self { directory: directory.to_owned(), index: None, control: control.clone() }
    }

    /// The command for `arguments`, not yet started.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.arg("--no-optional-locks").arg("-C").arg(&self.directory);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        for variable in REDIRECTING_VARIABLES {
            command.env_remove(variable);
        }
        command.envs([("LC_ALL", "C"), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
        command.envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        command
    }

    pub(crate) fn ask(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.tell(arguments, b"")
    }

    /// Git's stdout. Exit 1 is how a look-up says "there is none"; from any other
    /// command it is a failure, which must not read as an empty list of changes.
    pub(crate) fn tell(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut command = self.command(arguments);
        let output = program::run(&mut command, |stdin| stdin.write_all(input), &self.control);
        self.control.check()?;
        let is_look_up = matches!(arguments, ["rev-parse" | "config", ..]);
        let problem = match output {
            Ok(output) if output.status.success() => return Ok(output.stdout),
            Ok(output) if is_look_up && finds_none(&output) => return Ok(output.stdout),
            Ok(output) if output.stderr.is_empty() => output.status.to_string(),
            Ok(output) => text::one_line(&output.stderr),
            Err(cause) => format!("it did not start: {cause}"),
        };
        let message = format!("git failed in {}: {problem}", text::quote(&self.directory));
        Err(Error::new(Code::Io, message)
            .with_paths([&self.directory])
            .with_hint("make sure that `git status` works there"))
    }
}

fn finds_none(output: &Output) -> bool {
    let complaint = String::from_utf8_lossy(&output.stderr);
    // A revision that names a tree or a blob gets a complaint even under `-q`.
    output.status.code() == Some(1)
        && (!complaint.starts_with("error") || complaint.contains("expected commit type"))
}
