use std::path::PathBuf;
use std::process::ExitCode;

use itertools::Itertools;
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
        let control = &context.control;
        let references = self.snapshots.iter().map(|name| context.resolve_for_removal(name));
        let references: Vec<_> = references.collect();
        let stored = references.iter().flatten().filter_map(|reference| match reference {
            Reference::Path(_) => None,
            Reference::Id(prefix) => Some((*prefix).to_owned()),
            Reference::Tag(tag) => Some(format!("tag:{tag}")),
        });
        let stored: Vec<_> = stored.collect();
        let mut of_stored = match stored.is_empty() {
            true => Vec::new(),
            false => context.store()?.remove_each(&stored, control),
        }
        .into_iter();
        let outcomes = references.into_iter().filter_map(|reference| match reference {
            Ok(Reference::Path(path)) => Some(Store::remove_path(path, control)),
            Ok(_) => of_stored.next(),
            Err(error) => Some(Err(error)),
        });
        let (removed, errors): (Vec<_>, Vec<_>) = outcomes.partition_result();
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
