//! Lets a comparison read what a command has closed to its own owner.
//!
//! Otherwise an attempt could escape grading with one `chmod 0`.

use std::path::Path;

use crate::base::{Control, RelPath, Result};
use crate::fs::{Cursor, listed_directory_mode, paths};
use crate::model::{Entry, Node, Placed};
use crate::sys::{self, Dir, Kind};

/// The entries that were opened, which get their modes back when this is dropped.
pub(crate) struct Opened {
    top: Dir,
    /// Each directory comes before what is in it.
    modes: Vec<(RelPath, u32)>,
}

impl Opened {
    /// Gives the owner the right to read everything in the directory at `path`. What
    /// cannot be opened stays closed, and the comparison then reports it.
    pub(crate) fn all_in(path: &Path, control: &Control) -> Result<Self> {
        let mut opened = Self { top: paths::open_dir(path)?, modes: Vec::new() };
        let mut cursor = Cursor::new(&opened.top);
        let mut pending = vec![RelPath::root()];
        while let Some(path) = pending.pop() {
            control.check()?;
            let Ok(found) = cursor.stat(&path).map(|stat| stat.identity) else { continue };
            let needed = match found.kind() {
                Kind::Directory => 0o500,
                Kind::File => 0o400,
                Kind::Symlink | Kind::Special => continue,
            };
            let mode = found.mode & 0o7777;
            if mode & needed != needed
                && set_mode(&opened.top, &mut cursor, &path, mode | needed).is_ok()
            {
                opened.modes.push((path.clone(), mode));
            }
            if found.kind() == Kind::Directory {
                let names = cursor.enter(path.borrowed()).and_then(Dir::names);
                pending.extend(names.iter().flatten().map(|name| path.join(name.borrowed())));
            }
        }
        drop(cursor);
        Ok(opened)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.modes.is_empty()
    }

    /// Puts the modes that the command left into the result of a scan.
    pub(crate) fn correct(&self, entries: &mut [Entry]) {
        for (path, closed) in &self.modes {
            match Entry::find(entries, path).map(|index| &mut entries[index].node) {
                Some(Node::Directory { mode }) => *mode = listed_directory_mode(*closed),
                Some(Node::File(file)) => file.mode = closed & 0o777,
                Some(Node::Symlink { .. }) | None => {}
            }
        }
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        let mut cursor = Cursor::new(&self.top);
        for (path, mode) in self.modes.iter().rev() {
            let _ = set_mode(&self.top, &mut cursor, path, *mode);
        }
    }
}

/// The handle keeps to one inode, and a link's mode cannot be set through it.
fn set_mode(top: &Dir, cursor: &mut Cursor, path: &RelPath, mode: u32) -> sys::Result<()> {
    if path.is_root() {
        return top.set_mode(mode);
    }
    cursor.parent_of(path).and_then(|(dir, name)| dir.open_mount_point(name))?.set_mode(mode)
}
