use std::path::PathBuf;
use std::process::ExitCode;

use stillframe::{Code, Error, Result, Selection, Verify, escape};

use super::console::Text;
use super::context::Context;
use super::options::{SelectArgs, TrustArgs};
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe verify snapshot.tar.zst --signer builder.pub
  stillframe verify snapshot --tree runs/1";

/// Check a snapshot's signature, then list every difference from its manifest
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A snapshot's path, its id or tag in the store, or an archive; - is stdin
    snapshot: PathBuf,
    /// Check the snapshot's roots in this directory instead
    #[arg(long, value_name = "DIR")]
    tree: Option<PathBuf>,
    /// Check only what is at this path in the snapshot (repeatable)
    #[arg(long, value_name = "PATH")]
    only: Vec<PathBuf>,
    /// Do not compare modes
    #[arg(long)]
    ignore_modes: bool,
    /// With --tree: mounts were copied there, so an empty one is a difference
    #[arg(long, requires = "tree")]
    no_mount_points: bool,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    select: SelectArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let mut verify = Verify::new()
            .trust(self.trust.trust())
            .ignore_modes(self.ignore_modes)
            .no_mount_points(self.no_mount_points);
        verify = self.only.iter().fold(verify, Verify::only);
        if let Some(directory) = &self.tree {
            verify = verify.tree(directory, self.select.selection());
        } else if self.select.selection() != Selection::default() {
            return Err(Error::new(
                Code::Usage,
                "a snapshot is verified whole, or by --only: flags that select need --tree DIR",
            ));
        }
        let reference = context.resolve(&self.snapshot)?;
        let verified =
            context.showing("verifying", |control| match context.archive(&reference)? {
                Some(archive) => verify.run_on_archive(&archive, control),
                None => verify.run(&context.open(reference)?, control),
            })?;
        let found = &verified.summary;
        let signer = found.signer.as_deref().unwrap_or("not checked");
        let checked = match self.only.is_empty() {
            true => units::totals(&found.totals),
            false => self.only.iter().map(escape).collect::<Vec<_>>().join(", "),
        };
        let summary = format!("intact: {checked}\n  id     {}\n  signer {signer}", found.id);
        Ok(context
            .console
            .succeed(&verified, Text { summary, warnings: &verified.warnings, ..Text::default() }))
    }
}
