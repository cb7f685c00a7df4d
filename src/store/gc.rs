//! Removing what is past a store's limits.
//!
//! The limits are applied to a listing, without locks. What they select is then
//! locked, and removed only if it has no tag and has not been captured since.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde::Serialize;

use super::folders::{Folders, SNAPSHOTS, may_remove, sort_by_age};
use super::needs::Needs;
use super::remove::Condemned;
use super::tags::{TagFile, tags_by_id};
use super::usage::Usage;
use super::{Store, Stored, Tag, TagPattern};
use crate::base::{Control, Result, Timestamp, seam};
use crate::fs;
use crate::model::Id;
use crate::sys::clock;

/// The tags are read once for each batch of locked snapshots. A batch stays small,
/// since a capture of any snapshot in it must wait until that one is removed.
const BATCH_SNAPSHOTS: usize = 16;
const BATCH_FILES: u64 = 2000;

/// The limits of a store. A snapshot that is past any one of them is removed.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Retention {
    /// Keep at most this many, the most recently captured.
    pub keep: Option<usize>,
    /// Keep the most recent that fit in this many bytes. A shared file counts once.
    pub keep_bytes: Option<u64>,
    /// Remove those that were last captured longer ago than this.
    pub older_than: Option<Duration>,
    /// Only tell what would be removed.
    pub dry_run: bool,
}

impl Retention {
    /// Sets [`keep`](field@Self::keep).
    pub fn keep(self, keep: usize) -> Self {
        Self { keep: Some(keep), ..self }
    }

    /// Sets [`keep_bytes`](field@Self::keep_bytes).
    pub fn keep_bytes(self, keep_bytes: u64) -> Self {
        Self { keep_bytes: Some(keep_bytes), ..self }
    }

    /// Sets [`older_than`](field@Self::older_than).
    pub fn older_than(self, older_than: Duration) -> Self {
        Self { older_than: Some(older_than), ..self }
    }

    /// Sets [`dry_run`](field@Self::dry_run).
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What a collection did, or would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Collected {
    /// The snapshots that are gone.
    pub removed: Vec<Stored>,
    /// Those that are past a limit, but locked by a user.
    pub in_use: Vec<Stored>,
    /// How many are left.
    pub kept: usize,
    /// Whether this was a dry run, which removed nothing.
    pub dry_run: bool,
    /// The tags that are gone.
    pub deleted_tags: Vec<Tag>,
    /// What a person should know.
    pub warnings: Vec<String>,
}

/// Applies the limits to snapshots or tags, which it is shown from the newest to the oldest.
struct Ranking<'a> {
    retention: &'a Retention,
    now: Timestamp,
    count: usize,
    usage: Usage<'a>,
}

impl<'a> Ranking<'a> {
    fn new(store: &'a Store, retention: &'a Retention) -> Self {
        Self { retention, now: clock::coarse_now(), count: 0, usage: Usage::new(store) }
    }

    /// Whether the next one, which has this time and holds these snapshots, is past a limit.
    fn is_past<'f>(
        &mut self,
        time: Timestamp,
        holds: impl IntoIterator<Item = &'f Folders>,
    ) -> bool {
        let Retention { keep, keep_bytes, older_than, .. } = *self.retention;
        self.count += 1;
        if keep_bytes.is_some_and(|limit| self.usage.bytes <= limit) {
            holds.into_iter().for_each(|folders| self.usage.add(folders));
        }
        let age = (self.now.as_nanos() - time.as_nanos()).max(0) as u128;
        keep.is_some_and(|limit| self.count > limit)
            || keep_bytes.is_some_and(|limit| self.usage.bytes > limit)
            || older_than.is_some_and(|limit| age >= limit.as_nanos())
    }
}

/// A collection under way.
struct Collection<'a> {
    store: &'a Store,
    /// The folders that this user may remove, the most recently captured first.
    removable: &'a [Folders],
    /// The tags as they were at the start.
    tag_files: Vec<TagFile>,
    retention: &'a Retention,
    needs: Needs,
    collected: Collected,
    control: &'a Control,
}

impl Store {
    /// Removes the snapshots that are past `retention`, have no tag, are not needed by another and are
    /// not in use, and whatever crashed processes left. Only root removes another user's.
    pub fn gc(&self, retention: &Retention, control: &Control) -> Result<Collected> {
        self.collect(None, retention, HashSet::new(), control)
    }

    /// Applies `retention` to the tags that match, each together with its twin. Deletes
    /// those that are past it, and removes the snapshots that this leaves without a tag.
    pub fn gc_tagged(
        &self,
        pattern: &TagPattern,
        retention: &Retention,
        control: &Control,
    ) -> Result<Collected> {
        self.collect(Some(pattern), retention, HashSet::new(), control)
    }

