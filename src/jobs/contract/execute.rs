//! Runs the command once. When this succeeds, nothing that it started is alive.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use super::confine;
use crate::base::{Code, Context, Control, Error, Result, text};
use crate::formats::contract::Ending;
use crate::sys::signal::{self, Relay};
use crate::sys::{Job, Landlock, News, Straggler};

const UMASK: u32 = 0o022;
/// How long a background process may outlast the command, as `tee` does a pipeline.
const GRACE: Duration = Duration::from_millis(500);
/// How long killed processes get to go. One of another user never does.
const KILL_PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

/// `sandbox` is resolved.
pub(super) fn execute(
    mut command: Command,
    sandbox: &Path,
    landlock: Option<Landlock>,
    control: &Control,
) -> Result<Ending> {
    command.current_dir(sandbox).env("PWD", sandbox);
    let Some(landlock) = landlock else { return supervise(command, None, control) };
    confine::with_private_folder(landlock, sandbox, control.threads(), |landlock, private| {
        command.env("TMPDIR", private);
        supervise(command, Some(landlock), control)
    })
}

fn supervise(command: Command, landlock: Option<Landlock>, control: &Control) -> Result<Ending> {
    let (program, mut relay) = (command.get_program().to_owned(), Relay::new());
    control.check()?;
    let mut job = Job::start(command, UMASK, landlock).map_err(|cause| {
        Error::input("run", &program, cause)
            .with_hint("name an executable on PATH, or by its path from the sandbox")
    })?;
    let status = wait(&mut job, &mut relay, control).cannot("follow", &program)?;
    let stragglers = clear(&mut job).cannot("follow", &program)?;
    control.check()?;
    if let Some(stragglers) = stragglers {
        return Err(outlived(&stragglers));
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
        match job.news(POLL)? {
            News::None => {}
            News::Ended(status) => return Ok(status),
            News::AllEnded => return Err(io::Error::other("its exit status was lost")),
        }
    }
}

/// If processes outlast their grace, kills them and gives those that it saw first.
fn clear(job: &mut Job) -> io::Result<Option<Vec<Straggler>>> {
    let (start, mut first) = (Instant::now(), None);
    while !matches!(job.news(POLL)?, News::AllEnded) {
        if start.elapsed() >= GRACE {
            let killed = job.kill_stragglers();
            first.get_or_insert(killed);
            if start.elapsed() >= GRACE + KILL_PATIENCE {
                break;
            }
        }
    }
    Ok(first)
}

fn outlived(stragglers: &[Straggler]) -> Error {
    let named = stragglers.iter().take(text::SCREENFUL);
    let named: Vec<_> = named.map(|one| format!("{} (pid {})", one.name, one.pid)).collect();
    let who = if named.is_empty() { "a process".to_owned() } else { named.join(", ") };
    Error::new(Code::NotQuiescent, format!("{who} outlived the command, and could still write"))
        .with_hint("that was sent SIGKILL; make the command wait for what it starts, or stop it")
}
