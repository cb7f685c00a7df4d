//! What the store already has of a new snapshot.

use super::Insert;
use crate::base::{Code, Context, Error, RelPath, Result};
use crate::fs::Durability;
use crate::fs::{Input, Reader};
use crate::snapshot::{self, Signature, Signer, Snapshot, Trust};
use crate::store::folders::{FolderName, belongs_to_another};
use crate::store::reuse::{Observed, fingerprints};
use crate::sys::{Kind, OsError};

pub(super) struct Lookup {
    pub(super) found: Found,
    /// Whether we have the snapshot intact under another signature.
    pub(super) has_intact_sibling: bool,
    /// Whether any folder that was looked at is damaged.
    pub(super) has_damage: bool,
}

/// The state of the folder in which the new snapshot belongs.
pub(super) enum Found {
    Free(FolderName),
    Intact(Intact),
    Damaged(OwnFolder),
}

/// A folder of ours, under its shared lock.
pub(super) struct OwnFolder {
    pub(super) name: FolderName,
    pub(super) snapshot: Snapshot,
    pub(super) signature: StoredSignature,
}

#[derive(PartialEq, Eq)]
pub(super) enum StoredSignature {
    Absent,
    Damaged,
    Sound { bytes: Vec<u8>, identity: String },
}

impl StoredSignature {
    /// `signer` is a [`Signature::identity`], or `None` for no signature.
    fn is_by(&self, signer: Option<&str>) -> bool {
        match self {
            Self::Absent => signer.is_none(),
            Self::Damaged => false,
            Self::Sound { identity, .. } => signer == Some(identity),
        }
    }
}

pub(super) struct Intact {
    pub(super) folder: OwnFolder,
    /// A stat of each manifest entry.
    pub(super) seen: Vec<Option<Observed>>,
    /// The durability that the cache gives, if the folder is as the cache describes it.
    pub(super) cached: Option<Durability>,
    pub(super) needs_signature: bool,
}

pub(super) enum Slot {
    Free,
    /// Holds something of another user, or something that is not a folder.
    Taken {
        owner: u32,
    },
    Own(OwnFolder),
}

