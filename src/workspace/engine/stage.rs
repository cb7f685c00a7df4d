//! Writes all the new entries in hidden folders inside the directory, hashing each byte on
//! the way. So damage in the snapshot, or a full disk, is found before anything is removed.
//!
//! Each entry is staged in its *site*: the last existing directory on the way to the scope.
//! The directories above that may be read-only, another user's, or on another file system.

use std::collections::BTreeMap;

use super::access::{DirModes, Need};
use super::goal::{GoalRow, Want};
use super::plan::{Plan, Step};
use super::{Mtimes, RestoreContext};
use crate::base::Timestamp;
use crate::base::{Code, Error, Name, RelPath, Result, pool};
use crate::fs::{self, Cursor, StagingName, Tree, Writer};
use crate::fs::{Durability, Flusher};
use crate::live::{Learned, Learner};
use crate::model::{Entry, FileNode, Modes, Node, Placed};
use crate::snapshot::{self, Contents, Template};
use crate::sys::{self, Dir, clock};

/// Planning this many steps leaves much freed memory, beside which the writers would add their own.
const WORTH_TRIMMING: usize = 100_000;

/// No other job's sweep takes a name that ends in this.
pub(super) const SUFFIX: &str = ".restore";
/// The only name in a hidden folder.
const NEW: Name = Name::literal("new");

/// The hidden folders, which are removed when this is dropped. None is held open, since
/// there may be more sites than descriptors.
pub(super) struct Staged<'a> {
    context: &'a RestoreContext<'a>,
    /// The name of the hidden folder in each site.
    folders: BTreeMap<RelPath, StagingName>,
    /// The files inside new directories. The others are learned as they are moved.
    pub(super) learned: Vec<Learned>,
}

impl<'a> Staged<'a> {
    /// The directories that it writes are still writable.
    pub(super) fn write(
        context: &'a RestoreContext,
        plan: &Plan,
        modes: &DirModes,
    ) -> Result<Self> {
        let topmost: Vec<_> = plan.topmost().filter(|step| step.writes()).collect();
        let mut sites = BTreeMap::<RelPath, Vec<&Step>>::new();
        for step in &topmost {
            let steps = &plan.steps[Step::span(&plan.steps, &step.path)];
            sites.entry(site_of(context, &step.path)).or_default().extend(steps);
        }
        let files = sites.values().flatten().filter_map(|step| step.wanted?.file());
        context.control.expect_bytes(files.map(|file| file.size).fold(0, u64::saturating_add));
        if plan.steps.len() > WORTH_TRIMMING {
            sys::release_free_memory();
        }
        let mut staged = Self { context, folders: BTreeMap::new(), learned: Vec::new() };
        let mut learners = Vec::new();
        let flusher = Flusher::default();
        for (site, steps) in &sites {
            let (dir, umask) =
                staged.create(site, modes).map_err(context.failure("write in", site))?;
            let tree = Tree {
                dir: &dir,
                shown: &context.dir.path,
                moved: (!site.is_root()).then(|| (site.clone(), RelPath::root())),
                modes: Modes::Thawed,
                accessed: context.goal.standard.atime(),
                umask,
                flusher: (context.control.durability() == Durability::Synced).then_some(&flusher),
                control: context.control,
            };
            let written = write_entries(context, steps, &topmost, &tree);
            learners.extend(written.map_err(|error| with_all_damage(context, plan, error))?);
        }
        staged.learned = learners.into_iter().map(Learner::finish).collect::<Result<_>>()?;
        Ok(staged)
    }

    /// Makes the hidden folder in `site`. Returns the tree inside it, and the umask there.
    fn create(&mut self, site: &RelPath, modes: &DirModes) -> sys::Result<(Dir, u32)> {
        let mut cursor = Cursor::new(&self.context.dir.dir);
        let dir = cursor.enter(site.borrowed())?;
        modes.open_up(dir, site, Need::Writing);
        let (name, folder) = fs::create_locked(dir, SUFFIX)?;
        self.folders.insert(site.clone(), name.with_suffix(SUFFIX));
        // New entries get a shared folder's group only while its setgid bit is passed down.
        let mode = 0o700 | self.context.goal.standard.inherited_mode(&dir.stat()?.identity);
        folder.set_mode(mode)?;
        let (tree, umask) = fs::create_private(&folder, NEW)?;
        tree.set_mode(mode).map(|()| (tree, umask))
    }

    /// The directories in which something was staged. They may be on other file systems.
    pub(super) fn sites(&self) -> Vec<RelPath> {
        self.folders.keys().cloned().collect()
    }

    /// Where the new entry for `path` is, relative to the directory.
    pub(super) fn place_of(&self, path: &RelPath) -> RelPath {
        let site = site_of(self.context, path);
        let folder = self.folders.get(&site).map(|name| site.child(name.as_name()).child(NEW));
        folder.and_then(|folder| path.rebased(&site, &folder)).unwrap_or_default()
    }

    /// Removes our hidden folders below the top, and those that killed jobs left there.
    pub(super) fn sweep_below_top(&self, modes: &DirModes) {
        let rows = self.context.goal.rows[1..].iter();
        let mut cursor = Cursor::new(&self.context.dir.dir);
        for row in rows.filter(|row| matches!(row.want, Want::Parent { .. })) {
            self.sweep(&mut cursor, &row.path, modes);
        }
    }

    pub(super) fn sweep_top(mut self, modes: &DirModes) {
        self.sweep(&mut Cursor::new(&self.context.dir.dir), &RelPath::root(), modes);
        self.folders.clear();
    }