    /// The `spared` snapshots stay, whatever the limits say.
    pub(super) fn collect(
        &self,
        pattern: Option<&TagPattern>,
        retention: &Retention,
        spared: HashSet<Id>,
        control: &Control,
    ) -> Result<Collected> {
        let all = self.all_folders()?;
        let mut removable: Vec<_> = all.iter().filter_map(Folders::removable).collect();
        sort_by_age(&mut removable);
        let mut job = Collection {
            store: self,
            removable: &removable,
            tag_files: self.settled_tag_files(control)?,
            retention,
            needs: Needs::default(),
            collected: Collected { dry_run: retention.dry_run, ..Collected::default() },
            control,
        };
        let mut selected = match pattern {
            None => job.select_snapshots()?,
            Some(pattern) => job.delete_tags(pattern, &all)?,
        };
        selected.retain(|folders| !spared.contains(&folders.id()));
        job.remove_with_needs(selected, pattern.is_some())?;
        if let Some(snapshots) = self.open_subfolder(SNAPSHOTS)? {
            if !job.collected.in_use.is_empty()
                && let Err(error) = fs::refuse_other_hosts(&snapshots, &self.path)
            {
                job.collected.warnings.extend(error.hint().map(|hint| format!("{error}; {hint}")));
            }
            if !retention.dry_run {
                fs::sweep(&snapshots, control.threads());
            }
        }
        if !retention.dry_run {
            self.refreeze_all(&removable, control)?;
            self.prune_cache();
            self.prune_sources();
            self.prune_work(control);
            self.prune_steps(control)?;
            self.prune_layers(control);
            self.prune_workspaces();
            self.prune_sandboxes();
            self.prune_masks();
        }
        Ok(Collected { kept: all.len() - job.collected.removed.len(), ..job.collected })
    }
}

