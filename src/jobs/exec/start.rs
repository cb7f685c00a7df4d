//! Starts a sandbox that stays up, lists those that are running, and stops one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::join::About;
use super::setup::{Prepared, Setup};
use crate::base::{Code, Control, Error, Result, json};
use crate::fs::paths;
use crate::model::{Id, MountMode};
use crate::sandbox::running::{Client, End, Found, Link, Server};
use crate::sandbox::{Bubblewrap, Launch, SandboxOptions};
use crate::snapshot::{Snapshot, Summary, Trust};
use crate::store::Store;
use crate::sys::{self, wait::ProcessHandle};
use crate::workspace::{Lasting, running};

/// Holds a sandbox up in a workspace. Each [`Exec`](crate::Exec) on that workspace then joins
/// it, so `/tmp`, `/var/tmp`, the home and background processes last from one to the next.
///
/// ```no_run
/// use stillframe::{Control, Exec, Start, Stop, Store};
///
/// # fn main() -> stillframe::Result<()> {
/// let task = Store::from_env()?.open_tag(&"suite/t1".parse()?)?;
/// let control = Control::new();
/// let (ready, is_ready) = std::sync::mpsc::channel();
/// std::thread::scope(|scope| {
///     let start = Start::new().reset(true);
///     scope.spawn(|| start.serve(&task, "work", &control, move |_| Ok(_ = ready.send(()))));
///     if is_ready.recv().is_ok() {
///         Exec::new("sh").args(["-c", "npm start &"]).run(&task, "work", &control)?;
///     }
///     Stop::new().run("work", &control).map(drop)
/// })
/// # }
/// ```
#[derive(Debug, Default)]
pub struct Start {
    setup: Setup,
    owner: Option<u32>,
}

/// A sandbox that is up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Started {
    /// The snapshot that the workspace came from. For a checkpoint, that is its task.
    #[serde(flatten)]
    pub summary: Summary,
    /// The twin of the tag by which the snapshot was opened, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden_id: Option<Id>,
    /// The workspace, as an absolute path.
    #[serde(serialize_with = "json::path", deserialize_with = "json::read_path")]
    pub dir: PathBuf,
    /// Where commands see the workspace.
    #[serde(serialize_with = "json::path", deserialize_with = "json::read_path")]
    pub workdir: PathBuf,
    /// Whether the workspace was restored first.
    pub restored: bool,
    /// How commands get the mounts.
    pub mount_mode: MountMode,
    /// The process that holds the sandbox up.
    pub pid: u32,
    /// What a person should know.
    pub warnings: Vec<String>,
}

/// A sandbox of which nothing is left. Whoever has asked for its end waits until this is dropped.
#[derive(Debug)]
pub struct Served {
    _waiting: Vec<Arc<Link>>,
}

impl Start {
    /// Continues the attempt in the workspace, if it has one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what the commands get.
    pub fn sandbox(mut self, options: SandboxOptions) -> Self {
        self.setup.sandbox = options;
        self
    }

    /// Sets whose snapshots are accepted.
    pub fn trust(mut self, trust: Trust) -> Self {
        self.setup.trust = trust;
        self
    }

    /// Sets the store that keeps the workspace's record and the sandbox's own folders. Unset,
    /// that is the user's own.
    pub fn store(mut self, store: Store) -> Self {
        self.setup.store = Some(store);
        self
    }

    /// Stops a sandbox that is running there, and starts a new attempt. From a checkpoint, this
    /// rolls the attempt back.
    pub fn reset(mut self, reset: bool) -> Self {
        self.setup.reset = reset;
        self
    }

    /// Ends the sandbox when this process ends.
    pub fn while_running(self, pid: u32) -> Self {
        Self { owner: Some(pid), ..self }
    }

