//! Gives the index of a made `.git` the stat data of the files beside it.
//!
//! The snapshot's index has none. With that, `git status` would hash the whole tree, and
//! `git apply --index` would refuse every file. An entry gets stat data only if its file is
//! known to hold the entry's blob, since git will then not read it.

use std::collections::HashMap;
use std::io::Write;
use std::sync::OnceLock;

use super::access::{DirModes, Need};
use super::goal::{Goal, GoalRow, Want, is_within_any};
use super::plan::Plan;
use super::{Mtimes, RestoreContext, Standard};
use crate::base::{Code, Context, Error, RelPath, Result, path_order, pool};
use crate::fs::Durability;
use crate::fs::{self, Cursor};
use crate::git::index_file::{self, IndexEntry, StatData};
use crate::git::objects::ObjectFormat;
use crate::model::{Entry, FileNode, Hash, Manifest, Node, Placed};
use crate::snapshot::{Contents, Template};
use crate::sys::{File, Stat, with_huge_pages};

/// For each row of a goal that has a made index, the stat data of its entry once that is right.
pub(super) struct RowStats(Vec<OnceLock<StatData>>);

impl RowStats {
    pub(super) fn new(goal: &Goal) -> Self {
        let writes_index =
            goal.git_index.is_some() && !matches!(goal.standard, Standard::Dated { .. });
        let count = if writes_index { goal.rows.len() } else { 0 };
        let mut stats = with_huge_pages(Vec::with_capacity(count));
        stats.resize_with(count, OnceLock::new);
        Self(stats)
    }

