//! Writes a tree: first its files, from any thread and in any order, and then
//! its links, its empty directories and the modes of all its directories.

use std::borrow::Cow;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::flusher::Flusher;
use crate::base::{Control, Error, Name, RelPath, Result, Timestamp, pool};
use crate::fs::{Cursor, Input, Reader, SOLO_FROM};
use crate::model::{Entry, Hash, Modes, Node, Placed};
use crate::sys::{self, Dir, File, OsError, Times, Volume};

/// Smaller files are copied. A clone has no cached pages, so hashing it reads the
/// disk, and that costs more than the little space saved is worth.
const REFLINK_FROM: u64 = 64 << 10;
/// The unit in which runs of zeroes become holes.
const HOLE: usize = 4096;
/// How much of a file may pile up before the disk is told to start on it.
const WRITEBACK_STEP: u64 = 8 << 20;

/// A writer asks for a flush each time that it has made this many files.
const FLUSH_EVERY: usize = 256;

pub(crate) struct Tree<'a> {
    pub(crate) dir: &'a Dir,
    /// Where the tree will be once it is published, for errors.
    pub(crate) shown: &'a Path,
    /// A subtree of the manifest, and where in `dir` it is built instead.
    pub(crate) moved: Option<(RelPath, RelPath)>,
    pub(crate) modes: Modes,
    /// The atime that files get, if they do not keep that of their creation.
    pub(crate) accessed: Option<Timestamp>,
    /// The bits that creating an entry here leaves out of its mode.
    pub(crate) umask: u32,
    /// Set if the tree will be synced.
    pub(crate) flusher: Option<&'a Flusher>,
    pub(crate) control: &'a Control,
}

impl<'a> Tree<'a> {
    /// A tree that programs will work in, and that need not reach the disk.
    pub(crate) fn thawed(dir: &'a Dir, shown: &'a Path, umask: u32, control: &'a Control) -> Self {
        let modes = Modes::Thawed;
        Self { dir, shown, moved: None, modes, accessed: None, umask, flusher: None, control }
    }

    pub(crate) fn writer(&self) -> Writer<'_> {
        Writer {
            tree: self,
            cursor: Cursor::creating(self.dir, self.umask),
            can_reflink: true,
            created: 0,
        }
    }

    /// Completes the tree, given that every file among `entries` is written.
    pub(crate) fn finish(&self, entries: &[Entry]) -> Result<()> {
        let is_unwritten = |&(index, entry): &(usize, &Entry)| match entry.node {
            Node::File(_) => false,
            Node::Symlink { .. } => true,
            Node::Directory { .. } => Entry::end_of(entries, index) == index + 1,
        };
        let leaves: Vec<_> = entries.iter().enumerate().filter(is_unwritten).collect();
        let threads = self.threads_for(leaves.len());
        pool::each(threads, &leaves, || self.writer(), |writer, (_, entry)| writer.leaf(entry))?;

        let directories = entries.iter().filter_map(|entry| match entry.node {
            Node::Directory { mode } => Some((&entry.path, self.modes.of_directory(mode))),
            _ => None,
        });
        // A directory that its owner cannot search must wait for those below it.
        let (open, closed): (Vec<_>, Vec<_>) =
            directories.rev().partition(|(_, mode)| mode & 0o100 != 0);
        let set_mode = |cursor: &mut Cursor, &(path, mode): &(&RelPath, u32)| {
            self.control.check()?;
            let set = cursor.enter(self.placed(path).borrowed()).and_then(|dir| dir.set_mode(mode));
            set.map_err(self.failure("set the mode of", path))
        };
        pool::each(self.threads_for(open.len()), &open, || Cursor::new(self.dir), set_mode)?;
        pool::each(1, &closed, || Cursor::new(self.dir), set_mode).map(drop)
    }

    /// Makes each entry durable by itself, without waiting for others' data.
    pub(crate) fn sync_each(&self, entries: &[Entry]) -> Result<()> {
        let sync = |cursor: &mut Cursor, entry: &Entry| {
            let path = self.placed(&entry.path);
            let synced = cursor.parent_of(&path).and_then(|(dir, name)| match entry.node {
                Node::File(_) => dir.open_file(name)?.sync(),
                Node::Directory { .. } => dir.open_dir(name)?.sync(),
                Node::Symlink { .. } => Ok(()),
            });
            synced.map_err(self.failure("sync", &entry.path))
        };
        pool::each(self.control.threads(), entries, || Cursor::new(self.dir), sync).map(drop)
    }

    /// Few calls get one thread, since starting another costs dozens of calls.
    fn threads_for(&self, calls: usize) -> usize {
        if calls < 64 { 1 } else { self.control.threads() }
    }

    /// Where in `dir` the entry at `path` is built.
    pub(crate) fn placed<'p>(&self, path: &'p RelPath) -> Cow<'p, RelPath> {
        let moved = self.moved.as_ref().and_then(|(from, to)| path.rebased(from, to));
        moved.map_or(Cow::Borrowed(path), Cow::Owned)
    }

    fn failure(&self, action: &str, path: &RelPath) -> impl Fn(OsError) -> Error {
        move |cause| Error::io(action, self.shown.join(path), cause)
    }
}

/// One thread's access to a [`Tree`]. Parents are made as they are needed.
pub(crate) struct Writer<'a> {
    tree: &'a Tree<'a>,
    cursor: Cursor<'a>,
    can_reflink: bool,
    created: usize,
}

