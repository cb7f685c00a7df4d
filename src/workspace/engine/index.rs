//! Gives the index of a made `.git` the stat data of the files beside it.
//!
//! The snapshot's index has none. With that, `git status` would hash the whole tree, and
//! `git apply --index` would refuse every file. An entry gets stat data only if its file is
//! known to hold the entry's blob, since git will then not read it.

use super::access::{DirModes, Need};
use super::goal::{GoalRow, Want, is_within_any};
use super::plan::Plan;
use super::{Mtimes, RestoreContext};
use crate::base::{Context, RelPath, Result, path_order, pool};
use crate::fs::{self, Cursor};
use crate::git::index_file::{self, IndexEntry, StatData};
use crate::git::objects::ObjectFormat;
use crate::model::{FileNode, Hash, Manifest, Node, Placed};
use crate::snapshot::Contents;
use crate::sys::File;

/// The snapshot's index, checked against its manifest.
pub(super) struct MadeIndex<'a> {
    context: &'a RestoreContext<'a>,
    path: &'a RelPath,
    mode: u32,
    bytes: Vec<u8>,
    /// For each entry, the row of the file or link that holds its blob.
    rows: Vec<Option<usize>>,
}

impl<'a> MadeIndex<'a> {
    /// Returns `None` if the goal has no made index, or that needs no change.
    pub(super) fn read(context: &'a RestoreContext, plan: &Plan) -> Result<Option<Self>> {
        let goal = context.goal;
        let Some(path) = &goal.git_index else { return Ok(None) };
        let Some(file) = GoalRow::find(&goal.rows, path).and_then(|row| goal.rows[row].file())
        else {
            return Ok(None);
        };
        // Git may have changed the old index's inode, which a reset must not keep.
        let is_current =
            plan.steps.is_empty() && plan.to_retime.is_empty() && !goal.standard.is_pristine();
        if is_current || is_within_any(path, &plan.kept) {
            return Ok(None);
        }
        let mut bytes = Vec::with_capacity(file.size as usize);
        context.contents().read(path, file, &mut |chunk| bytes.extend_from_slice(chunk))?;
        let mut index = Self { context, path, mode: file.mode, bytes, rows: Vec::new() };
        index.find_rows().map(|()| Some(index))
    }

    fn find_rows(&mut self) -> Result<()> {
        let rows = &self.context.goal.rows;
        let mut live = Vec::new();
        let mut next = 0;
        index_file::visit_entries(
            &self.bytes,
            format_of(self.context.template.manifest),
            |entry| {
                // The two orders are nearly the same, so the row is mostly one of the next few.
                let mut near = (next..rows.len()).take(4);
                let found =
                    near.find(|&row| rows[row].path.as_bytes() == entry.path).or_else(|| {
                        rows.binary_search_by(|row| path_order(row.path.as_bytes(), entry.path))
                            .ok()
                    });
                next = found.map_or(next, |row| row + 1);
                let is_leaf = |&row: &usize| {
                    matches!(rows[row].want, Want::Entry(Node::File(_) | Node::Symlink { .. }))
                };
                let found = found.filter(is_leaf);
                if let Some(row) = found.filter(|&row| !rows[row].is_checked_out) {
                    live.push(LiveEntry {
                        position: self.rows.len(),
                        row,
                        object: entry.object.into(),
                    });
                }
                self.rows.push(found);
            },
        );
        for (entry, holds_blob) in live.iter().zip(self.which_hold_their_blobs(&live)?) {
            self.rows[entry.position].take_if(|_| holds_blob == 0);
        }
        Ok(())
    }

    /// A file from the live worktree may differ from the commit, so its blob id is computed.
    /// Gives 1 or 0 for each, and the store remembers the answer.
    fn which_hold_their_blobs(&self, live: &[LiveEntry]) -> Result<Vec<u8>> {
        let context = self.context;
        let positions: Vec<_> = live.iter().map(|entry| entry.position).collect();
        let question = ("blobs", context.template.id.0.0, positions);
        let cache = context.cache.filter(|_| !live.is_empty());
        if let Some(answer) = cache.and_then(|store| store.recall(&question)) {
            return Ok(answer);
        }
        let format = format_of(context.template.manifest);
        let numbered: Vec<_> = live.iter().enumerate().collect();
        let start = || (context.contents(), Vec::new());
        let workers = pool::each(context.control.threads(), &numbered, start, |worker, item| {
            let (contents, matching) = worker;
            let (number, entry) = *item;
            if blob_id(contents, &context.goal.rows[entry.row], format)? == entry.object {
                matching.push(number);
            }
            Ok(())
        })?;
        let mut answer = vec![0; live.len()];
        workers
            .into_iter()
            .flat_map(|(_, matching)| matching)
            .for_each(|number| answer[number] = 1);
        cache.inspect(|store| store.remember(&question, &answer));
        Ok(answer)
    }

