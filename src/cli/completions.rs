use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;
use stillframe::Result;

use super::Cli;
use super::console::Text;
use super::context::Context;

const EXAMPLES: &str = "\
Examples:
  source <(stillframe completions bash)
  stillframe completions fish > ~/.config/fish/completions/stillframe.fish";

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "stillframe", &mut script);
        let result = json!({"script": String::from_utf8_lossy(&script)});
        Ok(context.console.succeed(&result, Text { stdout: script, ..Text::default() }))
    }
}
