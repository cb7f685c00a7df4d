//! Runs one command of an attempt in a workspace, inside a bubblewrap sandbox.

mod join;
mod setup;
mod start;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use self::setup::{Prepared, Setup};
pub use self::start::{Served, Start, Started, Stop, Stopped};
use crate::base::{Control, Result, json};
use crate::fs::paths;
use crate::model::{Id, MountMode};
use crate::sandbox::running::sandbox_ended;
use crate::sandbox::{Bubblewrap, Network, Program, SandboxOptions};
use crate::snapshot::{Snapshot, Summary, Trust};
use crate::store::Store;
use crate::workspace::running;

/// The status of a command whose time ran out, as `timeout` gives it.
const TIMED_OUT: u8 = 124;

/// Runs a command in a workspace that it makes from a snapshot.
///
/// The command sees the workspace, the snapshot's mounts and the system's directories.
/// It gets few variables, no capability and no controlling terminal, and no process outlives it.
/// But if [`Start`] holds a sandbox up in that workspace, the command joins it, and what it
/// starts may go on running there.
///
/// ```no_run
/// use stillframe::{Control, Exec, Store};
///
/// # fn main() -> stillframe::Result<()> {
/// let snapshot = Store::from_env()?.open_tag(&"suite/t1".parse()?)?;
/// let tests = Exec::new("npm").arg("test").reset(true).no_network(true);
/// let passed = tests.run(&snapshot, "work", &Control::new())?.status == 0;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Exec {
    program: Program,
    setup: Setup,
    must_join: bool,
}

/// A command that has run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Executed {
    /// The snapshot that the workspace came from. For a checkpoint, that is its task.
    #[serde(flatten)]
    pub summary: Summary,
    /// The twin of the tag by which the snapshot was opened, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hidden_id: Option<Id>,
    /// The command's exit code, or 128 plus the number of the signal that killed it.
    /// After a timeout it is 124.
    pub status: u8,
    /// Whether its time ran out. A command can also exit 124 by itself.
    pub timed_out: bool,
    /// The workspace, as an absolute path.
    #[serde(serialize_with = "json::path")]
    pub dir: PathBuf,
    /// Where the command saw the workspace.
    #[serde(serialize_with = "json::path")]
    pub workdir: PathBuf,
    /// Whether the workspace was restored first.
    pub restored: bool,
    /// Whether the command joined a running sandbox.
    pub joined: bool,
    /// How the command got the mounts.
    pub mount_mode: MountMode,
    /// What a person should know.
    pub warnings: Vec<String>,
}

