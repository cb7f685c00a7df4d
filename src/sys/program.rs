//! Runs a helper program, without a shell, and kills it if the job is cancelled.

use std::io::{self, Read, Write};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::base::Control;
use crate::sys::MemoryFile;

/// Room for git's listing of as many files as a tree may hold by default.
const MAX_OUTPUT_BYTES: u64 = 1 << 30;

/// Gives the program what `feed` writes as its stdin, and collects its output.
pub(crate) fn run(
    command: &mut Command,
    feed: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    control: &Control,
) -> io::Result<Output> {
    run_within(MAX_OUTPUT_BYTES, command, feed, control)
}

fn run_within(
    max_output: u64,
    command: &mut Command,
    feed: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    control: &Control,
) -> io::Result<Output> {
    // These are files, because a full pipe would block us or the program.
    let mut stdin = MemoryFile::new(b"")?;
    let stderr = MemoryFile::for_complaints()?;
    feed(&mut stdin)?;
    command.stdin(stdin.rewound()?).stderr(stderr.rewound()?).stdout(Stdio::piped());
    let mut child = command.spawn()?;
    let (send, receive) = mpsc::channel();
    let reading = child.stdout.take().map(|pipe| {
        thread::Builder::new().spawn(move || {
            let mut bytes = Vec::new();
            let _ = send.send(match pipe.take(max_output).read_to_end(&mut bytes) {
                Ok(count) if (count as u64) < max_output => Ok(bytes),
                Ok(_) => {
                    let problem = format!("its output reached {max_output} bytes");
                    Err(io::Error::new(io::ErrorKind::FileTooLarge, problem))
                }
                Err(cause) => Err(cause),
            });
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
    let status = child.wait()?;
    Ok(Output { status, stdout: stdout?, stderr: stderr.complaints()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sh(script: &str) -> io::Result<Output> {
        run_within(1000, Command::new("sh").args(["-c", script]), |_| Ok(()), &Control::new())
    }

    #[test]
    fn output_past_the_limit_is_an_error_and_never_a_short_answer() {
        assert_eq!(sh("head -c 999 /dev/zero").unwrap().stdout.len(), 999);
        let error = sh("head -c 1000000 /dev/zero").unwrap_err();
        assert_eq!(error.to_string(), "its output reached 1000 bytes");
    }

    #[test]
    fn complaints_take_bounded_room() {
        assert_eq!(sh("echo oops >&2").unwrap().stderr, b"oops\n");
        let flood = sh("head -c 20000000 /dev/zero >&2").unwrap();
        assert_eq!((flood.status.success(), flood.stderr.len()), (false, 64 << 10));
    }
}
