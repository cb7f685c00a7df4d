//! What a sandbox's server and its clients say. Each message is its length and then JSON.
//!
//! The server speaks first, with a greeting. The client then makes one request.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::json::OwnedPath;
use crate::base::{Code, Error};
use crate::sys::socket;

/// Several times the most that Linux lets a command's words and variables hold.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    /// The workspace's device and inode number.
    pub(super) directory: (u64, u64),
    /// What the job that started the sandbox has to say of it.
    pub(super) about: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// It comes with the three streams. The answer is the status, or none after a timeout.
    Run(Command),
    /// For the command that is running.
    Signal { number: i32, is_for_group: bool },
    /// It comes with the outputs of the command that has ended, which its children may still hold.
    Drain,
    /// The sandbox is paused from the answer until the connection closes.
    Pause,
    /// Asks whether every process has stayed paused so far.
    CheckPause,
    /// The connection closes when nothing of the sandbox is left.
    Stop,
}

/// Words and variables may be any bytes, as paths may.
#[derive(Serialize, Deserialize)]
pub(super) struct Command {
    pub(super) name: OwnedPath,
    pub(super) arguments: Vec<OwnedPath>,
    pub(super) cwd: Option<OwnedPath>,
    /// Whether it gets the variables that the sandbox was started with.
    pub(super) has_usual_variables: bool,
    pub(super) variables: Vec<(OwnedPath, OwnedPath)>,
    pub(super) timeout: Option<Duration>,
    pub(super) kill_after: Duration,
}

/// Every message of the server's is one of these.
pub(super) type Answer<T> = Result<T, Failure>;

#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    code: Code,
    message: String,
    paths: Vec<OwnedPath>,
    hint: Option<String>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let paths = error.paths().iter().cloned().map(OwnedPath).collect();
        let hint = error.hint().map(str::to_owned);
        Self { code: error.code(), message: error.to_string(), paths, hint }
    }
}

impl Failure {
    pub(super) fn into_error(self) -> Error {
        let Self { code, message, paths, hint } = self;
        let error = Error::new(code, message).with_paths(paths.iter().map(|path| &path.0));
        hint.into_iter().fold(error, Error::with_hint)
    }
}

/// One end of a connection.
#[derive(Debug)]
pub(crate) struct Link(pub(super) UnixStream);

impl Link {
    pub(super) fn send(&self, message: &impl Serialize, passed: &[BorrowedFd]) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        let bytes = [&(json.len() as u64).to_le_bytes()[..], &json].concat();
        let mut sent = socket::send(&self.0, &bytes, passed)?;
        while sent < bytes.len() {
            sent += socket::send(&self.0, &bytes[sent..], &[])?;
        }
        Ok(())
    }

    pub(super) fn answer<T: Serialize>(&self, answer: Result<T, Error>) -> io::Result<()> {
        self.send(&answer.map_err(Failure::from), &[])
    }

    pub(super) fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut length = [0; 8];
        let (count, passed) = socket::receive(&self.0, &mut length)?;
        (&self.0).read_exact(&mut length[count..])?;
        let length = usize::try_from(u64::from_le_bytes(length)).ok();
        let length = length.filter(|&length| length <= MAX_MESSAGE_BYTES);
        let mut json = vec![0; length.ok_or(io::ErrorKind::InvalidData)?];
        (&self.0).read_exact(&mut json)?;
        Ok((serde_json::from_slice(&json)?, passed))
    }

    /// Ends the connection, and any wait on it, whoever else has it open.
    pub(super) fn close(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
