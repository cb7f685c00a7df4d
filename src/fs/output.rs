//! A job's one output file or stream.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::{OutputDir, Staging, sweep};
use crate::base::{Code, Context, Control, Error, Name, Result};
use crate::fs::paths;
use crate::sys::OsError;

const DRAFT: Name = Name::literal("file");
const BUFFER: usize = 256 << 10;

/// Where a job writes its data.
pub enum Output<'a> {
    /// A file, which appears whole or not at all.
    File(PathBuf),
    /// A stream, which a failure leaves cut short.
    Stream(&'a mut (dyn Write + Send)),
}

/// The mode for a file that holds the bytes of other files. It is private if any of them is.
pub(crate) fn output_mode(is_private: bool) -> u32 {
    if is_private { 0o600 } else { 0o666 }
}

/// What to do about a file that is already there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Existing {
    Refuse,
    Replace,
}

impl Output<'_> {
    /// What to call the output in an error.
    pub(crate) fn shown(&self) -> PathBuf {
        match self {
            Self::File(path) => path.clone(),
            Self::Stream(_) => "-".into(),
        }
    }

    pub(crate) fn write<T>(
        self,
        existing: Existing,
        control: &Control,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
    ) -> Result<T> {
        self.write_with_mode(existing, 0o666, control, fill)
    }

    /// A file gets `mode`, less the umask.
    pub(crate) fn write_with_mode<T>(
        self,
        existing: Existing,
        mode: u32,
        control: &Control,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
    ) -> Result<T> {
        let shown = self.shown();
        let buffered = |out: &mut (dyn Write + Send)| {
            let mut out = BufWriter::with_capacity(BUFFER, out);
            match fill(&mut out) {
                Ok(value) => out.flush().cannot("write", &shown).map(|()| value),
                Err(error) => Err(error).inspect_err(|_| drop(out.into_parts())),
            }
        };
        match self {
            Self::Stream(out) => buffered(out),
            // A device or a pipe is written in place, since a rename would destroy it.
            Self::File(path) if path.metadata().is_ok_and(|found| !found.is_file()) => {
                let opened = fs::OpenOptions::new().write(true).open(&path);
                buffered(&mut opened.map_err(|cause| Error::input("write", &path, cause))?)
            }
            Self::File(path) => publish(&path, existing, mode, control, buffered),
        }
    }
}

fn publish<T>(
    path: &Path,
    existing: Existing,
    mode: u32,
    control: &Control,
    fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
) -> Result<T> {
    if existing == Existing::Refuse {
        OutputDir::refuse_existing(path)?;
    }
    let resolved = paths::resolve(path)?;
    let (parent, name) =
        paths::split(&resolved).ok_or_else(|| Error::about(Code::Usage, path, "is not a file"))?;
    let output_dir = OutputDir::create(parent)?;
    sweep(&output_dir.dir, 1);
    let staging = Staging::create(&output_dir, 1)?;
    let file = staging.dir.create_file(DRAFT, mode).cannot("write", path)?;
    let value = fill(&mut &file)?;
    control.durability().sync_file(&file).cannot("write", path)?;
    control.check()?;
    let renamed = match existing {
        Existing::Refuse => staging.dir.rename_new(DRAFT, &output_dir.dir, name),
        Existing::Replace => staging.dir.rename_over(DRAFT, &output_dir.dir, name),
    };
    match renamed {
        Err(OsError::AlreadyExists) => Err(OutputDir::output_exists(path)),
        renamed => renamed
            .cannot("write", path)
            .and_then(|()| output_dir.sync(control.durability()))
            .map(|()| value),
    }
}
