//! The one rule for reusing a stored file, and the one key for "the same file".
//!
//! Hard links share an owner, a mode and an mtime as well as the content. So a
//! stored file is reused only if it is a regular file of ours with the size, mode
//! and mtime that the new manifest lists. Unless we saw it written, and it has not
//! been touched since, it must also have the listed hash.

use std::collections::HashSet;
use std::sync::{Mutex, OnceLock};

use crate::base::{Control, Name, RelPath, Result, Timestamp, pool};
use crate::fs::{Cursor, OutputDir, Staging};
use crate::model::{Entry, FileNode, Hash, Modes, Node};
use crate::sys::{self, Dir, File, Kind, Stat, Times};

/// The atime that marks a stored file which must never be linked. Reading a file leaves an
/// atime alone that lies in the future.
const APART: Timestamp = Timestamp { seconds: i32::MAX as i64 - 1, nanos: 0 };

/// Files with equal keys can be one file in a store.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FileKey {
    hash: Hash,
    frozen_mode: u32,
    mtime_seconds: i64,
    mtime_nanos: u32,
}

impl FileKey {
    pub(super) fn of(file: &FileNode) -> Self {
        let Timestamp { seconds, nanos } = file.mtime_on_disk();
        let frozen_mode = Modes::Frozen.of_file(file.mode);
        Self { hash: file.hash, frozen_mode, mtime_seconds: seconds, mtime_nanos: nanos }
    }
}

/// What a stat showed of an entry in a stored tree.
#[derive(Clone, Copy)]
pub(super) struct Observed {
    inode: u64,
    size: u64,
    /// A file's mtime, since every new link moves its ctime. Anything else's ctime.
    stamp: Timestamp,
    owner: u32,
    /// The twelve mode bits.
    mode: u16,
    kind: Kind,
    /// Whether it is a file that has another name too.
    pub(super) is_linked: bool,
    /// Whether it bears the mark of a file that stays apart.
    is_apart: bool,
}

impl From<Stat> for Observed {
    fn from(Stat { identity, owner, links, accessed, .. }: Stat) -> Self {
        let kind = identity.kind();
        let stamp = if kind == Kind::File { identity.mtime } else { identity.ctime };
        let inode = identity.inode.number;
        let mode = (identity.mode & 0o7777) as u16;
        let is_linked = kind == Kind::File && links > 1;
        Self {
            inode,
            size: identity.size,
            stamp,
            owner,
            mode,
            kind,
            is_linked,
            is_apart: accessed == APART,
        }
    }
}

impl Observed {
    /// Returns `None` if the entry cannot be reached.
    pub(super) fn at(cursor: &mut Cursor, path: &RelPath) -> Option<Self> {
        let stat = match path.is_root() {
            true => cursor.enter(path.borrowed()).and_then(Dir::stat),
            false => cursor.parent_of(path).and_then(|(dir, name)| dir.stat_child(name)),
        };
        stat.ok().map(Self::from)
    }

    /// A number that changes when the entry at `path` is touched or replaced.
    pub(super) fn fingerprint(&self, path: &RelPath) -> u64 {
        use std::hash::{DefaultHasher, Hash, Hasher};
        let mut hasher = DefaultHasher::new();
        (path, self.inode, self.size, self.stamp.as_nanos(), self.owner, self.mode)
            .hash(&mut hasher);
        (self.kind as u8).hash(&mut hasher);
        hasher.finish()
    }
}

/// Stats the entry at `path_of(i)` in `tree` for each `seen[i]` that is empty.
pub(super) fn observe_missing<'p>(
    tree: &Dir,
    seen: &mut [Option<Observed>],
    path_of: impl Fn(usize) -> &'p RelPath + Sync,
    control: &Control,
) -> Result<()> {
    const RUN: usize = 4 * pool::BATCH;
    let runs = seen.chunks_mut(RUN).enumerate().filter(|(_, run)| run.iter().any(Option::is_none));
    let start = || Cursor::new(tree);
    pool::run(control.readers(), runs.collect(), start, |cursor, (number, run), _| {
        for (offset, slot) in run.iter_mut().enumerate().filter(|(_, slot)| slot.is_none()) {
            *slot = Observed::at(cursor, path_of(number * RUN + offset));
        }
        control.check()
    })
    .map(drop)
}

