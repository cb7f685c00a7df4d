//! Runs one command of an attempt in a workspace, inside a bubblewrap sandbox.
//!
//! The workspace is whatever the last command left, so nothing in it is trusted: no link
//! in it is followed on the way to a mount point, and its record is kept in the store.

mod check;
mod lower;
mod mount_point;
mod mounts;
mod workspace;

use std::ffi::OsString;
use std::fmt;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use serde::Serialize;

use self::mounts::Mounts;
use self::workspace::{Start, Workspace};
use crate::base::{Control, Result, json};
use crate::fs::paths;
use crate::model::{Manifest, Workdir};
use crate::sandbox::bubblewrap::{Bubblewrap, Launch, Network, Outcome};
use crate::sandbox::hints;
use crate::sandbox::host::Host;
use crate::sandbox::program::Program;
use crate::sandbox::view::Access;
use crate::snapshot::{Snapshot, Summary, Trust, Trusted};
use crate::store::{MountPoints, Store};

/// Runs a command in a workspace that it makes from a snapshot.
///
/// The command sees the workspace, the snapshot's mounts and the system's directories.
/// It has no capability and no controlling terminal, and no process outlives it.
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
    start: Start,
    mounts: Access,
    workdir: Option<PathBuf>,
    network: Network,
    allowed: Vec<(PathBuf, Access)>,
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
    /// The command's exit code, or 128 plus the number of the signal that killed it.
    pub status: u8,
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

/// How a command gets a snapshot's mounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MountMode {
    /// Bound read-only from the snapshot.
    ReadOnly,
    /// Under overlays, whose upper layers are the workspace's mount points.
    Overlay,
    /// Copied into the workspace, since no overlay was to be had.
    Copy,
}

impl Exec {
    /// Runs `program`, which is looked up on `PATH` in the sandbox. No shell reads it.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: Program::new(program.into()),
            trust: Trust::default(),
            store: None,
            start: Start::Continue,
            mounts: Access::ReadOnly,
            workdir: None,
            network: Network::Shared,
            allowed: Vec::new(),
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

    /// Sets a variable in the command's environment, which is otherwise this process's.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.program.variables.insert(name.into(), value.into());
        self
    }

    /// Passes on none of this process's environment, so the command has only what
    /// [`Self::env`] sets, with `HOME` and `PWD`.
    pub fn env_clear(mut self) -> Self {
        self.program.inherits_variables = false;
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
        Self { start: if reset { Start::Reset } else { Start::Continue }, ..self }
    }

    /// Lets the command change the mounts. The changes are kept in the workspace.
    pub fn writable_mounts(self, writable: bool) -> Self {
        Self { mounts: if writable { Access::Writable } else { Access::ReadOnly }, ..self }
    }

    /// Shows the workspace at this absolute path, in place of the manifest's or its own.
    pub fn workdir(self, path: impl Into<PathBuf>) -> Self {
        Self { workdir: Some(path.into()), ..self }
    }

    /// Gives the command no network but a loopback device of its own.
    pub fn no_network(self, no_network: bool) -> Self {
        Self { network: if no_network { Network::Private } else { Network::Shared }, ..self }
    }

    /// Shows this file or directory too, read-only.
    pub fn allow_read(mut self, path: impl Into<PathBuf>) -> Self {
        self.allowed.push((path.into(), Access::ReadOnly));
        self
    }

    /// Shows this file or directory too, and lets the command change it.
    pub fn allow_write(mut self, path: impl Into<PathBuf>) -> Self {
        self.allowed.push((path.into(), Access::Writable));
        self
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
        let Trusted { manifest, summary } = snapshot.authenticate(&self.trust, control)?;
        let dir = paths::resolve(dir.as_ref())?;
        let workdir = match &self.workdir {
            Some(path) => Workdir::parse(path)?.as_path().to_owned(),
            None => manifest.workdir().unwrap_or(&dir).to_owned(),
        };
        // Only what exists can be masked.
        store.create()?;
        let host = Host::new(&store, snapshot, &self.allowed, &workdir)?;
        let job = Job { options: &self, snapshot, manifest: &manifest, store: &store, control };

        let mut workspace = Workspace::open(&job, &dir)?;
        let mut warnings = Warnings { all: Vec::new(), listener: &self.listener };
        let restored = workspace.needs_restore(summary.id)?;
        let mut no_overlay = mounts::why_no_overlay(&job, &bubblewrap, &workspace)?;
        if restored {
            let points = no_overlay.as_ref().map(|_| MountPoints::Copies);
            workspace.restore(summary.id, points.unwrap_or(MountPoints::UpperLayers))?;
        }
        loop {
            let mounts = Mounts::prepare(&job, &mut workspace, no_overlay.take(), &mut warnings)?;
            let view = host.view(|view, at| mounts.add_to(view, at));
            warnings.extend(hints::links_out_of_sight(&manifest, &view, &host));
            warnings.extend(hints::other_program(&self.program, &view, &host));
            let launch = Launch {
                view: &view,
                home: host.home(),
                workdir: &workdir,
                network: self.network,
                locked: workspace.dir(),
                control,
            };
            match bubblewrap.run(&launch, &self.program)? {
                Outcome::Ended(status) => {
                    let (mount_mode, warnings) = (mounts.mode, warnings.all);
                    return Ok(Executed {
                        summary,
                        status,
                        dir,
                        workdir,
                        restored,
                        mount_mode,
                        warnings,
                    });
                }
                Outcome::CannotExecute => return Err(hints::not_run(&self.program, &view, &host)),
                Outcome::NoOverlay(reason) => no_overlay = Some(reason),
            }
        }
    }
}

/// What the steps of one run share.
struct Job<'a> {
    options: &'a Exec,
    snapshot: &'a Snapshot,
    manifest: &'a Manifest,
    store: &'a Store,
    control: &'a Control,
}

struct Warnings<'a> {
    all: Vec<String>,
    listener: &'a Listener,
}

impl Warnings<'_> {
    fn add(&mut self, warning: String) {
        if !self.all.contains(&warning) {
            (self.listener.0)(&warning);
            self.all.push(warning);
        }
    }

    fn extend(&mut self, warnings: impl IntoIterator<Item = String>) {
        warnings.into_iter().for_each(|warning| self.add(warning));
    }
}
