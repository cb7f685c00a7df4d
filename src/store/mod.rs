//! The store: snapshots filed by id, with no daemon and no database.
//!
//! ```text
//! snapshots/<id in hex>/     a whole snapshot, which needs nothing else here
//! cache/<key>                what the last capture of one source saw
//! ```
//!
//! Users of a snapshot hold its folder under a shared `flock`; removal needs an
//! exclusive one. A folder's mtime is when it was last captured. The cache can
//! be deleted at any time.

mod cache;
mod destination;
mod gc;
mod lender;
mod share;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use cache::{Cache, Note};
pub use destination::Destination;
pub(crate) use destination::is_intact;
pub use gc::{Collected, Retention, Stored};
pub(crate) use lender::Lender;
pub(crate) use share::share;

use crate::base::{Code, Context, Control, Error, Name, Result, Timestamp, text};
use crate::fs::{self, OutputDir, Staging, paths};
use crate::model::{Hash, Id};
use crate::snapshot::{self, Removed, SIGNATURE, Snapshot};
use crate::sys::{Dir, Kind, ListBuffer, Lock, OsError};

/// A folder of snapshots, which share the files that they have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Store {
    path: PathBuf,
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

    /// Opens the snapshot whose id starts with `prefix`.
    pub fn open(&self, prefix: &str) -> Result<Snapshot> {
        self.open_id(self.find(prefix)?)
    }

    /// Removes the snapshot whose id starts with `prefix`, unless it is in use.
    pub fn remove(&self, prefix: &str, control: &Control) -> Result<Removed> {
        snapshot::remove(&self.path_of(self.find(prefix)?), true, control)
    }

    pub(crate) fn open_id(&self, id: Id) -> Result<Snapshot> {
        let mut snapshot = Snapshot::open(self.path_of(id))?;
        snapshot.filed_as = Some(id);
        Ok(snapshot)
    }

    pub(crate) fn path_of(&self, id: Id) -> PathBuf {
        self.shelf().join(id.0.to_hex())
    }

    /// Opens the folder of snapshots, making it if need be.
    pub(crate) fn output_dir(&self) -> Result<OutputDir> {
        let dir = paths::create_dirs(&self.shelf(), 0o777, &mut Vec::new())?;
        Ok(OutputDir::existing(dir, self.shelf()))
    }

    /// Gives a stored snapshot this signature, or none.
    pub(crate) fn set_signature(
        &self,
        snapshot: &Snapshot,
        signature: Option<&[u8]>,
        control: &Control,
    ) -> Result<()> {
        // The folder is writable for a moment, so one process at a time.
        let output_dir = self.output_dir()?;
        fs::lock(
            &output_dir.dir,
            &output_dir.path,
            Lock::Exclusive,
            Duration::from_secs(60),
            control,
        )?;
        let (staging, folder) = (Staging::create(&output_dir, 1)?, &snapshot.dir);
        let replace = || {
            if let Some(signature) = signature {
                fs::replace_file(&staging.dir, SIGNATURE, 0o444, true, |out| {
                    out.write_all(signature)
                })?;
            }
            let mode = folder.stat()?.identity.permissions() & 0o555;
            folder.set_mode(mode | 0o200)?;
            let replaced = match signature {
                Some(_) => staging.dir.rename_over(SIGNATURE, folder, SIGNATURE),
                None => folder
                    .remove_file(SIGNATURE)
                    .or_else(|e| if e == OsError::NotFound { Ok(()) } else { Err(e) }),
            };
            folder.set_mode(mode)?;
            std::io::Result::Ok(replaced.and_then(|()| folder.sync())?)
        };
        replace().cannot("replace", snapshot.path().join(SIGNATURE))
    }

    fn shelf(&self) -> PathBuf {
        self.path.join("snapshots")
    }

    /// Every id, with when it was last captured, newest first.
    fn ids(&self) -> Result<Vec<(Id, Timestamp)>> {
        let shelf = match Dir::open(&self.shelf()) {
            Err(OsError::NotFound) => return Ok(Vec::new()),
            opened => opened.map_err(|cause| Error::input("open", self.shelf(), cause))?,
        };
        let mut ids = Vec::new();
        let id_of = |name: Name| {
            let digits = str::from_utf8(name.as_bytes()).ok()?;
            Hash::from_hex(digits).filter(|hash| hash.to_hex() == digits).map(Id)
        };
        let found = |name: Name, kind, _| {
            let time = shelf.stat_child(name).ok().filter(|_| kind == Kind::Directory);
            ids.extend(id_of(name).zip(time.map(|stat| stat.identity.mtime)));
        };
        shelf.list(&mut ListBuffer::default(), found).cannot("list", self.shelf())?;
        ids.sort_unstable_by_key(|(id, time)| std::cmp::Reverse((*time, id.0.0)));
        Ok(ids)
    }

    fn find(&self, prefix: &str) -> Result<Id> {
        let digits =
            digits_of(prefix).ok_or_else(|| Error::about(Code::Usage, prefix, "is not an id"))?;
        let all = self.ids()?.into_iter().map(|(id, _)| id);
        let matching: Vec<_> =
            all.filter(|id| id.0.to_hex().starts_with(&digits) && !is_blake3(prefix)).collect();
        let (code, problem) = match matching[..] {
            [id] => return Ok(id),
            [] => {
                let has_digest = |stored: &Stored| {
                    stored.digest.is_some_and(|d| d.hash.to_hex().starts_with(&digits))
                };
                let problem =
                    match self.list()?.into_iter().find(has_digest).filter(|_| digits.len() >= 8) {
                        Some(stored) => format!(
                            "is a digest, not an id: a snapshot with that digest has the id {}",
                            stored.id
                        ),
                        None => format!(
                            "is neither a path nor an id in the store {}",
                            text::quote(&self.path)
                        ),
                    };
                (Code::NotFound, problem)
            }
            _ => (Code::Usage, format!("starts the ids of {} snapshots", matching.len())),
        };
        Err(Error::about(code, prefix, problem).with_hint("`stillframe list` shows the ids"))
    }
}

fn is_blake3(text: &str) -> bool {
    text.to_ascii_lowercase().starts_with("blake3:")
}

/// A digest's prefix is let through too, so that the error can name the mistake.
fn digits_of(text: &str) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let digits = text.strip_prefix("sha256:").or(text.strip_prefix("blake3:")).unwrap_or(&text);
    let is_hex =
        (1..=64).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hex.then(|| digits.to_owned())
}
