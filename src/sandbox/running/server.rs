//! Holds a sandbox up, and answers each client in a thread of its own.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use super::first_process::FirstProcess;
use super::protocol::{Greeting, Link, Request};
use crate::base::{Code, Context, Control, Error, Result};
use crate::live::Pause;
use crate::sandbox::ports::PortRelay;
use crate::sandbox::supervise::POLL;
use crate::sandbox::{Bubblewrap, Launch};
use crate::sys::procfs::{self, Pid};
use crate::sys::wait::{self, ProcessHandle, Ready};
use crate::sys::{Namespaces, process, socket};

/// How soon an idle server notices that its job was cancelled.
const IDLE_POLL: Duration = Duration::from_secs(1);

/// Dropping it ends the sandbox.
pub(crate) struct Server<'a> {
    pub(super) launch: Launch<'a>,
    pub(super) namespaces: Arc<Namespaces>,
    /// The sandbox's `/dev/null`, opened before any command could replace it. Root could change
    /// the machine's own through a stream that led there.
    pub(super) null: File,
    /// The parents of the joined commands. A pause holds this lock from its start to its end,
    /// so nothing joins the sandbox meanwhile, and no timeout resumes a process.
    keepers: Mutex<HashSet<Pid>>,
    /// The clients that wait for the end.
    stoppers: Mutex<Vec<Arc<Link>>>,
    _ports: Option<PortRelay>,
    pub(super) first: FirstProcess,
}

/// Why a sandbox ends.
pub(crate) enum End {
    /// It was asked to, or the process that it was to last for has ended. These clients learn
    /// that it is gone when their connections are dropped.
    Stopped(Vec<Arc<Link>>),
    Died,
}

impl<'a> Server<'a> {
    pub(crate) fn start(bubblewrap: &Bubblewrap, launch: Launch<'a>) -> Result<Self> {
        let first = FirstProcess::start(bubblewrap, &launch)?;
        let ports = Some(&launch.host.ports).filter(|ports| !ports.is_empty());
        let server = Self {
            launch,
            namespaces: Arc::new(Namespaces::of(first.pid).map_err(cannot_join)?),
            null: File::options()
                .read(true)
                .write(true)
                .open(format!("/proc/{}/root/dev/null", first.pid))
                .map_err(cannot_join)?,
            keepers: Mutex::default(),
            stoppers: Mutex::default(),
            _ports: ports.map(|ports| PortRelay::start(first.pid, ports)).transpose()?,
            first,
        };
        server.try_joining().map(|()| server)
    }

    /// Returns once every joined command has ended. `about` is what each client is told.
    pub(crate) fn serve(
        self,
        listener: &UnixListener,
        about: serde_json::Value,
        owner: Option<&ProcessHandle>,
    ) -> Result<End> {
        let workdir = &self.launch.host.named_workdir;
        let inode = self.launch.locked.stat().cannot("stat", workdir)?.identity.inode;
        let greeting = &Greeting { directory: (inode.device, inode.number), about };
        let (stop_asked, ask_to_stop) = io::pipe().cannot("serve", workdir)?;
        let mut awaited = Vec::from(self.first.deaths());
        let deaths = awaited.len();
        awaited.extend(owner.map(|owner| Ready::ToRead(owner.as_fd())));
        awaited.extend([stop_asked.as_fd(), listener.as_fd()].map(Ready::ToRead));

        let has_died = thread::scope(|scope| {
            let mut links = Vec::<Weak<Link>>::new();
            let has_died = loop {
                match wait::first(&awaited, Some(IDLE_POLL)) {
                    _ if self.launch.control.check().is_err() => break true,
                    Err(_) => break true,
                    Ok(None) => continue,
                    Ok(Some(ready)) if ready < awaited.len() - 1 => break ready < deaths,
                    Ok(Some(_)) => {}
                }
                let Ok((stream, _)) = listener.accept() else {
                    // No descriptor is free until a command ends.
                    thread::sleep(POLL);
                    continue;
                };
                let link = Arc::new(Link(stream));
                links.retain(|link| link.strong_count() > 0);
                links.push(Arc::downgrade(&link));
                // A client that goes away, or gets no thread, costs only its own request.
                let _ = thread::Builder::new().spawn_scoped(scope, || {
                    let link = link;
                    self.answer(&link, greeting, &ask_to_stop)
                });
            };
            // Each thread then ends its pause, or kills its command.
            let waiting = locked(&self.stoppers);
            let is_waiting =
                |link: &Arc<Link>| waiting.iter().any(|other| Arc::ptr_eq(other, link));
            links
                .iter()
                .filter_map(Weak::upgrade)
                .filter(|link| !is_waiting(link))
                .for_each(|link| link.close());
            has_died
        });
        let stoppers = std::mem::take(&mut *locked(&self.stoppers));
        Ok(if has_died && stoppers.is_empty() { End::Died } else { End::Stopped(stoppers) })
    }

    fn answer(
        &self,
        link: &Arc<Link>,
        greeting: &Greeting,
        mut ask_to_stop: &io::PipeWriter,
    ) -> io::Result<()> {
        // A sandbox that is shown another store could reach this socket, and would get out of
        // its own confinement and into this one.
        let (user, pid) = socket::peer(&link.0)?;
        if user != process::user() || !procfs::shares_our_pids(pid) {
            let message =
                "a sandbox can be joined only by its own user, and from outside any sandbox";
            return link.answer::<()>(Err(Error::new(Code::PermissionDenied, message)));
        }
        link.answer(Ok(greeting))?;
        match link.receive()? {
            (Request::Run(command), streams) => self.run(link, command, streams),
            (Request::Pause, _) => self.pause(link),
            (Request::Stop, _) => {
                locked(&self.stoppers).push(Arc::clone(link));
                io::Write::write_all(&mut ask_to_stop, &[0])
            }
            _ => Ok(()),
        }
    }

    /// Every process in the sandbox descends from its first one or from a keeper.
    fn pause(&self, link: &Link) -> io::Result<()> {
        let keepers = self.keepers();
        let parents: Vec<_> = keepers.iter().copied().chain([self.first.pid]).collect();
        let begin = |mut pause: Pause| pause.begin(&Control::new()).map(|()| pause);
        let pause = match Pause::new(&parents).and_then(begin) {
            Ok(pause) => pause,
            Err(error) => return link.answer::<()>(Err(error)),
        };
        link.answer(Ok(()))?;
        while let (Request::CheckPause, _) = link.receive()? {
            link.answer(pause.check())?;
        }
        Ok(())
    }

    pub(super) fn keepers(&self) -> MutexGuard<'_, HashSet<Pid>> {
        locked(&self.keepers)
    }
}

pub(super) fn cannot_join(cause: io::Error) -> Error {
    Error::new(Code::CannotConfine, format!("cannot join the sandbox: {cause}"))
        .with_hint("where setns is forbidden, or bwrap is setuid, use exec without start")
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
