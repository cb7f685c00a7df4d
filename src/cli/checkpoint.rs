use std::path::PathBuf;
use std::process::ExitCode;

use stillframe::{Checkpoint, Result, Tag};

use super::console::Text;
use super::context::Context;
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe checkpoint work --tag t1/step-7
  stillframe exec t1/step-7 work --reset -- agent     # roll back
  stillframe exec t1/step-7 other --reset -- agent    # fork";

/// Save what an attempt has changed, to roll back to or to fork from
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A workspace that exec or start made
    dir: PathBuf,
    /// Give the checkpoint this name in the store (repeatable)
    #[arg(long = "tag", value_name = "NAME")]
    tags: Vec<Tag>,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let job = self
            .tags
            .iter()
            .cloned()
            .fold(Checkpoint::new().store(context.store()?), Checkpoint::tag);
        let saved = context.showing("saving", |control| job.run(&self.dir, control))?;
        let absent = units::counted(saved.absent, "absent path", "absent paths");
        let text = Text {
            stdout: format!("{}\n", saved.summary.id).into(),
            summary: format!("saved {}, and {absent}", units::totals(&saved.summary.totals)),
            warnings: &saved.warnings,
        };
        Ok(context.console.succeed(&saved, text))
    }
}