    pub(super) fn note(&self, row: usize, stat: &Stat) {
        self.0.get(row).map(|cell| cell.set(StatData::from(stat)));
    }
}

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
    /// Returns `None` if the goal has no made index, or nothing will be written.
    pub(super) fn read(context: &'a RestoreContext) -> Result<Option<Self>> {
        let goal = context.goal;
        let Some(path) = goal.git_index.as_ref().filter(|_| !context.dry_run) else {
            return Ok(None);
        };
        let Some(file) = GoalRow::find(&goal.rows, path).and_then(|row| goal.rows[row].file())
        else {
            return Ok(None);
        };
        let mut bytes = with_huge_pages(Vec::with_capacity(file.size as usize));
        context.contents().read(path, file, &mut |chunk| bytes.extend_from_slice(chunk))?;
        let mut index = Self { context, path, mode: file.mode, bytes, rows: Vec::new() };
        index.find_rows().map(|()| Some(index))
    }

    pub(super) fn needs_writing(&self, plan: &Plan) -> bool {
        // Git may have changed the old index's inode, which a reset must not keep.
        let is_current = plan.steps.is_empty()
            && plan.to_retime.is_empty()
            && !self.context.goal.standard.is_pristine();
        !is_current && !is_within_any(self.path, &plan.kept)
    }

    fn find_rows(&mut self) -> Result<()> {
        let rows = &self.context.goal.rows;
        let committed = self.committed_blobs()?;
        let is_committed = |entry: &IndexEntry| {
            committed
                .as_ref()
                .is_none_or(|all| all.get(entry.path).is_some_and(|blob| blob == entry.object))
        };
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
                if let Some(row) =
                    found.filter(|&row| !(rows[row].is_checked_out && is_committed(&entry)))
                {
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

    /// The blob at each path of the snapshot's index, if a checkpoint has replaced that index.
    /// An attempt may have staged another blob than its file holds.
    fn committed_blobs(&self) -> Result<Option<HashMap<Vec<u8>, Vec<u8>>>> {
        let context = self.context;
        let Template { snapshot, manifest, .. } = context.template;
        if context
            .goal
            .checkpoint
            .is_none_or(|checkpoint| checkpoint.manifest.entry(self.path).is_none())
        {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        if let Some(file) = manifest.entry(self.path).and_then(Entry::file) {
            let mut contents = Contents::new(snapshot, &context.tree, manifest, context.control);
            contents.read(self.path, file, &mut |chunk| bytes.extend_from_slice(chunk))?;
        }
        let mut blobs = HashMap::new();
        index_file::visit_entries(&bytes, format_of(manifest), |entry| {
            _ = blobs.insert(entry.path.to_owned(), entry.object.to_owned())
        });
        Ok(Some(blobs))
    }

    /// A file from the live worktree may differ from the commit, so its blob id is computed.
    /// Gives 1 or 0 for each, and the store remembers the answer.
    fn which_hold_their_blobs(&self, live: &[LiveEntry]) -> Result<Vec<u8>> {
        let context = self.context;
        let positions: Vec<_> = live.iter().map(|entry| entry.position).collect();
        let question =
            ("blobs", context.goal.checkpoint.unwrap_or(context.template).id.0.0, positions);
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
    pub(super) fn write(mut self, plan: &Plan, stats: &RowStats, modes: &DirModes) -> Result<()> {
        let context = self.context;
        self.note_written(plan, stats)?;
        let mut rows = self.rows.iter();
        let stat_of = || {
            let row = rows.next().copied().flatten();
            row.and_then(|row| stats.0[row].get().copied()).unwrap_or_default()
        };
        let format = format_of(context.template.manifest);
        let Some(body) = index_file::set_stat_data(&mut self.bytes, format, stat_of) else {
            return Err(Error::about(
                Code::InvalidManifest,
                self.path,
                "is listed as git's index, but is none",
            ));
        };
        let fill = |out: &mut dyn Write| {
            let (written, checksum) = pool::join(
                context.control.threads(),
                self.rows.len(),
                || out.write_all(body),
                || index_file::checksum(body, format),
            );
            written.and_then(|()| out.write_all(&checksum))
        };
        let shown = context.shown(self.path);
        let mut cursor = Cursor::new(&context.dir.dir);
        let (dir, name) = cursor.parent_of(self.path).cannot("write", &shown)?;
        modes.open_up(dir, &self.path.parent().unwrap_or_default(), Need::Writing);
        // Ext4 starts to write a file to disk if it is renamed over another, which is slow.
        // No command runs after a reset that failed, so there the index may be missing.
        if context.goal.standard.is_pristine() {
            let _ = dir.remove_file(name);
        }
        fs::replace_file(dir, name, self.mode, Durability::Unsynced, fill)
            .cannot("write", &shown)?;
        context.goal.standard.owner().map_or(Ok(()), |owner| {
            owner.give(&dir.open_mount_point(name).cannot("open", &shown)?, &shown)
        })
    }

    /// The survey has noted the other rows.
    fn note_written(&self, plan: &Plan, stats: &RowStats) -> Result<()> {
        let context = self.context;
        let rows = &context.goal.rows;
        let written = plan.steps.iter().filter(|step| step.writes());
        let mut changed: Vec<_> =
            written.filter_map(|step| GoalRow::find(rows, &step.path)).collect();
        changed.extend(plan.to_retime.iter().map(|(row, _)| row));
        let has_own_time = context.goal.standard.mtimes() == Mtimes::Present;
        let start = || Cursor::new(&context.dir.dir);
        pool::each(context.control.threads(), &changed, start, |cursor, &row| {
            let Ok(stat) = cursor.stat(&rows[row].path) else { return Ok(()) };
            // A write since the rename would have moved the mtime from the one that we set.
            let is_as_written = |file: &FileNode| {
                stat.identity.size == file.size
                    && (has_own_time || file.mtime == Some(stat.identity.mtime))
            };
            if rows[row].file().is_none_or(is_as_written) {
                stats.note(row, &stat);
            }
            Ok(())
        })
        .map(drop)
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
    Some(manifest.algorithm().hash(&without_stat_data(file, size, manifest)?))
}

pub(super) fn without_stat_data(file: &File, size: u64, manifest: &Manifest) -> Option<Vec<u8>> {
    let mut bytes = file.read_whole(size).ok()?;
    let format = format_of(manifest);
    let body = index_file::set_stat_data(&mut bytes, format, StatData::default)?;
    let checksum = index_file::checksum(body, format);
    let length = body.len();
    bytes[length..].copy_from_slice(&checksum);
    Some(bytes)
}
