use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use stillframe::{Code, Error, Result, Tag};

use super::console::Text;
use super::context::{Context, Reference};
use super::units;

const USAGE: &str = "stillframe tag SNAPSHOT NAME\n       stillframe tag --delete NAME...";

const EXAMPLES: &str = "\
Examples:
  stillframe tag 3f2a9c suite/t1
  stillframe tag --delete suite/t1";

/// Name a snapshot in the store, or delete names
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
pub struct Args {
    /// SNAPSHOT and NAME; with --delete, the NAMEs
    #[arg(required = true, value_name = "ARGUMENT")]
    arguments: Vec<OsString>,
    /// Delete these tags and their .hidden twins; the snapshots stay
    #[arg(short, long)]
    delete: bool,
}

#[derive(Serialize)]
struct Deleted {
    deleted: Vec<Tag>,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        match &self.arguments[..] {
            names if self.delete => delete(names, context),
            [snapshot, name] => set(Path::new(snapshot), &parse(name)?, context),
            _ => Err(Error::new(Code::Usage, "give a SNAPSHOT and a NAME, or --delete NAME...")),
        }
    }
}

fn parse(name: &OsString) -> Result<Tag> {
    let name = name.to_string_lossy();
    name.strip_prefix("tag:").unwrap_or(&name).parse()
}

fn set(snapshot: &Path, tag: &Tag, context: &Context) -> Result<ExitCode> {
    let store = context.store()?;
    let control = &context.control;
    let tagged = match context.resolve(snapshot)? {
        Reference::Tag(other) => store.copy_tag(&other, tag, control)?,
        reference => store.tag(tag, &context.open(reference)?, control)?,
    };
    let moved = tagged.previous.filter(|previous| *previous != tagged.id);
    let moved = moved.map(|previous| format!("\n  it was {previous}")).unwrap_or_default();
    let summary = format!("{tag} is {}{moved}", tagged.id);
    let text = Text { summary, warnings: &tagged.warnings, ..Text::default() };
    Ok(context.console.succeed(&tagged, text))
}

/// One failure does not stop the others. The first gives the exit status.
fn delete(names: &[OsString], context: &Context) -> Result<ExitCode> {
    let store = context.store()?;
    let mut deleted = Vec::new();
    let mut errors = Vec::new();
    for tag in names.iter().map(parse).collect::<Result<Vec<_>>>()? {
        // A twin may have gone with an earlier name.
        if !deleted.contains(&tag) {
            match store.delete_tag(&tag, &context.control) {
                Ok(tags) => deleted.extend(tags),
                Err(error) => errors.push(error),
            }
        }
    }
    errors.iter().skip(1).for_each(|error| context.console.explain(error));
    let summary = format!("deleted {}", units::counted(deleted.len() as u64, "tag", "tags"));
    let text = Text { summary, ..Text::default() };
    Ok(context.console.finish(&Deleted { deleted }, text, errors.first()))
}
