use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::time::Duration;

use stillframe::{Code, Error, Exec, Executed, Result, escape};

use super::console::Text;
use super::context::Context;
use super::options::TrustArgs;
use super::sandbox::SandboxArgs;
use super::units;

/// As `env` and `timeout` do, this leaves the usual statuses to the command.
pub const OWN_FAILURE: u8 = 125;

/// The statuses of a command that SIGHUP, SIGINT, SIGQUIT or SIGTERM has killed.
const INTERRUPTED: [u8; 4] = [129, 130, 131, 143];

const AFTER_HELP: &str = "\
Examples:
  stillframe exec suite/t1 work --reset --writable-mounts --env API_KEY --timeout 30m -- agent
  stillframe exec suite/t1 work --writable-mounts --no-network -- npm test

If `stillframe start` has a sandbox running in DIR, the command joins it.

Exit status:
  The command's, or 128 plus the signal that killed it
  124  its time ran out     125  exec itself failed
  126  the command cannot be run   127  it was not found";

/// Run a command in a workspace made from a snapshot, inside a sandbox
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// A snapshot or a checkpoint: its path, or a tag or an id in the store
    snapshot: PathBuf,
    /// The workspace: a new or empty folder, or one that exec made
    dir: PathBuf,
    /// Start a new attempt, and discard all that the last one left
    #[arg(long)]
    reset: bool,
    /// Start the command here, relative to the workdir
    #[arg(long, value_name = "PATH")]
    cwd: Option<PathBuf>,
    /// After this long, send SIGTERM to the command and all that it started
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    timeout: Option<Duration>,
    /// Kill them this long after the timeout [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    kill_after: Option<Duration>,
    /// Refuse a workspace that has had the hidden files delivered
    #[arg(long, hide = true)]
    before_grading: bool,
    /// Refuse a workspace in which no sandbox is running
    #[arg(long, hide = true)]
    must_join: bool,
    /// Send the command's stdout to this file or pipe
    #[arg(long, value_name = "FILE", hide = true)]
    stdout: Option<PathBuf>,
    /// The program and its arguments; no shell reads them
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> ExitCode {
        let done = match self.execute(context) {
            Ok(done) => done,
            Err(error) => {
                context.console.fail(&error);
                return ExitCode::from(match error.code() {
                    code @ (Code::CommandNotExecutable | Code::CommandNotFound) => {
                        code.exit_status()
                    }
                    _ => OWN_FAILURE,
                });
            }
        };
        if context.console.succeed(&done, Text::default()) != ExitCode::SUCCESS {
            return ExitCode::from(OWN_FAILURE);
        }
        // If we return after an interrupt, we die by it. That is right only if the command did.
        if !INTERRUPTED.contains(&done.status) {
            process::exit(done.status.into());
        }
        ExitCode::from(done.status)
    }

    fn execute(&self, context: &Context) -> Result<Executed> {
        let snapshot = context.snapshot(&self.snapshot)?;
        let console = context.console.for_warnings();
        let mut job = Exec::new(&self.command[0])
            .args(&self.command[1..])
            .trust(self.trust.trust())
            .store(context.store()?)
            .reset(self.reset)
            .sandbox(self.sandbox.options()?)
            .before_grading(self.before_grading)
            .must_join(self.must_join)
            .on_warning(move |warning| console.warn(warning));
        job = self.cwd.iter().fold(job, Exec::cwd);
        job = self.timeout.into_iter().fold(job, Exec::timeout);
        job = self.kill_after.into_iter().fold(job, Exec::kill_after);
        if let Some(path) = &self.stdout {
            let failure =
                |cause| Error::new(Code::Io, format!("cannot open {}: {cause}", escape(path)));
            job = job.stdout(File::create(path).map_err(failure)?);
        } else if context.console.json {
            let stderr = io::stderr().as_fd().try_clone_to_owned();
            let failure = |cause| Error::new(Code::Io, format!("cannot pass on stderr: {cause}"));
            job = job.stdout(stderr.map_err(failure)?);
        }
        // No progress bar: the terminal is the command's.
        job.run(&snapshot, &self.dir, &context.control)
    }
}
