//! Saves the scope of a restore in the store, before anything in it is changed.
//!
//! Changed files are copied. The others are linked from the snapshot that is being
//! restored, never from the workspace, whose files a run may write.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::Serialize;

use super::access;
use super::apply::changed;
use super::goal::{Row, Want};
use super::plan::{Found, Plan, Step};
use super::survey::MAX_PATH_BYTES;
use super::{Job, Times};
use crate::base::{Code, Error, RelPath, Result, json, pool};
use crate::fs::{Cursor, Input, Reader, Tree, Writer};
use crate::model::{Entry, FileNode, Id, Limits, Manifest, Node, Part, Pattern, Placed};
use crate::model::{Role, Undo};
use crate::snapshot::{Draft, Signer, Signing};
use crate::store::{Destination, Hold, NewSnapshot, Store};
use crate::sys::{Inode, Kind, OsError};

/// A workspace may hold anything, so only its owner may read an undo.
const FOLDER_MODE: u32 = 0o700;

const DISCARD: &str = "restore without an undo, with --discard";

/// Something that a restore removed, and that its undo cannot bring back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unsaved {
    /// The entry, relative to the workspace.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Why it could not be saved.
    pub reason: UnsavedReason,
}

/// Why an undo lacks something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UnsavedReason {
    /// It is a FIFO, socket or device, such as an overlay's whiteout.
    SpecialFile,
    /// It is a directory of an overlay's upper layer. Its files are saved, but not the
    /// attributes that made it a layer.
    UpperLayer,
    /// It cannot be read, and has another name outside the scope, which stays.
    UnreadableLink,
}

impl Unsaved {
    fn new(path: &RelPath, reason: UnsavedReason) -> Self {
        Self { path: path.as_ref().to_owned(), reason }
    }

    pub(crate) fn warning(&self) -> String {
        let what = match self.reason {
            UnsavedReason::SpecialFile => "is a special file",
            UnsavedReason::UpperLayer => "is an overlay's upper layer",
            UnsavedReason::UnreadableLink => "is a hard link that cannot be read",
        };
        format!("{} {what}, which the undo cannot bring back", crate::base::text::quote(&self.path))
    }
}

/// What can be told without opening a file. It refuses what is past an undo's limits.
pub(crate) fn unsaved(job: &Job, plan: &Plan) -> Result<Vec<Unsaved>> {
    let (mut unsaved, mut bytes) = (Vec::new(), 0u64);
    for (step, found) in found_in(&plan.steps) {
        let refusal = |code, problem: String| {
            let top = plan.topmost().find(|top| step.path.is_within(&top.path)).unwrap_or(step);
            Error::about(code, job.shown(&top.path), problem)
                .with_hint(format!("move it away, or {DISCARD}"))
        };
        match found.stat.identity.kind() {
            Kind::Special => unsaved.push(Unsaved::new(&step.path, UnsavedReason::SpecialFile)),
            Kind::File => bytes = bytes.saturating_add(found.stat.identity.size),
            _ => {}
        }
        if found.is_unexplored {
            let problem = format!("holds a path of over {MAX_PATH_BYTES} bytes, too long to save");
            return Err(refusal(Code::PathLimit, problem));
        } else if bytes > Limits::default().max_bytes {
            let problem = format!("takes the undo past {} bytes", Limits::default().max_bytes);
            return Err(refusal(Code::ByteLimit, problem));
        }
    }
    let layers = plan.with_attributes.iter();
    let layers = layers.filter(|path| !Step::span(&plan.steps, path).is_empty());
    unsaved.extend(layers.map(|path| Unsaved::new(path, UnsavedReason::UpperLayer)));
    Ok(unsaved)
}

/// Stores the undo of `plan`. Adds the files that cannot be read to `unsaved`.
pub(crate) fn save(
    job: &Job,
    plan: &Plan,
    store: &Store,
    signing: &Signing,
    unsaved: &mut Vec<Unsaved>,
) -> Result<(Id, Hold)> {
    let key = signing.load()?;
    let output_dir = Destination::Store(store.clone()).output_dir()?;
    let draft = Draft::begin(&output_dir, store.path(), true, job.control)?;
    let mut entries = copy_changed(job, plan, &draft.tree(), unsaved)?;
    entries.extend(unchanged(job, plan, &draft.tree())?);
    Entry::sort(&mut entries);
    let manifest = &describe(job, plan, entries)?;
    let signer = key.as_ref().map_or(Signer::Nobody, Signer::Key);
    let (mode, source) = (FOLDER_MODE, Some(&*job.dir.path));
    let new = NewSnapshot {
        manifest,
        signer,
        mode,
        widest_mode: mode,
        share: true,
        source,
        previous: None,
    };
    store.insert_undo(draft, new, job.snapshot).map(|undo| (undo.id, Hold::on(&undo.snapshot)))
}

fn found_in<'s, 'a>(steps: &'s [Step<'a>]) -> impl Iterator<Item = (&'s Step<'a>, &'s Found)> {
    steps.iter().filter_map(|step| Some((step, step.found.as_ref()?)))
}

