mod tasks;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use stillframe::{Algorithm, Capture, Captured, Evidence, Expect, GitDir, Result, Signing, Source};

use super::console::{Text, path_line};
use super::context::Context;
use super::options::{LimitArgs, Paths, SelectArgs, StillArgs};
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe capture app -o snapshot
  stillframe capture app -o app.tar.zst --gitignore
  stillframe capture app fixtures --mount node_modules --wait 30s
  stillframe capture app --ref v1.4.0 --git history --mount node_modules
  stillframe capture --tasks tasks.yaml --checkout --tag 'suite/{task}'
  stillframe capture --tasks tasks.yaml --task fix-parser";

/// Freeze a tree as it was at one instant, and print the snapshot's path
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// A new folder, or a .tar, .tar.gz or .tar.zst [default: the store]
    #[arg(short, long = "output", value_name = "OUT")]
    out: Option<PathBuf>,
    /// Give the snapshot this name in the store; {task} is the task's id (repeatable)
    #[arg(long = "tag", value_name = "NAME", conflicts_with = "out")]
    tags: Vec<String>,
    /// Capture the assets of the tasks in this YAML or JSON file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["paths", "mount"])]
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
    /// Take the files of a commit; PATHs and mounts still come from the worktree
    #[arg(long)]
    checkout: bool,
    /// The commit to check out; implies --checkout [default: the task's ref, or HEAD]
    #[arg(long = "ref", value_name = "REV")]
    revision: Option<String>,
    /// Make a .git that holds the commit, or its history too
    /// [default: none; under --checkout, head]
    #[arg(long, value_name = "none|head|history")]
    git: Option<GitDir>,
    /// Record the absolute path at which a workspace must appear
    #[arg(long, value_name = "PATH")]
    workdir: Option<PathBuf>,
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
    /// Share no file with another stored snapshot, now or later
    #[arg(long)]
    no_share: bool,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    still: StillArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        if let Some(file) = &self.tasks {
            return tasks::run(self, file, context);
        }
        let job = self.job(self.source(), context)?;
        let captured = context.showing("capturing", |control| job.run(control))?;
        Ok(context.console.succeed(&captured, text(&captured)))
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

    fn job(&self, source: Source, context: &Context) -> Result<Capture> {
        let source = source.selection(self.select.selection()).stillness(self.still.stillness());
        let signing = match (&self.key, self.unsigned) {
            (Some(key), _) => Signing::Key(key.clone()),
            (None, true) => Signing::Unsigned,
            (None, false) => Signing::Default,
        };
        let mut capture = Capture::new(source.limits(self.limits.limits()));
        capture = capture.signing(signing).times(!self.no_times);
        if let Some(destination) = context.destination(self.out.clone())? {
            capture = capture.destination(destination);
        }
        if let Some(store) = context.named_store()? {
            capture = capture.store(store);
        }
        if let Some(algorithm) = self.hash {
            capture = capture.algorithm(algorithm);
        }
        if let Some(expect) = &self.expect {
            capture = capture.expect(Expect::parse(expect)?);
        }
        if let Some(revision) = &self.revision {
            capture = capture.revision(revision);
        }
        if let Some(git) = self.git {
            capture = capture.git(git);
        }
        if let Some(workdir) = &self.workdir {
            capture = capture.workdir(workdir);
        }
        Ok(self
            .tags
            .iter()
            .fold(capture.checkout(self.checkout).share(!self.no_share), Capture::tag))
    }
}

fn text(captured: &Captured) -> Text<'_> {
    let found = &captured.summary;
    let tags: String = captured.tags.iter().map(|tag| format!("\n  tag    {tag}")).collect();
    let summary = format!(
        "{} {}{}\n  id     {}\n  digest {}\n  signer {}{tags}",
        if captured.reused { "already stored:" } else { "captured" },
        units::totals(&found.totals),
        if captured.evidence == Evidence::Reread { ", confirmed by reading twice" } else { "" },
        found.id,
        found.digest,
        found.signer.as_deref().unwrap_or("none"),
    );
    Text { stdout: path_line(&found.path), summary, warnings: &captured.warnings }
}
