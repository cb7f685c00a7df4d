//! Keeps `gc` from the snapshots that a process's results name.
//!
//! A `flock` on each folder would take a descriptor for each result, and would stop the
//! caller's own `rm`. So a hold is a read lock on one byte of `snapshots/`, at an offset
//! that comes from the id, and one descriptor serves all of a process's holds in a store.
//!
//! A hold is taken under the folder's shared `flock`, and `gc` looks for one under the
//! exclusive `flock`, so there is no moment at which neither protects the snapshot.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use super::Store;
use crate::base::{Context, Result};
use crate::model::Id;
use crate::snapshot::Snapshot;
use crate::sys::{Dir, Inode};

/// Keeps a stored snapshot from `gc` until the last clone is dropped. The default holds nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hold {
    _claim: Option<Arc<Claim>>,
}

#[derive(Debug)]
struct Claim {
    snapshots: Inode,
    offset: u64,
}

/// This process's holds in one store.
struct Holder {
    snapshots: Dir,
    /// The claims on each byte, which the kernel does not count.
    claims: HashMap<u64, usize>,
}

fn holders() -> MutexGuard<'static, HashMap<Inode, Holder>> {
    static HOLDERS: LazyLock<Mutex<HashMap<Inode, Holder>>> = LazyLock::new(Mutex::default);
    HOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Two ids with one offset only keep each other for longer.
fn offset_of(id: Id) -> u64 {
    u64::from_le_bytes(id.0.0.as_chunks().0[0]) % Dir::LOCKABLE_BYTES
}

fn open_parent(folder: &Path) -> Result<Dir> {
    let snapshots = folder.parent().unwrap_or(folder);
    Dir::open(snapshots).cannot("open", snapshots)
}

impl Hold {
    /// Holds nothing if `snapshot` is in no store, or in one that has no locks.
    pub(crate) fn on(snapshot: &Snapshot) -> Self {
        Self { _claim: Claim::take(snapshot.path()).map(Arc::new) }
    }

    /// Whether any process holds the snapshot that a store has filed at `folder`.
    pub(super) fn exists(folder: &Path) -> Result<bool> {
        let Some((_, name)) = Store::holding(folder) else { return Ok(false) };
        Ok(open_parent(folder)?.is_byte_locked(offset_of(name.id)))
    }
}

impl Claim {
    fn take(folder: &Path) -> Option<Self> {
        let offset = offset_of(Store::holding(folder)?.1.id);
        let dir = open_parent(folder).ok()?;
        let snapshots = dir.stat().ok()?.identity.inode;
        let mut holders = holders();
        holders.get(&snapshots).map_or(&dir, |holder| &holder.snapshots).lock_byte(offset).ok()?;
        let first = Holder { snapshots: dir, claims: HashMap::new() };
        *holders.entry(snapshots).or_insert(first).claims.entry(offset).or_default() += 1;
        Some(Self { snapshots, offset })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut holders = holders();
        let Entry::Occupied(mut entry) = holders.entry(self.snapshots) else { return };
        let Holder { snapshots, claims } = entry.get_mut();
        match claims.get_mut(&self.offset) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                claims.remove(&self.offset);
                // If this fails, the lock lasts only until the descriptor is closed.
                let _ = snapshots.unlock_byte(self.offset);
            }
        }
        if claims.is_empty() {
            entry.remove();
        }
    }
}
