//! The differences between two trees as a patch for `git apply`.

mod attributes;
mod blobs;
mod changes;

use serde::Serialize;

use self::blobs::Blobs;
use self::changes::{Change, Changes};
use super::kept::Kept;
use super::trees::{Purpose, Trees};
use super::{Compared, Diff, Side, select, side};
use crate::base::{Code, Control, Error, RelPath, Result, text};
use crate::formats::patch::{MAX_APPLIED_BYTES, PatchWriter};
use crate::fs::{Existing, Output, output_mode, paths};
use crate::git::objects::ObjectFormat;
use crate::model::{self, Entry, Placed};
use crate::select::Selection;

/// A patch that has been written whole.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Patched {
    /// The differences outside the mounts. A warning names those that git cannot apply.
    #[serde(flatten)]
    pub compared: Compared,
    /// The files and links that the patch changes.
    pub files: u64,
    /// The size of the patch.
    pub bytes: u64,
}

impl Diff {
    /// Writes a patch with which `git apply` turns `before` into `after`. Each must be a
    /// directory, a snapshot or an archive. A file at `output` is replaced.
    ///
    /// The patch covers no mount, `.git` or special file, and no git is run in a directory.
    /// So `gitignore` needs a snapshot's rules, and `tracked` takes what a snapshot lists.
    /// It is always UTF-8. A workspace that has had hidden files delivered is refused.
    pub fn patch(
        &self,
        before: &Side,
        after: &Side,
        output: Output,
        control: &Control,
    ) -> Result<Patched> {
        side::with_files([before, after], control, |sides| self.write_patch(sides, output, control))
    }

    fn write_patch(&self, sides: [&Side; 2], output: Output, control: &Control) -> Result<Patched> {
        let kept = <[Kept; 2]>::default();
        self.check_sides(sides, &output)?;
        let selection = Selection {
            include_git: false,
            skip_special: true,
            tracked: false,
            ..self.selection.clone()
        };
        let mut trees = Trees::read(self, sides, &selection, Purpose::Patch(&kept), control)?;
        if self.selection.tracked {
            drop_unlisted(&mut trees, sides);
        }
        // The modes must be put back before the sandbox goes on, and so in this order.
        let _paused = std::mem::take(&mut trees.paused);
        let Trees { entries: [old, new], algorithm, mut compared, opened: _opened, .. } = trees;
        let Changes { changes, warnings } = Changes::between(&old, &new);
        let tops = [sides[0].open_files()?, sides[1].open_files()?];
        let [mut old_blobs, mut new_blobs] =
            [0, 1].map(|at| Blobs::new(sides[at], &tops[at], &kept[at], algorithm, control));
        compared.warnings.extend(warnings);
        compared.warnings.extend(attributes::warning_for(&old, &changes, &mut old_blobs)?);
        let mounts = compared.mounts_changed.iter().map(text::quote);
        compared.warnings.extend(warning("the patch lacks the changes in these mounts", mounts));

        let commit = sides.iter().find_map(|side| side.manifest()?.commit());
        let shown = output.shown();
        let mode = output_mode(shows_private(&changes, &old) || shows_private(&changes, &new));
        let bytes = output.write_with_mode(Existing::Replace, mode, control, |out| {
            let mut patch = PatchWriter::new(out, &shown, ObjectFormat::of_commit(commit), control);
            for change in &changes {
                match *change {
                    Change::Mode { path, old, new } => patch.change_mode(path, old, new)?,
                    Change::Content { path, old, new } => {
                        let old = old.map(|leaf| old_blobs.version(path, leaf)).transpose()?;
                        let new = new.map(|leaf| new_blobs.version(path, leaf)).transpose()?;
                        patch.change(path, old, new)?;
                    }
                }
            }
            Ok(patch.written())
        })?;
        if bytes >= MAX_APPLIED_BYTES {
            let advice = "`git apply` refuses a patch of 1023 MiB or more; --exclude large files";
            compared.warnings.push(advice.to_owned());
        }
        Ok(Patched { compared, files: changes.len() as u64, bytes })
    }

    fn check_sides(&self, sides: [&Side; 2], output: &Output) -> Result<()> {
        self.selection.refuse_following("a patch")?;
        for side in sides {
            side.open_files()?;
            if let (Some(snapshot), Output::File(path)) = (side.snapshot(), output) {
                snapshot.refuse_inside(&paths::resolve(path)?)?;
            }
        }
        let snapshots = sides.iter().filter_map(|side| side.snapshot()).count();
        if self.selection.uses_git()
            && snapshots != 1
            && select::attempt_beside_task(sides).is_none()
        {
            let problem = "in a patch, --gitignore and --tracked need a snapshot on one side \
                           and a directory or a checkpoint on the other";
            return Err(Error::new(Code::Usage, problem).with_hint("use --exclude"));
        }
        Ok(())
    }
}

/// Whether the patch has the content of a private file among `entries`, or of one in a
/// private directory.
fn shows_private(changes: &[Change], entries: &[Entry]) -> bool {
    let is_private = |path| Entry::find(entries, &path).is_some_and(|at| entries[at].is_private());
    changes.iter().any(|change| match change {
        Change::Content { path, .. } => path.descent().any(is_private),
        Change::Mode { .. } => false,
    })
}

/// Leaves out what only the directory has. Its own index would say what the run wants tracked.
fn drop_unlisted(trees: &mut Trees, sides: [&Side; 2]) {
    let [old, new] = &mut trees.entries;
    let attempt = select::attempt_beside_task(sides).map(|(attempt, _)| attempt);
    let is_first_listed = attempt.map_or(sides[0].snapshot().is_some(), |attempt| attempt == 1);
    let (listed, found) = if is_first_listed { (old, new) } else { (new, old) };
    let mut dropped: Vec<RelPath> = Vec::new();
    found.to_mut().retain(|entry| {
        let is_listed = Entry::find(listed, &entry.path).is_some();
        if !is_listed && !dropped.last().is_some_and(|above| entry.path.is_within(above)) {
            dropped.push(entry.path.clone());
        }
        is_listed
    });
    let heading = "--tracked leaves out what the snapshot does not list";
    trees.compared.warnings.extend(warning(heading, dropped.iter().map(text::quote)));
    trees.compared.differences = model::differences(&*trees.entries[0], &*trees.entries[1]);
}

/// `heading` and a screenful of quoted paths, if there are any.
fn warning(heading: &str, paths: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let more = paths.len().saturating_sub(text::SCREENFUL);
    let mut shown: Vec<_> = paths.take(text::SCREENFUL).collect();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    (!shown.is_empty()).then(|| format!("{heading}: {}", shown.join(", ")))
}
