use std::path::PathBuf;
use std::process::ExitCode;

use stillframe::{Algorithm, Result, Scan};

use super::console::Text;
use super::context::Context;
use super::options::{LimitArgs, SelectArgs, SourceArgs, StillArgs};
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe scan app -o before.json
  stillframe scan app --gitignore | stillframe diff before.json -";

/// Print the manifest of a tree as it was at one instant, without times or a copy
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Where the manifest goes, replacing what is there; - is stdout
    #[arg(short, long = "output", value_name = "FILE", default_value = "-")]
    out: PathBuf,
    /// The hash for contents
    #[arg(long, value_name = "sha256|blake3", default_value_t)]
    hash: Algorithm,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    still: StillArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let (source, warnings) = self.source.source()?;
        let source = source.selection(self.select.selection());
        let source = source.stillness(self.still.stillness()).limits(self.limits.limits());
        let scan = Scan::new(source).algorithm(self.hash);
        let mut scanned = context.showing("scanning", |control| {
            context.console.with_output(&self.out, |output| scan.write(output, control))
        })?;
        scanned.warnings.extend(warnings);
        let summary =
            format!("scanned {}\n  digest {}", units::totals(&scanned.totals), scanned.digest);
        let text = Text { summary, warnings: &scanned.warnings, ..Text::default() };
        Ok(context.console.succeed(&scanned, text))
    }
}
