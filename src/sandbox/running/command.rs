//! The server's side of one joined command: starting it, timing it, and ending it.
//!
//! What a command has started outlives it only if it ends by itself: not after a timeout, not by
//! a signal that we passed on, and with its client still there.

use std::collections::HashSet;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::protocol::{Command, Link, Request};
use super::server::{Server, cannot_join};
use crate::base::{Code, Context, Error, Result};
use crate::sandbox::bubblewrap::UMASK;
use crate::sandbox::supervise::POLL;
use crate::sandbox::{Program, RESET_HINT, hints};
use crate::sys::procfs::{self, Pid};
use crate::sys::signal::{self, SIGCONT, SIGKILL, SIGTERM};
use crate::sys::wait::{self, Ready};
use crate::sys::{JoinedEnd, JoinedJob, Spawn};

enum Watched {
    Ended(JoinedEnd),
    TimedOut,
    ClientGone,
}

impl Server<'_> {
    pub(super) fn run(
        &self,
        link: &Link,
        command: Command,
        streams: Vec<OwnedFd>,
    ) -> io::Result<()> {
        let program = Program {
            arguments: command.arguments.iter().map(|word| word.0.clone().into()).collect(),
            cwd: command.cwd.clone().map(|cwd| cwd.0),
            timeout: command.timeout,
            kill_after: command.kill_after,
            ..Program::new(command.name.0.clone().into())
        };
        let streams = streams.into_iter().map(|stream| self.without_our_null(stream.into()));
        let streams = streams.collect::<io::Result<Vec<_>>>().unwrap_or_default();
        let streams = streams.try_into().map_err(|_| {
            Error::new(Code::Io, "the sandbox has too many commands at once")
                .with_hint("raise `ulimit -n`")
        });
        let spawn = streams.and_then(|streams| self.spawn_for(&command, &program, streams));
        link.answer(spawn.and_then(|spawn| self.supervise(spawn, &program, link)))?;
        self.first.wake();
        loop {
            if let (Request::Drain, outputs) = link.receive()? {
                return outputs.into_iter().try_for_each(drain);
            }
        }
    }

    fn without_our_null(&self, stream: File) -> io::Result<OwnedFd> {
        let found = stream.metadata()?;
        let is_null =
            found.file_type().is_char_device() && found.rdev() == self.null.metadata()?.rdev();
        Ok(if is_null { self.null.try_clone()? } else { stream }.into())
    }

    /// So that `start` fails, and not the first command, where nothing can join.
    pub(super) fn try_joining(&self) -> Result<()> {
        let null = || self.null.try_clone().map(OwnedFd::from).cannot("open", "/dev/null");
        let spawn = Spawn {
            words: Vec::new(),
            variables: Vec::new(),
            cwd: c"/".into(),
            streams: [null()?, null()?, null()?],
            umask: UMASK,
            seccomp: self.launch.host.seccomp_filter(),
        };
        let job = JoinedJob::start(spawn, Arc::clone(&self.namespaces));
        job.and_then(|mut job| job.end()).map(drop).map_err(cannot_join)
    }

    fn spawn_for(
        &self,
        command: &Command,
        program: &Program,
        streams: [OwnedFd; 3],
    ) -> Result<Spawn> {
        let host = self.launch.host;
        let cwd = host.start_of(program.cwd.as_deref());
        let base =
            if command.has_usual_variables { &host.variables } else { &host.fixed_variables };
        let mut variables = base.clone();
        let given = command
            .variables
            .iter()
            .map(|(name, value)| (name.0.clone().into(), value.0.clone().into()));
        variables.extend(given.chain([("PWD".into(), cwd.clone().into())]));
        let variables =
            variables.iter().map(|(name, value)| terminated(&[&**name, value].join("=".as_ref())));
        let words =
            [&program.name].into_iter().chain(&program.arguments).map(|word| terminated(word));
        Ok(Spawn {
            words: words.collect::<Result<_>>()?,
            variables: variables.collect::<Result<_>>()?,
            cwd: terminated(cwd.as_os_str())?,
            streams,
            umask: UMASK,
            seccomp: host.seccomp_filter(),
        })
    }

    /// Returns the status, or `None` if the command was ended before it had one.
    fn supervise(&self, spawn: Spawn, program: &Program, link: &Link) -> Result<Option<u8>> {
        let mut job = {
            let mut keepers = self.keepers();
            let job = JoinedJob::start(spawn, Arc::clone(&self.namespaces))
                .cannot("start", &program.name)?;
            keepers.insert(job.keeper());
            job
        };
        let mut passed_on = HashSet::new();
        let watched = watch(&mut job, program.timeout, link, &mut passed_on);
        let ended = match watched {
            Ok(Watched::Ended(JoinedEnd::Exited(status)))
                if passed_on.contains(&(i32::from(status) - 128)) =>
            {
                self.kill(&job)
            }
            Ok(Watched::Ended(_)) => Ok(()),
            Ok(Watched::TimedOut) => self.terminate(&job, program.kill_after, link),
            Ok(Watched::ClientGone) | Err(_) => self.kill(&job),
        };
        self.keepers().remove(&job.keeper());
        match ended.and(watched).cannot("follow", &program.name)? {
            Watched::Ended(JoinedEnd::Exited(status)) => Ok(Some(status)),
            Watched::Ended(JoinedEnd::NoProgram) => {
                Err(hints::not_run(program, self.launch.view, self.launch.host))
            }
            Watched::Ended(JoinedEnd::NoCwd) => Err(match &program.cwd {
                Some(cwd) => hints::no_cwd(cwd),
                None => {
                    Error::new(Code::CannotConfine, "a command has closed the workspace to itself")
                        .with_hint(RESET_HINT)
                }
            }),
            Watched::TimedOut | Watched::ClientGone => Ok(None),
        }
    }

    /// Sends SIGTERM to the command's processes, and kills those that outlast `grace`.
    fn terminate(&self, job: &JoinedJob, grace: Duration, link: &Link) -> io::Result<()> {
        self.signal_all(job, &[SIGTERM, SIGCONT])?;
        let start = Instant::now();
        while start.elapsed() < grace
            && !job.processes()?.is_empty()
            && !wait::is_readable(link, POLL)?
        {}
        self.kill(job)
    }

    /// Returns once the processes have closed their files, and so dropped their locks.
    fn kill(&self, job: &JoinedJob) -> io::Result<()> {
        // This comes first, since a child in a namespace of its own is found by its parent.
        let mut dying = HashSet::<Pid>::from_iter(self.signal_all(job, &[SIGKILL])?);
        // The keeper may not have started the command yet, and sends this once it has.
        job.signal(SIGKILL, false);
        loop {
            // A dying process leaves its namespaces first, and cannot be found by them.
            dying.extend(self.signal_all(job, &[SIGKILL])?);
            let is_over = dying.is_empty();
            dying.retain(|&pid| procfs::is_running(pid));
            if is_over && wait::is_readable(job, Duration::ZERO)? {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Returns the processes that there were.
    fn signal_all(&self, job: &JoinedJob, signals: &[i32]) -> io::Result<Vec<Pid>> {
        let _not_paused = self.keepers();
        let processes = job.processes()?;
        for &pid in &processes {
            signals.iter().for_each(|&number| signal::send(pid, number));
        }
        Ok(processes)
    }
}

fn watch(
    job: &mut JoinedJob,
    timeout: Option<Duration>,
    link: &Link,
    passed_on: &mut HashSet<i32>,
) -> io::Result<Watched> {
    let start = Instant::now();
    loop {
        let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
        match wait::first(&[job.as_fd(), link.as_fd()].map(Ready::ToRead), left)? {
            Some(0) => return job.end().map(Watched::Ended),
            Some(_) => match link.receive() {
                Ok((Request::Signal { number, is_for_group }, _)) => {
                    passed_on.insert(number);
                    job.signal(number, is_for_group);
                }
                _ => return Ok(Watched::ClientGone),
            },
            None if left == Some(Duration::ZERO) => return Ok(Watched::TimedOut),
            None => {}
        }
    }
}

/// A background process that wrote to a closed pipe would be killed. The thread ends when
/// the last such process does.
fn drain(output: OwnedFd) -> io::Result<()> {
    let mut output = File::from(output);
    thread::Builder::new().spawn(move || io::copy(&mut output, &mut io::sink())).map(drop)
}

fn terminated(word: &OsStr) -> Result<CString> {
    CString::new(word.as_bytes()).map_err(|_| Error::about(Code::Usage, word, "holds a NUL"))
}
