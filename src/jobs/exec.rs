//! Runs one command of an attempt in a workspace, inside a bubblewrap sandbox.

use std::ffi::OsString;
use std::fmt;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::base::{Control, Result, json, pool};
use crate::fs::paths;
use crate::model::{Id, MountMode, Workdir};
use crate::sandbox::{Access, Bubblewrap, Machine, Network, Program, SandboxOptions, Subject};
use crate::snapshot::{Snapshot, Summary, Template, Trust, Trusted};
use crate::store::Store;
use crate::workspace::{self, Runner, Workspace, guard};

/// The status of a command whose time ran out, as `timeout` gives it.
const TIMED_OUT: u8 = 124;

/// Runs a command in a workspace that it makes from a snapshot.
///
/// The command sees the workspace, the snapshot's mounts and the system's directories.
/// It gets few variables, no capability and no controlling terminal, and no process outlives it.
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
    trust: Trust,
    store: Option<Store>,
    sandbox: SandboxOptions,
    reset: bool,
    is_before_grading: bool,
    listener: Listener,
}

struct Listener(Box<dyn Fn(&str) + Send + Sync>);

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Listener")
    }
}

/// A command that has run, and of which no process is left.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Executed {
    /// The snapshot that the workspace came from.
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
    /// How the command got the mounts.
    pub mount_mode: MountMode,
    /// What a person should know.
    pub warnings: Vec<String>,
}

impl Exec {
    /// Runs `program`, which is looked up on `PATH` in the sandbox. No shell reads it.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: Program::new(program.into()),
            trust: Trust::default(),
            store: None,
            sandbox: SandboxOptions::default(),
            reset: false,
            is_before_grading: false,
            listener: Listener(Box::new(|_| {})),
        }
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

    /// Sets a variable. Otherwise the command gets only this process's `PATH`, `USER`,
    /// `LOGNAME`, `TERM`, `LANG`, `LC_*` and `TZ`, with its own `HOME` and a git identity.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.sandbox.variables.insert(name.into(), value.into());
        self
    }

    /// Passes on this process's variables that have this name, or that match it as a glob.
    pub fn pass_env(mut self, pattern: impl Into<OsString>) -> Self {
        self.sandbox.passed_variables.push(pattern.into());
        self
    }

    /// Leaves out the usual variables, so that the command has only what [`Self::env`] and
    /// [`Self::pass_env`] give it, with `HOME` and `PWD`.
    pub fn env_clear(mut self) -> Self {
        self.sandbox.has_usual_variables = false;
        self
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
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// Sets the store that keeps the workspace's record and the layers. Unset, that is
    /// the user's own.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Starts a new attempt: all that earlier commands left in the workspace is lost.
    pub fn reset(self, reset: bool) -> Self {
        Self { reset, ..self }
    }

    /// Lets the command change the mounts. The changes are kept in the workspace.
    pub fn writable_mounts(mut self, writable: bool) -> Self {
        self.sandbox.writable_mounts = writable;
        self
    }

    /// Makes the mounts writable copies, in which every rename works, and uses no overlay.
    pub fn copy_mounts(mut self, copy: bool) -> Self {
        self.sandbox.copy_mounts = copy;
        self
    }

    /// Shows the workspace at this absolute path, in place of the manifest's or its own.
    pub fn workdir(mut self, path: impl Into<PathBuf>) -> Self {
        self.sandbox.workdir = Some(path.into());
        self
    }

    /// Gives the command no network but a loopback device of its own.
    pub fn no_network(mut self, no_network: bool) -> Self {
        self.sandbox.network = no_network.then_some(Network::Private);
        self
    }

    /// Gives the command this machine's network, which a built task lacks otherwise.
    pub fn network(mut self) -> Self {
        self.sandbox.network = Some(Network::Shared);
        self
    }

    /// Shows this file or directory too, read-only.
    pub fn allow_read(mut self, path: impl Into<PathBuf>) -> Self {
        self.sandbox.allowed.push((path.into(), Access::ReadOnly));
        self
    }

    /// Shows this file, directory or device too, and lets the command change it.
    pub fn allow_write(mut self, path: impl Into<PathBuf>) -> Self {
        self.sandbox.allowed.push((path.into(), Access::Writable));
        self
    }

    /// Refuses a workspace that has had the hidden files delivered. The Python package runs
    /// an agent's commands through this.
    #[doc(hidden)]
    pub fn before_grading(self, is_before_grading: bool) -> Self {
        Self { is_before_grading, ..self }
    }

    /// Calls `listener` with each warning, before the command starts.
    pub fn on_warning(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { listener: Listener(Box::new(listener)), ..self }
    }

    /// Runs the command in `dir`, which must be missing, empty, or made by an earlier call.
    ///
    /// A command that fails is no error: see [`Executed::status`]. Cancelling `control`
    /// kills all its processes. Under [`Control::with_signals`], signals are passed on to it.
    pub fn run(
        self,
        snapshot: &Snapshot,
        dir: impl AsRef<Path>,
        control: &Control,
    ) -> Result<Executed> {
        let bubblewrap = Bubblewrap::find()?;
        let store = self.store.clone().map_or_else(Store::from_env, Ok)?;
        // Looking at the machine takes about as long as reading a large manifest.
        let (trusted, machine) = pool::join(
            control.threads(),
            usize::MAX,
            || snapshot.authenticate(&self.trust, control),
            || Machine::inspect(&self.sandbox, control),
        );
        let Trusted { manifest, summary } = trusted?;
        let template = Template { snapshot, manifest: &manifest, id: summary.id };
        let dir = paths::resolve(dir.as_ref())?;
        let workdir = match &self.sandbox.workdir {
            Some(path) => Workdir::parse(path)?.as_path().to_owned(),
            None => manifest.workdir().unwrap_or(&dir).to_owned(),
        };
        // Only what exists can be masked.
        store.create(control.durability())?;
        let subject = Subject { store: &store, template, dir: &dir, workdir: &workdir };
        let mut runner = Runner::new(&bubblewrap, &machine, &self.sandbox, subject, control)?;
        guard::refuse_dangerous(&dir, snapshot, Some(&store))?;

        let mut workspace = Workspace::claim(&dir, &store, self.reset, control)?;
        let restored = self.reset || workspace.is_unfilled(template.id)?;
        let mount_mode = runner.choose_mount_mode(&workspace)?;
        if restored {
            workspace.reset(template, mount_mode, &workdir)?;
        } else if let Some(record) = workspace.record().filter(|_| self.is_before_grading) {
            workspace::refuse_delivered(record, &dir)?;
        }

        let mut warnings = Warnings { all: Vec::new(), listener: &self.listener };
        let finished = runner.run(&mut workspace, &self.program, |_, new| {
            warnings.extend(new);
            Ok(())
        })?;
        drop(runner);
        workspace.empty_scratch(&manifest);
        // An attempt that had lost its last edits would be graded without them.
        workspace.dir.sync(control.durability())?;
        Ok(Executed {
            summary,
            hidden_id: snapshot.named_by.as_ref().and_then(|named_by| named_by.hidden),
            status: finished.status.unwrap_or(TIMED_OUT),
            timed_out: finished.status.is_none(),
            dir,
            workdir,
            restored,
            mount_mode: finished.mount_mode,
            warnings: warnings.all,
        })
    }
}

struct Warnings<'a> {
    all: Vec<String>,
    listener: &'a Listener,
}

impl Warnings<'_> {
    /// Passes on each warning that is new.
    fn extend(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            if !self.all.contains(&warning) {
                (self.listener.0)(&warning);
                self.all.push(warning);
            }
        }
    }
}
