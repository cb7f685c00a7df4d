use std::path::PathBuf;
use std::process::ExitCode;

use stillframe::{Restore, Restored, Result, escape};

use super::console::Text;
use super::context::Context;
use super::materialize::advice;
use super::options::{SelectArgs, TrustArgs};
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe restore suite/t1 work
  stillframe restore suite/t1 work --gitignore --dry-run
  stillframe restore suite/t1 work --only src/main.rs";

/// Make a directory equal a snapshot, in place, and keep an undo
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A snapshot's path, tag or id; an undo's id puts back what a restore changed
    snapshot: PathBuf,
    /// The directory to restore, which is made if it is missing
    dir: PathBuf,
    /// Restore only this path of the snapshot, and all below it (repeatable)
    #[arg(long, value_name = "PATH")]
    only: Vec<PathBuf>,
    /// Only list what would change
    #[arg(long)]
    dry_run: bool,
    /// Keep no undo: what is removed or replaced is lost
    #[arg(long)]
    discard: bool,
    /// Copy mount roots too, rather than leave mount points
    #[arg(long)]
    copy_mounts: bool,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let job = Restore::new().trust(self.trust.trust()).selection(self.select.selection());
        let job = job.dry_run(self.dry_run).discard(self.discard).copy_mounts(self.copy_mounts);
        let job = self.only.iter().fold(job, Restore::only);
        let job = context.named_store()?.into_iter().fold(job, Restore::store);
        let snapshot = context.snapshot(&self.snapshot)?;
        let done =
            context.showing("restoring", |control| job.run(&snapshot, &self.dir, control))?;
        let stdout = context.console.differences(&done.changes);
        let text = Text { stdout, summary: summary(&done), warnings: &done.warnings };
        Ok(context.console.succeed(&done, text))
    }
}

fn summary(done: &Restored) -> String {
    let dest = escape(&done.dest);
    let id = done.summary.id;
    let changes = units::counted(done.changes.len() as u64, "change", "changes");
    let verb = if done.dry_run { "would restore" } else { "restored" };
    let undo = done.undo.iter().map(|undo| format!("\n  undo {undo}"));
    let workdir = done.workdir.iter().map(|path| format!("\n  workdir {}", escape(path)));
    let details: String = undo.chain(workdir).chain(done.mounts.iter().map(advice)).collect();
    format!("{verb} {dest} to {id}: {changes}{details}")
}