impl Insert<'_> {
    /// An intact unshared folder also serves a caller who would share. That caller's
    /// draft may hold links, so it never takes the unshared name.
    pub(super) fn look_up(&self) -> Result<Lookup> {
        let signer = self.new.signer.identity(self.new.manifest, self.id);
        let signer = signer.as_deref();
        let name = FolderName::unshared(self.id, self.rule.owner, signer);
        let unshared = self.look_at_reserved(name, signer)?;
        if !self.new.share {
            return unshared.map(Lookup::from);
        }
        let shared = self.look_up_shared(signer)?;
        Ok(match unshared {
            Ok(found @ Found::Intact(_)) => Lookup { found, ..shared },
            Ok(Found::Damaged(_)) => Lookup { has_damage: true, ..shared },
            Ok(Found::Free(_)) | Err(_) => shared,
        })
    }

    /// Looks at a name that only this user and signer may have. The inner error says
    /// that something else has it.
    fn look_at_reserved(&self, name: FolderName, signer: Option<&str>) -> Result<Result<Found>> {
        Ok(match self.open_slot(&name)? {
            Slot::Own(folder) if folder.signature.is_by(signer) => Ok(self.check(folder)?),
            Slot::Own(folder) => Ok(Found::Damaged(folder)),
            Slot::Taken { owner } => Err(self.in_the_way(&name, owner)),
            Slot::Free => Ok(Found::Free(name)),
        })
    }

    /// Looks at the two names that a shared folder can have: the bare id, and the name
    /// that is reserved for this user and signer.
    fn look_up_shared(&self, signer: Option<&str>) -> Result<Lookup> {
        let reserved = FolderName::further(self.id, self.rule.owner, signer);
        let at_reserved = match self.look_at_reserved(reserved, signer)? {
            Ok(found @ (Found::Intact(_) | Found::Damaged(_))) => return Ok(found.into()),
            free_or_taken => free_or_taken,
        };

        let first = FolderName::first(self.id);
        let folder = match self.open_slot(&first)? {
            Slot::Free => return Ok(Found::Free(first).into()),
            Slot::Taken { .. } => return at_reserved.map(Lookup::from),
            Slot::Own(folder) => folder,
        };
        if folder.signature == StoredSignature::Damaged {
            return Ok(Found::Damaged(folder).into());
        } else if folder.signature.is_by(signer) {
            return self.check(folder).map(Lookup::from);
        }
        let may_sign = folder.signature == StoredSignature::Absent && self.may_add_signature()?;
        let is_intact = match self.check(folder)? {
            Found::Intact(intact) if may_sign => {
                return Ok(Found::Intact(Intact { needs_signature: true, ..intact }).into());
            }
            // The caller asked for an id alone, which any signature or none satisfies.
            found @ Found::Intact(_) if matches!(self.new.signer, Signer::Unchecked(_)) => {
                return Ok(found.into());
            }
            found @ Found::Damaged(_) if may_sign => return Ok(found.into()),
            found => matches!(found, Found::Intact(_)),
        };
        Ok(Lookup { found: at_reserved?, has_intact_sibling: is_intact, has_damage: !is_intact })
    }

    /// `--allow-unsigned` still refuses an unknown signer. So our unsigned folder gets
    /// only a signature that our own list trusts, and goes on verifying for us.
    fn may_add_signature(&self) -> Result<bool> {
        if matches!(self.new.signer, Signer::Unchecked(_)) {
            return Ok(false);
        }
        let manifest = self.new.manifest;
        let origin = self.store.path();
        Ok(Trust::default().check(manifest, self.id, self.signature()?, origin).is_ok())
    }

    pub(super) fn open_slot(&self, name: &FolderName) -> Result<Slot> {
        match self.rule.snapshots.dir.stat_child(name.as_name()) {
            Err(OsError::NotFound) => return Ok(Slot::Free),
            Ok(stat)
                if stat.owner != self.rule.owner || stat.identity.kind() != Kind::Directory =>
            {
                return Ok(Slot::Taken { owner: stat.owner });
            }
            stat => stat.cannot("stat", self.store.path_of(name))?,
        };
        let snapshot = match self.store.open_folder(name) {
            // It is being removed. If its name is still taken when we publish, we look again.
            Err(error) if matches!(error.code(), Code::NotFound | Code::InUse) => {
                return Ok(Slot::Free);
            }
            opened => opened?,
        };
        let owner = snapshot.dir.stat().cannot("stat", snapshot.path())?.owner;
        if owner != self.rule.owner {
            return Ok(Slot::Taken { owner });
        }
        let signature = self.signature_of(&snapshot)?;
        Ok(Slot::Own(OwnFolder { name: name.clone(), snapshot, signature }))
    }

    pub(super) fn signature_of(&self, snapshot: &Snapshot) -> Result<StoredSignature> {
        Ok(match snapshot.signature() {
            Ok(None) => StoredSignature::Absent,
            Ok(Some(bytes)) => match Signature::check(&bytes, self.new.manifest, self.id) {
                Ok(sound) => StoredSignature::Sound { identity: sound.identity(), bytes },
                Err(_) => StoredSignature::Damaged,
            },
            Err(error) if matches!(error.code(), Code::BadSignature | Code::PermissionDenied) => {
                StoredSignature::Damaged
            }
            // A passing failure must not cost someone their signature.
            Err(error) => return Err(error),
        })
    }

    /// A folder is intact if it has our manifest's bytes, each entry passes the rule for
    /// reuse, and the tree is either untouched since we wrote it or has the listed hashes.
    /// An unshared folder is damaged too if someone has linked one of its files.
    pub(super) fn check(&self, folder: OwnFolder) -> Result<Found> {
        let snapshot = &folder.snapshot;
        let manifest = self.new.manifest;
        let control = self.control;
        let Some(tree) = snapshot.tree().ok().filter(|_| self.has_our_manifest(snapshot)) else {
            return control.check().map(|()| Found::Damaged(folder));
        };
        let entries = &manifest.entries;
        let previous = self.new.previous.as_ref().filter(|previous| previous.is(snapshot));
        let mut seen = previous.map_or_else(|| vec![None; entries.len()], |p| p.seen_of(entries));
        let fingerprints = fingerprints(&tree, entries, &mut seen, control)?;
        let untouched = previous.filter(|previous| previous.has_fingerprints(&fingerprints));
        let passes_rule = entries.iter().zip(&seen).all(|(entry, found)| {
            found.as_ref().is_some_and(|found| self.rule.allows(found, entry))
        });
        let is_linked = || seen.iter().flatten().any(|found| found.is_linked);
        let is_intact = passes_rule
            && !(folder.name.is_unshared() && is_linked())
            && (untouched.is_some()
                || snapshot::check(snapshot, manifest, &RelPath::root(), true, control).is_ok());
        control.check()?;
        let cached = untouched.map(|previous| previous.durability);
        Ok(match is_intact {
            true => Found::Intact(Intact { folder, seen, cached, needs_signature: false }),
            false => Found::Damaged(folder),
        })
    }

    fn has_our_manifest(&self, snapshot: &Snapshot) -> bool {
        let compare = || {
            let ours = self.manifest_file.stat().ok()?;
            let file = snapshot.open_file(snapshot::MANIFEST, ours.identity.size).ok()?;
            // With our size, this also fails for a file that is longer or shorter.
            let input = Input { file: &file, stat: &ours, path: &snapshot::MANIFEST.into() };
            let mut reader = Reader::new(self.new.manifest.algorithm(), self.control);
            reader.equals(input, &self.manifest_file).ok()
        };
        compare() == Some(true)
    }

    fn in_the_way(&self, name: &FolderName, owner: u32) -> Error {
        let path = self.store.path_of(name);
        if owner != self.rule.owner {
            return belongs_to_another(path, owner);
        }
        Error::about(Code::NotASnapshot, path, "is in the way, and is not a snapshot")
            .with_hint("remove it")
    }
}

impl From<Found> for Lookup {
    fn from(found: Found) -> Self {
        Self { has_damage: matches!(found, Found::Damaged(_)), has_intact_sibling: false, found }
    }
}
