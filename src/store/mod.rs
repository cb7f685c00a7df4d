//! The store: snapshots filed by id, with no daemon and no database.
//!
//! # Layout
//!
//! ```text
//! snapshots/<id>/                  a whole snapshot, which needs nothing else here
//! snapshots/<id>.<uid>.<signer>/   the same snapshot, for another user or signer
//! snapshots/<id>.<uid>.<signer>.unshared/   the same, with no file linked to another
//! tags/<name>                      the id that a tag names, and its hidden twin's
//! sources/<folder name>            the path that a folder was captured from
//! masks/                           the places that each snapshot's attempts must not see
//! layers/<key>.<uid>/              mounts with their sources' modes, for overlays
//! workspaces/<key>.<uid>           the state of the attempt in a directory
//! sandboxes/<key>.<uid>            the socket of the sandbox that is up in that directory
//! steps/<uid>/                     the results of one user's setup steps
//! work/, logs/                     the private folders of running jobs, and the logs of builds
//! cache/ or cache.<uid>/           one user's cache, which may be deleted at any time
//! ```
//!
//! An id does not name the signer, so an id has a folder for each user and signer
//! that asked for it. A signature is never replaced or removed. No user writes in
//! another's folder or links another's files.
//!
//! An unshared folder has that name from the moment it is published, and no file is
//! ever linked into or out of it. A shared folder never becomes one, so no lock is needed.
//!
//! # Locks
//!
//! - Whoever uses a snapshot holds a shared `flock` on its folder. Removal needs an
//!   exclusive one, and never waits for it.
//! - A result that names a snapshot keeps it from `gc` alone, by a [`Hold`].
//! - A folder's mtime is when a capture or an unpack last returned it. It is set
//!   under the shared lock, and `gc` reads it under the exclusive one.
//! - A tag is set under the shared lock too, and a removal reads the tags under the
//!   exclusive one.
//! - The *store lock* is an exclusive `flock` on `snapshots/`. It is held briefly, to
//!   change a tag, to read all tags, and to sign or replace a folder. Its holder waits
//!   for no other lock. Adding a folder needs none, as that rename replaces nothing.

mod cache;
mod cache_file;
mod delta;
mod destination;
mod folders;
mod gc;
mod hold;
mod insert;
mod known;
mod layers;
mod list;
mod made;
mod masks;
mod needs;
mod notes;
mod previous;
mod recent;
mod refreeze;
mod remove;
mod reuse;
mod sandboxes;
mod searched;
mod share;
mod shared_damage;
mod sources;
mod steps;
mod tag;
mod tags;
mod undos;
mod usage;
mod work;
mod workspaces;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use cache::Cache;
pub(crate) use delta::{Base, BaseFiles};
pub use destination::Destination;
pub use gc::{Collected, Retention};
pub(crate) use hold::Hold;
pub(crate) use insert::NewSnapshot;
pub(crate) use known::KnownCache;
pub(crate) use layers::Layer;
pub use list::Stored;
pub(crate) use made::{MadeFiles, Recipe};
pub(crate) use masks::{Mask, MaskKind, MaskList};
pub(crate) use needs::Origin;
pub(crate) use previous::PreviousSnapshot;
pub(crate) use sandboxes::{Knock, SandboxSocket};
pub use shared_damage::SharedDamage;
pub(crate) use steps::{BuildRecord, StepStore};
pub use tag::{Tag, TagPattern};
pub use tags::Tagged;
#[cfg(any(fuzzing, test))]
pub(crate) use tags::fuzzing::read_tags;
pub(crate) use workspaces::{HiddenFiles, Maker, TopInode, WorkspaceRecord};

use itertools::Itertools;

use self::folders::{FolderName, SNAPSHOTS};
use crate::base::{Code, Control, Error, Result, text};
use crate::fs::Durability;
use crate::fs::{self, OutputDir, paths};
use crate::model::Id;
use crate::snapshot::Snapshot;
use crate::sys::Lock;

const STORE_LOCK_PATIENCE: Duration = Duration::from_secs(60);

/// Fewer digits than this could match a digest by chance.
const MIN_DIGEST_DIGITS: usize = 8;

/// A folder of snapshots, which share the files that they have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Store {
    path: PathBuf,
}

/// The folder of snapshots, under the store lock.
struct StoreLock {
    snapshots: OutputDir,
    /// That of the holder's job.
    durability: Durability,
}

