use std::path::{Path, PathBuf};
use std::process::ExitCode;

use stillframe::{Code, Diff, Error, Result, Side};

use super::console::Text;
use super::context::{Context, Reference};
use super::options::{LimitArgs, SelectArgs, WaitArgs};

const EXAMPLES: &str = "\
Examples:
  stillframe diff snapshot runs/1 --exclude __pycache__
  stillframe diff before.json app";

/// List what was added, removed and modified between two trees
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A directory, a snapshot's path or id, or a manifest; - is stdin
    #[arg(value_name = "A")]
    before: PathBuf,
    /// What to compare it with, likewise
    #[arg(value_name = "B")]
    after: PathBuf,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    wait: WaitArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        if self.before == Path::new("-") && self.after == self.before {
            return Err(Error::new(Code::Usage, "only one side can be read from stdin"));
        }
        let open = |argument| match context.resolve(argument)? {
            Reference::Path(path) => Side::open(path),
            stored => Side::from_snapshot(context.open(stored)?),
        };
        let (before, after) = (open(&self.before)?, open(&self.after)?);
        let diff = Diff::new().selection(self.select.selection()).stillness(self.wait.stillness());
        let diff = diff.limits(self.limits.limits());
        let compared =
            context.showing("comparing", |control| diff.run(&before, &after, control))?;
        let text = Text {
            stdout: context.console.differences(&compared.differences),
            summary: "no differences".to_owned(),
            warnings: &compared.warnings,
        };
        Ok(context.console.finish(&compared, text, compared.check().err().as_ref()))
    }
}
