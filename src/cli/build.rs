use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use stillframe::{Build, BuildOutcome, Result, TaskFile, escape};

use super::console::{Envelope, OfTask, OfTasks, Text, path_line};
use super::context::Context;
use super::environment::named_variable;
use super::options::LimitArgs;
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe build tasks.yaml --tag 'suite/{task}'
  stillframe build tasks.yaml --task t1 --tag t1 --rebuild --env PIP_INDEX_URL --secret NPM_TOKEN";

/// Set up the tasks of a file in a sandbox, prove them, and freeze them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The tasks, in YAML or JSON
    file: PathBuf,
    /// Build only this task (repeatable)
    #[arg(long, value_name = "ID")]
    task: Vec<String>,
    /// Name each task and its twin; {task} stands for its id (repeatable)
    #[arg(long, value_name = "NAME")]
    tag: Vec<String>,
    /// Build this many tasks at once
    #[arg(long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Run every step and every proof again
    #[arg(long)]
    rebuild: bool,
    /// Pass on a variable to setup, where NAME may be a glob, or set one (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Pass on a variable to setup, and refuse a result that holds its value (repeatable)
    #[arg(long, value_name = "NAME")]
    secret: Vec<OsString>,
    /// Show this path to setup, read-only (repeatable)
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    #[command(flatten)]
    limits: LimitArgs,
}

impl Args {
    /// The first task that failed gives the exit status.
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let file = TaskFile::read(&self.file)?;
        let console = &context.console;
        file.warnings().iter().for_each(|warning| console.warn(warning));
        let outcomes = self.job(context)?.run(&file, &context.control)?;

        let mut tasks = Vec::new();
        let mut stdout = Vec::new();
        let mut failures = Vec::new();
        for BuildOutcome { task, result, .. } in &outcomes {
            tasks.push(OfTask {
                task,
                outcome: Envelope::new(result.as_ref().ok(), result.as_ref().err()),
            });
            let name = escape(task);
            match result {
                Ok(built) => {
                    stdout
                        .extend(format!("{name}\t").bytes().chain(path_line(&built.summary.path)));
                    built
                        .warnings
                        .iter()
                        .for_each(|warning| console.warn(&format!("task {name}: {warning}")));
                    built.flaky.iter().for_each(|id| {
                        console.warn(&format!(
                            "task {name}: {} is flaky, so it does not count",
                            escape(id)
                        ))
                    });
                }
                Err(error) => failures.push((name, error)),
            }
        }
        let built = units::counted((outcomes.len() - failures.len()) as u64, "task", "tasks");
        let result = OfTasks { tasks, warnings: file.warnings() };
        let Some((_, first)) = failures.first() else {
            return Ok(console.succeed(
                &result,
                Text { stdout, summary: format!("built {built}"), ..Text::default() },
            ));
        };
        if console.json {
            return Ok(console.finish(&result, Text::default(), Some(first)));
        }
        failures
            .iter()
            .for_each(|(name, error)| console.explain_about(&format!("task {name}: "), error));
        let summary = format!("built {built}, and {} failed", failures.len());
        console.succeed(&result, Text { stdout, summary, ..Text::default() });
        Ok(ExitCode::from(first.code().exit_status()))
    }

    fn job(&self, context: &Context) -> Result<Build> {
        let console = context.console.for_warnings();
        let mut job = Build::new()
            .store(context.store()?)
            .jobs(self.jobs)
            .rebuild(self.rebuild)
            .limits(self.limits.limits())
            .on_progress(move |task, what| console.tell(&format!("{}: {what}", escape(task))));
        job = self.task.iter().fold(job, Build::task);
        job = self.tag.iter().fold(job, Build::tag);
        job = self.secret.iter().fold(job, Build::secret);
        job = self.allow_read.iter().fold(job, Build::allow_read);
        for word in &self.env {
            job = match named_variable(word)? {
                (name, Some(value)) => job.env(name, value),
                (pattern, None) => job.pass_env(pattern),
            };
        }
        Ok(job)
    }
}
