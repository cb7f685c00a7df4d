//! Starts git so that neither our environment nor the repository can redirect it,
//! and so that it runs no configured program other than a filter.

use std::env;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use super::DOT_GIT;
use super::objects::{Blobs, ObjectId};
use super::{Stream, records};
use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::sys::{MemoryFile, program};

/// A hook that calls us inherits these from git, and they would point us at another repository.
const REDIRECTING_VARIABLES: [&str; 15] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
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

/// Overrides of the settings that would run a program, write in the repository or hide a change.
const SETTINGS: [&str; 11] = [
    // Up to 2.35, git takes any other value, `false` included, for a program to run.
    "core.fsmonitor=",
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

const VARIABLES: [(&str, &str); 4] = [
    ("LC_ALL", "C"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // A partial clone fetches the objects that it lacks, through programs that it
    // configures. Older versions of git know only the second way to forbid that.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", ""),
];

/// These write neither an index nor a ref, so they have no hooks to turn off.
const READ_ONLY_COMMANDS: [&str; 8] = [
    "cat-file",
    "check-ignore",
    "config",
    "hash-object",
    "ls-files",
    "ls-tree",
    "rev-list",
    "rev-parse",
];

#[derive(Clone)]
pub(crate) struct Git {
    pub(crate) directory: PathBuf,
    /// An index to use in place of the repository's.
    pub(crate) index: Option<PathBuf>,
    pub(crate) control: Control,
}

impl Git {
    pub(crate) fn new(directory: &Path, control: &Control) -> Self {
        Self { directory: directory.to_owned(), index: None, control: control.clone() }
    }

    /// The command for `arguments`, not yet started.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.plain(arguments);
        if !READ_ONLY_COMMANDS.contains(&subcommand(arguments)) {
            self.disable_configured_hooks(&mut command);
        }
        command
    }

    /// As [`Self::command`], for a repository of our own at `git_dir`, whose worktree is the
    /// directory. No setting or variable of the user's or the machine's has any effect.
    pub(crate) fn isolated(&self, git_dir: &Path, arguments: &[&str]) -> Command {
        let mut command = self.plain(arguments);
        for (name, _) in env::vars_os() {
            let is_ours = command.get_envs().any(|(set, _)| set == name);
            if name.as_bytes().starts_with(b"GIT_") && name != "GIT_EXEC_PATH" && !is_ours {
                command.env_remove(name);
            }
        }
        command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", ".");
        command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_ATTR_NOSYSTEM", "1")]);
        command.envs([("HOME", "/dev/null"), ("XDG_CONFIG_HOME", "/dev/null")]);
        command
    }

    fn plain(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.arg("--no-optional-locks").arg("-C").arg(&self.directory);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        for variable in REDIRECTING_VARIABLES {
            command.env_remove(variable);
        }
        command.envs(VARIABLES);
        command.envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        command
    }

    /// `core.hooksPath` does not affect hooks that are defined in the configuration.
    /// Each must be turned off by name, and through the environment, because `-c`
    /// cannot take a name that holds `=`.
    fn disable_configured_hooks(&self, command: &mut Command) {
        // If git cannot read its configuration, `command` fails with the same complaint.
        let keys = self.ask(&["config", "-z", "--name-only", "--get-regexp", r"^hook\."]);
        let keys = keys.unwrap_or_default();
        let inherited = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
        let hooks = records(&keys).filter_map(|key| key.strip_suffix(b".event"));
        for (number, hook) in (inherited.unwrap_or(0_u64)..).zip(hooks) {
            let key = [hook, b".enabled"].concat();
            command.env(format!("GIT_CONFIG_KEY_{number}"), OsStr::from_bytes(&key));
            command.env(format!("GIT_CONFIG_VALUE_{number}"), "false");
            command.env("GIT_CONFIG_COUNT", (number + 1).to_string());
        }
    }

    /// Starts reading these blobs, to be taken in the same order.
    pub(crate) fn blobs<'i>(&self, ids: impl Iterator<Item = &'i ObjectId>) -> Result<Blobs<'_>> {
        let request: String = ids.flat_map(|id| [id, "\n"]).collect();
        let input = MemoryFile::new(request.as_bytes()).and_then(|file| file.rewound());
        let input = input.cannot("start git for", &self.directory)?;
        Stream::start(self.command(&Blobs::ARGUMENTS), input, &self.directory, &self.control)
            .map(Blobs)
    }

    /// Runs git with no input, and returns its stdout.
    pub(crate) fn ask(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.tell(arguments, b"")
    }

    /// Runs git with `input` as its stdin, and returns its stdout.
    pub(crate) fn tell(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        // Exit 1 is how a look-up says "there is none". From any other command it
        // is a failure, which must not be read as an empty list of changes.
        let is_look_up = matches!(subcommand(arguments), "rev-parse" | "config" | "check-ignore");
        let output = self.output(&mut self.command(arguments), input)?;
        if is_look_up && finds_none(&output) { Ok(output.stdout) } else { self.stdout_of(output) }
    }

    /// Whether the boolean setting `key` is on.
    pub(crate) fn is_set(&self, key: &str) -> Result<bool> {
        Ok(self.ask(&["config", "--bool", key])? == b"true\n")
    }

    /// Asks for one path, which may be empty or hold line breaks of its own.
    pub(crate) fn path(&self, arguments: &[&str]) -> Result<Option<PathBuf>> {
        let answer = self.ask(arguments)?;
        Ok(answer.strip_suffix(b"\n").map(|path| OsStr::from_bytes(path).into()))
    }

    /// Git in the submodule at `path`, or `None` if that is not checked out.
    pub(crate) fn submodule(&self, path: &RelPath) -> Result<Option<Self>> {
        let git = Self::new(&self.directory.join(path), &self.control);
        let is_behind_link = path.descent().any(|step| self.directory.join(step).is_symlink());
        if is_behind_link || !git.directory.join(DOT_GIT).exists() {
            return Ok(None);
        }
        // If that `.git` is no repository, git finds the outer one, and prints the way up to it.
        Ok((git.ask(&["rev-parse", "--show-cdup"])? == b"\n").then_some(git))
    }

    pub(crate) fn output(&self, command: &mut Command, input: &[u8]) -> Result<Output> {
        let output = program::run(command, |stdin| stdin.write_all(input), &self.control);
        self.control.check()?;
        output.map_err(|cause| match cause.kind() {
            ErrorKind::FileTooLarge => self.failure(&cause.to_string()),
            _ => self.failure(&format!("it did not start: {cause}")),
        })
    }

    /// Fails unless git succeeded.
    pub(crate) fn stdout_of(&self, output: Output) -> Result<Vec<u8>> {
        if output.status.success() {
            Ok(output.stdout)
        } else if output.stderr.is_empty() {
            Err(self.failure(&output.status.to_string()))
        } else {
            Err(self.failure(&text::one_line(&output.stderr)))
        }
    }

    pub(crate) fn failure(&self, problem: &str) -> Error {
        let message = format!("git failed in {}: {problem}", text::quote(&self.directory));
        let hint = match problem.contains("dubious ownership") {
            true => "if you trust its owner, run `git config --global --add safe.directory DIR`",
            false => "make sure that `git status` works there",
        };
        Error::new(Code::Io, message).with_paths([&self.directory]).with_hint(hint)
    }
}

/// The first argument that is not part of a `-c` option.
fn subcommand<'a>(arguments: &[&'a str]) -> &'a str {
    arguments.iter().step_by(2).find(|word| **word != "-c").unwrap_or(&"")
}

fn finds_none(output: &Output) -> bool {
    let complaint = String::from_utf8_lossy(&output.stderr);
    // A revision that names a tree or a blob gets a complaint even under `-q`.
    output.status.code() == Some(1)
        && (!complaint.starts_with("error") || complaint.contains("expected commit type"))
}