/// The entries that the restore will change or remove, in no order.
fn copy_changed(
    job: &Job,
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
        job,
        names: &names,
        cursor: Cursor::new(&job.dir.dir),
        writer: tree.writer(),
        reader: Reader::new(job.manifest.algorithm(), job.control),
        entries: Vec::new(),
        unsaved: Vec::new(),
    };
    let copy = |copier: &mut Copier, (step, found): &(&Step, &Found)| copier.add(&step.path, found);
    // Two threads that opened one unreadable file would see each other's change of its mode.
    let is_closed = |found: &Found| found.stat.links > 1 && found.stat.identity.mode & 0o400 == 0;
    let (closed, open): (Vec<_>, Vec<_>) = found.iter().partition(|(_, found)| is_closed(found));
    let mut copiers = pool::each(job.control.threads(), &open, start, copy)?;
    copiers.extend(pool::each(1, &closed, start, copy)?);
    unsaved.extend(copiers.iter_mut().flat_map(|copier| copier.unsaved.drain(..)));
    Ok(copiers.into_iter().flat_map(|copier| copier.entries).collect())
}

/// One thread's state.
struct Copier<'a> {
    job: &'a Job<'a>,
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
            Kind::Directory => Some(Node::Directory { mode: identity.permissions() }),
            Kind::File => self.copy(path, found)?.map(Node::File),
            Kind::Symlink | Kind::Special => found.link.clone().map(|link| Node::Symlink { link }),
        };
        self.entries.extend(node.map(|node| Entry { path: path.clone(), node }));
        self.job.control.check()
    }

    fn copy(&mut self, path: &RelPath, found: &Found) -> Result<Option<FileNode>> {
        let (job, seen) = (self.job, found.stat.identity);
        let names = self.names.get(&seen.inode).copied().unwrap_or(1);
        let parent = self.cursor.parent_of(path);
        let file =
            match parent.and_then(|(at, name)| access::open_file(at, name, &found.stat, names)) {
                Err(OsError::Denied) if names < found.stat.links => {
                    self.unsaved.push(Unsaved::new(path, UnsavedReason::UnreadableLink));
                    return Ok(None);
                }
                Err(OsError::Denied) => {
                    let error = job.failure("save", path)(OsError::Denied);
                    return Err(error.with_hint(format!("make it readable, or {DISCARD}")));
                }
                Err(cause) if cause.is_gone_or_replaced() => return Err(changed(job, path)),
                opened => opened.map_err(job.failure("save", path))?,
            };
        let stat = || file.stat().map_err(job.failure("stat", path));
        let (before, mode, mtime) = (stat()?, seen.permissions(), seen.mtime);
        if !before.identity.is_same_but_for_ctime(&seen) {
            return Err(changed(job, path));
        }
        let input = Input { file: &file, stat: &before, path };
        match self.writer.copy(path, (mode, mtime), input, &mut self.reader)? {
            Some(hash) if stat()?.identity.is_same_but_for_ctime(&seen) => {
                Ok(Some(FileNode { mode, size: seen.size, mtime: Some(mtime), hash }))
            }
            _ => Err(changed(job, path)),
        }
    }
}

/// The entries in the scope that are as the snapshot has them.
fn unchanged(job: &Job, plan: &Plan, tree: &Tree) -> Result<Vec<Entry>> {
    let is_kept = |path: &RelPath| {
        let before = &plan.kept[..plan.kept.partition_point(|kept| kept <= path)];
        before.last().is_some_and(|kept| path.is_within(kept))
    };
    let is_unchanged =
        |row: &&Row| Step::find(&plan.steps, &row.path).is_none() && !is_kept(&row.path);
    let (mut entries, mut writer) = (Vec::new(), tree.writer());
    for row in job.goal.rows[1..].iter().filter(is_unchanged) {
        // The snapshot has the mount's own file at this path, not an empty one.
        if let Want::MountPoint(Node::File(file)) = &row.want {
            writer.create(&row.path, file.mode)?.close(0, file.mtime_on_disk())?;
        }
        entries.extend(row.node().map(|node| Entry { path: row.path.clone(), node: node.clone() }));
    }
    Ok(entries)
}

/// The manifest of the undo whose entries these are.
fn describe(job: &Job, plan: &Plan, entries: Vec<Entry>) -> Result<Manifest> {
    let absent = absent(plan, &entries);
    let part = |target: RelPath, entries| Part {
        source: target.clone(),
        target,
        role: Role::Copy,
        scratch: Vec::new(),
        entries,
    };
    let parts = if job.goal.rows[0].node().is_some() {
        vec![part(RelPath::root(), entries)]
    } else {
        let subtree = |top| entries[top..Entry::end_of(&entries, top)].to_vec();
        let tops = Entry::children(&entries, 0..entries.len());
        tops.map(|top| part(entries[top].path.clone(), subtree(top))).collect()
    };
    let mut manifest = Manifest::compose(job.manifest.algorithm(), None, parts)?;
    let globs = job.selection.exclude.iter().map(|glob| glob.as_bytes());
    // The index may be another by the time of the undo, so then no addition goes.
    let globs = globs.chain(job.selection.tracked.then_some(&b"*"[..]));
    manifest.undo = Some(Undo {
        absent,
        kept: plan.kept.clone(),
        exclude: globs.map(|glob| Pattern(glob.to_owned())).collect(),
        gitignore: job.selection.gitignore,
        partial: job.times != Times::Exact,
    });
    Ok(manifest)
}

/// The paths at which the undo must leave nothing.
fn absent(plan: &Plan, entries: &[Entry]) -> Vec<RelPath> {
    let is_saved = |path: &RelPath| Entry::find(entries, path).is_some();
    let goes_with_parent = |path: &RelPath| {
        let parent = path.parent().and_then(|parent| Step::find(&plan.steps, &parent));
        parent.map(|index| &plan.steps[index]).is_some_and(|p| p.writes() && !p.makes_parent())
    };
    let written = plan.steps.iter().filter(|step| step.writes()).map(|step| &step.path);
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
