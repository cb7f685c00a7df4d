//! Runs a helper program, without a shell, and kills it if the job is cancelled.

use std::io::{self, Read, Write};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::base::Control;
use crate::sys::MemoryFile;

/// Gives the program what `feed` writes as its stdin, and collects its output.
pub(crate) fn run(
    command: &mut Command,
    feed: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    control: &Control,
) -> io::Result<Output> {
    // These are files, because a full pipe would block us or the program.
    let (mut stdin, stderr) = (MemoryFile::new(b"")?, MemoryFile::new(b"")?);
    feed(&mut stdin)?;
    command.stdin(stdin.rewound()?).stderr(stderr.rewound()?).stdout(Stdio::piped());
    let mut child = command.spawn()?;
    let (send, receive) = mpsc::channel();
    let reading = child.stdout.take().map(|mut pipe| {
        thread::Builder::new().spawn(move || {
            let mut bytes = Vec::new();
            let _ = send.send(pipe.read_to_end(&mut bytes).map(|_| bytes));
        })
    });
    let stdout = reading.transpose().and_then(|_| {
        loop {
            match receive.recv_timeout(Duration::from_millis(20)) {
                Ok(stdout) => break stdout,
                Err(RecvTimeoutError::Timeout) if control.check().is_ok() => {}
                Err(_) => break Err(io::ErrorKind::Interrupted.into()),
            }
        }
    });
    if stdout.is_err() {
        let _ = child.kill();
    }
    let (status, mut errors) = (child.wait()?, Vec::new());
    stderr.rewound()?.read_to_end(&mut errors)?;
    Ok(Output { status, stdout: stdout?, stderr: errors })
}
