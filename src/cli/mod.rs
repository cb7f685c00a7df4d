//! Arguments in, one result out. Each command has a file of its own.

mod build;
mod capture;
mod checkpoint;
mod completions;
mod console;
mod context;
mod diff;
mod environment;
mod exec;
mod export;
mod gc;
mod grade;
mod help;
mod key;
mod list;
mod ls;
mod man;
mod materialize;
mod options;
mod pack;
mod progress;
mod quiesce;
mod restore;
mod rm;
mod run;
mod sandbox;
mod scan;
mod start;
mod stop;
mod tag;
mod trust;
mod units;
mod unpack;
mod verify;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand};
use clap::{CommandFactory, Parser, Subcommand};
use stillframe::{Code, Error, Result};

use self::console::Console;
use self::context::{Context, Globals};

const EXIT_STATUSES: &str = "\
Exit status:
  0  it holds             3  busy: try again
  1  a check failed       4  refused by a limit or policy
  2  bad usage or input   5  the system failed";

/// Freeze a live directory tree into a read-only copy with a signed manifest
#[derive(Parser)]
#[command(name = "stillframe", version, after_help = EXIT_STATUSES, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    Ls(ls::Args),
    Capture(Box<capture::Args>),
    Quiesce(quiesce::Args),
    Verify(verify::Args),
    Materialize(materialize::Args),
    Restore(restore::Args),
    Build(build::Args),
    Exec(exec::Args),
    Grade(grade::Args),
    Start(start::Args),
    Stop(stop::Args),
    Checkpoint(checkpoint::Args),
    Scan(scan::Args),
    Diff(diff::Args),
    Run(run::Args),
    Pack(pack::Args),
    Unpack(unpack::Args),
    Export(export::Args),
    List(list::Args),
    Tag(tag::Args),
    Gc(gc::Args),
    Rm(rm::Args),
    Key(key::Args),
    Trust(trust::Args),
    Completions(completions::Args),
    Man(man::Args),
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error)
            if matches!(error.kind(), DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand) =>
        {
            return usage(&help::command().try_get_matches().err().unwrap_or(error));
        }
        Err(error) => return usage(&error),
    };
    let context = Context::new(cli.globals);
    run(cli.command, &context).unwrap_or_else(|error| context.console.fail(&error))
}

fn run(command: Command, context: &Context) -> Result<ExitCode> {
    match command {
        Command::Ls(args) => args.run(context),
        Command::Capture(args) => args.run(context),
        Command::Quiesce(args) => args.run(context),
        Command::Verify(args) => args.run(context),
        Command::Materialize(args) => args.run(context),
        Command::Restore(args) => args.run(context),
        Command::Exec(args) => Ok(args.run(context)),
        Command::Build(args) => args.run(context),
        Command::Grade(args) => args.run(context),
        Command::Start(args) => args.run(context),
        Command::Stop(args) => args.run(context),
        Command::Checkpoint(args) => args.run(context),
        Command::Scan(args) => args.run(context),
        Command::Diff(args) => args.run(context),
        Command::Run(args) => args.run(context),
        Command::Pack(args) => args.run(context),
        Command::Unpack(args) => args.run(context),
        Command::Export(args) => args.run(context),
        Command::Man(args) => args.run(context),
        Command::Completions(args) => args.run(context),
        Command::List(args) => args.run(context),
        Command::Tag(args) => args.run(context),
        Command::Gc(args) => args.run(context),
        Command::Rm(args) => args.run(context),
        Command::Key(args) => args.run(context),
        Command::Trust(args) => args.run(context),
    }
}

/// With `--json`, even arguments that do not parse give one JSON object.
fn usage(error: &clap::Error) -> ExitCode {
    let wants_json = env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json");
    if !error.use_stderr() {
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    // Clap repeats the offending argument as it was given.
    let text = error.to_string().replace(|c: char| c.is_control() && c != '\n', "?");
    let is_exec = command_name().is_some_and(|name| name == "exec");
    if wants_json {
        let first = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Console::json_only().fail(&Error::new(Code::Usage, first.trim_end()));
    } else {
        // An error bounds its message, and clap's can hold a whole argument.
        console::to_stderr(&Error::new(Code::Usage, text.trim_end()).to_string());
    }
    ExitCode::from(if is_exec { exec::OWN_FAILURE } else { Code::Usage.exit_status() })
}

/// The command that was meant, among arguments that do not parse.
fn command_name() -> Option<OsString> {
    let cli = Cli::command();
    let takes_value = |word: &OsString| {
        let long = word.to_str().and_then(|word| word.strip_prefix("--"));
        let mut options = cli.get_arguments().filter(|option| option.get_action().takes_values());
        long.is_some() && options.any(|option| option.get_long() == long)
    };
    let mut words = env::args_os().skip(1).take_while(|word| word != "--");
    while let Some(word) = words.next() {
        if cli.find_subcommand(&word).is_some() {
            return Some(word);
        } else if takes_value(&word) {
            words.next();
        }
    }
    None
}
