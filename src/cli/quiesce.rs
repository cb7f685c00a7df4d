use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use itertools::Itertools;
use stillframe::{Code, Quiesce, Quiescent, Result, Source, TaskFile, escape};

use super::console::{Envelope, OfTask, OfTasks, Text};
use super::context::Context;
use super::options::{LimitArgs, SelectArgs, SourceArgs, StillArgs};
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe quiesce app node_modules --wait 2m
  stillframe quiesce --tasks tasks.yaml";

/// Check that a tree is at rest, without copying it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// How long the tree must stay as it is
    #[arg(long, value_name = "DURATION", default_value = "500ms", value_parser = units::duration)]
    gap: Duration,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    still: StillArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        if let (Some(file), None) = (&self.source.tasks, &self.source.task) {
            return self.every_task(&TaskFile::read(file)?, context);
        }
        let (source, warnings) = self.source.source()?;
        let mut quiet = self.check(source, context)?;
        quiet.warnings.extend(warnings);
        let summary = format!("at rest for {:?}: {}", self.gap, units::totals(&quiet.totals));
        let text = Text { summary, warnings: &quiet.warnings, ..Text::default() };
        Ok(context.console.succeed(&quiet, text))
    }

    fn check(&self, source: Source, context: &Context) -> Result<Quiescent> {
        let source = source.selection(self.select.selection()).stillness(self.still.stillness());
        let job = Quiesce::new(source).gap(self.gap).limits(self.limits.limits());
        context.showing("watching", |control| job.run(control))
    }

    /// Tasks that have the same roots share one check. The first that fails gives the status.
    fn every_task(&self, file: &TaskFile, context: &Context) -> Result<ExitCode> {
        #[allow(clippy::mutable_key_type, reason = "a source hashes only what never changes")]
        let mut checked = HashMap::new();
        let mut outcomes = Vec::new();
        let mut warnings = file.warnings().to_vec();
        for task in file.tasks() {
            let source = task.source(self.source.paths.root.as_deref());
            let check = |source: &Source| self.check(source.clone(), context);
            let outcome = checked.entry(source).or_insert_with_key(check).clone();
            match &outcome {
                Err(error) if error.code() == Code::Interrupted => return Err(error.clone()),
                Err(error) => warnings.push(format!("task {} failed: {error}", escape(task.id()))),
                Ok(quiet) => warnings.extend_from_slice(&quiet.warnings),
            }
            outcomes.push((task.id(), outcome));
        }
        let tasks = outcomes.iter().map(|(task, outcome)| OfTask {
            task,
            outcome: Envelope::new(outcome.as_ref().ok(), outcome.as_ref().err()),
        });
        let result = OfTasks { tasks: tasks.collect(), warnings: file.warnings() };
        let count = units::counted(outcomes.len() as u64, "task", "tasks");
        let summary = format!("at rest for {:?}: {count}", self.gap);
        let warnings: Vec<_> = warnings.into_iter().unique().collect();
        let first_error = outcomes.iter().find_map(|(_, outcome)| outcome.as_ref().err());
        let text = Text { summary, warnings: &warnings, ..Text::default() };
        Ok(context.console.finish(&result, text, first_error))
    }
}
