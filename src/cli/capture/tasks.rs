//! `capture --tasks`: one task of a file, or all of them.

use std::collections::HashSet;
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use stillframe::{Captured, Code, Error, Result, Source, TaskFile, escape};

use super::{Args, text};
use crate::cli::console::{Envelope, Text, path_line};
use crate::cli::context::Context;
use crate::cli::units;

#[derive(Serialize)]
struct OfTask<'a, T> {
    task: &'a str,
    #[serde(flatten)]
    outcome: T,
}

#[derive(Serialize)]
struct OfTasks<'a> {
    tasks: Vec<OfTask<'a, Envelope<'a, Option<&'a Captured>>>>,
    warnings: &'a [String],
}

pub(super) fn run(args: &Args, file: &Path, context: &Context) -> Result<ExitCode> {
    match &args.task {
        Some(id) => one(args, &TaskFile::read(file)?, id, context),
        None if args.out.is_some() || args.expect.is_some() => {
            Err(Error::new(Code::Usage, "-o and --expect are for one snapshot: add --task ID"))
        }
        None => every(args, &TaskFile::read(file)?, context),
    }
}

fn one(args: &Args, file: &TaskFile, id: &str, context: &Context) -> Result<ExitCode> {
    let source = file.task(id)?.source(args.paths.root.as_deref());
    let mut captured = args
        .capture(source, context)
        .inspect_err(|_| file.warnings().iter().for_each(|w| context.console.warn(w)))?;
    captured.warnings.extend_from_slice(file.warnings());
    Ok(context.console.succeed(&OfTask { task: id, outcome: &captured }, text(&captured)))
}

/// One task's failure does not stop the others. The first gives the exit status.
fn every(args: &Args, file: &TaskFile, context: &Context) -> Result<ExitCode> {
    let (sources, source_of_task) = distinct_sources(file, args.paths.root.as_deref());
    let mut outcomes = Vec::new();
    for source in sources {
        match args.capture(source, context) {
            Err(error) if error.code() == Code::Interrupted => return Err(error),
            outcome => outcomes.push(outcome),
        }
    }

    let (mut tasks, mut stdout, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for (task, index) in file.tasks().iter().zip(source_of_task) {
        let (task, outcome) = (task.id(), outcomes[index].as_ref());
        tasks.push(OfTask { task, outcome: Envelope::new(outcome.ok(), outcome.err()) });
        match outcome {
            Ok(captured) => {
                stdout.extend(format!("{}\t", escape(task)).bytes());
                stdout.extend(path_line(&captured.summary.path));
            }
            Err(error) => failed.push(format!("task {} failed: {error}", escape(task))),
        }
    }
    let captures = outcomes.iter().flatten();
    let snapshots: HashSet<_> = captures.clone().map(|captured| &captured.summary.path).collect();
    let summary = format!(
        "captured {} in {}",
        units::counted(tasks.len() as u64, "task", "tasks"),
        units::counted(snapshots.len() as u64, "snapshot", "snapshots")
    );
    let mut warnings = file.warnings().to_vec();
    warnings.extend(captures.flat_map(|captured| captured.warnings.clone()).chain(failed));
    let first_error = outcomes.iter().find_map(|outcome| outcome.as_ref().err());
    let result = OfTasks { tasks, warnings: file.warnings() };
    Ok(context.console.finish(&result, Text { stdout, summary, warnings: &warnings }, first_error))
}

/// Each source once, and for each task the index of its own.
fn distinct_sources(file: &TaskFile, root: Option<&Path>) -> (Vec<Source>, Vec<usize>) {
    let (mut sources, mut indices) = (Vec::new(), Vec::new());
    for source in file.tasks().iter().map(|task| task.source(root)) {
        let known = sources.iter().position(|known| *known == source);
        indices.push(known.unwrap_or(sources.len()));
        sources.extend(known.is_none().then_some(source));
    }
    (sources, indices)
}
