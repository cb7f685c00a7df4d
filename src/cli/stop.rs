use std::path::PathBuf;
use std::process::ExitCode;

use stillframe::{Result, Stop, escape};

use super::console::Text;
use super::context::Context;

/// End the sandbox that start left running, with all its processes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stillframe stop work")]
pub struct Args {
    /// The workspace, whose files stay
    dir: PathBuf,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let stopped = Stop::new().store(context.store()?).run(&self.dir, &context.control)?;
        let what =
            if stopped.was_running { "stopped the sandbox" } else { "no sandbox was running" };
        let summary = format!("{what} in {}", escape(&stopped.dir));
        Ok(context.console.succeed(&stopped, Text { summary, ..Text::default() }))
    }
}
