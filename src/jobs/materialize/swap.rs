//! Puts staged subtrees in place: all of them, or none.

use crate::base::{Context, Error, Name, Result, text};
use crate::fs::{self, OutputDir, StagingName};
use crate::sys::{self, OsError};

/// A directory of the destination, writable for as long as this lives.
pub(super) struct Berth {
    pub(super) output_dir: OutputDir,
    mode_to_restore: Option<u32>,
}

impl Berth {
    pub(super) fn as_it_is(output_dir: OutputDir) -> Self {
        Self { output_dir, mode_to_restore: None }
    }

    pub(super) fn writable(output_dir: OutputDir) -> Result<Self> {
        let mode = output_dir.dir.stat().cannot("stat", &output_dir.path)?.identity.mode & 0o7777;
        let is_lifted = mode & 0o200 == 0 && output_dir.dir.set_mode(mode | 0o200).is_ok();
        Ok(Self { output_dir, mode_to_restore: is_lifted.then_some(mode) })
    }
}

impl Drop for Berth {
    fn drop(&mut self) {
        if let Some(mode) = self.mode_to_restore {
            let _ = self.output_dir.dir.set_mode(mode);
        }
    }
}

/// Dropping this removes whatever has the hidden name: the new subtree before
/// the swap, and the old one after it.
pub(super) struct Swap<'a> {
    pub(super) output_dir: &'a OutputDir,
    pub(super) staged: StagingName,
    pub(super) name: Name<'a>,
    pub(super) replaces: bool,
    pub(super) threads: usize,
}

/// Gives warnings of what was replaced but could not be removed.
pub(super) fn all(swaps: &[Swap]) -> Result<Vec<String>> {
    let (mut done, mut immovable) = (Vec::new(), Vec::new());
    let swapped = swaps.iter().try_for_each(|swap| {
        match swap.apply() {
            Ok(()) => done.push(swap),
            Err(OsError::CrossDevice) => immovable.push(swap),
            Err(cause) => return Err(swap.failure(cause)),
        }
        Ok(())
    });
    // A directory in an overlay's lower layer cannot be renamed, only deleted.
    // That cannot be undone, so it comes last.
    if let Err(error) = swapped.and_then(|()| immovable.into_iter().try_for_each(Swap::overwrite)) {
        done.into_iter().rev().for_each(|swap| _ = swap.undo());
        return Err(error);
    }
    let leftover = |swap: &Swap| {
        let error = swap.discard().err()?;
        Some(format!(
            "what was at {} is left beside it: {error}",
            text::quote(swap.output_dir.path.join(swap.name))
        ))
    };
    Ok(swaps.iter().filter_map(leftover).collect())
}

impl Swap<'_> {
    fn apply(&self) -> sys::Result<()> {
        let (dir, staged) = (&self.output_dir.dir, self.staged.as_name());
        match self.replaces {
            true => dir.exchange(staged, self.name, StagingName::random().as_name()),
            false => dir.rename_new(staged, dir, self.name),
        }
    }

    fn undo(&self) -> sys::Result<()> {
        let dir = &self.output_dir.dir;
        if self.replaces {
            self.apply()
        } else {
            dir.rename_new(self.name, dir, self.staged.as_name())
        }
    }

    fn overwrite(&self) -> Result<()> {
        let dir = &self.output_dir.dir;
        fs::remove(dir, self.name, self.threads)?;
        dir.rename_new(self.staged.as_name(), dir, self.name).map_err(|cause| self.failure(cause))
    }

    fn discard(&self) -> Result<()> {
        fs::remove(&self.output_dir.dir, self.staged.as_name(), self.threads)
    }

    fn failure(&self, cause: OsError) -> Error {
        let path = self.output_dir.path.join(self.name);
        match cause {
            OsError::AlreadyExists => OutputDir::output_exists(&path),
            OsError::Busy => {
                Error::io("replace", path, cause).with_hint("unmount what is mounted there")
            }
            _ => Error::io("replace", path, cause),
        }
    }
}

impl Drop for Swap<'_> {
    fn drop(&mut self) {
        let _ = self.discard();
    }
}
