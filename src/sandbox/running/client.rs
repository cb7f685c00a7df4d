//! Asks a sandbox's server to run a command, to pause the sandbox, or to stop it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::protocol::{Answer, Command, Failure, Greeting, Link, Request};
use super::streams::Streams;
use crate::base::json::OwnedPath;
use crate::base::{Code, Context, Control, Error, Result, text};
use crate::sandbox::supervise::{POLL, await_readable};
use crate::sandbox::{Program, SandboxOptions, environment};
use crate::store::{Knock, SandboxSocket};
use crate::sys::signal::{self, Relay, SIGWINCH};
use crate::sys::{self, wait};

pub(crate) enum Found {
    NoSandbox,
    Died,
    Running(Client),
}

/// A connection that has had its greeting.
pub(crate) struct Client {
    link: Link,
    greeting: Greeting,
    /// What errors are about.
    shown: PathBuf,
}

/// Dropping it resumes the sandbox.
pub(crate) struct Paused(Client);

impl Client {
    /// `shown` names the sandbox in errors.
    pub(crate) fn connect(
        socket: &SandboxSocket,
        shown: &Path,
        control: &Control,
    ) -> Result<Found> {
        loop {
            let link = match socket.knock()? {
                Knock::NoSandbox => return Ok(Found::NoSandbox),
                Knock::Died => return Ok(Found::Died),
                Knock::Answered(stream) => Link(stream),
            };
            await_readable(&[link.as_fd()], control)?;
            match link.receive::<Answer<Greeting>>() {
                Ok((greeting, _)) => {
                    return Ok(Found::Running(Self {
                        link,
                        greeting: greeting.map_err(Failure::into_error)?,
                        shown: shown.to_owned(),
                    }));
                }
                // It was ending, and the next knock tells how.
                Err(cause) if is_closed(&cause) => control.sleep(POLL)?,
                Err(cause) => return Err(cause).cannot("read from", socket.path()),
            }
        }
    }

    pub(crate) fn about<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.greeting.about).map_err(|_| {
            Error::about(
                Code::UnsupportedVersion,
                &self.shown,
                "has a sandbox that another release started",
            )
            .with_hint(stop_hint(&self.shown))
        })
    }

    /// Refuses a sandbox whose workspace is no longer the directory at its path.
    pub(crate) fn refuse_replaced(self) -> Result<Self> {
        let found = sys::inode_at(&self.shown).map(|inode| (inode.device, inode.number));
        if found == Ok(self.greeting.directory) {
            return Ok(self);
        }
        Err(Error::about(
            Code::InUse,
            &self.shown,
            "was moved or removed while its sandbox was running",
        )
        .with_hint(stop_hint(&self.shown)))
    }

    /// Returns the command's status, or `None` if its time ran out.
    pub(crate) fn run(
        self,
        program: Program,
        options: &SandboxOptions,
        control: &Control,
    ) -> Result<Option<u8>> {
        let word = |word: &dyn AsRef<Path>| OwnedPath(word.as_ref().to_owned());
        let variables = environment::given(options);
        let command = Command {
            name: word(&program.name),
            arguments: program.arguments.iter().map(|argument| word(argument)).collect(),
            cwd: program.cwd.clone().map(OwnedPath),
            has_usual_variables: options.has_usual_variables,
            variables: variables.iter().map(|(name, value)| (word(name), word(value))).collect(),
            timeout: program.timeout,
            kill_after: program.kill_after,
        };
        let name = program.name.clone();
        let mut relay = Relay::new();
        control.check()?;
        let (streams, inner) = Streams::new(program).cannot("run", &name)?;
        self.send(&Request::Run(command), &inner.each_ref().map(AsFd::as_fd))?;
        drop(inner);
        let (status, leftovers) = streams.carry(control, |resize| {
            let status = self.await_status(&mut relay, resize, control);
            // If we give up, the command must end before its streams can.
            if status.as_ref().is_err_and(|error| error.code() == Code::Interrupted) {
                self.link.0.shutdown(std::net::Shutdown::Write).cannot("end", &name)?;
                let _ = self.link.receive::<Answer<Option<u8>>>();
            }
            status
        });
        // The sandbox may have ended since, and then no process is left to write.
        let _ =
            self.link.send(&Request::Drain, &leftovers.iter().map(AsFd::as_fd).collect::<Vec<_>>());
        status
    }

    fn await_status(
        &self,
        relay: &mut Relay,
        resize: &dyn Fn(),
        control: &Control,
    ) -> Result<Option<u8>> {
        while !wait::is_readable(&self.link, POLL).cannot("wait for", &self.shown)? {
            // As a terminal would, this gives its keys and its size to the command's whole group.
            let sent: Vec<_> = relay.arrived().map(|number| (number, number == SIGWINCH)).collect();
            for (number, is_for_group) in
                sent.into_iter().chain(relay.typed().map(|number| (number, true)))
            {
                resize();
                self.send(&Request::Signal { number, is_for_group }, &[])?;
            }
            // After a signal, the command decides when to stop.
            if signal::caught().is_none() {
                control.check()?;
            }
        }
        self.receive()
    }

    pub(crate) fn pause(self, control: &Control) -> Result<Paused> {
        let paused = Paused(self);
        paused.ask(&Request::Pause, control).map(|()| paused)
    }

    /// Returns once nothing of the sandbox is left, and its workspace is free.
    pub(crate) fn stop(self, control: &Control) -> Result<()> {
        // If this fails, it is ending already.
        let _ = self.link.send(&Request::Stop, &[]);
        await_readable(&[self.link.as_fd()], control).map(drop)
    }

    fn send(&self, request: &Request, passed: &[BorrowedFd]) -> Result<()> {
        self.link.send(request, passed).map_err(|cause| self.failure(cause))
    }

    fn receive<T: DeserializeOwned>(&self) -> Result<T> {
        let (answer, _) = self.link.receive::<Answer<T>>().map_err(|cause| self.failure(cause))?;
        answer.map_err(Failure::into_error)
    }

    fn failure(&self, cause: io::Error) -> Error {
        match is_closed(&cause) {
            true => sandbox_ended(&self.shown, "had a sandbox, which ended while it was in use"),
            false => Error::io("reach the sandbox of", &self.shown, cause),
        }
    }
}

impl Paused {
    /// Fails if any process in the sandbox has run since it was paused.
    pub(crate) fn check(&self, control: &Control) -> Result<()> {
        self.ask(&Request::CheckPause, control)
    }

    fn ask(&self, request: &Request, control: &Control) -> Result<()> {
        let Self(client) = self;
        let sent = client.send(request, &[]);
        let answer = sent
            .and_then(|()| await_readable(&[client.link.as_fd()], control))
            .and_then(|_| client.receive());
        answer.map_err(|error| match error.code() {
            Code::Interrupted => error,
            _ => Error::about(
                Code::NotQuiescent,
                &client.shown,
                format!("has a sandbox that cannot be paused: {error}"),
            )
            .with_hint(stop_hint(&client.shown)),
        })
    }
}

fn is_closed(cause: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(cause.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

pub(crate) fn sandbox_ended(dir: &Path, problem: &str) -> Error {
    Error::about(Code::SandboxEnded, dir, problem)
        .with_hint("start it again; the workspace's files are still there")
}

pub(crate) fn stop_hint(dir: &Path) -> String {
    format!("end it with `stillframe stop {}`", text::shell_word(&text::escape(dir)))
}