impl<'a> Writer<'a> {
    /// Creates a file, given the mode that its source had.
    pub(crate) fn create<'f>(&mut self, path: &'f RelPath, mode: u32) -> Result<NewFile<'f>>
    where
        'a: 'f,
    {
        let tree = self.tree;
        let mode = self.tree.modes.of_file(mode);
        self.created += 1;
        if let Some(flusher) = tree.flusher.filter(|_| self.created.is_multiple_of(FLUSH_EVERY)) {
            flusher.request(tree.dir);
        }
        let created = self.with_parent(path, |dir, name| {
            let file = dir.create_file(name, mode)?;
            if mode & tree.umask != 0 {
                file.set_mode(mode)?;
            }
            Ok(file)
        });
        let file = created.map_err(tree.failure("create", path))?;
        Ok(NewFile { tree, path, file, end: 0, unflushed: AtomicU64::new(0) })
    }

    /// Copies `input` to `path`, and gives the hash of what is now there, or
    /// nothing if the input was not of its size.
    pub(crate) fn copy(
        &mut self,
        path: &RelPath,
        (mode, mtime): (u32, Timestamp),
        input: Input,
        reader: &mut Reader,
    ) -> Result<Option<Hash>> {
        let mut new = self.create(path, mode)?;
        let hash = if self.reflink(&new, input)? {
            new.end = input.size();
            reader.hash(Input { file: &new.file, ..input })?
        } else if input.stat.allocated < input.size() {
            // SEEK_HOLE has reported unwritten data as a hole, so zeroes are found by reading.
            reader.copy(input, &mut |offset, chunk| new.write_sparse(offset, chunk))?
        } else {
            if input.size() >= SOLO_FROM && new.file.volume() == Ok(Volume::Stamping) {
                new.file.reserve(input.size());
            }
            new.end = input.size();
            reader.copy_in_any_order(input, &|offset, chunk| new.write(offset, chunk))?
        };
        new.close(input.size(), mtime).map(|()| hash)
    }

    fn reflink(&mut self, new: &NewFile, input: Input) -> Result<bool> {
        if !self.can_reflink || input.size() < REFLINK_FROM {
            return Ok(false);
        }
        self.can_reflink = new.file.clone_from(input.file).is_ok();
        if !self.can_reflink {
            // A clone that failed may have got some of the way.
            let size = new.file.stat().map_err(self.tree.failure("write", new.path))?.identity.size;
            if size > 0 {
                new.file.set_len(0).map_err(self.tree.failure("write", new.path))?;
            }
        }
        Ok(self.can_reflink)
    }

    /// Removes an entry that may never have been made.
    pub(crate) fn discard(&mut self, path: &RelPath, is_directory: bool) -> Result<()> {
        let remove = if is_directory { Dir::remove_dir } else { Dir::remove_file };
        match self.with_parent(path, remove) {
            Err(OsError::NotFound | OsError::NameTooLong) => Ok(()),
            removed => removed.map_err(self.tree.failure("remove", path)),
        }
    }

    /// Calls `act` with the directory that holds `path`, and the name in it.
    pub(crate) fn with_parent<T>(
        &mut self,
        path: &RelPath,
        act: impl FnOnce(&Dir, Name) -> sys::Result<T>,
    ) -> sys::Result<T> {
        let path = self.tree.placed(path);
        self.cursor.parent_of(&path).and_then(|(dir, name)| act(dir, name))
    }

    fn leaf(&mut self, entry: &Entry) -> Result<()> {
        self.tree.control.check()?;
        let made = match &entry.node {
            Node::Symlink { link } => {
                self.with_parent(&entry.path, |dir, name| dir.create_symlink(name, link))
            }
            _ => self.cursor.enter(self.tree.placed(&entry.path).borrowed()).map(drop),
        };
        made.map_err(self.tree.failure("create", &entry.path))
    }
}

/// A file that is being written.
pub(crate) struct NewFile<'a> {
    tree: &'a Tree<'a>,
    path: &'a RelPath,
    file: File,
    /// Where its data ends. What follows must be a hole.
    end: u64,
    /// The bytes that the disk has not been told to start on.
    unflushed: AtomicU64,
}

impl NewFile<'_> {
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(self.tree.failure("write", self.path))?;
        if self.tree.flusher.is_some()
            && self.unflushed.fetch_add(bytes.len() as u64, Relaxed) >= WRITEBACK_STEP
        {
            self.unflushed.store(0, Relaxed);
            self.file.start_writeback();
        }
        Ok(())
    }

    /// Leaves a hole for each block of zeroes.
    pub(crate) fn write_sparse(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut data_start = 0;
        for (index, block) in bytes.chunks(HOLE).enumerate() {
            if block == &[0; HOLE][..block.len()] {
                let hole_start = index * HOLE;
                if data_start < hole_start {
                    self.append(offset + data_start as u64, &bytes[data_start..hole_start])?;
                }
                data_start = hole_start + block.len();
            }
        }
        match &bytes[data_start..] {
            [] => Ok(()),
            data => self.append(offset + data_start as u64, data),
        }
    }

    fn append(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.end = offset + bytes.len() as u64;
        self.write(offset, bytes)
    }

    pub(crate) fn close(self, size: u64, mtime: Timestamp) -> Result<()> {
        let failure = self.tree.failure("write", self.path);
        if self.end < size {
            self.file.set_len(size).map_err(&failure)?;
        }
        let times = Times { accessed: self.tree.accessed, modified: mtime };
        self.file.set_times(times).map_err(&failure)?;
        self.file.close().map_err(&failure)
    }
}
