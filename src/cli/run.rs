use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use stillframe::{Effect, Ran, Result, Run, escape};

use super::console::{Console, GREEN, RED, Text};
use super::context::Context;
use super::environment::EnvironmentArgs;
use super::options::{LimitArgs, TrustArgs};
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe run box --contract report.json --update --leftover 'rpt_*.partial' -- ./report.sh
  stillframe run fresh --from snapshot --contract report.json --confine -- ./report.sh";

/// A longer cell pushes its own row out of line, and not all the others.
const MAX_COLUMN: usize = 60;

/// Run a command in a sandbox, and check what it did there against a contract
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The directory that the command runs in
    sandbox: PathBuf,
    /// The file that holds the expected effects
    #[arg(long, value_name = "FILE")]
    contract: PathBuf,
    /// Record the contract rather than check it
    #[arg(long)]
    update: bool,
    /// Pin new entries that match by count and content, not by name (repeatable)
    #[arg(long, value_name = "GLOB")]
    leftover: Vec<OsString>,
    /// Leave out what matches, in gitignore syntax (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<OsString>,
    /// Deny writes outside the sandbox, and give the command a private TMPDIR
    #[arg(long)]
    confine: bool,
    /// Let a confined command write here too (repeatable)
    #[arg(long, value_name = "PATH", requires = "confine")]
    allow_write: Vec<PathBuf>,
    /// First fill the sandbox, which must be new or empty, from this snapshot
    #[arg(long, value_name = "SNAPSHOT")]
    from: Option<PathBuf>,
    /// Take the sandbox's earlier state from this manifest, made by scan
    #[arg(long, value_name = "MANIFEST", conflicts_with = "from")]
    before: Option<PathBuf>,
    /// The program and its arguments; no shell reads them
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    environment: EnvironmentArgs,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let snapshot = self.from.as_deref().map(|from| context.snapshot(from)).transpose()?;
        let mut job = Run::new(&self.sandbox, &self.contract).update(self.update);
        job = job.limits(self.limits.limits());
        job = self.leftover.iter().fold(job, Run::leftover);
        job = self.exclude.iter().fold(job, Run::exclude);
        job = self.before.iter().fold(job, Run::before);
        if self.confine {
            job = job.confine(&self.allow_write);
        }
        if let Some(snapshot) = &snapshot {
            job = job.from_snapshot(snapshot, self.trust.trust());
        }

        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        if let Some(variables) = self.environment.variables()? {
            command.env_clear().envs(variables);
        }
        if context.console.json {
            command.stdout(io::stderr());
        }
        // No progress bar: the terminal is the command's.
        let ran = job.run(command, &context.control)?;
        let broken = ran.check().err();
        let summary = format!(
            "{} {}: {}, {}",
            if ran.updated { "recorded" } else { "kept" },
            escape(&self.contract),
            ran.ending,
            units::counted(ran.effects, "effect", "effects"),
        );
        let stdout = if broken.is_some() { table(&ran, &context.console) } else { String::new() };
        let text = Text { stdout: stdout.into_bytes(), summary, warnings: &ran.warnings };
        Ok(context.console.finish(&ran, text, broken.as_ref()))
    }
}

fn table(ran: &Ran, console: &Console) -> String {
    let cell = |effect: &Option<Effect>| effect.as_ref().map_or("-".to_owned(), Effect::to_string);
    let mut rows = vec![["PATH", "EXPECTED", "FOUND"].map(str::to_owned)];
    if let Some(expected) = ran.expected_ending.filter(|expected| *expected != ran.ending) {
        rows.push(["(command)".to_owned(), expected.to_string(), ran.ending.to_string()]);
    }
    rows.extend(ran.differences.iter().map(|breach| {
        [escape(&breach.difference.path), cell(&breach.expected), cell(&breach.found)]
    }));
    let [first, second] = [0, 1].map(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.filter(|&width| width <= MAX_COLUMN).max().unwrap_or_default()
    });
    let line = |(index, [path, expected, found]): (usize, &[String; 3])| {
        let paint = |color, text: &str| match index {
            0 => text.to_owned(),
            _ => console.paint(&io::stdout(), color, text),
        };
        let expected = paint(RED, &format!("{expected:second$}"));
        format!("{path:first$}  {expected}  {}\n", paint(GREEN, found))
    };
    rows.iter().enumerate().map(line).collect()
}
