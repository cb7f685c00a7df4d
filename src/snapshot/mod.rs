//! A published snapshot: opening and authenticating its folder.

mod compare;
mod contents;
mod draft;
mod outputs;
mod remove;
mod sign;

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::compare::{Comparison, check, check_each, kind_of};
pub(crate) use self::contents::Contents;
pub(crate) use self::draft::{Draft, MANIFEST, SIGNATURE, Sealed, TREE};
pub(crate) use self::remove::Removal;
pub use self::remove::Removed;
#[cfg(any(fuzzing, test))]
pub(crate) use self::sign::fuzzing::read_signers;
pub use self::sign::{AllowedSigner, AllowedSigners, EditedSigners, ListedSigners};
pub use self::sign::{Key, Signing, Trust};
pub(crate) use self::sign::{MAX_SIGNATURE_BYTES, Signature, Signed, Signer, config_dir};
use crate::base::{Code, Context, Control, Error, Name, RelPath, Result, json, pool, text};
use crate::fs::{self, paths};
use crate::model::{
    AttemptState, Difference, Digest, Id, Limits, MAX_MANIFEST_BYTES, Manifest, PUBLIC, Totals,
};
use crate::sys::{Dir, File, Kind, ListBuffer, Lock, OsError};

/// How long to wait for a removal, which holds its lock only until it renames the folder.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// A snapshot's folder, held under a shared `flock` that keeps it from `gc` and `rm`.
#[derive(Debug)]
pub struct Snapshot {
    path: PathBuf,
    pub(crate) dir: Dir,
    /// The id that it was looked up by in a store.
    pub(crate) filed_as: Option<Id>,
    /// The tag that it was looked up by.
    pub(crate) named_by: Option<Box<NamedBy>>,
    /// What the store's other folders of that id have for a signature.
    pub(crate) other_signatures: Vec<Option<Vec<u8>>>,
}

/// A tag and its twin, as one reading of the store had them.
#[derive(Clone, Debug)]
pub(crate) struct NamedBy {
    /// The tag, without any `.hidden`.
    pub(crate) tag: String,
    pub(crate) visible: Option<Id>,
    pub(crate) hidden: Option<Id>,
    /// Whether the name was that of the twin.
    pub(crate) is_hidden: bool,
}

/// What identifies a snapshot, and how much it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// Names everything but the signer.
    pub id: Id,
    /// Names the content alone.
    pub digest: Digest,
    /// The snapshot's folder or archive, as an absolute path.
    #[serde(serialize_with = "json::path", deserialize_with = "json::read_path")]
    pub path: PathBuf,
    /// Its entries and bytes.
    #[serde(flatten)]
    pub totals: Totals,
    /// The fingerprint of the key that signed it, if that was made or checked.
    pub signer: Option<String>,
    /// The commit that HEAD was at, if the tree was in a git worktree.
    pub commit: Option<String>,
}

impl Summary {
    pub(crate) fn new(manifest: &Manifest, id: Id, path: PathBuf, signer: Option<String>) -> Self {
        let digest = manifest.digest();
        let totals = manifest.totals();
        let commit = manifest.commit().map(str::to_owned);
        Self { id, digest, path, totals, signer, commit }
    }
}

/// A snapshot with the manifest that was accepted for it.
#[derive(Clone, Copy)]
pub(crate) struct Template<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) manifest: &'a Manifest,
    pub(crate) id: Id,
}

impl<'a> Template<'a> {
    /// What a checkpoint says of its attempt, beyond its entries.
    pub(crate) fn attempt_state(self) -> Option<&'a AttemptState> {
        self.manifest.checkpoint.as_deref()
    }
}

/// As [`Template`], but it owns both.
#[derive(Debug)]
pub(crate) struct OpenSnapshot {
    pub(crate) snapshot: Snapshot,
    pub(crate) manifest: Manifest,
    pub(crate) id: Id,
}

impl OpenSnapshot {
    pub(crate) fn new(snapshot: Snapshot, trust: &Trust, control: &Control) -> Result<Self> {
        let Trusted { manifest, summary } = snapshot.authenticate(trust, control)?;
        Ok(Self { snapshot, manifest, id: summary.id })
    }