    /// Calls `ready` once commands can join, and returns when the sandbox has been stopped.
    /// It also ends if `ready` fails, if `control` is cancelled, and if this process dies.
    pub fn serve(
        self,
        snapshot: &Snapshot,
        dir: impl AsRef<Path>,
        control: &Control,
        ready: impl FnOnce(&Started) -> Result<()>,
    ) -> Result<Served> {
        let setup = &Setup { stays_up: true, ..self.setup };
        let owner = self.owner.map(watch).transpose()?;
        let bubblewrap = Bubblewrap::find()?;
        let store = &setup.store()?;
        let dir = &paths::resolve(dir.as_ref())?;
        let mut warnings = Vec::new();
        let (lasting, workspace, scratch, started) =
            setup.prepare(&bubblewrap, snapshot, store, dir, control, |prepared| {
                let Prepared {
                    runner,
                    mut workspace,
                    scratch,
                    summary,
                    hidden_id,
                    workdir,
                    restored,
                } = prepared;
                let lasting =
                    runner.into_lasting(&mut workspace, |_, new| setup.warn(&mut warnings, new))?;
                let started = Started {
                    summary,
                    hidden_id,
                    dir: dir.clone(),
                    workdir,
                    restored,
                    mount_mode: lasting.mount_mode,
                    pid: std::process::id(),
                    warnings,
                };
                Ok((lasting, workspace, scratch, started))
            })?;
        // This comes before the fork of the sandbox's keeper, which would hold on to the pages.
        sys::release_free_memory();

        let Lasting { host, view, .. } = &lasting;
        let server =
            Server::start(&bubblewrap, Launch { view, host, locked: &workspace.dir.dir, control })?;
        let about = serde_json::json!(About::new(started.clone(), setup, host.network));
        let socket = store.sandbox_socket(dir);
        let listener = socket.listen()?;
        ready(&started).inspect_err(|_| _ = socket.remove())?;
        let end = server.serve(&listener, about, owner.as_ref());

        drop(lasting);
        workspace.empty_scratch(&scratch);
        let End::Stopped(waiting) = end? else {
            control.check()?;
            return Err(Error::about(Code::SandboxEnded, dir, "had a sandbox, which was killed"));
        };
        // If this fails the socket stays, and the next command is told that something was lost.
        workspace.dir.sync(control.durability())?;
        socket.remove()?;
        drop(workspace);
        Ok(Served { _waiting: waiting })
    }
}

fn watch(pid: u32) -> Result<ProcessHandle> {
    ProcessHandle::open(pid).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::NotFound => {
            Error::new(Code::NotFound, format!("there is no process {pid} to run for"))
                .with_hint("give --while the pid of your harness, such as $$ in a shell")
        }
        _ => Error::new(Code::Io, format!("cannot watch the process {pid}: {cause}")),
    })
}

/// Ends a workspace's sandbox, with all its processes and its own folders.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    store: Option<Store>,
}

/// A workspace in which no sandbox is running.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stopped {
    /// The workspace, as an absolute path.
    #[serde(serialize_with = "json::path")]
    pub dir: PathBuf,
    /// Whether one was running until now.
    pub was_running: bool,
}

impl Stop {
    /// Looks for the sandbox in the user's own store.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the store with which the sandbox was started.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store) }
    }

    /// It is no error if nothing is running there.
    pub fn run(&self, dir: impl AsRef<Path>, control: &Control) -> Result<Stopped> {
        let store = self.store.clone().map_or_else(Store::from_env, Ok)?;
        let dir = paths::resolve(dir.as_ref())?;
        running::stop(&store, &dir, control).map(|was_running| Stopped { dir, was_running })
    }
}

impl Store {
    /// This user's running sandboxes, in the order of their workspaces.
    pub fn sandboxes(&self, control: &Control) -> Result<Vec<Started>> {
        let mut all = Vec::new();
        for socket in self.sandbox_sockets()? {
            match Client::connect(&socket, &socket.path(), control) {
                Ok(Found::Running(client)) => {
                    all.extend(client.about().map(|about: About| about.started))
                }
                Err(error) if error.code() == Code::Interrupted => return Err(error),
                // It may have been started in another container that shares the store.
                Ok(Found::NoSandbox | Found::Died) | Err(_) => {}
            }
        }
        all.sort_by(|a, b| a.dir.cmp(&b.dir));
        Ok(all)
    }
}
