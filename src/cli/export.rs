use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use stillframe::{Export, ExportFormat, Output, Result};

use super::console::Text;
use super::context::Context;
use super::options::TrustArgs;

const EXAMPLES: &str = "\
Examples:
  stillframe export snapshot --format checksums | (cd snapshot/tree && sha256sum -c --strict)
  stillframe export snapshot --format in-toto -o statement.json";

/// Write a snapshot's manifest as a checksum list or an in-toto Statement
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A snapshot's path, or its id or tag in the store
    snapshot: PathBuf,
    /// Checksums are for sha256sum or b3sum, whichever hash the snapshot has
    #[arg(long, value_name = "checksums|in-toto")]
    format: ExportFormat,
    /// The file to write or replace; - is stdout
    #[arg(short, long = "output", value_name = "FILE", default_value = "-")]
    out: PathBuf,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let job = Export::new(self.format).trust(self.trust.trust());
        let snapshot = context.snapshot(&self.snapshot)?;
        let console = &context.console;
        let control = &context.control;
        let is_shown = self.out == Path::new("-") && io::stdout().is_terminal();
        let mut shown = Vec::new();
        let exported = console.with_output(&self.out, |output| match is_shown {
            true => job.run(&snapshot, Output::Stream(&mut shown), control),
            false => job.run(&snapshot, output, control),
        })?;
        // A checksum list has no escape for most of what a terminal would obey.
        let shown =
            String::from_utf8_lossy(&shown).replace(|c: char| c.is_control() && c != '\n', "?");
        let text =
            Text { stdout: shown.into_bytes(), warnings: &exported.warnings, ..Text::default() };
        Ok(console.succeed(&exported, text))
    }
}