    pub(crate) fn template(&self) -> Template<'_> {
        Template { snapshot: &self.snapshot, manifest: &self.manifest, id: self.id }
    }
}

/// A manifest that [`Trust`] has accepted. Its tree is still to be checked.
pub(crate) struct Trusted {
    pub(crate) manifest: Manifest,
    pub(crate) summary: Summary,
}

impl Trusted {
    /// `folder` is where the two files are, or will be.
    pub(crate) fn new(
        manifest: Manifest,
        signature: Option<&[u8]>,
        folder: &Path,
        trust: &Trust,
        control: &Control,
    ) -> Result<Self> {
        let origin = folder.join(SIGNATURE);
        Self::judged_by(manifest, folder, control, |manifest, id| {
            trust.check(manifest, id, signature, &origin)
        })
    }

    /// `judge` gives the signer. Its refusal comes before any about the digests, so that an
    /// edited manifest is reported as a bad signature.
    fn judged_by(
        manifest: Manifest,
        folder: &Path,
        control: &Control,
        judge: impl FnOnce(&Manifest, Id) -> Result<Option<String>>,
    ) -> Result<Self> {
        let check_digests = || manifest.check_digests(&folder.join(MANIFEST));
        let (id, digests) =
            pool::join(control.threads(), manifest.entries.len(), || manifest.id(), check_digests);
        let signer = judge(&manifest, id)?;
        digests?;
        Ok(Self { summary: Summary::new(&manifest, id, folder.to_owned(), signer), manifest })
    }
}

/// Trust by id looks at no signature, but a damaged one must not be passed on.
pub(crate) fn refuse_unsound(signature: Option<&[u8]>, trusted: &Trusted) -> Result<()> {
    let Trusted { manifest, summary } = trusted;
    let Some(signature) = signature.filter(|_| summary.signer.is_none()) else { return Ok(()) };
    Signature::check(signature, manifest, summary.id).map(drop).map_err(|problem| {
        Error::about(Code::BadSignature, summary.path.join(SIGNATURE), problem)
            .with_hint("the signature is damaged: get a fresh copy")
    })
}

