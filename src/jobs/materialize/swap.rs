//! Puts staged subtrees in place: all of them, or none.

use crate::base::{Context, Error, Name, Result, text};
use crate::fs::{self, Site, StagingName};
use crate::sys::{self, Errno};

/// A directory of the destination, writable for as long as this lives.
pub(super) struct Berth {
    pub(super) site: Site,
    mode_to_restore: Option<u32>,
}

impl Berth {
    pub(super) fn as_it_is(site: Site) -> Self {
        Self { site, mode_to_restore: None }
    }

    pub(super) fn writable(site: Site) -> Result<Self> {
        let mode = site.dir.stat().cannot("stat", &site.path)?.identity.mode & 0o7777;
        let is_lifted = mode & 0o200 == 0 && site.dir.set_mode(mode | 0o200).is_ok();
        Ok(Self { site, mode_to_restore: is_lifted.then_some(mode) })
    }
}

impl Drop for Berth {
    fn drop(&mut self) {
        if let Some(mode) = self.mode_to_restore {
            let _ = self.site.dir.set_mode(mode);
        }
    }
}

/// Dropping this removes whatever has the hidden name: the new subtree before
/// the swap, and the old one after it.
pub(super) struct Swap<'a> {
    pub(super) site: &'a Site,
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
            Err(Errno::XDEV) => immovable.push(swap),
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
            text::quote(swap.site.path.join(swap.name))
        ))
    };
    Ok(swaps.iter().filter_map(leftover).collect())
}

impl Swap<'_> {
    fn apply(&self) -> sys::Result<()> {
        let (dir, staged) = (&self.site.dir, self.staged.as_name());
        match self.replaces {
            true => dir.exchange(staged, self.name, StagingName::random().as_name()),
            false => dir.rename_new(staged, dir, self.name),
        }
    }

    fn undo(&self) -> sys::Result<()> {
        let dir = &self.site.dir;
        if self.replaces {
            self.apply()
        } else {
            dir.rename_new(self.name, dir, self.staged.as_name())
        }
    }

    fn overwrite(&self) -> Result<()> {
        let dir = &self.site.dir;
        fs::remove(dir, self.name, self.threads)?;
        dir.rename_new(self.staged.as_name(), dir, self.name).map_err(|cause| self.failure(cause))
    }

    fn discard(&self) -> Result<()> {
        fs::remove(&self.site.dir, self.staged.as_name(), self.threads)
    }

    fn failure(&self, cause: Errno) -> Error {
        let path = self.site.path.join(self.name);
        match cause {
            Errno::EXIST => Site::output_exists(&path),
            Errno::BUSY => {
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
