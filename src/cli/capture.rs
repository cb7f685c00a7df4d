use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use stillframe::{
    Algorithm, Capture, Captured, Code, Evidence, Expect, Result, Signing, Source, TaskFile, escape,
};

use super::console::{Envelope, Text, path_line};
use super::context::Context;
use super::options::{LimitArgs, Paths, SelectArgs, StillArgs};
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe capture app -o snapshot
  stillframe capture app fixtures --mount node_modules --wait 30s
  stillframe capture --tasks tasks.yaml --task fix-parser";

/// Freeze a tree as it was at one instant, and print the snapshot's path
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Where the snapshot goes; it must not exist [default: the store]
    #[arg(short, long = "output", visible_alias = "out", value_name = "OUT")]
    out: Option<PathBuf>,
    /// Capture the assets of the tasks in this YAML or JSON file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["paths", "mount", "scratch"])]
    tasks: Option<PathBuf>,
    /// Capture only this task
    #[arg(long, value_name = "ID", requires = "tasks")]
    task: Option<String>,
    /// Take SOURCE, to be bound read-only at TARGET in each run (repeatable)
    #[arg(long, value_name = "SOURCE[:TARGET]")]
    mount: Vec<OsString>,
    /// Add an empty directory in a mount, for a run to cover with a tmpfs (repeatable)
    #[arg(long, value_name = "PATH")]
    scratch: Vec<PathBuf>,
    /// Publish nothing unless the tree has this content
    #[arg(long, value_name = "DIGEST|MANIFEST")]
    expect: Option<PathBuf>,
    /// The hash for contents [default: sha256]
    #[arg(long, value_name = "sha256|blake3")]
    hash: Option<Algorithm>,
    /// Sign with this OpenSSH key [default: $STILLFRAME_KEY, or your own]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Do not sign
    #[arg(long, conflicts_with = "key")]
    unsigned: bool,
    /// Record no mtimes, so that two checkouts give the same manifest
    #[arg(long)]
    no_times: bool,
    /// Do not wait for the disk
    #[arg(long)]
    no_sync: bool,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    still: StillArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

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

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let Some(file) = &self.tasks else {
            let captured = self.capture(self.source(), context)?;
            return Ok(context.console.succeed(&captured, text(&captured)));
        };
        let Some(id) = &self.task else {
            if self.out.is_some() || self.expect.is_some() {
                return Err(stillframe::Error::new(
                    Code::Usage,
                    "-o and --expect are for one snapshot: add --task ID",
                ));
            }
            return self.every_task(&TaskFile::read(file)?, context);
        };
        let file = TaskFile::read(file)?;
        let captured = self.capture(file.task(id)?.source(self.paths.root.as_deref()), context);
        let mut captured = captured
            .inspect_err(|_| file.warnings().iter().for_each(|w| context.console.warn(w)))?;
        captured.warnings.extend_from_slice(file.warnings());
        Ok(context.console.succeed(&OfTask { task: id, outcome: &captured }, text(&captured)))
    }

    fn source(&self) -> Source {
        let source = self.mount.iter().fold(self.paths.source(), |source, mount| {
            let mut halves =
                mount.as_bytes().splitn(2, |&byte| byte == b':').map(OsStr::from_bytes);
            let from = halves.next().unwrap_or_default();
            source.mount(from, halves.next().unwrap_or(from))
        });
        self.scratch.iter().fold(source, Source::scratch)
    }

    fn capture(&self, source: Source, context: &Context) -> Result<Captured> {
        let source = source.selection(self.select.selection()).stillness(self.still.stillness());
        let signing = match (&self.key, self.unsigned) {
            (Some(key), _) => Signing::Key(key.clone()),
            (None, true) => Signing::Unsigned,
            (None, false) => Signing::Default,
        };
        let mut capture = Capture::new(source.limits(self.limits.limits()));
        capture = capture.signing(signing).times(!self.no_times).sync(!self.no_sync);
        if let Some(destination) = context.destination(self.out.clone())? {
            capture = capture.destination(destination);
        }
        if let Some(algorithm) = self.hash {
            capture = capture.algorithm(algorithm);
        }
        if let Some(expect) = &self.expect {
            capture = capture.expect(Expect::parse(expect)?);
        }
        context.showing("capturing", |control| capture.run(control))
    }

    /// One task's failure does not stop the others. The first gives the exit status.
    fn every_task(&self, file: &TaskFile, context: &Context) -> Result<ExitCode> {
        let (mut sources, mut outcomes, mut indices) = (Vec::new(), Vec::new(), Vec::new());
        for task in file.tasks() {
            let source = task.source(self.paths.root.as_deref());
            indices
                .push(sources.iter().position(|known| *known == source).unwrap_or(sources.len()));
            if indices.last() == Some(&sources.len()) {
                match self.capture(source.clone(), context) {
                    Err(error) if error.code() == Code::Interrupted => return Err(error),
                    outcome => outcomes.push(outcome),
                }
                sources.push(source);
            }
        }

        let (mut tasks, mut stdout, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for (task, index) in file.tasks().iter().zip(indices) {
            let outcome = outcomes[index].as_ref();
            tasks.push(OfTask {
                task: task.id(),
                outcome: Envelope::new(outcome.ok(), outcome.err()),
            });
            match outcome {
                Ok(captured) => stdout.extend(
                    [escape(task.id()).as_bytes(), b"\t", &path_line(&captured.summary.path)]
                        .concat(),
                ),
                Err(error) => failed.push((task.id(), error)),
            }
        }
        for (id, error) in &failed {
            context.console.warn(&format!("task {} failed: {error}", escape(id)));
        }
        let own_warnings = outcomes.iter().flatten().flat_map(|captured| &captured.warnings);
        let warnings: Vec<_> = file.warnings().iter().chain(own_warnings).cloned().collect();
        let summary = format!(
            "captured {} in {}",
            units::counted(tasks.len() as u64, "task", "tasks"),
            units::counted(outcomes.len() as u64, "snapshot", "snapshots")
        );
        let text = Text { stdout, summary, warnings: &warnings };
        let first_error = failed.first().map(|(_, error)| *error);
        Ok(context.console.finish(&OfTasks { tasks, warnings: file.warnings() }, text, first_error))
    }
}

fn text(captured: &Captured) -> Text<'_> {
    let found = &captured.summary;
    let summary = format!(
        "{} {}{}\n  id     {}\n  digest {}\n  signer {}",
        if captured.reused { "already stored:" } else { "captured" },
        units::totals(&found.totals),
        if captured.evidence == Evidence::Reread { ", confirmed by reading twice" } else { "" },
        found.id,
        found.digest,
        found.signer.as_deref().unwrap_or("none"),
    );
    Text { stdout: path_line(&found.path), summary, warnings: &captured.warnings }
}
