//! The sandbox's two states: before the command, and after it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::fs::paths;
use crate::jobs::diff::select;
use crate::jobs::materialize::Materialize;
use crate::jobs::scan::{self, Scanned};
use crate::live::{Baseline, Source, Trees};
use crate::model::{Algorithm, Entry, Limits, Manifest};
use crate::select::Selection;
use crate::snapshot::{Snapshot, Trust};
use crate::sys::{self, Dir, ListBuffer};

pub(super) struct Sandbox<'a> {
    /// Resolved.
    pub(super) path: PathBuf,
    source: Source,
    /// Our own files in it, which are never effects.
    ignored: Vec<RelPath>,
    /// What the last scan read, so that the next reads only what has changed.
    baseline: Option<Baseline>,
    pub(super) warnings: Vec<String>,
    control: &'a Control,
}

impl<'a> Sandbox<'a> {
    pub(super) fn open(
        path: &Path,
        exclude: &[OsString],
        limits: Limits,
        control: &'a Control,
    ) -> Result<Self> {
        paths::open_dir(path)?;
        let path = paths::resolve(path)?;
        let selection = Selection { exclude: exclude.to_vec(), ..Selection::default() };
        // The command may write a `.git` on which git would hang.
        let source = Source::new(&path).selection(selection).limits(limits).without_git();
        Ok(Self {
            path,
            source,
            ignored: Vec::new(),
            baseline: None,
            warnings: Vec::new(),
            control,
        })
    }

    /// Leaves `file` out of both states, if it is inside.
    pub(super) fn ignore(&mut self, file: &Path) -> Result<()> {
        let top = sys::inode_at(&self.path).cannot("stat", &self.path)?;
        self.ignored.extend(paths::inside(&paths::resolve(file)?, top));
        Ok(())
    }

    pub(super) fn scan(&mut self) -> Result<Vec<Entry>> {
        // Opened anew: the command may have replaced the folder itself.
        let mut live = self.source.open(Algorithm::Sha256, self.control)?;
        if let Some(baseline) = self.baseline.take() {
            live.resume(baseline);
        }
        let mut trees = Trees::from(live);
        let scanned =
            Scanned::of(&mut trees, Algorithm::Sha256).map_err(|error| match error.code() {
                Code::SpecialFile => scan::advise(error, "remove it"),
                _ => scan::advise_if_busy(error),
            })?;
        (self.baseline, self.warnings) = (Some(trees.own.into_baseline()), scanned.warnings);
        Ok(self.without_ignored(scanned.manifest.entries))
    }

    /// The state in a manifest that an earlier scan wrote.
    pub(super) fn read_scan(&mut self, file: &Path) -> Result<Vec<Entry>> {
        let manifest = Manifest::read(paths::open_input(file)?, file)?;
        if manifest.algorithm() != Algorithm::Sha256 {
            let problem =
                format!("is hashed with {}, and contracts use sha256", manifest.algorithm());
            return Err(Error::about(Code::Usage, file, problem).with_hint("scan without --hash"));
        }
        self.ignore(file)?;
        let entries =
            select::selected(&manifest.entries, &self.source.selection, false, self.control);
        Ok(self.without_ignored(entries?.into_owned()))
    }

    fn without_ignored(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        entries.retain(|entry| entry.is_directory() || !self.ignored.contains(&entry.path));
        entries
    }
}

/// Delivers all of `snapshot` to a new or empty folder, and returns warnings.
pub(super) fn fill(
    path: &Path,
    snapshot: &Snapshot,
    trust: &Trust,
    control: &Control,
) -> Result<Vec<String>> {
    let mut is_empty = true;
    if let Ok(dir) = Dir::open(path) {
        dir.list(&mut ListBuffer::default(), |_, _, _| is_empty = false).cannot("list", path)?;
    }
    if !is_empty {
        return Err(Error::about(
            Code::OutputExists,
            path,
            "is not empty, and --from deletes nothing",
        )
        .with_hint(format!("remove {}, or name a new folder", text::quote(path))));
    }
    let job = Materialize::new().trust(trust.clone()).copy_mounts(true);
    Ok(job.to_directory(snapshot, path, control)?.warnings)
}
