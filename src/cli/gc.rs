use std::process::ExitCode;
use std::time::Duration;

use stillframe::{Result, Retention, TagPattern};

use super::console::Text;
use super::context::Context;
use super::{list, units};

/// Remove the untagged snapshots that are past any limit given, and what crashes left
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stillframe gc --keep-bytes 20GiB --older-than 7d")]
pub struct Args {
    /// Keep at most N, the most recently captured
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
    /// Keep the most recent that fit in SIZE
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    keep_bytes: Option<u64>,
    /// Remove those last captured longer ago than AGE
    #[arg(long, value_name = "AGE", value_parser = units::duration)]
    older_than: Option<Duration>,
    /// Apply the limits to these tags alone, and remove snapshots left with no tag
    #[arg(long, value_name = "GLOB")]
    tag: Option<TagPattern>,
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let mut retention = Retention::default();
        retention.keep = self.keep;
        retention.keep_bytes = self.keep_bytes;
        retention.older_than = self.older_than;
        retention.dry_run = self.dry_run;
        let store = context.store()?;
        let control = &context.control;
        let collected = match &self.tag {
            Some(pattern) => store.gc_tagged(pattern, &retention, control)?,
            None => store.gc(&retention, control)?,
        };
        let tags = units::counted(collected.deleted_tags.len() as u64, "tag", "tags");
        let tags = if self.tag.is_some() { format!("{tags} and ") } else { String::new() };
        let summary = format!(
            "{} {tags}{}; {} kept, {} of them only because in use",
            if self.dry_run { "would remove" } else { "removed" },
            units::counted(collected.removed.len() as u64, "snapshot", "snapshots"),
            collected.kept,
            collected.in_use.len(),
        );
        Ok(context.console.succeed(
            &collected,
            Text {
                stdout: list::lines(&collected.removed),
                summary,
                warnings: &collected.warnings,
            },
        ))
    }
}
