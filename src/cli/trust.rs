use std::path::PathBuf;
use std::process::ExitCode;

use stillframe::{AllowedSigner, AllowedSigners, EditedSigners, Result, escape};

use super::console::Text;
use super::context::Context;

const USAGE: &str = "stillframe trust add NAME KEY.pub
       stillframe trust remove NAME
       stillframe trust list";

const EXAMPLES: &str = "\
Examples:
  stillframe trust add builder builder.pub
  ssh builder stillframe key | stillframe trust add builder -
  stillframe trust remove builder";

/// Add, remove or list the signers whose snapshots you accept
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Use this list [default: $XDG_CONFIG_HOME/stillframe/allowed_signers]
    #[arg(long, value_name = "FILE", global = true)]
    allowed_signers: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Trust a public key under a name
    Add {
        /// One word, such as builder or ci@example.com
        name: String,
        /// What `stillframe key` prints on the signer's machine; - is stdin
        #[arg(value_name = "KEY.pub")]
        key: PathBuf,
    },
    /// Remove a name, with all its keys
    Remove {
        /// As `trust list` shows it
        name: String,
    },
    /// Show each name with its key's fingerprint
    List,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let named = self.allowed_signers.as_ref().map(AllowedSigners::new);
        let list = named.map_or_else(AllowedSigners::from_env, Ok)?;
        let (edited, verb) = match &self.action {
            Action::Add { name, key } => (list.add(name, key, &context.control)?, "added to"),
            Action::Remove { name } => (list.remove(name, &context.control)?, "removed from"),
            Action::List => {
                let listed = list.list()?;
                let stdout = listed.signers.iter().map(|it| row(it) + "\n").collect::<String>();
                let summary = match listed.signers.is_empty() {
                    true => format!("{} lists nobody", escape(&listed.path)),
                    false => String::new(),
                };
                let text = Text { stdout: stdout.into(), summary, warnings: &listed.warnings };
                return Ok(context.console.succeed(&listed, text));
            }
        };
        let EditedSigners { path, changed, signers, warnings, .. } = &edited;
        let rows: String = signers.iter().map(|signer| format!("\n  {}", row(signer))).collect();
        let verb = if *changed { verb } else { "nothing to change in" };
        let summary = format!("{verb} {}{rows}", escape(path));
        Ok(context.console.succeed(&edited, Text { summary, warnings, ..Text::default() }))
    }
}

fn row(signer: &AllowedSigner) -> String {
    let options = signer.options.as_ref().map(|options| format!("  {}", escape(options)));
    format!("{}  {}{}", escape(&signer.name), signer.signer, options.unwrap_or_default())
}
