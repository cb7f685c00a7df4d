use std::process::ExitCode;

use stillframe::{Code, Error, Result};

use super::context::Context;

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(&self, _: &Context) -> Result<ExitCode> {
        Err(Error::new(Code::Usage, "not built yet"))
    }
}
