//! Copies entries that a survey has found, and checks that each is still what it found.

use std::collections::HashMap;

use super::plan::{Found, Step};
use super::unsaved::{Unsaved, UnsavedReason};
use super::{RestoreContext, access};
use crate::base::{RelPath, Result, pool};
use crate::fs::{Cursor, Input, Reader, Tree, Writer};
use crate::model::{Entry, FileNode, Node};
use crate::sys::{Inode, Kind, OsError};

pub(super) fn found_in<'s, 'a>(
    steps: &'s [Step<'a>],
) -> impl Iterator<Item = (&'s Step<'a>, &'s Found)> {
    steps.iter().filter_map(|step| Some((step, step.found.as_deref()?)))
}

/// Returns their entries, in no order. Adds the files that cannot be read to `unsaved`.
pub(super) fn copy(
    context: &RestoreContext,
    found: &[(&Step, &Found)],
    tree: &Tree,
    unsaved: &mut Vec<Unsaved>,
) -> Result<Vec<Entry>> {
    let mut names = HashMap::new();
    for (_, found) in found.iter().filter(|(_, found)| found.stat.links > 1) {
        *names.entry(found.stat.identity.inode).or_default() += 1;
    }
    let start = || Copier {
        context,
        names: &names,
        cursor: Cursor::new(&context.dir.dir),
        writer: tree.writer(),
        reader: Reader::new(context.template.manifest.algorithm(), context.control),
        entries: Vec::new(),
        unsaved: Vec::new(),
    };
    let copy = |copier: &mut Copier, (step, found): &(&Step, &Found)| copier.add(&step.path, found);
    // Two threads that opened one unreadable file would see each other's change of its mode.
    let is_closed = |found: &Found| found.stat.links > 1 && found.stat.identity.mode & 0o400 == 0;
    let (closed, open): (Vec<_>, Vec<_>) = found.iter().partition(|(_, found)| is_closed(found));
    let mut copiers = pool::each(context.control.threads(), &open, start, copy)?;
    copiers.extend(pool::each(1, &closed, start, copy)?);
    unsaved.extend(copiers.iter_mut().flat_map(|copier| copier.unsaved.drain(..)));
    Ok(copiers.into_iter().flat_map(|copier| copier.entries).collect())
}

/// One thread's state.
struct Copier<'a> {
    context: &'a RestoreContext<'a>,
    /// For each file with several names, how many of them are being copied.
    names: &'a HashMap<Inode, u64>,
    cursor: Cursor<'a>,
    writer: Writer<'a>,
    reader: Reader<'a>,
    entries: Vec<Entry>,
    unsaved: Vec<Unsaved>,
}

impl Copier<'_> {
    fn add(&mut self, path: &RelPath, found: &Found) -> Result<()> {
        let identity = found.stat.identity;
        let node = match identity.kind() {
            Kind::Directory => {
                Some(Node::Directory { mode: crate::fs::listed_directory_mode(identity.mode) })
            }
            Kind::File => self.copy(path, found)?.map(Node::File),
            Kind::Symlink | Kind::Special => found.link.clone().map(|link| Node::Symlink { link }),
        };
        self.entries.extend(node.map(|node| Entry { path: path.clone(), node }));
        self.context.control.check()
    }

    fn copy(&mut self, path: &RelPath, found: &Found) -> Result<Option<FileNode>> {
        let context = self.context;
        let seen = found.stat.identity;
        let names = self.names.get(&seen.inode).copied().unwrap_or(1);
        let parent = self.cursor.parent_of(path);
        let file =
            match parent.and_then(|(at, name)| access::open_file(at, name, &found.stat, names)) {
                Err(OsError::Denied) if names < found.stat.links => {
                    self.unsaved.push(Unsaved::new(path, UnsavedReason::UnreadableLink));
                    return Ok(None);
                }
                Err(OsError::Denied) => {
                    let error = context.failure("save", path)(OsError::Denied);
                    return Err(error.with_hint(context.way_out("make it readable")));
                }
                Err(cause) if cause.is_gone_or_replaced() => return Err(context.changed(path)),
                opened => opened.map_err(context.failure("save", path))?,
            };
        let stat = || file.stat().map_err(context.failure("stat", path));
        let before = stat()?;
        let mode = seen.permissions();
        let mtime = seen.mtime;
        if !before.identity.is_same_but_for_ctime(&seen) {
            return Err(context.changed(path));
        }
        let input = Input { file: &file, stat: &before, path };
        match self.writer.copy(path, (mode, mtime), input, &mut self.reader)? {
            Some(hash) if stat()?.identity.is_same_but_for_ctime(&seen) => {
                Ok(Some(FileNode { mode, size: seen.size, mtime: Some(mtime), hash }))
            }
            _ => Err(context.changed(path)),
        }
    }
}
