use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;
use stillframe::{Archive, Code, Diff, Error, Limits, Output, Patched, Result, Side};

use super::console::Text;
use super::context::{Context, Reference};
use super::options::{LimitArgs, SelectArgs, WaitArgs};
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe diff snapshot runs/1 --exclude __pycache__
  stillframe diff suite/t1 work --gitignore --patch > attempt.patch
  stillframe diff before.json app";

/// List what was added, removed and modified between two trees
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A directory, a snapshot's path, id or tag, an archive, or a manifest; - is stdin
    #[arg(value_name = "A")]
    before: PathBuf,
    /// What to compare it with, likewise
    #[arg(value_name = "B")]
    after: PathBuf,
    /// Print a patch with which `git apply` turns A into B, and exit 0
    #[arg(long)]
    patch: bool,
    /// Write the patch to this file, which appears whole or not at all
    #[arg(short, long = "output", value_name = "FILE", requires = "patch")]
    out: Option<PathBuf>,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    wait: WaitArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(Serialize)]
struct WithPatch<'a> {
    #[serde(flatten)]
    patched: &'a Patched,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        if self.before == Path::new("-") && self.after == self.before {
            return Err(Error::new(Code::Usage, "only one side can be read from stdin"));
        }
        let limits = self.limits.limits();
        let open = |argument| match context.resolve(argument)? {
            Reference::Path(path) if Archive::is_at(path) => {
                let store = context.named_store()?;
                Side::from_archive(store.into_iter().fold(Archive::new(path), Archive::base_store))
            }
            // The defaults guard against reading a huge tree, which a manifest only lists.
            Reference::Path(path) if limits == Limits::default() => Side::open(path),
            Reference::Path(path) => Side::open_within(path, limits),
            stored => Side::from_snapshot(context.open(stored)?),
        };
        // The process is about to end, and freeing a large manifest path by path takes time.
        let [before, after] = &*ManuallyDrop::new([open(&self.before)?, open(&self.after)?]);
        let diff = Diff::new().selection(self.select.selection()).stillness(self.wait.stillness());
        // The store only saves reading, so a user who has none loses nothing else.
        let diff = context.store().into_iter().fold(diff.limits(limits), Diff::store);
        if self.patch {
            let write = |output: Output| {
                context.showing("comparing", |control| diff.patch(before, after, output, control))
            };
            return self.print_patch(context, write);
        }
        let compared = context.showing("comparing", |control| diff.run(before, after, control))?;
        let text = Text {
            stdout: context.console.differences(&compared.differences),
            summary: "no differences".to_owned(),
            warnings: &compared.warnings,
        };
        Ok(context.console.answer(&compared, text, compared.check().err().as_ref()))
    }

    fn print_patch(
        &self,
        context: &Context,
        write: impl FnOnce(Output) -> Result<Patched>,
    ) -> Result<ExitCode> {
        let console = &context.console;
        let mut bytes = Vec::new();
        let (patched, patch) = match &self.out {
            None if console.json => {
                let patched = write(Output::Stream(&mut bytes))?;
                (patched, Some(String::from_utf8_lossy(&bytes).into_owned()))
            }
            out => (console.with_output(out.as_deref().unwrap_or(Path::new("-")), write)?, None),
        };
        let summary =
            format!("the patch changes {}", units::counted(patched.files, "file", "files"));
        let text = Text { summary, warnings: &patched.compared.warnings, ..Text::default() };
        Ok(console.succeed(&WithPatch { patched: &patched, patch }, text))
    }
}
