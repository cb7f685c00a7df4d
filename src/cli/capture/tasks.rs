//! `capture --tasks`: one task of a file, or all of them.

use std::collections::HashSet;
use std::path::Path;
use std::process::ExitCode;

use stillframe::{CaptureTasks, CapturedTask, TaskFile, TaskOutcome};
use stillframe::{Code, Destination, Error, Result, Source, escape};

use super::{Args, text};
use crate::cli::console::{Envelope, OfTask, OfTasks, Text, path_line};
use crate::cli::context::Context;
use crate::cli::units;

pub(super) fn run(args: &Args, file: &Path, context: &Context) -> Result<ExitCode> {
    if args.task.is_none() && (args.out.is_some() || args.expect.is_some()) {
        return Err(Error::new(Code::Usage, "-o and --expect are for one snapshot: add --task ID"));
    }
    let mut job = CaptureTasks::new(
        args.job(args.scratch.iter().fold(Source::new("."), Source::scratch), context)?,
    );
    if let Some(root) = &args.paths.root {
        job = job.root(root);
    }
    if let Some(Destination::Store(store)) = context.destination(None)? {
        job = job.hidden_store(store);
    }
    let file = TaskFile::read(file)?;
    match &args.task {
        Some(id) => one(&job, &file, id, context),
        None => every(&job, &file, context),
    }
}

fn one(job: &CaptureTasks, file: &TaskFile, id: &str, context: &Context) -> Result<ExitCode> {
    let done = context
        .showing("capturing", |control| job.run_one(file, id, control))
        .inspect_err(|_| file.warnings().iter().for_each(|w| context.console.warn(w)))?;
    let warnings: Vec<_> = done.warnings().cloned().collect();
    let mut text = Text { warnings: &warnings, ..text(&done.captured) };
    if let Some(hidden) = &done.hidden {
        text.summary.push_str(&format!("\n  hidden {}", hidden.summary.id));
    }
    Ok(context.console.succeed(&OfTask { task: id, outcome: &done }, text))
}

/// The first task that failed gives the exit status.
fn every(job: &CaptureTasks, file: &TaskFile, context: &Context) -> Result<ExitCode> {
    let all = context.showing("capturing", |control| job.run(file, control))?;
    let mut tasks = Vec::new();
    let mut stdout = Vec::new();
    let mut snapshots = HashSet::new();
    let mut warnings = all.warnings.clone();
    let mut succeeded = 0;
    for TaskOutcome { task, result, .. } in &all.tasks {
        let outcome = Envelope::new(result.as_ref().ok(), result.as_ref().err());
        tasks.push(OfTask { task, outcome });
        match result {
            Ok(CapturedTask { captured, hidden, .. }) => {
                stdout.extend(format!("{}\t", escape(task)).bytes());
                stdout.extend(path_line(&captured.summary.path));
                snapshots.extend(hidden.iter().chain([captured]).map(|each| each.summary.id));
                succeeded += 1;
            }
            Err(error) => warnings.push(format!("task {} failed: {error}", escape(task))),
        }
    }
    let summary = format!(
        "captured {} in {}",
        units::counted(succeeded, "task", "tasks"),
        units::counted(snapshots.len() as u64, "snapshot", "snapshots")
    );
    let first_error = all.tasks.iter().find_map(|outcome| outcome.result.as_ref().err());
    let result = OfTasks { tasks, warnings: file.warnings() };
    Ok(context.console.finish(&result, Text { stdout, summary, warnings: &warnings }, first_error))
}
