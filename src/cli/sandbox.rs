//! The flags that `exec` and `start` share.

use std::ffi::OsString;
use std::path::PathBuf;

use stillframe::{Result, SandboxOptions};

use super::environment::{EnvironmentArgs, named_variable};

#[derive(clap::Args)]
#[command(next_help_heading = "The sandbox")]
pub struct SandboxArgs {
    /// Let commands change the mounts, through an overlay
    #[arg(long)]
    writable_mounts: bool,
    /// Make the mounts writable copies, in which every rename works
    #[arg(long)]
    copy_mounts: bool,
    /// Pass on a variable, where NAME may be a glob, or set one (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Show the workspace here [default: the manifest's workdir, or DIR]
    #[arg(long, value_name = "PATH")]
    workdir: Option<PathBuf>,
    /// Give commands no network but their own loopback
    #[arg(long)]
    no_network: bool,
    /// Give commands this machine's network [default, but for a built task]
    #[arg(long, conflicts_with_all = ["no_network", "allow_port"])]
    network: bool,
    /// Give commands no network but this TCP port of our loopback (repeatable)
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    allow_port: Vec<u16>,
    /// Show this path too, read-only (repeatable)
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    /// Show this path too, and let commands change it (repeatable)
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<PathBuf>,
    #[command(flatten)]
    environment: EnvironmentArgs,
}

impl SandboxArgs {
    pub fn options(&self) -> Result<SandboxOptions> {
        let mut options = SandboxOptions::default()
            .writable_mounts(self.writable_mounts)
            .copy_mounts(self.copy_mounts);
        if self.network || self.no_network {
            options = options.network(self.network);
        }
        options = self.workdir.iter().fold(options, SandboxOptions::workdir);
        options = self.allow_port.iter().copied().fold(options, SandboxOptions::allow_port);
        options = self.allow_read.iter().fold(options, SandboxOptions::allow_read);
        options = self.allow_write.iter().fold(options, SandboxOptions::allow_write);
        if let Some(variables) = self.environment.variables()? {
            options = variables
                .iter()
                .fold(options.env_clear(), |options, (name, value)| options.env(name, value));
        }
        for word in &self.env {
            options = match named_variable(word)? {
                (name, Some(value)) => options.env(name, value),
                (pattern, None) => options.pass_env(pattern),
            };
        }
        Ok(options)
    }
}