impl Store {
    /// The store at `path`, which the first capture into it makes.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { path: paths::resolve(path.as_ref())? })
    }

    /// The user's own: `$STILLFRAME_STORE`, or else `$XDG_DATA_HOME/stillframe`.
    pub fn from_env() -> Result<Self> {
        let usual = || Some(paths::xdg("XDG_DATA_HOME", ".local/share")?.join("stillframe"));
        Self::new(paths::from_env("STILLFRAME_STORE").or_else(usual).ok_or_else(|| {
            Error::new(
                Code::Usage,
                "there is no place for a store: HOME and XDG_DATA_HOME are unset",
            )
            .with_hint("name one with --store, or name an output with -o")
        })?)
    }

    /// The store's folder, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `text` has the form of an id, or of the start of one.
    pub fn is_id_prefix(text: &str) -> bool {
        digits_of(text).is_some()
    }

    /// The ids in the store that start with `prefix`.
    pub fn ids_starting_with(&self, prefix: &str) -> Result<Vec<Id>> {
        Ok(ids_among(&self.folder_names()?, prefix))
    }

    /// Opens the snapshot whose id starts with `prefix`. Any signature that the
    /// store has for that id can then satisfy a [`Trust`](crate::Trust).
    pub fn open(&self, prefix: &str) -> Result<Snapshot> {
        self.open_id(self.find_among(&self.folder_names()?, prefix)?)
    }

    pub(crate) fn open_id(&self, id: Id) -> Result<Snapshot> {
        let folders = self.folders_of(id)?;
        let preferred = folders.preferred(self);
        let mut snapshot = self.open_folder(&preferred.name)?;
        let others = folders.iter().filter(|folder| folder.name != preferred.name);
        snapshot.other_signatures =
            others.filter_map(|folder| self.peek(&folder.name)?.signature().ok()).collect();
        Ok(snapshot)
    }

    fn open_folder(&self, name: &FolderName) -> Result<Snapshot> {
        let mut snapshot = Snapshot::open(self.path_of(name))?;
        snapshot.filed_as = Some(name.id);
        Ok(snapshot)
    }

    /// Opens the folder of snapshots, making it if need be.
    fn output_dir(&self, control: &Control) -> Result<OutputDir> {
        Ok(OutputDir::existing(
            self.create_subfolder(SNAPSHOTS, control.durability())?,
            self.path.join(SNAPSHOTS),
        ))
    }

    fn lock(&self, control: &Control) -> Result<StoreLock> {
        let snapshots = self.output_dir(control)?;
        fs::lock(&snapshots.dir, &snapshots.path, Lock::Exclusive, STORE_LOCK_PATIENCE, control)?;
        Ok(StoreLock { snapshots, durability: control.durability() })
    }

    fn find_among(&self, names: &[FolderName], prefix: &str) -> Result<Id> {
        let digits =
            digits_of(prefix).ok_or_else(|| Error::about(Code::Usage, prefix, "is not an id"))?;
        let error = match ids_among(names, prefix)[..] {
            [id] => return Ok(id),
            [] => Error::about(Code::NotFound, prefix, self.why_not_found(&digits)?),
            ref ids => {
                let problem = format!("starts the ids of {} snapshots", ids.len());
                Error::about(Code::Usage, prefix, problem)
            }
        };
        Err(error.with_hint("`stillframe list` shows the ids"))
    }

    fn why_not_found(&self, digits: &str) -> Result<String> {
        let has_digest = |stored: &Stored| {
            stored.digest.is_some_and(|digest| digest.hash.to_hex().starts_with(digits))
        };
        if digits.len() >= MIN_DIGEST_DIGITS
            && let Some(Stored { id, .. }) = self.list()?.into_iter().find(has_digest)
        {
            return Ok(format!(
                "is a digest, not an id: a snapshot with that digest has the id {id}"
            ));
        }
        Ok(format!("is neither a path nor an id in the store {}", text::quote(&self.path)))
    }
}

fn is_blake3(text: &str) -> bool {
    text.to_ascii_lowercase().starts_with("blake3:")
}

fn ids_among(names: &[FolderName], prefix: &str) -> Vec<Id> {
    let Some(digits) = digits_of(prefix).filter(|_| !is_blake3(prefix)) else { return Vec::new() };
    FolderName::starting_with(names, &digits).iter().map(|name| name.id).dedup().collect()
}

/// Accepts `blake3:` too, so that the error can say that a digest is not an id.
fn digits_of(text: &str) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let digits = text.strip_prefix("sha256:").or(text.strip_prefix("blake3:")).unwrap_or(&text);
    let is_hex =
        (1..=64).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hex.then(|| digits.to_owned())
}