/// The fingerprints of `tree` itself and of its `entries`, in order. This stats only
/// the entries that `seen` has nothing for, and adds them to it.
pub(super) fn fingerprints(
    tree: &Dir,
    entries: &[Entry],
    seen: &mut [Option<Observed>],
    control: &Control,
) -> Result<Vec<u64>> {
    observe_missing(tree, seen, |index| &entries[index].path, control)?;
    let top = tree.stat().ok().map(|stat| Observed::from(stat).fingerprint(&RelPath::root()));
    let below = entries
        .iter()
        .zip(seen)
        .filter_map(|(entry, seen)| Some(seen.as_ref()?.fingerprint(&entry.path)));
    let mut fingerprints: Vec<_> = below.chain(top).collect();
    fingerprints.sort_unstable();
    Ok(fingerprints)
}

/// Decides, from a stat alone, whether a stored entry is as we would have written it.
pub(super) struct ReuseRule<'a> {
    /// The owner that our new files get here. NFS can make that another user than us.
    pub(super) owner: u32,
    /// The folder of snapshots.
    pub(super) snapshots: &'a OutputDir,
    /// The files of the new snapshot that a program may well write to when it only means to
    /// read them, as it does to a database.
    apart: HashSet<RelPath>,
    /// A file of ours on the store's volume, made when it is first needed.
    scratch: OnceLock<Option<Mutex<(File, Staging<'a>)>>>,
}

impl<'a> ReuseRule<'a> {
    pub(super) fn new(owner: u32, snapshots: &'a OutputDir, apart: HashSet<RelPath>) -> Self {
        Self { owner, snapshots, apart, scratch: OnceLock::new() }
    }

    /// Whether the new snapshot's `file`, at `path`, may be a link to what was `found`.
    pub(super) fn allows_link(&self, found: &Observed, path: &RelPath, file: &FileNode) -> bool {
        !found.is_apart && !self.apart.contains(path) && self.allows_file(found, file)
    }

    /// Marks the files in `tree` that stay apart, so that no later snapshot links to them.
    pub(super) fn mark_apart(&self, tree: &Dir) -> sys::Result<()> {
        let mut cursor = Cursor::new(tree);
        for path in &self.apart {
            let file = cursor.parent_of(path).and_then(|(dir, name)| dir.open_file(name))?;
            let stat = file.stat()?;
            if stat.accessed != APART {
                file.set_times(Times { accessed: Some(APART), modified: stat.identity.mtime })?;
            }
        }
        Ok(())
    }

    fn allows_file(&self, found: &Observed, file: &FileNode) -> bool {
        let mtime = file.mtime_on_disk();
        found.kind == Kind::File
            && found.owner == self.owner
            && u32::from(found.mode) == Modes::Frozen.of_file(file.mode)
            && found.size == file.size
            && (found.stamp == mtime || Some(found.stamp) == self.as_stored(mtime))
    }

    /// Directories and links are never shared, so only their owner is judged here.
    pub(super) fn allows(&self, found: &Observed, entry: &Entry) -> bool {
        match &entry.node {
            Node::File(file) => {
                self.allows_file(found, file)
                    && !(found.is_linked && self.apart.contains(&entry.path))
            }
            Node::Directory { .. } | Node::Symlink { .. } => found.owner == self.owner,
        }
    }

    /// The mtime that a new file would end up with. Some file systems round or clamp it.
    fn as_stored(&self, mtime: Timestamp) -> Option<Timestamp> {
        let create = || {
            let staging = Staging::create(self.snapshots, 1).ok()?;
            let file = staging.dir.create_file(Name::literal("mtime"), 0o600).ok()?;
            Some(Mutex::new((file, staging)))
        };
        let (file, _) = &*self.scratch.get_or_init(create).as_ref()?.lock().ok()?;
        let times = Times { accessed: None, modified: mtime };
        file.set_times(times).and_then(|()| file.stat()).ok().map(|stat| stat.identity.mtime)
    }
}