impl Exec {
    /// Runs `program`, which is looked up on `PATH` in the sandbox. No shell reads it.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self { program: Program::new(program.into()), setup: Setup::default(), must_join: false }
    }

    /// Adds an argument.
    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.program.arguments.push(argument.into());
        self
    }

    /// Adds arguments.
    pub fn args(self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    /// Sets all of the sandbox's options at once. A running sandbox must have them already,
    /// but for the variables, which are this command's own.
    pub fn sandbox(mut self, options: SandboxOptions) -> Self {
        self.setup.sandbox = options;
        self
    }

    fn with_option(mut self, set: impl FnOnce(SandboxOptions) -> SandboxOptions) -> Self {
        self.setup.sandbox = set(self.setup.sandbox);
        self
    }

    /// As [`SandboxOptions::env`].
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.with_option(|options| options.env(name, value))
    }

    /// As [`SandboxOptions::env_clear`].
    pub fn env_clear(self) -> Self {
        self.with_option(SandboxOptions::env_clear)
    }

    /// Starts the command in this directory, which is relative to the workdir.
    pub fn cwd(mut self, path: impl Into<PathBuf>) -> Self {
        self.program.cwd = Some(path.into());
        self
    }

    /// Sends SIGTERM to the command and all that it started, once it has run for this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.program.timeout = Some(timeout);
        self
    }

    /// Sets how long after a timeout's SIGTERM they are killed. Unset, that is 5 s.
    pub fn kill_after(mut self, grace: Duration) -> Self {
        self.program.kill_after = grace;
        self
    }

    /// Gives the command this file or pipe as its stdin, in place of this process's.
    pub fn stdin(mut self, input: impl Into<OwnedFd>) -> Self {
        self.program.stdin = Some(input.into());
        self
    }

    /// As [`Self::stdin`], for stdout.
    pub fn stdout(mut self, output: impl Into<OwnedFd>) -> Self {
        self.program.stdout = Some(output.into());
        self
    }

    /// As [`Self::stdin`], for stderr.
    pub fn stderr(mut self, output: impl Into<OwnedFd>) -> Self {
        self.program.stderr = Some(output.into());
        self
    }

    /// Sets whose snapshots are accepted.
    pub fn trust(mut self, trust: Trust) -> Self {
        self.setup.trust = trust;
        self
    }

    /// Sets the store that keeps the workspace's record and the layers. Unset, that is
    /// the user's own.
    pub fn store(mut self, store: Store) -> Self {
        self.setup.store = Some(store);
        self
    }

    /// Starts a new attempt: all that earlier commands left in the workspace is lost. From a
    /// checkpoint, this rolls the attempt back.
    pub fn reset(mut self, reset: bool) -> Self {
        self.setup.reset = reset;
        self
    }

    /// As [`SandboxOptions::writable_mounts`].
    pub fn writable_mounts(self, writable: bool) -> Self {
        self.with_option(|options| options.writable_mounts(writable))
    }

    /// As [`SandboxOptions::workdir`].
    pub fn workdir(self, path: impl Into<PathBuf>) -> Self {
        self.with_option(|options| options.workdir(path))
    }

    /// Gives the command no network but a loopback device of its own.
    pub fn no_network(mut self, no_network: bool) -> Self {
        self.setup.sandbox.network = no_network.then_some(Network::Private);
        self
    }

    /// As [`SandboxOptions::allow_read`].
    pub fn allow_read(self, path: impl Into<PathBuf>) -> Self {
        self.with_option(|options| options.allow_read(path))
    }

    /// As [`SandboxOptions::allow_write`].
    pub fn allow_write(self, path: impl Into<PathBuf>) -> Self {
        self.with_option(|options| options.allow_write(path))
    }

    /// Refuses a workspace that has had the hidden files delivered. The Python package runs
    /// an agent's commands through this.
    #[doc(hidden)]
    pub fn before_grading(mut self, is_before_grading: bool) -> Self {
        self.setup.is_before_grading = is_before_grading;
        self
    }

    /// Refuses a workspace in which no sandbox is running.
    pub fn must_join(self, must_join: bool) -> Self {
        Self { must_join, ..self }
    }

    /// Calls `listener` with each warning, before the command starts.
    pub fn on_warning(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.setup.listener = setup::Listener(Some(Box::new(listener)));
        self
    }

    /// Runs the command in `dir`, which must be missing, empty, or made by an earlier call.
    /// `snapshot` may be a checkpoint.
    ///
    /// A command that fails is no error: see [`Executed::status`]. Cancelling `control`
    /// kills all its processes. Under [`Control::with_signals`], signals are passed on to it.
    pub fn run(
        self,
        snapshot: &Snapshot,
        dir: impl AsRef<Path>,
        control: &Control,
    ) -> Result<Executed> {
        let Self { program, setup, must_join } = self;
        let store = &setup.store()?;
        let dir = paths::resolve(dir.as_ref())?;
        if let Some(client) = running::to_join(store, &dir, setup.reset, control)? {
            return join::run(client, program, &setup, snapshot, store, control);
        } else if must_join {
            return Err(sandbox_ended(&dir, "has no running sandbox"));
        }
        let bubblewrap = Bubblewrap::find()?;
        setup.prepare(&bubblewrap, snapshot, store, &dir, control, |prepared| {
            let Prepared {
                mut runner,
                mut workspace,
                scratch,
                summary,
                hidden_id,
                workdir,
                restored,
            } = prepared;
            let mut warnings = Vec::new();
            let finished =
                runner.run(&mut workspace, &program, |_, new| setup.warn(&mut warnings, new))?;
            drop(runner);
            workspace.empty_scratch(&scratch);
            // An attempt that had lost its last edits would be graded without them.
            workspace.dir.sync(control.durability())?;
            Ok(Executed {
                summary,
                hidden_id,
                status: finished.status.unwrap_or(TIMED_OUT),
                timed_out: finished.status.is_none(),
                dir: dir.clone(),
                workdir,
                restored,
                joined: false,
                mount_mode: finished.mount_mode,
                warnings,
            })
        })
    }
}
