//! Gives stored files their frozen modes back.
//!
//! `chmod -R u+w SNAPSHOT` is how people get ready for `rm -r`. It reaches every other
//! snapshot that shares a file with that one, although no byte of theirs has changed.

use super::Store;
use super::folders::Folders;
use crate::base::{Code, Control, Result, pool};
use crate::fs::Cursor;
use crate::model::{Entry, Field, Manifest, Modes};
use crate::snapshot::Snapshot;
use crate::sys::{self, Kind};

impl Store {
    /// Runs `check` on a snapshot that is about to be used in place. If it is a stored one and
    /// only modes differ, puts those right and runs it again.
    pub(crate) fn check_or_refreeze(
        snapshot: &Snapshot,
        manifest: &Manifest,
        control: &Control,
        check: impl Fn() -> Result<()>,
    ) -> Result<()> {
        match check() {
            Err(error)
                if error.code() == Code::Differs
                    && error.differences().iter().all(|found| found.fields == [Field::Mode])
                    && Self::of_snapshot(snapshot).is_some() =>
            {
                refreeze(snapshot, manifest, control).and_then(|()| check())
            }
            outcome => outcome,
        }
    }

    /// A folder that cannot be read is passed over. It is for `verify` to report.
    pub(super) fn refreeze_all(&self, all: &[Folders], control: &Control) -> Result<()> {
        let folders = all.iter().flat_map(Folders::iter);
        for snapshot in folders.filter_map(|folder| self.peek(&folder.name)) {
            if let Ok(manifest) = snapshot.unchecked_manifest() {
                refreeze(&snapshot, &manifest, control)?;
            }
        }
        Ok(())
    }
}

fn refreeze(snapshot: &Snapshot, manifest: &Manifest, control: &Control) -> Result<()> {
    let (Ok(tree), Ok(folder)) = (snapshot.tree(), snapshot.dir.stat()) else { return Ok(()) };
    let mend = |cursor: &mut Cursor, entry: &Entry| -> sys::Result<()> {
        let Some(file) = entry.file() else { return Ok(()) };
        let frozen = Modes::Frozen.of_file(file.mode);
        let (dir, name) = cursor.parent_of(&entry.path)?;
        if dir.stat_child(name)?.identity.mode & 0o7777 == frozen {
            return Ok(());
        }
        // Root must not change a third user's file that the folder's owner has linked in.
        let held = dir.open_mount_point(name)?;
        let found = held.stat()?;
        let is_its_own = found.identity.kind() == Kind::File && found.owner == folder.owner;
        if is_its_own { held.set_mode(frozen) } else { Ok(()) }
    };
    let threads = if manifest.entries.len() < pool::BATCH { 1 } else { control.threads() };
    let start = || Cursor::new(&tree);
    pool::each(threads, &manifest.entries, start, |cursor, entry| {
        let _ = mend(cursor, entry);
        control.check()
    })
    .map(drop)
}
