use std::path::PathBuf;
use std::process::{self, ExitCode};

use stillframe::{Attached, Code, Error, Forked, Result, Start, Started, escape};

use super::console::Text;
use super::context::Context;
use super::options::TrustArgs;
use super::sandbox::SandboxArgs;

const EXAMPLE: &str = "\
Example:
  stillframe start suite/t1 work --reset --while $$ --allow-port 4000
  stillframe exec suite/t1 work -- sh -c 'npm start &'
  stillframe exec suite/t1 work -- curl localhost:3000
  stillframe stop work";

/// Start a sandbox that stays up, for each exec in DIR to join
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// A snapshot or a checkpoint: its path, or a tag or an id in the store
    snapshot: PathBuf,
    /// The workspace: a new or empty folder, or one that exec made
    dir: PathBuf,
    /// Stop the sandbox that is running there, and start a new attempt
    #[arg(long)]
    reset: bool,
    /// End the sandbox when this process ends
    #[arg(long = "while", value_name = "PID")]
    owner: Option<u32>,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        match Forked::new()? {
            Forked::Parent(status) => Ok(ExitCode::from(status)),
            Forked::Child(mut attached) => self.serve(context, &mut attached),
        }
    }

    fn serve(&self, context: &Context, attached: &mut Attached) -> Result<ExitCode> {
        let snapshot = context.snapshot(&self.snapshot)?;
        let job = Start::new()
            .trust(self.trust.trust())
            .store(context.store()?)
            .reset(self.reset)
            .sandbox(self.sandbox.options()?);
        let job = self.owner.into_iter().fold(job, Start::while_running);
        let _served = job.serve(&snapshot, &self.dir, &context.control, |started| {
            report(started, context)?;
            attached.detach()
        })?;
        // `stop` then returns only when this process and its locks have gone too.
        process::exit(0)
    }
}

fn report(started: &Started, context: &Context) -> Result<()> {
    let summary = format!("a sandbox is running in {}", escape(&started.dir));
    let text = Text { summary, warnings: &started.warnings, ..Text::default() };
    match context.console.succeed(started, text) {
        ExitCode::SUCCESS => Ok(()),
        _ => Err(Error::new(Code::Io, "the sandbox was stopped again")),
    }
}
