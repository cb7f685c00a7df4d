use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use stillframe::{Code, Error, Image, Result, Tag, Unpack};

use super::console::{Text, path_line};
use super::context::Context;
use super::options::{LimitArgs, TrustArgs};
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe unpack snapshot.tar.zst -o snapshot --signer builder.pub
  stillframe unpack delta.tar.zst --tag suite/t1 --signer builder.pub
  stillframe unpack --oci images:fix-parser --signer builder.pub";

/// Make a snapshot from a trusted archive or OCI image, and print its path
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An archive that pack wrote; - is stdin. A delta's base must be in the store
    #[arg(required_unless_present = "oci")]
    file: Option<PathBuf>,
    /// Read an image in this OCI layout instead [default tag: the only image, or latest]
    #[arg(long, value_name = "DIR[:TAG]", conflicts_with = "file")]
    oci: Option<OsString>,
    /// Where the snapshot goes; it must not exist [default: the store]
    #[arg(short, long = "output", value_name = "OUT")]
    out: Option<PathBuf>,
    /// Give the snapshot this name in the store
    #[arg(long = "tag", value_name = "NAME", conflicts_with = "out")]
    tags: Vec<Tag>,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let mut job = Unpack::new().trust(self.trust.trust()).limits(self.limits.limits());
        job = self.tags.iter().cloned().fold(job, Unpack::tag);
        if let Some(destination) = context.destination(self.out.clone())? {
            job = job.destination(destination);
        }
        if let Some(store) = context.named_store()? {
            job = job.base_store(store);
        }
        let unpacked = context.showing("unpacking", |control| match &self.file {
            None => job.image(&Image::parse(self.oci.clone().unwrap_or_default())?, control),
            Some(file) if file.is_dir() => Err(Error::new(
                Code::Usage,
                "FILE is a directory: name an archive, or an OCI layout with --oci",
            )),
            Some(file) if file != Path::new("-") => job.file(file, control),
            Some(_) if io::stdin().is_terminal() => {
                Err(Error::new(Code::Usage, "stdin is a terminal: name an archive, or pipe one in"))
            }
            Some(_) => job.stream(io::stdin().lock(), control),
        })?;
        let found = &unpacked.summary;
        let summary = format!(
            "{} {}\n  id     {}\n  signer {}",
            if unpacked.reused { "already stored:" } else { "unpacked" },
            units::totals(&found.totals),
            found.id,
            found.signer.as_deref().unwrap_or("not checked"),
        );
        let text = Text { stdout: path_line(&found.path), summary, warnings: &unpacked.warnings };
        Ok(context.console.succeed(&unpacked, text))
    }
}