impl<'a> Collection<'a> {
    /// The untagged snapshots that are past a limit. Tagged ones count towards the limits.
    fn select_snapshots(&self) -> Result<Vec<&'a Folders>> {
        let tagged = tags_by_id(&self.tag_files);
        let mut ranking = Ranking::new(self.store, self.retention);
        let mut selected = Vec::new();
        for folders in self.removable {
            self.control.check()?;
            let is_past = ranking.is_past(folders.captured_at(), [folders]);
            // Undos and checkpoints do not count towards `--keep`.
            if self.retention.keep.is_some() && self.store.is_undo_or_checkpoint(folders) {
                ranking.count -= 1;
            }
            if is_past && !tagged.contains_key(&folders.id()) {
                selected.push(folders);
            }
        }
        Ok(selected)
    }

    /// Deletes the matching tags that are past a limit, and returns the snapshots
    /// that have lost their last tag.
    fn delete_tags(&mut self, pattern: &TagPattern, all: &[Folders]) -> Result<Vec<&'a Folders>> {
        let by_id: HashMap<_, _> = all.iter().map(|folders| (folders.id(), folders)).collect();
        let snapshots_of = |file: &TagFile| -> Vec<&Folders> {
            file.tags().filter_map(|(_, id)| by_id.get(&id).copied()).collect()
        };
        // Capturing a snapshot again for another tag does not make this tag younger.
        let time_of = |file: &TagFile| {
            let captured_at = snapshots_of(file).first().map(|folders| folders.captured_at());
            captured_at.unwrap_or_default().min(file.set_at)
        };
        let is_chosen = |file: &&TagFile| {
            may_remove(file.owner) && file.tags().any(|(tag, _)| pattern.matches(&tag))
        };
        let mut chosen: Vec<_> = self.tag_files.iter().filter(is_chosen).collect();
        chosen.sort_by_cached_key(|file| Reverse((time_of(file), file.set_at, &file.tag)));

        let mut ranking = Ranking::new(self.store, self.retention);
        let mut deleted = HashSet::new();
        let mut in_use = HashSet::new();
        for file in chosen {
            self.control.check()?;
            if !ranking.is_past(time_of(file), snapshots_of(file)) {
                continue;
            }
            seam!(self.control, Opening, &crate::base::RelPath::root());
            // A run that uses the snapshot will still need the tag, and its hidden files.
            let used = self.in_use_among(snapshots_of(file))?;
            if !used.is_empty() {
                in_use.extend(used);
            } else if self.retention.dry_run
                || self.store.delete_tag_if_unchanged(file, self.control)?
            {
                self.collected.deleted_tags.extend(file.tags().map(|(tag, _)| tag));
                deleted.insert(&file.tag);
            }
        }
        let (gone, left): (Vec<_>, Vec<_>) =
            self.tag_files.iter().partition(|file| deleted.contains(&file.tag));
        let gone = tags_by_id(gone);
        let mut left = tags_by_id(left);
        let has_lost_last_tag = |id| gone.contains_key(&id) && !left.contains_key(&id);
        let selected = self.removable.iter().filter(|f| has_lost_last_tag(f.id())).collect();
        for folders in all.iter().filter(|folders| in_use.contains(&folders.id())) {
            let tags = left.remove(&folders.id()).unwrap_or_default();
            self.collected.in_use.extend(self.store.describe(folders, tags));
        }
        Ok(selected)
    }

    fn in_use_among(&self, snapshots: Vec<&Folders>) -> Result<Vec<Id>> {
        let mut used = Vec::new();
        for folders in snapshots.into_iter().filter_map(Folders::removable) {
            if Condemned::new(self.store, &folders).try_lock(self.control)?.is_none() {
                used.push(folders.id());
            }
        }
        Ok(used)
    }

    /// A home or a system can go only after the tasks that need it. With `frees_needs` it then
    /// goes even if it was not selected, as a snapshot does that has lost its last tag.
    fn remove_with_needs(&mut self, selected: Vec<&'a Folders>, frees_needs: bool) -> Result<()> {
        if selected.is_empty() {
            return Ok(());
        }
        let needed = self.needs.of_all(self.store, &HashSet::new())?;
        let (mut later, first): (Vec<_>, Vec<_>) =
            selected.into_iter().partition(|folders| needed.contains(&folders.id()));
        if frees_needs {
            let mut freed: HashSet<_> = later.iter().map(|folders| folders.id()).collect();
            for folder in first.iter().flat_map(|folders| folders.iter()) {
                // A checkpoint's task is a snapshot in its own right.
                let needed = self.needs.of(self.store, &folder.name);
                freed.extend(needed.into_iter().flat_map(|needed| &needed.home_and_system));
            }
            let tagged = tags_by_id(
                self.tag_files
                    .iter()
                    .filter(|file| !self.collected.deleted_tags.contains(&file.tag)),
            );
            freed.retain(|id| !tagged.contains_key(id));
            later = self.removable.iter().filter(|folders| freed.contains(&folders.id())).collect();
        }
        self.remove(first)?;
        // A checkpoint frees its task, which then frees its home.
        loop {
            let needed = self.still_needed()?;
            let free: Vec<_> =
                later.extract_if(.., |folders| !needed.contains(&folders.id())).collect();
            if free.is_empty() {
                return Ok(());
            }
            self.remove(free)?;
        }
    }

    fn still_needed(&mut self) -> Result<HashSet<Id>> {
        // A dry run has removed nothing, so its tasks are still there.
        let removed = self.collected.removed.iter().filter(|_| self.retention.dry_run);
        self.needs.of_all(self.store, &removed.map(|stored| stored.id).collect())
    }

    fn remove(&mut self, selected: Vec<&Folders>) -> Result<()> {
        let mut batch = Vec::new();
        let mut files = 0;
        for folders in selected {
            self.control.check()?;
            let Some(stored) = self.store.describe(folders, Vec::new()) else { continue };
            files += stored.totals.files;
            batch.push((stored, Condemned::new(self.store, folders)));
            if batch.len() >= BATCH_SNAPSHOTS || files >= BATCH_FILES {
                self.remove_batch(&std::mem::take(&mut batch))?;
                files = 0;
            }
        }
        if batch.is_empty() { Ok(()) } else { self.remove_batch(&batch) }
    }

    fn remove_batch(&mut self, batch: &[(Stored, Condemned)]) -> Result<()> {
        seam!(self.control, Looking, &crate::base::RelPath::root());
        let mut locked = Vec::new();
        for (stored, condemned) in batch {
            match condemned.try_lock(self.control)? {
                None => self.collected.in_use.push(stored.clone()),
                Some(lock) if lock.was_captured_again(self.store)? => {}
                Some(lock) => locked.push((stored, lock)),
            }
        }
        if self.retention.dry_run {
            self.collected.removed.extend(locked.into_iter().map(|(stored, _)| stored.clone()));
            return Ok(());
        }
        // Nobody can tag a snapshot or come to need it while we have it locked, so these
        // readings are final.
        let tagged = tags_by_id(&self.store.settled_tag_files(self.control)?);
        let needed = self.still_needed()?;
        locked
            .retain(|(stored, _)| !tagged.contains_key(&stored.id) && !needed.contains(&stored.id));
        for (stored, lock) in locked {
            lock.remove(self.store, self.control)?;
            self.collected.removed.push(stored.clone());
        }
        Ok(())
    }
}
