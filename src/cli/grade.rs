use std::path::PathBuf;
use std::process::ExitCode;

use stillframe::{Attempt, Grade, Graded, Reason, Result, TestOutcome, escape};

use super::console::Text;
use super::context::Context;
use super::options::TrustArgs;
use super::units;

/// How many tests or paths are listed before the rest is counted.
const SHOWN: usize = 20;

const AFTER_HELP: &str = "\
Examples:
  stillframe grade suite/t1 work --save-patch attempt.patch
  stillframe grade suite/t1 --patch attempt.patch --log test.log --json

Exit status:
  0  the task is resolved   1  it is not   2 to 5  the attempt was not graded";

/// Tell whether an attempt resolves a built task
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The task: a tag, or an id or a path with --hidden
    snapshot: PathBuf,
    /// The attempt's workspace, which is only read, or a checkpoint of it
    #[arg(value_name = "DIR|CHECKPOINT", required_unless_present = "patch")]
    dir: Option<PathBuf>,
    /// Grade this patch in place of a workspace; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "dir")]
    patch: Option<PathBuf>,
    /// The task's twin [default: the tag's]
    #[arg(long, value_name = "SNAPSHOT")]
    hidden: Option<PathBuf>,
    /// Write the attempt's whole patch to this file
    #[arg(long, value_name = "FILE")]
    save_patch: Option<PathBuf>,
    /// Write the test's output to this file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let graded = match self.grade(context) {
            // The status 1 is the verdict's alone, so a snapshot that fails a check is refused.
            Err(error) if error.code().exit_status() == 1 => {
                context.console.fail(&error);
                return Ok(ExitCode::from(REFUSED));
            }
            graded => graded?,
        };
        let text = Text {
            stdout: describe(&graded).into(),
            warnings: &graded.warnings,
            ..Text::default()
        };
        Ok(match context.console.succeed(&graded, text) {
            ExitCode::SUCCESS if !graded.resolved => ExitCode::FAILURE,
            status => status,
        })
    }

    fn grade(&self, context: &Context) -> Result<Graded> {
        let task = context.snapshot(&self.snapshot)?;
        let mut job = Grade::new().trust(self.trust.trust()).store(context.store()?);
        if let Some(hidden) = &self.hidden {
            job = job.hidden(context.snapshot(hidden)?);
        }
        job = self.save_patch.iter().fold(job, Grade::save_patch);
        job = self.log.iter().fold(job, Grade::log);
        let dir = self.dir.clone().unwrap_or_default();
        let stored =
            (self.patch.is_none() && !dir.exists()).then(|| context.snapshot(&dir)).transpose()?;
        let attempt = match (&self.patch, &stored) {
            (Some(file), _) => Attempt::PatchFile(file.clone()),
            (None, Some(checkpoint)) => Attempt::Checkpoint(checkpoint.path().to_owned()),
            (None, None) => Attempt::Workspace(dir),
        };
        job.run(&task, &attempt, &context.control)
    }
}

const REFUSED: u8 = 4;

fn describe(graded: &Graded) -> String {
    let required = units::counted(graded.tests.len() as u64, "required test", "required tests");
    let detail = graded.detail.as_deref().unwrap_or_default();
    let mut text = match graded.reason {
        None if graded.tests.is_empty() => "resolved\n".to_owned(),
        None => format!("resolved: {required} passed\n"),
        Some(Reason::BadPatch) => format!("not resolved: the patch is bad: {detail}\n"),
        Some(Reason::TimedOut) => "not resolved: the test timed out\n".to_owned(),
        Some(Reason::NoReport) => format!("not resolved: the test left no report: {detail}\n"),
        Some(_) if graded.tests.is_empty() => {
            format!("not resolved: the test exited {}\n", graded.status.unwrap_or_default())
        }
        Some(_) => format!("not resolved: {} of {required} did not pass\n", graded.failed.len()),
    };
    let failed =
        graded.tests.iter().filter(|_| graded.reason == Some(Reason::TestsFailed)).filter_map(
            |test| match test.outcome {
                TestOutcome::Passed => None,
                TestOutcome::Skipped => Some(("skipped", escape(&test.id))),
                TestOutcome::Missing => Some(("missing", escape(&test.id))),
                _ => Some(("failed", escape(&test.id))),
            },
        );
    let ignored = graded.ignored.iter().map(|path| ("ignored", escape(path)));
    for rows in [failed.collect::<Vec<_>>(), ignored.collect()] {
        text.extend(rows.iter().take(SHOWN).map(|(word, name)| format!("  {word:<7} {name}\n")));
        if rows.len() > SHOWN {
            text.push_str(&format!("  and {} more\n", rows.len() - SHOWN));
        }
    }
    text
}