    /// Inside the scope, a killed job's folder is an addition like any other. So a folder
    /// that only looks like one has been saved in the undo by now.
    fn sweep(&self, cursor: &mut Cursor, site: &RelPath, modes: &DirModes) {
        let Ok(dir) = cursor.enter(site.borrowed()) else { return };
        for name in hidden_folders(dir) {
            if self.context.template.manifest.entry(&site.child(name.as_name())).is_none() {
                modes.open_up(dir, site, Need::Writing);
                let _ = fs::remove(dir, name.as_name(), self.context.control.threads());
            }
        }
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        let mut cursor = Cursor::new(&self.context.dir.dir);
        for (site, name) in &self.folders {
            // What stays is left to the next job's sweep.
            if let Ok(dir) = cursor.enter(site.borrowed()) {
                let _ = fs::remove(dir, name.as_name(), self.context.control.threads());
            }
        }
    }
}

/// `path` is that of a topmost step, so every directory above it exists.
fn site_of(context: &RestoreContext, path: &RelPath) -> RelPath {
    let rows = &context.goal.rows;
    let is_outside_scope = |above: &RelPath| {
        let row = GoalRow::find(rows, above).map(|index| &rows[index]);
        above != path && row.is_some_and(|row| matches!(row.want, Want::Parent { .. }))
    };
    path.descent().take_while(is_outside_scope).last().unwrap_or_default()
}

fn write_entries<'a>(
    context: &'a RestoreContext,
    steps: &[&Step],
    topmost: &[&Step],
    tree: &Tree,
) -> Result<Vec<Learner<'a>>> {
    let control = context.control;
    let owner = context.goal.standard.owner();
    // A change of owner moves the ctime, which would void what was learned.
    let learns = context.cache.is_some() && owner.is_none();
    // Threads do not get equal shares.
    let share = if learns { 2 * steps.len() / control.threads() } else { 0 };
    let start = || (context.contents(), tree.writer(), context.learner().expecting(share));
    let now = clock::now();
    let workers = pool::each(control.readers(), steps, start, |worker, step| {
        let (contents, writer, learner) = worker;
        let Some(entry) = new_entry(context, step, now) else { return Ok(()) };
        let Some(file) = entry.file() else { return Ok(()) };
        write_file(&entry.path, file, contents, writer)?;
        if learns && topmost.binary_search_by(|top| top.path().cmp(&entry.path)).is_err() {
            let _ = writer.with_parent(&entry.path, |dir, name| {
                learner.written_in_private(dir, name, &entry.path, file.hash);
                Ok(())
            });
        }
        control.check()
    })?;
    let learners = workers.into_iter().map(|(.., learner)| learner).collect();
    // Only an owner needs the files again, and a list of them all would be large.
    let entries = steps.iter().filter_map(|step| new_entry(context, step, now));
    let entries: Vec<_> =
        entries.filter(|entry| owner.is_some() || entry.file().is_none()).collect();
    tree.finish(&entries)?;
    owner.map_or(Ok(()), |owner| owner.give_entries(&entries, tree)).map(|()| learners)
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

/// If the snapshot is damaged, the error should list all the damage and not just the first.
fn with_all_damage(context: &RestoreContext, plan: &Plan, error: Error) -> Error {
    if error.code() != Code::Differs {
        return error;
    }
    let Template { snapshot, manifest, .. } = context.template;
    let copied = |step: &&Step| step.writes() && manifest.entry(&step.path).is_some();
    let paths = plan.topmost().filter(copied).map(Step::path);
    snapshot::check_each(snapshot, manifest, paths, false, context.control).err().unwrap_or(error)
}

/// Checks the bytes that [`Staged::write`] would write, and writes nothing.
pub(super) fn check_sources(context: &RestoreContext, plan: &Plan) -> Result<()> {
    let now = clock::now();
    let entries: Vec<_> =
        plan.steps.iter().filter_map(|step| new_entry(context, step, now)).collect();
    pool::each(context.control.threads(), &entries, || context.contents(), Contents::check)
        .map(drop)
}

/// The entry that `step` writes, as it is staged.
fn new_entry(context: &RestoreContext, step: &Step, now: Timestamp) -> Option<Entry> {
    let mut entry = step.wanted.filter(|_| step.writes())?.entry()?;
    let mtimes = context.goal.standard.mtimes();
    match &mut entry.node {
        Node::File(file) if mtimes == Mtimes::Present || file.mtime.is_none() => {
            file.mtime = Some(now);
        }
        // A directory that its owner cannot write cannot be moved into another.
        Node::Directory { mode } => *mode = fs::lifted(*mode) | 0o700,
        _ => {}
    }
    Some(entry)
}

/// Whether a job was killed while it was filling `dir`.
pub(crate) fn has_killed_staging(dir: &Dir) -> bool {
    !hidden_folders(dir).is_empty()
}

/// The folders in `dir` that have our kind of name, and our layout.
fn hidden_folders(dir: &Dir) -> Vec<StagingName> {
    let ours = |name: &RelPath| {
        let name = name.name()?;
        let id = StagingName::before_suffix(name, SUFFIX)?;
        let inside = dir.open_dir(name).and_then(|folder| folder.names()).ok()?;
        inside.iter().all(|name| name.name() == Some(NEW)).then(|| id.with_suffix(SUFFIX))
    };
    dir.names().unwrap_or_default().iter().filter_map(ours).collect()
}
