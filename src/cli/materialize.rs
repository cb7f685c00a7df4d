use std::env;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use stillframe::{Change, Materialize, Materialized, Mount, Owner, Result, Snapshot, escape};

use super::console::{Text, path_line};
use super::context::Context;
use super::options::TrustArgs;

const MAX_LISTED: usize = 20;

const EXAMPLES: &str = "\
Examples:
  stillframe materialize snapshot runs/1
  stillframe materialize snapshot runs/1 --only fixtures
  stillframe materialize suite/t1.hidden runs/1 --touch
  stillframe materialize snapshot --copy-mounts --tar - | docker cp - run1:/work";

/// Make a writable copy of a snapshot
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A snapshot's path, its id or tag in the store, or an archive; - is stdin
    snapshot: PathBuf,
    /// A new folder, or a clone in which each root replaces what is at its target
    #[arg(required_unless_present = "tar")]
    dest: Option<PathBuf>,
    /// Write a tar archive instead; - is stdout
    #[arg(long, value_name = "FILE", conflicts_with = "dest")]
    tar: Option<PathBuf>,
    /// Deliver only what is at this path in the snapshot (repeatable)
    #[arg(long, value_name = "PATH")]
    only: Vec<PathBuf>,
    /// Give files the present time, so that older build outputs look stale
    #[arg(long)]
    touch: bool,
    /// Give all that is delivered to this user and group
    #[arg(long, value_name = "UID:GID")]
    owner: Option<Owner>,
    /// Copy mount roots too, rather than leave mount points
    #[arg(long)]
    copy_mounts: bool,
    /// Keep no undo: what is removed or replaced is lost
    #[arg(long, conflicts_with = "tar")]
    discard: bool,
    /// Deliver as hidden files, unless the workspace has them already
    #[arg(long, hide = true)]
    for_grading: bool,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let job = Materialize::new().trust(self.trust.trust()).copy_mounts(self.copy_mounts);
        let job = self.only.iter().fold(job.touch(self.touch), Materialize::only);
        let job = self.owner.into_iter().fold(job, Materialize::owner);
        let job = job.discard(self.discard).for_grading(self.for_grading);
        let job = context.named_store()?.into_iter().fold(job, Materialize::store);
        let reference = context.resolve(&self.snapshot)?;
        let done = context.showing("materializing", |control| {
            let deliver = |job: Materialize, snapshot: &Snapshot| match &self.tar {
                Some(file) => context
                    .console
                    .with_output(file, |output| job.to_tar(snapshot, output, control)),
                None => job.to_directory(snapshot, self.dest.clone().unwrap_or_default(), control),
            };
            let Some(archive) = context.archive(&reference)? else {
                return deliver(job, &context.open(reference)?);
            };
            // No folder is left for a run to bind the mounts from.
            let deliver = |snapshot: &Snapshot| deliver(job.copy_mounts(true), snapshot);
            let mut done =
                archive.with_snapshot(self.trust.trust(), self.room(), control, deliver)?;
            done.summary.path = path::absolute(archive.path()).unwrap_or_default();
            Ok(done)
        })?;
        let stdout = if done.dest == Path::new("-") { Vec::new() } else { path_line(&done.dest) };
        let summary = summary(&done);
        Ok(context.console.succeed(&done, Text { stdout, summary, warnings: &done.warnings }))
    }

    /// Where an archive is unpacked for the while. The volume of a new folder must have room
    /// anyway, and its parent must be writable.
    fn room(&self) -> PathBuf {
        let new = self.dest.as_ref().filter(|dest| dest.symlink_metadata().is_err());
        let parent = new.and_then(|dest| Some(path::absolute(dest).ok()?.parent()?.to_owned()));
        parent.unwrap_or_else(env::temp_dir)
    }
}

/// Lists what was removed or replaced, since stdout has only the path.
fn summary(done: &Materialized) -> String {
    let lost: Vec<_> =
        done.changes.iter().filter(|change| change.change != Change::Added).collect();
    let mut lines = vec![format!("materialized {}", done.summary.id)];
    lines.extend(lost.iter().take(MAX_LISTED).map(ToString::to_string));
    if lost.len() > MAX_LISTED {
        lines.push(format!("and {} more, which --json lists", lost.len() - MAX_LISTED));
    }
    lines.extend(done.undo.map(|undo| format!("undo {undo}")));
    lines.extend(done.workdir.iter().map(|path| format!("workdir {}", escape(path))));
    lines.join("\n  ") + &done.mounts.iter().map(advice).collect::<String>()
}

pub fn advice(mount: &Mount) -> String {
    let scratch: String = mount
        .scratch
        .iter()
        .map(|path| format!("\n  cover {} with a tmpfs", escape(path)))
        .collect();
    format!("\n  bind {} read-only at {}{scratch}", escape(&mount.source), escape(&mount.target))
}
