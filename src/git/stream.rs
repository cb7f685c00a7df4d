//! Reads a running git's output piece by piece, so that no blob or history has
//! to fit in memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use crate::base::{Code, Context, Control, Error, Result, text};
use crate::sys::MemoryFile;

/// No path that git can check out makes a longer record.
const MAX_RECORD_BYTES: u64 = 1 << 20;
const BUFFER_BYTES: usize = 128 << 10;
const INTERRUPT_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// A git process and its output. Dropping this ends the process.
pub(crate) struct Stream<'a> {
    child: Child,
    stdout: BufReader<Interruptible<'a>>,
    stderr: MemoryFile,
    /// The repository that errors name.
    shown: &'a Path,
}

/// A socket, because a pipe has no timeout after which to look for an interrupt.
struct Interruptible<'a> {
    socket: UnixStream,
    control: &'a Control,
}

impl Read for Interruptible<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.control.check().map_err(io::Error::other)?;
            match self.socket.read(buffer) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
    }
}

impl<'a> Stream<'a> {
    /// The input is a file, so git cannot block on it while we wait for output.
    pub(crate) fn start(
        mut command: Command,
        input: File,
        shown: &'a Path,
        control: &'a Control,
    ) -> Result<Self> {
        let start = move || {
            let ((socket, theirs), stderr) = (UnixStream::pair()?, MemoryFile::for_complaints()?);
            socket.set_read_timeout(Some(INTERRUPT_CHECK_INTERVAL))?;
            command.stdin(input).stdout(OwnedFd::from(theirs)).stderr(stderr.rewound()?);
            let stdout = BufReader::with_capacity(BUFFER_BYTES, Interruptible { socket, control });
            io::Result::Ok(Self { child: command.spawn()?, stdout, stderr, shown })
        };
        start().cannot("start git for", shown)
    }

    /// The bytes up to the next `end`, or `None` once git has exited with success.
    pub(crate) fn record(&mut self, end: u8) -> Result<Option<Vec<u8>>> {
        let mut record = Vec::new();
        let read = (&mut self.stdout).take(MAX_RECORD_BYTES).read_until(end, &mut record);
        match (read, record.pop()) {
            (Ok(_), Some(last)) if last == end => Ok(Some(record)),
            (Ok(0), _) if self.child.wait().is_ok_and(|status| status.success()) => Ok(None),
            _ => Err(self.failure()),
        }
    }

    /// As [`Self::record`], where the output must not end yet.
    pub(crate) fn expect_record(&mut self, end: u8) -> Result<Vec<u8>> {
        self.record(end)?.ok_or_else(|| self.failure())
    }

    /// Every remaining record, once git has exited with success.
    pub(crate) fn records(mut self, end: u8) -> Result<Vec<Vec<u8>>> {
        std::iter::from_fn(|| self.record(end).transpose()).collect()
    }

    /// Gives the next `size` bytes to `take`, each piece with its offset.
    pub(crate) fn pieces(
        &mut self,
        size: u64,
        mut take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut offset = 0;
        while offset < size {
            let piece = match self.stdout.fill_buf() {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
                Ok([]) | Err(_) => return Err(self.failure()),
                Ok(ready) => &ready[..(size - offset).min(ready.len() as u64) as usize],
            };
            take(offset, piece)?;
            let length = piece.len();
            self.stdout.consume(length);
            offset += length as u64;
        }
        Ok(())
    }

    /// Ends git, and gives its reason for the output not being as expected.
    pub(crate) fn failure(&mut self) -> Error {
        self.stop();
        if let Err(interrupted) = self.stdout.get_ref().control.check() {
            return interrupted;
        }
        let complaint = self.stderr.complaints().unwrap_or_default();
        let complaint = match text::one_line(&complaint) {
            line if line.is_empty() => "its output is cut short or malformed".to_owned(),
            line => line,
        };
        let (code, hint) = match complaint.contains("No space left") || complaint.contains("quota")
        {
            true => (Code::NoSpace, "free some space, or use another disk"),
            false => (Code::Io, "check the repository with `git fsck`"),
        };
        Error::new(code, format!("git failed on {}: {complaint}", text::quote(self.shown)))
            .with_paths([self.shown])
            .with_hint(hint)
    }

    fn stop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
