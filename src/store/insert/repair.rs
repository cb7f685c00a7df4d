//! The only changes to a stored folder: giving it a first signature, and replacing
//! it when it is damaged. Both happen under the store lock, and only if the folder
//! and its signature are still those that were looked at.

use super::Insert;
use super::lookup::{Found, OwnFolder, Slot, StoredSignature};
use crate::base::{Context, Result, seam};
use crate::fs::{self, Staging};
use crate::snapshot::{Draft, SIGNATURE, Sealed, Snapshot};
use crate::store::StoreLock;
use crate::store::folders::FolderName;
use crate::store::previous::link_missing;
use crate::store::reuse::observe_missing;

impl Insert<'_> {
    /// Returns `None` if another process has signed or replaced `folder` since we looked.
    fn lock_if_unchanged(&self, folder: &OwnFolder) -> Result<Option<StoreLock>> {
        seam!(self.control, Opening, &SIGNATURE.into());
        let lock = self.store.lock(self.control)?;
        let OwnFolder { name, snapshot, signature } = folder;
        let is_there = lock.snapshots.dir.still_holds(name.as_name(), &snapshot.dir);
        let is_unchanged =
            is_there.cannot("stat", snapshot.path())? && self.signature_of(snapshot)? == *signature;
        Ok(is_unchanged.then_some(lock))
    }

    /// Signs an unsigned folder. Returns false if it has changed since we looked.
    pub(super) fn add_signature(&self, folder: &OwnFolder) -> Result<bool> {
        let signature = self.signature()?.unwrap_or_default();
        let dir = &folder.snapshot.dir;
        let staging = Staging::create(self.rule.snapshots, 1)?;
        let Some(_lock) = self.lock_if_unchanged(folder)? else { return Ok(false) };
        let durability = self.control.durability();
        let add = || {
            fs::replace_file(&staging.dir, SIGNATURE, 0o444, durability, |out| {
                out.write_all(signature)
            })?;
            let mode = dir.stat()?.identity.permissions() & 0o555;
            dir.set_mode(mode | 0o200)?;
            let added = staging.dir.rename_new(SIGNATURE, dir, SIGNATURE);
            dir.set_mode(mode)?;
            std::io::Result::Ok(added.and_then(|()| durability.sync_names(dir))?)
        };
        add().cannot("write", folder.snapshot.path().join(SIGNATURE)).map(|()| true)
    }

    /// Puts `sealed` in the place of `damaged`, unless that has changed since we looked.
    pub(super) fn replace(
        &self,
        damaged: OwnFolder,
        sealed: &Sealed,
    ) -> Result<Option<(FolderName, Snapshot)>> {
        let Some(lock) = self.lock_if_unchanged(&damaged)? else { return Ok(None) };
        let snapshot = sealed.replace(damaged.name.as_name())?;
        // The damaged folder now has a hidden name. It stays only if a run has it locked.
        drop((lock, damaged.snapshot));
        fs::sweep(&self.rule.snapshots.dir, self.control.threads());
        Ok(Some((damaged.name, snapshot)))
    }

    /// Our folders of one id may share their files, and so their damage. This rebuilds the
    /// others from `good`, each with its own signature. The job has succeeded by now,
    /// so a folder that cannot be rebuilt is left as it is.
    pub(super) fn repair_siblings(&self, good: &Snapshot, good_name: &FolderName) {
        let names = self.store.folder_names().unwrap_or_default();
        for name in names.iter().filter(|name| name.id == self.id && *name != good_name) {
            let _ = self.repair(name, good);
        }
    }

    fn repair(&self, name: &FolderName, good: &Snapshot) -> Result<()> {
        let Slot::Own(folder) = self.open_slot(name)? else { return Ok(()) };
        let Found::Damaged(damaged) = self.check(folder)? else { return Ok(()) };
        let signature = match &damaged.signature {
            StoredSignature::Sound { bytes, .. } => Some(&bytes[..]),
            StoredSignature::Absent => None,
            StoredSignature::Damaged => return Ok(()),
        };
        let manifest = self.new.manifest;
        let path = damaged.snapshot.path();
        let mode = damaged.snapshot.dir.stat().cannot("stat", path)?.identity.permissions();
        let draft = Draft::begin(self.rule.snapshots, path, self.control)?;
        let mut seen = vec![None; manifest.entries.len()];
        observe_missing(&good.tree()?, &mut seen, |at| &manifest.entries[at].path, self.control)?;
        let rule = (!name.is_unshared()).then_some(&self.rule);
        link_missing(good, manifest, &mut seen, &draft.tree(), rule)?;
        let sealed = draft.add_manifest(manifest)?.seal(mode, signature)?;
        self.replace(damaged, &sealed).map(drop)
    }
}
