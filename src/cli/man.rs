use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use serde_json::json;
use stillframe::{Code, Error, Result, escape};

use super::Cli;
use super::console::Text;
use super::context::Context;

const EXAMPLES: &str = "\
Examples:
  stillframe man capture | man -l -
  stillframe man -o ~/.local/share/man/man1";

/// Print a manual page, or write them all
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The command whose page to print [default: the overview]
    command: Option<String>,
    /// Write every page into this folder instead
    #[arg(short, long = "output", value_name = "DIR", conflicts_with = "command")]
    out: Option<PathBuf>,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let mut top = Cli::command().disable_help_subcommand(true);
        top.build();
        if let Some(folder) = &self.out {
            let all = [&top].into_iter().chain(top.get_subcommands());
            let write = |command: &Command| {
                let name = Man::new(command.clone()).get_filename();
                std::fs::write(folder.join(&name), page(command)).map(|()| name)
            };
            let names: Vec<_> = std::fs::create_dir_all(folder)
                .and_then(|()| all.map(write).collect())
                .map_err(|cause| {
                    let code = match cause.kind() {
                        io::ErrorKind::PermissionDenied => Code::PermissionDenied,
                        _ => Code::Io,
                    };
                    Error::new(code, format!("cannot write in \"{}\": {cause}", escape(folder)))
                })?;
            let summary = format!("wrote {} pages", names.len());
            let text = Text { summary, ..Text::default() };
            return Ok(context.console.succeed(&json!({"pages": names}), text));
        }
        let command = self.command.as_ref().map_or(Ok(&top), |name| {
            let problem = format!("\"{}\" is not a command: see stillframe --help", escape(name));
            top.find_subcommand(name).ok_or_else(|| Error::new(Code::Usage, problem))
        })?;
        let stdout = page(command);
        let result = json!({"page": String::from_utf8_lossy(&stdout)});
        Ok(context.console.succeed(&result, Text { stdout, ..Text::default() }))
    }
}

/// The closing paragraphs of `--help` become sections whose lines are kept as they are.
fn page(command: &Command) -> Vec<u8> {
    let closing = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let man = Man::new(command.clone().after_help(None))
        .source(concat!("stillframe ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    let mut render = || {
        man.render(&mut page)?;
        for (heading, body) in closing.split("\n\n").filter_map(|part| part.split_once(":\n")) {
            let body = body.replace('\\', "\\e").replace('-', "\\-");
            writeln!(page, ".SH \"{}\"\n.nf\n{body}\n.fi", heading.to_uppercase())?;
        }
        io::Result::Ok(())
    };
    render().expect("a vector accepts every write");
    page
}
