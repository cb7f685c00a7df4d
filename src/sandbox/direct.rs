//! Runs a command without bubblewrap. When this succeeds, nothing that it started is alive.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use super::landlock::with_private_folder;
use crate::base::{Code, Context, Control, Error, Result, text};
use crate::formats::contract::Ending;
use crate::sys::signal::{self, Relay};
use crate::sys::{Job, JobEvent, Landlock, Orphan};

const UMASK: u32 = 0o022;
/// How long a background process may outlast the command, as `tee` does a pipeline.
const GRACE: Duration = Duration::from_millis(500);
/// How long to wait for killed processes. Another user's cannot be killed, and may never end.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

/// `sandbox` is resolved.
pub(crate) fn execute(
    mut command: Command,
    sandbox: &Path,
    landlock: Option<Landlock>,
    control: &Control,
) -> Result<Ending> {
    command.current_dir(sandbox).env("PWD", sandbox);
    let Some(landlock) = landlock else { return supervise(command, None, control) };
    with_private_folder(landlock, sandbox, control.threads(), |landlock, private| {
        command.env("TMPDIR", private);
        supervise(command, Some(landlock), control)
    })
}

fn supervise(command: Command, landlock: Option<Landlock>, control: &Control) -> Result<Ending> {
    let program = command.get_program().to_owned();
    let mut relay = Relay::new();
    control.check()?;
    let mut job = Job::start(command, UMASK, landlock).map_err(|cause| {
        Error::input("run", &program, cause)
            .with_hint("name an executable on PATH, or by its path from the sandbox")
    })?;
    let status = wait(&mut job, &mut relay, control).cannot("follow", &program)?;
    let orphans = wait_for_orphans(&mut job).cannot("follow", &program)?;
    control.check()?;
    if let Some(orphans) = orphans {
        return Err(outlived(&orphans));
    }
    Ok(match status.signal() {
        Some(signal) => Ending::Signal(signal as u8),
        None => Ending::Code(status.code().unwrap_or_default() as u8),
    })
}

fn wait(job: &mut Job, relay: &mut Relay, control: &Control) -> io::Result<ExitStatus> {
    loop {
        relay.arrived().for_each(|signal| job.signal(signal));
        // After a signal, the command decides when to stop.
        if control.check().is_err() && signal::caught().is_none() {
            job.kill();
        }
        match job.next_event(POLL)? {
            JobEvent::None => {}
            JobEvent::CommandEnded(status) => return Ok(status),
            JobEvent::AllEnded => return Err(io::Error::other("its exit status was lost")),
        }
    }
}

/// Waits for the processes that the command left. If some are still there after
/// [`GRACE`], kills them all, and returns the first that were found.
fn wait_for_orphans(job: &mut Job) -> io::Result<Option<Vec<Orphan>>> {
    let start = Instant::now();
    let mut first = None;
    while !matches!(job.next_event(POLL)?, JobEvent::AllEnded) {
        if start.elapsed() >= GRACE {
            let killed = job.kill_orphans();
            first.get_or_insert(killed);
            if start.elapsed() >= GRACE + KILL_TIMEOUT {
                break;
            }
        }
    }
    Ok(first)
}

fn outlived(orphans: &[Orphan]) -> Error {
    let named = orphans.iter().take(text::SCREENFUL);
    let named: Vec<_> = named.map(|one| format!("{} (pid {})", one.name, one.pid)).collect();
    let who = if named.is_empty() { "a process".to_owned() } else { named.join(", ") };
    Error::new(Code::NotQuiescent, format!("{who} outlived the command, and could still write"))
        .with_hint("that was sent SIGKILL; make the command wait for what it starts, or stop it")
}
