use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use stillframe::{Code, Compression, Error, Image, Pack, PackedDelta, Result};

use super::console::{Text, path_line};
use super::context::Context;
use super::options::TrustArgs;
use super::units;

const EXAMPLES: &str = "\
Examples:
  stillframe pack snapshot -o snapshot.tar.zst
  stillframe pack snapshot -o - | ssh worker stillframe unpack - --signer builder.pub
  stillframe pack new --base old -o delta.tar.zst
  stillframe pack snapshot --oci images:fix-parser";

/// Write a snapshot as a reproducible archive or an OCI image
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("form").required(true))]
pub struct Args {
    /// A snapshot's path, or its id or tag in the store
    snapshot: PathBuf,
    /// A new .tar, .tar.zst or .tar.gz; - is a plain tar on stdout
    #[arg(short, long = "output", value_name = "FILE", group = "form")]
    out: Option<PathBuf>,
    /// Add an image to this OCI layout, and print its digest [default tag: latest]
    #[arg(long, value_name = "DIR[:TAG]", group = "form")]
    oci: Option<OsString>,
    /// Write a delta, without the content that this snapshot has; unpack needs it in its store
    #[arg(long, value_name = "SNAPSHOT")]
    base: Option<PathBuf>,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        let mut job = Pack::new().trust(self.trust.trust());
        let file = self.out.clone().unwrap_or_default();
        let is_stdout = file == Path::new("-");
        if is_stdout && io::stdout().is_terminal() {
            return Err(Error::new(
                Code::Usage,
                "an archive is not for a terminal: name a file, or pipe it",
            ));
        }
        let snapshot = context.snapshot(&self.snapshot)?;
        if let Some(base) = &self.base {
            job = job.base(context.snapshot(base)?);
        }
        job = context.named_store()?.into_iter().fold(job, Pack::store);
        let packed = context.showing("packing", |control| match &self.oci {
            Some(image) => job.to_image(&snapshot, &Image::parse(image)?, control),
            None => context.console.with_output(&file, |output| {
                job.to_archive(&snapshot, output, Compression::for_name(&file)?, control)
            }),
        })?;
        let stdout = match &packed.image {
            Some(image) => format!("{}\n", image.digest).into_bytes(),
            // A name such as /dev/stdout may lead to the very stream that holds the archive.
            None if is_stdout || !packed.output.is_file() => Vec::new(),
            None => path_line(&packed.output),
        };
        let found = &packed.summary;
        let mut summary = format!("packed {}\n  id     {}", units::totals(&found.totals), found.id);
        if let Some(PackedDelta { base, files, .. }) = &packed.delta {
            let had = found.totals.files - files;
            summary += &format!("\n  base   {base}, which has {had} of the files");
        }
        let place = if packed.image.is_some() {
            "which the layout has too"
        } else {
            "which must be shipped too"
        };
        packed.needs.iter().for_each(|id| summary += &format!("\n  needs  {id}, {place}"));
        Ok(context.console.succeed(&packed, Text { stdout, summary, warnings: &packed.warnings }))
    }
}
