use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use stillframe::{Result, Store};

use super::console::Text;
use super::context::{Context, Reference};
use super::units;

/// Remove snapshots, which are read-only to `rm -r`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stillframe rm snapshot 3f2a9c")]
pub struct Args {
    /// A snapshot's path, or its id or tag in the store
    #[arg(required = true, value_name = "SNAPSHOT")]
    snapshots: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Removals {
    removed: Vec<stillframe::Removed>,
}

impl Args {
    /// One failure does not stop the others. The first gives the exit status.
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let mut removed = Vec::new();
        let mut errors = Vec::new();
        for argument in &self.snapshots {
            let outcome =
                context.resolve_for_removal(argument).and_then(|reference| match reference {
                    Reference::Path(path) => Store::remove_path(path, &context.control),
                    Reference::Id(prefix) => context.store()?.remove(prefix, &context.control),
                    Reference::Tag(tag) => context.store()?.remove_tagged(&tag, &context.control),
                });
            match outcome {
                Ok(snapshot) => removed.push(snapshot),
                Err(error) => errors.push(error),
            }
        }
        errors.iter().skip(1).for_each(|error| context.console.explain(error));
        let summary =
            format!("removed {}", units::counted(removed.len() as u64, "snapshot", "snapshots"));
        Ok(context.console.finish(
            &Removals { removed },
            Text { summary, ..Text::default() },
            errors.first(),
        ))
    }
}
