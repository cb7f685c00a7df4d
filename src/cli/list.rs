use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use indicatif::HumanDuration;
use serde::Serialize;
use stillframe::{Result, Stored, TagPattern, escape};

use super::console::Text;
use super::context::Context;
use super::units;

/// List the snapshots in the store, the most recently captured first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stillframe list --tag 'suite/*'")]
pub struct Args {
    /// Only those with a tag that matches
    #[arg(long, value_name = "GLOB")]
    tag: Option<TagPattern>,
}

#[derive(Serialize)]
struct Listed<'a> {
    snapshots: &'a [Stored],
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let store = context.store()?;
        let snapshots =
            self.tag.as_ref().map_or_else(|| store.list(), |tag| store.list_tagged(tag))?;
        let count = units::counted(snapshots.len() as u64, "snapshot", "snapshots");
        let text = Text {
            stdout: lines(&snapshots),
            summary: format!("{count} in {}", escape(store.path())),
            warnings: &[],
        };
        Ok(context.console.succeed(&Listed { snapshots: &snapshots }, text))
    }
}

/// One line for each snapshot: its id, its age, what it holds, its tags and its source.
pub fn lines(snapshots: &[Stored]) -> Vec<u8> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let line = |stored: &Stored| {
        let age = now.saturating_sub(Duration::from_secs(stored.captured_at.max(0) as u64));
        let holds = stored
            .digest
            .map_or("its manifest cannot be read".to_owned(), |_| units::totals(&stored.totals));
        let age = format!("{:#}", HumanDuration(age));
        let tags = stored.tags.iter().map(|tag| format!("  tag:{tag}"));
        let origin = if stored.undo { "undo of" } else { "from" };
        let source = stored.source.iter().map(|path| format!("  {origin} {}", escape(path)));
        let names: String = tags.chain(source).collect();
        format!("{}  {age:>4} ago  {holds}{names}\n", stored.id)
    };
    snapshots.iter().map(line).collect::<String>().into_bytes()
}
