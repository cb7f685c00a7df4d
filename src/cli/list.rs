use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use indicatif::HumanDuration;
use serde::Serialize;
use stillframe::{Result, Started, Stored, TagPattern, escape};

use super::console::Text;
use super::context::Context;
use super::units;

/// List the snapshots in the store, the newest first, and the running sandboxes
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
    sandboxes: &'a [Started],
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let store = context.store()?;
        let snapshots =
            self.tag.as_ref().map_or_else(|| store.list(), |tag| store.list_tagged(tag))?;
        let sandboxes =
            if self.tag.is_none() { store.sandboxes(&context.control)? } else { Vec::new() };
        let running = |sandbox: &Started| {
            format!("{}  running in {}\n", sandbox.summary.id, escape(&sandbox.dir))
        };
        let count = units::counted(snapshots.len() as u64, "snapshot", "snapshots");
        let text = Text {
            stdout: [lines(&snapshots), sandboxes.iter().map(running).collect::<String>().into()]
                .concat(),
            summary: format!("{count} in {}", escape(store.path())),
            warnings: &[],
        };
        Ok(context.console.succeed(&Listed { snapshots: &snapshots, sandboxes: &sandboxes }, text))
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
        let origin = match stored.base {
            Some(_) => "checkpoint of",
            None if stored.undo => "undo of",
            None => "from",
        };
        let source = stored.source.iter().map(|path| format!("  {origin} {}", escape(path)));
        let names: String = tags.chain(source).collect();
        format!("{}  {age:>4} ago  {holds}{names}\n", stored.id)
    };
    snapshots.iter().map(line).collect::<String>().into_bytes()
}
