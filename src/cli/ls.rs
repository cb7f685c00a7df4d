use std::path::Path;
use std::process::ExitCode;

use stillframe::{Archive, Code, EntryKind, Error, ListTree, ListedEntry, Manifest, Result};
use stillframe::{Selection, Snapshot, TreeListing, escape};

use super::console::Text;
use super::context::{Context, Reference};
use super::options::{LimitArgs, SelectArgs, SourceArgs};
use super::units;

const MAX_LEFT_OUT: usize = 20;
const ROOT: &str = "A directory, a file, a snapshot or an archive [default: .]";

const EXAMPLES: &str = "\
Examples:
  stillframe ls app --gitignore
  stillframe ls app.tar.zst src --depth 2
  stillframe ls --tasks tasks.yaml --task fix-parser --checkout";

/// List what a capture would take and leave out, or what a snapshot or an archive holds
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_args(|option| if option.get_id() == "root" { option.help(ROOT) } else { option }))]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// How many levels to list, below the top or below each PATH
    #[arg(long, value_name = "N", default_value_t = 1)]
    depth: usize,
    /// List the files of a commit, as capture --checkout takes them
    #[arg(long)]
    checkout: bool,
    /// The commit to list; implies --checkout [default: the task's ref, or HEAD]
    #[arg(long = "ref", value_name = "REV")]
    revision: Option<String>,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

impl Args {
    /// If a capture would be refused, this lists the tree and then fails as that would.
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let job = ListTree::new().depth(self.depth).checkout(self.checkout);
        let job = self.revision.iter().fold(job, ListTree::revision);
        let selection = self.select.selection();
        let listing = match self.manifest(context)? {
            Some(_)
                if selection != Selection::default()
                    || self.checkout
                    || self.revision.is_some() =>
            {
                let message =
                    "a snapshot is listed whole, or by PATH: flags that select need a directory";
                return Err(Error::new(Code::Usage, message));
            }
            Some(manifest) => job.of_manifest(&manifest, &self.source.paths.paths)?,
            None => {
                let (source, warnings) = self.source.source()?;
                let source = source.selection(selection).limits(self.limits.limits());
                let mut listing = job.of_source(&source, &context.control)?;
                listing.warnings.extend(warnings);
                listing
            }
        };
        let summary = units::totals(&listing.totals);
        let text = Text { stdout: lines(&listing), summary, warnings: &listing.warnings };
        Ok(context.console.finish(&listing, text, listing.refusal.as_ref()))
    }

    /// Gives `None` if ROOT is a live tree.
    fn manifest(&self, context: &Context) -> Result<Option<Manifest>> {
        let root = self.source.paths.root.as_deref().filter(|_| self.source.tasks.is_none());
        let Some(reference) = root.map(|root| context.resolve(root)).transpose()? else {
            return Ok(None);
        };
        if let Reference::Path(path) = reference {
            let is_frozen = path == Path::new("-")
                || Archive::is_at(path)
                || (path.is_dir() && Snapshot::is_at(path)?);
            if !is_frozen {
                return Ok(None);
            }
        }
        match context.archive(&reference)? {
            Some(archive) => archive.manifest(&context.control).map(Some),
            None => context.open(reference)?.manifest().map(Some),
        }
    }
}

fn lines(listing: &TreeListing) -> Vec<u8> {
    let mut lines: Vec<_> = listing.entries.iter().map(line).collect();
    let shown = listing.left_out.iter().take(MAX_LEFT_OUT);
    lines.extend(shown.map(|it| format!("left out: {} ({})\n", escape(&it.path), it.reason)));
    if let Some(more @ 1..) = listing.left_out.len().checked_sub(MAX_LEFT_OUT) {
        lines.push(format!("left out: {more} more, which --json lists\n"));
    }
    lines.concat().into_bytes()
}

fn line(entry: &ListedEntry) -> String {
    let path = escape(&entry.path);
    let mode = entry.mode.unwrap_or_default();
    let size = units::bytes(entry.size);
    match (entry.kind, &entry.link) {
        (EntryKind::Directory, _) => {
            let files = units::counted(entry.files.unwrap_or_default(), "file", "files");
            format!("dir  {mode:04o} {size:>11}  {path}/  ({files})\n")
        }
        (EntryKind::File, _) => format!("file {mode:04o} {size:>11}  {path}\n"),
        (_, Some(link)) => format!("link {:16}  {path} -> {}\n", "", escape(link)),
        (_, None) => format!("link {:16}  {path}\n", ""),
    }
}
