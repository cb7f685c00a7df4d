//! Writes all the new entries in a hidden folder inside the workspace, hashing each
//! byte on the way. So damage in the snapshot, or a full disk, stops a restore before
//! it has removed anything.

use super::access::{DirModes, Need};
use super::goal::Want;
use super::plan::{Plan, Step};
use super::{Job, Times};
use crate::base::{Name, RelPath, Result, Timestamp, pool};
use crate::fs::{self, OutputDir, Staging, StagingName, Tree, Writer};
use crate::live::{Learned, Learner};
use crate::model::{Entry, FileNode, Modes, Node, Placed, Totals};
use crate::snapshot::Contents;
use crate::sys::{Dir, ListBuffer, clock};

/// No other job's sweep takes a name that ends in this.
const SUFFIX: &str = ".restore";
/// The only name in the hidden folder.
const NEW: Name = Name::literal("new");

pub(crate) struct Staged<'a> {
    /// Holds each new entry at the path that it will have. Directories are still writable.
    pub(crate) tree: Dir,
    /// The files inside new directories. The others are learned as they are moved.
    pub(crate) learned: Vec<Learned>,
    _folder: Staging<'a>,
}

pub(crate) fn stage<'a>(job: &Job, plan: &Plan, top: &'a OutputDir) -> Result<Staged<'a>> {
    let (control, threads) = (job.control, job.control.threads());
    let folder = Staging::with_suffix(top, SUFFIX, threads)?;
    if job.is_reset() {
        folder.dir.drop_inherited_acls();
    }
    let (dir, umask) = folder.create_dir(NEW)?;
    let (shown, modes) = (&*job.dir.path, Modes::Thawed);
    let tree = Tree { dir: &dir, shown, moved: None, modes, umask, flusher: None, control };
    let entries = new_entries(job, plan);
    control.expect_bytes(Totals::of(&entries).bytes);

    let topmost: Vec<_> = plan.topmost().map(|step| step.path.clone()).collect();
    let start = || (job.contents(), tree.writer(), Learner::new(control));
    let workers = pool::each(threads, &entries, start, |(contents, writer, learner), entry| {
        let (path, Some(file)) = (&entry.path, entry.file()) else { return Ok(()) };
        write_file(path, file, contents, writer)?;
        if RelPath::find(&topmost, path).is_none() {
            let _ = writer.with_parent(path, |dir, name| {
                learner.written_in_private(dir, name, path, file.hash);
                Ok(())
            });
        }
        control.check()
    })?;
    let learners: Vec<_> = workers.into_iter().map(|(.., learner)| learner).collect();
    tree.finish(&entries)?;
    let learned = learners.into_iter().map(Learner::finish).collect::<Result<_>>()?;
    Ok(Staged { tree: dir, learned, _folder: folder })
}

/// Checks the bytes that [`stage`] would write, and writes nothing.
pub(crate) fn check_sources(job: &Job, plan: &Plan) -> Result<()> {
    let (entries, algorithm) = (new_entries(job, plan), job.manifest.algorithm());
    let check = |contents: &mut Contents, entry: &Entry| match entry.file() {
        Some(file) if file.size > 0 => contents.rehash(&entry.path, file, algorithm).map(drop),
        _ => Ok(()),
    };
    pool::each(job.control.threads(), &entries, || job.contents(), check).map(drop)
}

/// Removes the hidden folders of killed restores that lie outside the scope. Inside it
/// they are additions like any other, so a run's look-alike is saved in the undo.
pub(crate) fn sweep(job: &Job, modes: &DirModes) {
    let (top, mut found) = (&job.dir.dir, Vec::new());
    let _ = top.list(&mut ListBuffer::default(), |name, _, _| {
        found.extend(StagingName::before_suffix(name, SUFFIX).map(|id| id.with_suffix(SUFFIX)));
    });
    for name in found.iter().map(StagingName::as_name) {
        if job.manifest.entry(&name.into()).is_none() && is_laid_out_as_ours(top, name) {
            modes.open_up(top, &RelPath::root(), Need::Writing);
            let _ = fs::remove(top, name, job.control.threads());
        }
    }
}

fn is_laid_out_as_ours(top: &Dir, folder: Name) -> bool {
    let mut has_other = false;
    let listed = top.open_dir(folder).and_then(|folder| {
        folder.list(&mut ListBuffer::default(), |name, _, _| has_other |= name != NEW)
    });
    listed.is_ok() && !has_other
}

/// An empty file needs no source, and a mount point has none.
fn write_file(
    path: &RelPath,
    file: &FileNode,
    contents: &mut Contents,
    writer: &mut Writer,
) -> Result<()> {
    match file.size {
        0 => writer.create(path, file.mode)?.close(0, file.mtime_on_disk()),
        _ => contents.copy(path, file, writer),
    }
}

fn new_entries(job: &Job, plan: &Plan) -> Vec<Entry> {
    let now = clock::now();
    let time_for = |listed: Option<Timestamp>| match job.times {
        Times::Exact | Times::Listed => listed.or(Some(now)),
        Times::Present => Some(now),
    };
    let entry = |step: &Step| {
        let row = step.wanted?;
        let node = match (row.node(), &row.want) {
            (Some(Node::File(file)), _) => {
                Node::File(FileNode { mtime: time_for(file.mtime), ..*file })
            }
            // A directory that its owner cannot write cannot be moved into another.
            (Some(Node::Directory { mode }), _) | (_, Want::Parent { mode }) => {
                Node::Directory { mode: fs::lifted(*mode) | 0o700 }
            }
            (link, _) => link?.clone(),
        };
        Some(Entry { path: step.path.clone(), node })
    };
    plan.steps.iter().filter(|step| step.writes()).filter_map(entry).collect()
}