impl Snapshot {
    /// Opens and locks the folder at `path`. Nothing in it is trusted yet.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let dir = paths::open_dir(path).map_err(|error| match error.code() {
            Code::NotFound => {
                error.with_hint("check the path, or see the ids and tags in `stillframe list`")
            }
            Code::NotADirectory => error
                .with_hint("name a snapshot's folder; `stillframe unpack` makes one of an archive"),
            _ => error,
        })?;
        fs::lock(&dir, path, Lock::Shared, LOCK_PATIENCE, &Control::new())?;
        // A removal may have renamed the folder between our open and our lock.
        let still_there =
            crate::sys::inode_at(path).map_err(|cause| Error::input("open", path, cause))?;
        if still_there != dir.stat().cannot("stat", path)?.identity.inode {
            return Err(Error::about(Code::InUse, path, "was replaced as it was opened")
                .with_hint("try again"));
        }
        Ok(Self::held(paths::resolve(path)?, dir))
    }

    /// Whether `path` is a folder that holds a stillframe `manifest.json`, `tree`, and at most a
    /// signature beside them.
    pub fn is_at(path: impl AsRef<Path>) -> Result<bool> {
        let path = path.as_ref();
        let dir = paths::open_dir(path)?;
        let mut parts = 0;
        let mut others = 0;
        let listed = dir.list(&mut ListBuffer::default(), |name, kind, _| match kind {
            Kind::Directory if name == TREE => parts += 1,
            Kind::File if name == MANIFEST => parts += 1,
            Kind::File if name == SIGNATURE => {}
            _ => others += 1,
        });
        // Whoever goes on to read a directory that cannot be listed reports that.
        if listed.is_err() || (parts, others) != (2, 0) {
            return Ok(false);
        }
        // Other programs have a manifest.json too. Only the format's name is looked for,
        // so that a damaged manifest of ours is reported and not compared as a plain file.
        let origin = path.join(MANIFEST);
        Manifest::is_meant(&dir.open_file(MANIFEST).cannot("read", &origin)?, &origin)
    }

    pub(crate) fn held(path: PathBuf, dir: Dir) -> Self {
        Self { path, dir, filed_as: None, named_by: None, other_signatures: Vec::new() }
    }

    /// A second handle, under the same lock.
    pub(crate) fn reopen(&self) -> Result<Self> {
        Ok(Self {
            path: self.path.clone(),
            dir: self.dir.share().cannot("open", &self.path)?,
            filed_as: self.filed_as,
            named_by: self.named_by.clone(),
            other_signatures: self.other_signatures.clone(),
        })
    }

    /// The folder, as an absolute path. The files are in `tree` below it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the manifest, checking neither the signature nor the tree.
    pub fn manifest(&self) -> Result<Manifest> {
        let manifest = self.unchecked_manifest()?;
        manifest.check_digests(&self.path.join(MANIFEST)).map(|()| manifest)
    }

    /// Removes the snapshot at `path`, unless it is in use. A link is not
    /// followed, and a folder that holds anything else is refused.
    pub fn remove(path: impl AsRef<Path>, control: &Control) -> Result<Removed> {
        Removal::lock(&paths::resolve_parent(path.as_ref())?, false, control)?.finish(control)
    }

    pub(crate) fn authenticate(&self, trust: &Trust, control: &Control) -> Result<Trusted> {
        self.authenticate_with_signature(trust, control).map(|(trusted, _)| trusted)
    }

    /// Also returns the signature that was accepted, which may be another folder's.
    pub(crate) fn authenticate_with_signature(
        &self,
        trust: &Trust,
        control: &Control,
    ) -> Result<(Trusted, Option<Vec<u8>>)> {
        let mut signature = None;
        let trusted =
            Trusted::judged_by(self.unchecked_manifest()?, &self.path, control, |manifest, id| {
                let signer;
                (signer, signature) = self.accepted_signature(manifest, id, trust)?;
                Ok(signer)
            })?;
        self.refuse_misfiled(trusted.summary.id).map(|()| (trusted, signature))
    }

    /// Refuses a folder that a store has under another id than its manifest's.
    pub(crate) fn refuse_misfiled(&self, id: Id) -> Result<()> {
        if self.filed_as.is_none_or(|filed_as| filed_as == id) {
            return Ok(());
        }
        let problem = format!("holds another snapshot, {id}");
        Err(Error::about(Code::UnexpectedDigest, &self.path, problem)
            .with_hint("remove it, and capture the tree again"))
    }

    /// Returns the signer and the signature. An id can have several, and one is enough.
    fn accepted_signature(
        &self,
        manifest: &Manifest,
        id: Id,
        trust: &Trust,
    ) -> Result<(Option<String>, Option<Vec<u8>>)> {
        let own = self.signature()?;
        let origin = self.path.join(SIGNATURE);
        let mut signatures: Vec<_> = [&own].into_iter().chain(&self.other_signatures).collect();
        // Signatures go first, so that `pack` keeps one wherever it can.
        signatures.sort_by_key(|signature| signature.is_none());
        let mut judge = trust.judge();
        let mut check = |signature: &Option<Vec<u8>>| {
            let signer = judge.check(manifest, id, signature.as_deref(), &origin)?;
            Ok((signer, signature.clone()))
        };
        check(signatures[0]).or_else(|error: Error| {
            signatures[1..].iter().find_map(|signature| check(signature).ok()).ok_or(error)
        })
    }

    /// Reads the manifest without checking its digests.
    pub(crate) fn unchecked_manifest(&self) -> Result<Manifest> {
        let file = self.open_part(MANIFEST, MAX_MANIFEST_BYTES, Code::InvalidManifest)?;
        let file = file.ok_or_else(|| not_a_snapshot(&self.path, "it has no manifest.json"))?;
        Manifest::read_claims(&file, &self.path.join(MANIFEST), Limits::NONE)
    }

    /// For a checkpoint, the task that it claims. Only the start of the manifest is read.
    pub(crate) fn claimed_base(&self) -> Option<Id> {
        let file = self.open_file(MANIFEST, u64::MAX).ok()?;
        AttemptState::base_in_head(BufReader::with_capacity(512, &file)).ok()?
    }

    /// A checkpoint's files are no tree by themselves.
    pub(crate) fn refuse_checkpoint(&self, manifest: &Manifest) -> Result<()> {
        if manifest.checkpoint.is_none() {
            return Ok(());
        }
        Err(Error::about(
            Code::Usage,
            &self.path,
            "is a checkpoint, which holds only an attempt's changes",
        )
        .with_hint("get all its files with `stillframe exec CHECKPOINT DIR --reset -- true`"))
    }

    pub(crate) fn signature(&self) -> Result<Option<Vec<u8>>> {
        let file = self.open_part(SIGNATURE, MAX_SIGNATURE_BYTES, Code::BadSignature)?;
        let bytes = file.map(|file| file.read_whole(MAX_SIGNATURE_BYTES)).transpose();
        bytes.cannot("read", self.path.join(SIGNATURE))
    }

    pub(crate) fn tree(&self) -> Result<Dir> {
        match self.dir.open_dir(TREE) {
            Err(OsError::NotFound | OsError::NotADirectory | OsError::IsALink) => {
                Err(self.damaged(vec![Difference::removed(&RelPath::root())]))
            }
            opened => opened.cannot("open", self.path.join(TREE)),
        }
    }

    /// Whether everyone may enter its folder and its tree.
    pub(crate) fn is_public(&self) -> Result<bool> {
        let mode = |folder: &Dir| folder.stat().map(|stat| stat.identity.mode);
        let both = mode(&self.dir).and_then(|own| Ok(own & mode(&self.dir.open_dir(TREE)?)?));
        Ok(both.cannot("stat", &self.path)? & PUBLIC == PUBLIC)
    }

    /// The error for a tree that is not what the manifest says.
    pub(crate) fn damaged(&self, differences: Vec<Difference>) -> Error {
        let hint = "do not use it: get a fresh copy, or capture again with --reread";
        differs(&self.path, differences, hint)
    }

    /// Opens a regular file of at most `limit` bytes. The stat comes first, since
    /// opening a device can have effects.
    pub(crate) fn open_file(&self, name: Name, limit: u64) -> crate::sys::Result<File> {
        match self.dir.stat_child(name)?.identity {
            seen if seen.kind() != Kind::File => Err(OsError::WrongKind),
            seen if seen.size > limit => Err(OsError::TooLarge),
            _ => self.dir.open_file(name),
        }
    }

    /// As [`Self::open_file`], with `invalid` as the code for what is refused.
    fn open_part(&self, name: Name, limit: u64, invalid: Code) -> Result<Option<File>> {
        let path = self.path.join(name);
        match self.open_file(name, limit) {
            Err(OsError::NotFound) => Ok(None),
            Err(OsError::WrongKind | OsError::IsALink) => {
                Err(Error::about(invalid, path, "is not a regular file"))
            }
            Err(OsError::TooLarge) => {
                Err(Error::about(invalid, path, format!("is over {limit} bytes")))
            }
            opened => opened.map(Some).cannot("read", path),
        }
    }
}

/// The error for the tree at `path`, which differs from a manifest.
pub(crate) fn differs(path: &Path, differences: Vec<Difference>, hint: &str) -> Error {
    let only_modes = differences.iter().all(|found| found.fields == [crate::model::Field::Mode]);
    let hint = match only_modes {
        true => {
            "only modes differ; if they were lost in transit, verify with --ignore-modes; \
             in a store, `stillframe gc` puts those of files right"
        }
        false => hint,
    };
    let places = if differences.len() == 1 { "place" } else { "places" };
    let message = format!(
        "{} differs from the manifest in {} {places}",
        text::quote(path),
        differences.len()
    );
    Error::new(Code::Differs, message).with_differences(differences).with_hint(hint)
}

fn not_a_snapshot(path: &Path, reason: &str) -> Error {
    Error::about(Code::NotASnapshot, path, format!("is not a snapshot: {reason}"))
        .with_hint("name the folder that holds manifest.json and tree")
}
