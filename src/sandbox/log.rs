//! Takes the output of a task's own commands.
//!
//! A command gets a pipe, and never the file, which it could read or empty.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::thread;

use super::Program;
use crate::base::{Context, Result};

/// Of each command's output, the file gets this much, and then the end.
const MAX_BYTES: usize = 256 << 20;
const END_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Log {
    file: Option<(File, PathBuf)>,
    /// The end of the last command's output.
    end: Vec<u8>,
}

impl Log {
    pub(crate) fn new(file: File, path: PathBuf) -> Self {
        Self { file: Some((file, path)), end: Vec::new() }
    }

    pub(crate) fn end(&self) -> &[u8] {
        &self.end
    }

    /// Adds a line of our own.
    pub(crate) fn heading(&mut self, line: &str) -> Result<()> {
        self.write(format!("--- {line}\n").as_bytes())
    }

    /// Calls `run` with the shell `command` as a program whose output comes here. No process
    /// of it may outlive that call.
    pub(crate) fn record<T>(
        &mut self,
        command: &str,
        run: impl FnOnce(Program) -> Result<T>,
    ) -> Result<T> {
        let (output, input) = io::pipe().cannot("run", command)?;
        let program = Program::shell(command, input.into()).cannot("run", command)?;
        thread::scope(|scope| {
            let reader = thread::Builder::new().spawn_scoped(scope, || self.drain(output));
            let reader = reader.cannot("run", command)?;
            let ran = run(program);
            let drained = reader.join().unwrap_or_else(|why| std::panic::resume_unwind(why));
            ran.and_then(|ran| drained.map(|()| ran))
        })
    }

    /// Reads to the end even if the file cannot be written, so that the command is not affected.
    fn drain(&mut self, mut output: impl Read) -> Result<()> {
        let mut buffer = vec![0; END_BYTES];
        let mut total = 0_usize;
        let mut written = Ok(());
        self.end.clear();
        loop {
            let piece = match output.read(&mut buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => break,
                Ok(count) => &buffer[..count],
            };
            let room = MAX_BYTES.saturating_sub(total).min(piece.len());
            written = written.and_then(|()| self.write(&piece[..room]));
            total = total.saturating_add(piece.len());
            self.end.extend(piece);
            if self.end.len() > 2 * END_BYTES {
                self.end.drain(..self.end.len() - END_BYTES);
            }
        }
        if total > MAX_BYTES {
            self.heading(&format!("the output has {total} bytes, and ends thus"))?;
            self.write(&self.end)?;
        }
        written
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        self.file
            .iter()
            .try_for_each(|(file, path)| (&*file).write_all(bytes).cannot("write", path))
    }
}
