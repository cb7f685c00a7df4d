//! Saves the scope of a restore in the store, before anything in it is changed.
//!
//! Changed files are copied. The others are linked from the snapshot that is being
//! restored, never from the workspace, whose files a command may write.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use super::goal::{GoalRow, Want, is_within_any};
use super::plan::{Found, Plan, Step};
use super::unsaved::{DISCARD, Unsaved, UnsavedReason};
use super::{Mtimes, RestoreContext, access};
use crate::base::{RelPath, Result, pool};
use crate::fs::{Cursor, Input, Reader, Tree, Writer};
use crate::model::{Entry, FileNode, Id, Manifest, Node, Part, Pattern, Placed, Role, Undo};
use crate::snapshot::{Draft, Signer, Signing};
use crate::store::{Destination, Hold, NewSnapshot, Store};
use crate::sys::{Inode, Kind, OsError};

/// A workspace may hold anything, so only its owner may read an undo.
const FOLDER_MODE: u32 = 0o700;

/// Stores the undo of `plan`. Adds the files that cannot be read to `unsaved`.
pub(super) fn save(
    context: &RestoreContext,
    plan: &Plan,
    store: &Store,
    signing: &Signing,
    unsaved: &mut Vec<Unsaved>,
) -> Result<(Id, Hold)> {
    let key = signing.load()?;
    let output_dir = Destination::Store(store.clone()).output_dir(context.control)?;
    let draft = Draft::begin(&output_dir, store.path(), context.control)?;
    let mut entries = copy_changed(context, plan, &draft.tree(), unsaved)?;
    entries.extend(unchanged(context, plan, &draft.tree())?);
    Entry::sort(&mut entries);
    let manifest = &describe(context, plan, entries)?;
    let signer = key.as_ref().map_or(Signer::Nobody, Signer::Key);
    let new = NewSnapshot {
        manifest,
        signer,
        mode: FOLDER_MODE,
        widest_mode: FOLDER_MODE,
        share: true,
        written: Vec::new(),
        source: Some(&context.dir.path),
        previous: None,
    };
    store
        .insert_from(draft, new, context.template.snapshot)
        .map(|undo| (undo.id, Hold::on(&undo.snapshot)))
}

fn found_in<'s, 'a>(steps: &'s [Step<'a>]) -> impl Iterator<Item = (&'s Step<'a>, &'s Found)> {
    steps.iter().filter_map(|step| Some((step, step.found.as_deref()?)))
}

/// The entries that the restore will change or remove, in no order.
fn copy_changed(
    context: &RestoreContext,
    plan: &Plan,
    tree: &Tree,
    unsaved: &mut Vec<Unsaved>,
) -> Result<Vec<Entry>> {
    let found: Vec<_> = found_in(&plan.steps).chain(found_in(&plan.holders)).collect();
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
    /// For each file with several names, how many of them the restore removes.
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
                    return Err(error.with_hint(format!("make it readable, or {DISCARD}")));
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

/// The entries in the scope that are as the snapshot has them.
fn unchanged(context: &RestoreContext, plan: &Plan, tree: &Tree) -> Result<Vec<Entry>> {
    let is_unchanged = |row: &&GoalRow| {
        Step::find(&plan.steps, &row.path).is_none() && !is_within_any(&row.path, &plan.kept)
    };
    let mut entries = Vec::new();
    let mut writer = tree.writer();
    for row in context.goal.rows[1..].iter().filter(is_unchanged) {
        // The snapshot has the mount's own file at this path, not an empty one.
        if let (Want::MountPoint(_), Some(file)) = (&row.want, row.file()) {
            writer.create(&row.path, file.mode)?.close(0, file.mtime_on_disk())?;
        }
        let Some(mut node) = row.node().cloned() else { continue };
        // The goal's new time is not the snapshot's, and the file may not even have it yet.
        if let Node::File(file) = &mut node {
            file.mtime.take_if(|mtime| *mtime == context.goal.new_time.time);
        }
        entries.push(Entry { path: row.path().clone(), node });
    }
    Ok(entries)
}

/// The manifest of the undo whose entries these are.
fn describe(context: &RestoreContext, plan: &Plan, entries: Vec<Entry>) -> Result<Manifest> {
    let absent = absent(plan, &entries);
    let part = |target, entries| Part::new(target, Role::Copy, entries);
    let parts = if context.goal.covers_top() {
        vec![part(RelPath::root(), entries)]
    } else {
        let subtree = |top| entries[top..Entry::end_of(&entries, top)].to_vec();
        let tops = Entry::children(&entries, 0..entries.len());
        tops.map(|top| part(entries[top].path.clone(), subtree(top))).collect()
    };
    let mut manifest = Manifest::compose(context.template.manifest.algorithm(), None, parts)?;
    let globs = context.selection.exclude.iter().map(|glob| glob.as_bytes());
    // The index may be another by the time of the undo, so then no addition goes.
    let globs = globs.chain(context.selection.tracked.then_some(&b"*"[..]));
    manifest.undo = Some(Box::new(Undo {
        absent,
        kept: plan.kept.clone(),
        exclude: globs.map(|glob| Pattern(glob.to_owned())).collect(),
        gitignore: context.selection.gitignore,
        partial: context.goal.standard.mtimes() != Mtimes::Exact,
    }));
    Ok(manifest)
}

/// The paths at which the undo must leave nothing.
fn absent(plan: &Plan, entries: &[Entry]) -> Vec<RelPath> {
    let is_saved = |path: &RelPath| Entry::find(entries, path).is_some();
    let goes_with_parent = |path: &RelPath| {
        let parent = path.parent().and_then(|parent| Step::find(&plan.steps, &parent));
        parent.map(|index| &plan.steps[index]).is_some_and(|p| p.writes() && !p.makes_parent())
    };
    let written = plan.steps.iter().filter(|step| step.writes()).map(Step::path);
    let absent = written.filter(|path| !is_saved(path)).chain(&plan.absent);
    // A file that is saved stands for all that cannot be below it.
    let is_in_saved_leaf = |path: &RelPath| {
        let last = entries[..Entry::span(entries, path).start].last();
        last.is_some_and(|last| !last.is_directory() && path.is_within(&last.path))
    };
    let mut absent: Vec<_> =
        absent.filter(|path| !goes_with_parent(path) && !is_in_saved_leaf(path)).cloned().collect();
    absent.sort_unstable();
    absent
}
