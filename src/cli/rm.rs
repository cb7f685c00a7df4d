use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use stillframe::{Result, Snapshot};

use super::console::Text;
use super::context::{Context, id_in};
use super::units;

/// Remove snapshots, which are read-only to `rm -r`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stillframe rm snapshot 3f2a9c")]
pub struct Args {
    /// A snapshot's path, or an id in the store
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
        let (mut removed, mut errors) = (Vec::new(), Vec::new());
        for argument in &self.snapshots {
            let outcome = match id_in(argument) {
                Some(id) => context.store().and_then(|store| store.remove(id, &context.control)),
                None => Snapshot::remove(argument, &context.control),
            };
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
