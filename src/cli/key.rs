use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use stillframe::{Key, Result};

use super::console::Text;
use super::context::Context;

/// Print the public key that captures are signed with, making it if need be
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stillframe key > builder.pub")]
pub struct Args {
    /// This OpenSSH key [default: $STILLFRAME_KEY, or your own]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

#[derive(Serialize)]
struct Public {
    public_key: String,
    signer: String,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let key = self.key.as_deref().map_or_else(Key::own, Key::read)?;
        let public = Public { public_key: key.public_key(), signer: key.fingerprint() };
        let stdout = format!("{}\n", public.public_key).into_bytes();
        Ok(context
            .console
            .succeed(&public, Text { stdout, summary: public.signer.clone(), warnings: &[] }))
    }
}