    /// Replaces the directory's index. Its mtime is the present, because git reads every
    /// file that is not older than the index.
    pub(super) fn write(mut self, plan: &Plan, modes: &DirModes) -> Result<()> {
        let context = self.context;
        let stats = self.stat_data(plan)?;
        let mut rows = self.rows.iter();
        let stat_of = |_: &IndexEntry| {
            rows.next().copied().flatten().map(|row| stats[row]).unwrap_or_default()
        };
        let format = format_of(context.template.manifest);
        if index_file::set_stat_data(&mut self.bytes, format, stat_of).is_none() {
            return Ok(());
        }
        let shown = context.shown(self.path);
        let mut cursor = Cursor::new(&context.dir.dir);
        let (dir, name) = cursor.parent_of(self.path).cannot("write", &shown)?;
        modes.open_up(dir, &self.path.parent().unwrap_or_default(), Need::Writing);
        fs::replace_file(dir, name, self.mode, false, |out| out.write_all(&self.bytes))
            .cannot("write", &shown)?;
        context.goal.standard.owner().map_or(Ok(()), |owner| {
            owner.give(&dir.open_mount_point(name).cannot("open", &shown)?, &shown)
        })
    }

    /// The stat data of each row, or zeroes.
    fn stat_data(&self, plan: &Plan) -> Result<Vec<StatData>> {
        let context = self.context;
        let rows = &context.goal.rows;
        let written = plan.steps.iter().filter(|step| step.writes());
        let mut changed: Vec<_> =
            written.filter_map(|step| GoalRow::find(rows, &step.path)).collect();
        changed.extend(plan.to_retime.iter().map(|(row, _)| row));
        let has_own_time = context.goal.standard.mtimes() == Mtimes::Present;
        let start = || (Cursor::new(&context.dir.dir), Vec::new());
        let workers = pool::each(context.control.threads(), &changed, start, |worker, &row| {
            let (cursor, found) = worker;
            let Ok(stat) = cursor.stat(&rows[row].path) else { return Ok(()) };
            // A write since the rename would have moved the mtime from the one that we set.
            let is_as_written = |file: &FileNode| {
                stat.identity.size == file.size
                    && (has_own_time || file.mtime == Some(stat.identity.mtime))
            };
            if rows[row].file().is_none_or(is_as_written) {
                found.push((row, StatData::from(&stat)));
            }
            Ok(())
        })?;
        let mut stats = vec![StatData::default(); rows.len()];
        let found = workers.iter().flat_map(|(_, found)| found);
        plan.unchanged.iter().chain(found).for_each(|&(row, stat)| stats[row] = stat);
        Ok(stats)
    }
}

/// An entry of the index whose file was not written from the commit.
struct LiveEntry {
    /// Its place in the index.
    position: usize,
    row: usize,
    object: Vec<u8>,
}

fn blob_id(contents: &mut Contents, row: &GoalRow, format: ObjectFormat) -> Result<Vec<u8>> {
    let mut hasher;
    match row.node() {
        Some(Node::File(file)) => {
            hasher = format.blob_hasher(file.size);
            contents.read(&row.path, file, &mut |chunk| hasher.update(chunk))?;
        }
        Some(Node::Symlink { link }) => {
            hasher = format.blob_hasher(link.len() as u64);
            hasher.update(link);
        }
        _ => return Ok(Vec::new()),
    }
    Ok(hasher.finish())
}

fn format_of(manifest: &Manifest) -> ObjectFormat {
    ObjectFormat::of_commit(manifest.commit())
}

/// The hash that an index of `size` bytes would have without its stat data.
pub(super) fn hash_without_stat_data(file: &File, size: u64, manifest: &Manifest) -> Option<Hash> {
    let mut bytes = file.read_whole(size).ok()?;
    index_file::set_stat_data(&mut bytes, format_of(manifest), |_| StatData::default())?;
    Some(manifest.algorithm().hash(&bytes))
}
