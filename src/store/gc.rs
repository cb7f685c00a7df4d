//! Listing a store, and removing what is past its limits.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::{Cache, Store};
use crate::base::{Code, Control, Result, Timestamp, json, seam};
use crate::fs;
use crate::model::{Digest, Entry, FileNode, Id, Manifest, Totals};
use crate::snapshot::{self, Snapshot};
use crate::sys::{Dir, Lock, clock};

/// One snapshot in a store, as its manifest claims it to be.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stored {
    /// The id that it is filed under.
    pub id: Id,
    /// Its digest, unless its manifest cannot be read.
    pub digest: Option<Digest>,
    /// Its folder.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Its entries and bytes.
    #[serde(flatten)]
    pub totals: Totals,
    /// The commit that HEAD was at, if the tree was in a git worktree.
    pub commit: Option<String>,
    /// When a capture last returned it, in seconds since 1970.
    pub captured_at: i64,
}

/// The limits of a store. A snapshot that is past any one of them is removed.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Retention {
    /// Keep at most this many, the most recently captured.
    pub keep: Option<usize>,
    /// Keep the most recent that fit in this many bytes. A shared file counts once.
    pub keep_bytes: Option<u64>,
    /// Remove those that were last captured longer ago than this.
    pub older_than: Option<Duration>,
    /// Only tell what would be removed.
    pub dry_run: bool,
}

/// What a collection did, or would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Collected {
    /// The snapshots that are gone.
    pub removed: Vec<Stored>,
    /// Those that are past a limit, but locked by a user.
    pub in_use: Vec<Stored>,
    /// How many are left.
    pub kept: usize,
    /// Whether all this was only told.
    pub dry_run: bool,
}

impl Store {
    /// Every snapshot, the most recently captured first.
    pub fn list(&self) -> Result<Vec<Stored>> {
        Ok(self
            .ids()?
            .into_iter()
            .filter_map(|(id, time)| Some(self.describe(id, time)?.0))
            .collect())
    }

    /// Removes the snapshots that are past `retention` and not in use, and
    /// whatever crashed processes left.
    pub fn gc(&self, retention: &Retention, control: &Control) -> Result<Collected> {
        let Retention { keep, keep_bytes, older_than, dry_run } = *retention;
        let mut collected = Collected { dry_run, ..Collected::default() };
        let (now, mut files, mut bytes) = (clock::coarse_now().as_nanos(), HashSet::new(), 0u64);
        for (rank, (id, time)) in self.ids()?.into_iter().enumerate() {
            control.check()?;
            seam!(control, Looking, &crate::base::RelPath::root());
            let Some((stored, manifest)) = self.describe(id, time) else { continue };
            if keep_bytes.is_some_and(|limit| bytes <= limit) {
                let own =
                    manifest.iter().flat_map(|manifest| &manifest.entries).filter_map(Entry::file);
                let key = |file: &FileNode| (file.hash, file.mode, file.mtime_on_disk().as_nanos());
                let unshared: Vec<_> = own.filter(|file| !files.contains(&key(file))).collect();
                bytes = bytes.saturating_add(unshared.iter().map(|file| file.size).sum());
                files.extend(unshared.into_iter().map(key));
            }
            let age = (now - time.as_nanos()).max(0) as u128;
            let is_past = keep.is_some_and(|count| rank >= count)
                || keep_bytes.is_some_and(|limit| bytes > limit)
                || older_than.is_some_and(|limit| age >= limit.as_nanos());
            // Removals take long, and a capture may have returned this one meanwhile.
            if !is_past || self.was_captured_since(id, time) {
                collected.kept += 1;
            } else if self.collect(&stored, dry_run, control)? {
                collected.removed.push(stored);
            } else {
                collected.kept += 1;
                collected.in_use.push(stored);
            }
        }
        if let (Ok(shelf), false) = (Dir::open(&self.shelf()), dry_run) {
            fs::sweep(&shelf, control.threads());
            Cache::prune(self);
        }
        Ok(collected)
    }

    fn was_captured_since(&self, id: Id, time: Timestamp) -> bool {
        let stat = Dir::open(&self.path_of(id)).and_then(|folder| folder.stat());
        stat.is_ok_and(|stat| stat.identity.mtime > time)
    }

    /// False if the snapshot is in use.
    fn collect(&self, stored: &Stored, dry_run: bool, control: &Control) -> Result<bool> {
        if dry_run {
            return Ok(
                Dir::open(&stored.path).and_then(|dir| dir.try_lock(Lock::Exclusive)) != Ok(false)
            );
        }
        match snapshot::remove(&stored.path, true, control) {
            Err(error) if error.code() == Code::InUse => Ok(false),
            Err(error) if error.code() != Code::NotFound => Err(error),
            _ => Ok(true),
        }
    }

    /// Takes no lock, which would look like use to a rival collection.
    fn describe(&self, id: Id, time: Timestamp) -> Option<(Stored, Option<Manifest>)> {
        let path = self.path_of(id);
        let manifest = Snapshot::held(path.clone(), Dir::open(&path).ok()?).manifest().ok();
        let stored = Stored {
            id,
            digest: manifest.as_ref().map(Manifest::digest),
            totals: manifest.as_ref().map(Manifest::totals).unwrap_or_default(),
            commit: manifest.as_ref().and_then(|manifest| manifest.commit()).map(str::to_owned),
            captured_at: time.seconds,
            path,
        };
        Some((stored, manifest))
    }
}
