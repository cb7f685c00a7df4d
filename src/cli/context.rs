//! The options that every command takes, and what follows from them.

use std::num::NonZeroUsize;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use clap::ColorChoice;
use stillframe::{Archive, Code, Control, Destination, Error, Id, Result, Snapshot, Store, Tag};

use super::console::Console;

/// Fewer digits than this can start an id by chance.
const MIN_DELIBERATE_DIGITS: usize = 8;

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Globals {
    /// Print one JSON object on stdout, whatever happens
    #[arg(long, global = true)]
    json: bool,
    /// Print no summary, warnings or progress
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Use at most N worker threads [default: the CPUs available, and more on a cold cache]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The store [default: $STILLFRAME_STORE, or $XDG_DATA_HOME/stillframe]
    #[arg(long, global = true, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Do not wait for the disk: a power cut may lose what was reported
    #[arg(long, global = true)]
    no_sync: bool,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
}

pub struct Context {
    pub control: Control,
    pub console: Console,
    store: Option<PathBuf>,
}

/// What a SNAPSHOT argument stands for.
pub enum Reference<'a> {
    Path(&'a Path),
    /// An id, or the start of one.
    Id(&'a str),
    Tag(Tag),
}

impl Context {
    pub fn new(globals: Globals) -> Self {
        let control = globals.threads.map_or_else(Control::new, Control::with_threads);
        let control = control.sync(!globals.no_sync);
        let console = Console::new(globals.json, globals.quiet, globals.color);
        Self { control, console, store: globals.store }
    }

    pub fn store(&self) -> Result<Store> {
        self.store.as_ref().map_or_else(Store::from_env, Store::new)
    }

    /// The store that `--store` names, if it was given.
    pub fn named_store(&self) -> Result<Option<Store>> {
        self.store.as_ref().map(Store::new).transpose()
    }

    /// Where `-o` or `--store` sends a snapshot, if either was given.
    pub fn destination(&self, out: Option<PathBuf>) -> Result<Option<Destination>> {
        let store = || self.store.as_ref().map(|path| Store::new(path).map(Destination::Store));
        out.map(|path| Ok(Destination::Path(path))).or_else(store).transpose()
    }

    /// Opens a SNAPSHOT argument.
    pub fn snapshot(&self, argument: &Path) -> Result<Snapshot> {
        self.open(self.resolve(argument)?)
    }

    /// The archive that a reference stands for, if it is one, or is stdin or a pipe.
    pub fn archive(&self, reference: &Reference) -> Result<Option<Archive>> {
        let Reference::Path(path) = *reference else { return Ok(None) };
        let is_pipe = path.metadata().is_ok_and(|found| found.file_type().is_fifo());
        if !(path == Path::new("-") || is_pipe || Archive::is_at(path)) {
            return Ok(None);
        }
        Ok(Some(self.named_store()?.into_iter().fold(Archive::new(path), Archive::base_store)))
    }

    pub fn open(&self, reference: Reference) -> Result<Snapshot> {
        match reference {
            Reference::Path(path) => Snapshot::open(path),
            Reference::Id(prefix) => self.store()?.open(prefix),
            Reference::Tag(tag) => self.store()?.open_tag(&tag),
        }
    }

    /// A path that exists wins over an id. A tag that could also be either is refused, unless
    /// it is short: a tag such as `42` must not stop working when a new id starts with 42.
    pub fn resolve<'a>(&self, argument: &'a Path) -> Result<Reference<'a>> {
        self.resolve_with(argument, MIN_DELIBERATE_DIGITS)
    }

    /// As `resolve`, but no tag wins over an id, because a removal cannot be undone.
    pub fn resolve_for_removal<'a>(&self, argument: &'a Path) -> Result<Reference<'a>> {
        self.resolve_with(argument, 1)
    }

    fn resolve_with<'a>(&self, argument: &'a Path, min_digits: usize) -> Result<Reference<'a>> {
        let Some(text) = argument.to_str() else { return Ok(Reference::Path(argument)) };
        let exists = argument.symlink_metadata().is_ok();
        if let Some(name) = text.strip_prefix("tag:") {
            return match name.parse() {
                Ok(tag) if !exists || self.id_of_tag(&tag)?.is_some() => Ok(Reference::Tag(tag)),
                Err(error) if !exists => Err(error),
                _ => Ok(Reference::Path(argument)),
            };
        }
        let is_id = !exists && Store::is_id_prefix(text);
        if let Ok(tag) = text.parse()
            && let Some(id) = self.id_of_tag(&tag)?
        {
            let other = if exists {
                format!("a path: write tag:{tag} or ./{tag}")
            } else if is_id
                && text.len() >= min_digits
                && self.store()?.ids_starting_with(text)?.iter().any(|&of| of != id)
            {
                format!("the start of an id: write tag:{tag} or sha256:{tag}")
            } else {
                return Ok(Reference::Tag(tag));
            };
            return Err(Error::new(Code::Usage, format!("\"{tag}\" is both a tag and {other}")));
        }
        Ok(if is_id { Reference::Id(text) } else { Reference::Path(argument) })
    }

    /// Paths must work without a store, so one that cannot be reached has no tags.
    fn id_of_tag(&self, tag: &Tag) -> Result<Option<Id>> {
        match self.store().and_then(|store| store.id_of_tag(tag)) {
            Err(error) if is_unreachable(&error) => Ok(None),
            found => found,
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

fn is_unreachable(error: &Error) -> bool {
    matches!(error.code(), Code::Usage | Code::NotADirectory | Code::PermissionDenied)
}
