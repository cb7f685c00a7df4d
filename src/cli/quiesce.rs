use std::process::ExitCode;
use std::time::Duration;

use stillframe::{Quiesce, Result};

use super::console::Text;
use super::context::Context;
use super::options::{LimitArgs, Paths, SelectArgs, StillArgs};
use super::units;

/// Check that a tree is at rest, without copying it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stillframe quiesce app node_modules --wait 2m")]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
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
        let source = self
            .paths
            .source()
            .selection(self.select.selection())
            .stillness(self.still.stillness());
        let job = Quiesce::new(source).gap(self.gap).limits(self.limits.limits());
        let quiet = context.showing("watching", |control| job.run(control))?;
        let summary = format!("at rest for {:?}: {}", self.gap, units::totals(&quiet.totals));
        Ok(context
            .console
            .succeed(&quiet, Text { summary, warnings: &quiet.warnings, ..Text::default() }))
    }
}
