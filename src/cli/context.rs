//! The options that every command takes, and what follows from them.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::ColorChoice;
use stillframe::{Control, Destination, Result, Snapshot, Store};

use super::console::Console;

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Globals {
    /// Print one JSON object on stdout, whatever happens
    #[arg(long, global = true)]
    json: bool,
    /// Print no summary, warnings or progress
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Use at most N worker threads [default: the CPUs available]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The store [default: $STILLFRAME_STORE, or $XDG_DATA_HOME/stillframe]
    #[arg(long, global = true, value_name = "DIR")]
    store: Option<PathBuf>,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
}

pub struct Context {
    pub control: Control,
    pub console: Console,
    store: Option<PathBuf>,
}

impl Context {
    pub fn new(globals: Globals) -> Self {
        let control = globals.threads.map_or_else(Control::new, Control::with_threads);
        let console = Console::new(globals.json, globals.quiet, globals.color);
        Self { control, console, store: globals.store }
    }

    pub fn store(&self) -> Result<Store> {
        self.store.as_ref().map_or_else(Store::from_env, Store::new)
    }

    /// Where `-o` or `--store` sends a snapshot, if either was given.
    pub fn destination(&self, out: Option<PathBuf>) -> Result<Option<Destination>> {
        let store = || self.store.as_ref().map(|path| Store::new(path).map(Destination::Store));
        out.map(|path| Ok(Destination::Path(path))).or_else(store).transpose()
    }

    /// Opens a SNAPSHOT argument: a path, or else an id in the store.
    pub fn snapshot(&self, argument: &Path) -> Result<Snapshot> {
        match id_in(argument) {
            Some(id) => self.store()?.open(id),
            None => Snapshot::open(argument),
        }
    }

    /// Runs a job under a progress bar, if there is a terminal to show it on.
    pub fn showing<T>(&self, verb: &str, job: impl FnOnce(&Control) -> T) -> T {
        match self.console.shows_progress() {
            true => super::progress::during(verb, &self.control, job),
            false => job(&self.control),
        }
    }
}

/// The argument, if it stands for an id rather than a path.
pub fn id_in(argument: &Path) -> Option<&str> {
    argument
        .to_str()
        .filter(|text| Store::is_id_prefix(text) && argument.symlink_metadata().is_err())
}
