//! One thread's place in a tree.
//!
//! A cursor reaches a directory by descending, one name at a time, from the
//! nearest ancestor that it holds open. It never opens `..` or follows a link.

use crate::base::{Name, PathRef, RelPath};
use crate::sys::{self, Dir, OsError, Stat};

/// This many of the nearest levels are always held.
const NEAR: usize = 4;

pub(crate) struct Cursor<'a> {
    base: &'a Dir,
    /// Our own handle to `base`, since listing moves a handle's position.
    top: Option<Dir>,
    /// The path of the last of `held`.
    path: Vec<u8>,
    held: Vec<Level>,
    missing: Missing,
}

struct Level {
    depth: usize,
    /// The length of this level's path.
    length: usize,
    dir: Dir,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Missing {
    Fail,
    Create,
    /// For a umask that takes the owner's own bits.
    CreateAndChmod,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(base: &'a Dir) -> Self {
        Self { base, top: None, path: Vec::new(), held: Vec::new(), missing: Missing::Fail }
    }

    /// A cursor that makes missing directories, for their owner alone.
    pub(crate) fn creating(base: &'a Dir, umask: u32) -> Self {
        let missing = if umask & 0o700 == 0 { Missing::Create } else { Missing::CreateAndChmod };
        Self { missing, ..Self::new(base) }
    }

    /// The directory that holds `path`, and the name in it.
    pub(crate) fn parent_of<'p>(&mut self, path: &'p RelPath) -> sys::Result<(&Dir, Name<'p>)> {
        let (parent, name) = path.split_last().ok_or(OsError::WrongKind)?;
        Ok((self.enter(parent)?, name))
    }

    /// Describes the entry at `path`, and not what a link there leads to.
    pub(crate) fn stat(&mut self, path: &RelPath) -> sys::Result<Stat> {
        match path.split_last() {
            Some((parent, name)) => self.enter(parent)?.stat_child(name),
            None => self.base.stat(),
        }
    }

    pub(crate) fn enter(&mut self, path: PathRef) -> sys::Result<&Dir> {
        let wanted = path.as_bytes();
        let leads_there = |level: &Level| {
            let rest = wanted.strip_prefix(&self.path[..level.length]);
            rest.is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
        };
        while self.held.pop_if(|level| !leads_there(level)).is_some() {}
        let (depth, length) = self.held.last().map_or((0, 0), |at| (at.depth, at.length));
        self.path.truncate(length);
        if length < wanted.len() {
            for (above, name) in path.names().enumerate().skip(depth) {
                self.descend(name, above + 1)?;
            }
        }
        match (self.held.last(), &mut self.top) {
            (Some(level), _) => Ok(&level.dir),
            (None, Some(top)) => Ok(top),
            (None, top) => Ok(top.insert(self.base.reopen()?)),
        }
    }

    fn descend(&mut self, name: Name, depth: usize) -> sys::Result<()> {
        let parent = self.held.last().map_or(self.base, |level| &level.dir);
        if self.missing != Missing::Fail {
            match parent.create_dir(name, 0o700) {
                Ok(()) | Err(OsError::AlreadyExists) => {}
                Err(other) => return Err(other),
            }
        }
        let dir = parent.open_dir(name)?;
        if self.missing == Missing::CreateAndChmod {
            dir.set_mode(0o700)?;
        }
        if depth > 1 {
            self.path.push(b'/');
        }
        self.path.extend(name.as_bytes());
        // Holding every ancestor could use up our descriptors. So the further up, the
        // fewer are held: one whose depth is a multiple of 2^k stays for 2^k levels.
        // That is at most 12 at a depth of 4,096, and climbing out of a deep tree
        // costs a logarithmic number of opens for each level.
        self.held.retain(|level| depth - level.depth < NEAR.max(1 << level.depth.trailing_zeros()));
        self.held.push(Level { depth, length: self.path.len(), dir });
        Ok(())
    }
}
