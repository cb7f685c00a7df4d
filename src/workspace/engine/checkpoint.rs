//! Saves how a workspace differs from its snapshot, as a command would see that.
//!
//! The survey sees the directory, and a command sees the mounts too. So an overlay's upper layer
//! is turned into plain entries and absent paths, which any kind of mount can be given.

use std::collections::BTreeSet;

use super::access::{self, DirModes};
use super::copier::{self, found_in};
use super::index::{self, RowStats};
use super::plan::{Found, Plan, Step};
use super::unsaved::{self, Unsaved, UnsavedReason};
use super::{RestoreContext, survey};
use crate::base::{Context, RelPath, Result, pool};
use crate::fs::{self, Cursor, Input, Reader, Tree};
use crate::git::index_file::MAX_INDEX_BYTES;
use crate::live::{KnownFiles, Learned, Learner, Lookup};
use crate::model::{AttemptState, Entry, FileNode, Limits, Manifest, Node, Part, Placed, Role};
use crate::snapshot::Template;
use crate::store::KnownCache;
use crate::sys::{Identity, Kind, OsError};
use crate::workspace::mount_point::is_opaque;

type Change<'a> = (&'a Step<'a>, &'a Found);

impl RestoreContext<'_> {
    /// Writes the checkpoint's files to `tree`, but for those that `previous` has at the same
    /// paths. The goal is the snapshot's, to the `Dated` standard.
    pub(crate) fn save_checkpoint(
        &self,
        tree: &Tree,
        previous: Option<Template>,
    ) -> Result<(Manifest, Vec<Unsaved>)> {
        let base = self.template.manifest;
        let cache =
            self.cache.map(|store| KnownCache::new(store, &self.dir.path, base.algorithm()));
        let known =
            cache.as_ref().map_or_else(|| KnownFiles::new(base.algorithm()), KnownCache::load);
        let modes = DirModes::new(self.dir);
        let (mut plan, mut learned) =
            survey::survey(self, &modes, &known, &RowStats::new(self.goal))?;
        // A scratch directory starts empty in every sandbox.
        let scratch = base.scratch_paths();
        let is_kept = |path: &RelPath| !scratch.iter().any(|scratch| path.is_within(scratch));
        plan.steps.retain(|step| is_kept(&step.path));
        plan.mistimed.retain(is_kept);
        let mut unsaved = self.unsaved_in(&plan)?;

        let changes: Vec<_> = found_in(&plan.steps).collect();
        let mut entries = Vec::new();
        let to_copy = self.spare_copies(&changes, previous, &known, &mut entries, &mut learned)?;
        let to_copy = self.save_index(to_copy, tree, &mut entries)?;
        entries.extend(copier::copy(self, &to_copy, tree, &mut unsaved)?);
        Entry::sort(&mut entries);
        let mut absent = self.absent_paths(&plan, &entries);
        absent.retain(is_kept);
        let state = self.add_directories(&plan, absent, &mut entries, &modes)?;
        modes.finish()?;

        let mut manifest = Manifest::compose(
            base.algorithm(),
            None,
            vec![Part::new(RelPath::root(), Role::Copy, entries)],
        )?;
        manifest.checkpoint = Some(Box::new(state));
        Limits::default().admit(&manifest)?;
        let keep = |path: &RelPath| {
            path.is_root() || [base, &manifest].iter().any(|it| it.entry(path).is_some())
        };
        cache.inspect(|cache| {
            cache.add(
                &known,
                Learned::merge(&learned),
                base.entries.len() + manifest.entries.len(),
                &keep,
            )
        });
        unsaved.sort_by(|a, b| a.path.cmp(&b.path));
        Ok((manifest, unsaved))
    }

    fn unsaved_in(&self, plan: &Plan) -> Result<Vec<Unsaved>> {
        let found_at = |path: &std::path::Path| {
            plan.steps[Step::find(&plan.steps, &RelPath::parse(path).ok()?)?].found.as_deref()
        };
        let mut unsaved = unsaved::find(self, plan)?;
        // A command cannot choose an owner, and a whiteout is saved as an absent path.
        unsaved.retain(|it| {
            it.reason != UnsavedReason::Owner
                && !found_at(&it.path)
                    .is_some_and(|found| found.stat.identity.is_character_device())
        });
        let linked = found_in(&plan.steps)
            .filter(|(_, found)| found.stat.links > 1 && found.stat.identity.kind() == Kind::File);
        unsaved.extend(linked.map(|(step, _)| Unsaved::new(&step.path, UnsavedReason::HardLink)));
        Ok(unsaved)
    }

    /// Adds to `entries` the files that are as `previous` has them, and returns the other changes.
    /// So a large folder that an attempt has made once is not copied at each step.
    fn spare_copies<'c>(
        &self,
        changes: &[Change<'c>],
        previous: Option<Template>,
        known: &KnownFiles,
        entries: &mut Vec<Entry>,
        learned: &mut Vec<Learned>,
    ) -> Result<Vec<Change<'c>>> {
        let stored =
            previous.and_then(|previous| Some((previous.manifest, previous.snapshot.tree().ok()?)));
        let Some((previous, stored)) = &stored else { return Ok(changes.to_vec()) };
        let start = || Sparer {
            stored: Cursor::new(stored),
            cursor: Cursor::new(&self.dir.dir),
            known: known.lookup(),
            learner: Learner::new(self.control),
            reader: Reader::new(self.template.manifest.algorithm(), self.control),
            spared: Vec::new(),
            others: Vec::new(),
        };
        let workers =
            pool::each(self.control.threads(), changes, start, |worker, &(step, found)| {
                let saved = previous.entry(&step.path);
                match saved.and_then(|saved| Some((saved, saved.file()?))) {
                    Some((saved, file)) if worker.is_unchanged(&step.path, found, file)? => {
                        worker.spared.push(saved.clone())
                    }
                    _ => worker.others.push((step, found)),
                }
                self.control.check()
            })?;
        let mut others = Vec::new();
        for worker in workers {
            entries.extend(worker.spared);
            others.extend(worker.others);
            learned.push(worker.learner.finish()?);
        }
        others.sort_unstable_by(|a, b| a.0.path.cmp(&b.0.path));
        Ok(others)
    }

    /// Saves git's index without its stat data or its time, which a rollback makes anew. Equal
    /// indexes are then stored once. Returns the other changes.
    fn save_index<'c>(
        &self,
        mut changes: Vec<Change<'c>>,
        tree: &Tree,
        entries: &mut Vec<Entry>,
    ) -> Result<Vec<Change<'c>>> {
        let manifest = self.template.manifest;
        let is_index = |(step, found): &Change| {
            self.goal.git_index.as_ref() == Some(&step.path)
                && found.stat.identity.kind() == Kind::File
        };
        let Some(position) = changes.iter().position(is_index) else { return Ok(changes) };
        let (Step { path, .. }, found) = changes[position];
        let mut cursor = Cursor::new(&self.dir.dir);
        let file = cursor
            .parent_of(path)
            .and_then(|(dir, name)| access::open_file(dir, name, &found.stat, 1));
        if let Some(bytes) =
            file.ok().and_then(|file| index::without_stat_data(&file, MAX_INDEX_BYTES, manifest))
        {
            let mode = found.stat.identity.permissions();
            let node = FileNode {
                mode,
                size: bytes.len() as u64,
                mtime: None,
                hash: manifest.algorithm().hash(&bytes),
            };
            let mut new = tree.writer().create(path, mode)?;
            new.write_sparse(0, &bytes)?;
            new.close(node.size, node.mtime_on_disk())?;
            entries.push(Entry { path: path.clone().into_owned(), node: Node::File(node) });
            changes.remove(position);
        }
        Ok(changes)
    }

    /// The topmost paths of the snapshot that a command would not find. `entries` is in order.
    fn absent_paths(&self, plan: &Plan, entries: &[Entry]) -> Vec<RelPath> {
        let base = self.template.manifest;
        let mut cursor = Cursor::new(&self.dir.dir);
        // The directories that hide the lower layer, since they or one above them were made anew.
        let mut opaque = BTreeSet::new();
        let mut absent = Vec::new();
        for root in &self.goal.mount_points {
            let inside = entries[Entry::span(entries, &root.target)]
                .iter()
                .filter(|entry| entry.is_directory());
            let top = root.target.is_root().then(RelPath::root);
            for path in top
                .into_iter()
                .chain(root.target.descent())
                .chain(inside.map(|entry| entry.path.clone()))
            {
                let is_below_opaque = path.parent().is_some_and(|parent| opaque.contains(&parent));
                if cursor.enter(path.borrowed()).is_ok_and(|dir| is_below_opaque || is_opaque(dir))
                {
                    opaque.insert(path);
                }
            }
        }
        for path in &opaque {
            let span = Entry::span(&base.entries, path);
            let children =
                Entry::children(&base.entries, span.start + usize::from(!path.is_root())..span.end);
            let children = children.map(|index| &base.entries[index].path);
            absent.extend(children.filter(|child| cursor.stat(child).is_err()).cloned());
        }
        let is_gone = |step: &&Step| match step.found_kind() {
            // A missing mount point hides nothing, and the next sandbox makes it again.
            None => !self.goal.leads_to_mount_point(&step.path),
            Some(_) => Entry::find(entries, &step.path).is_none(),
        };
        let gone = plan.steps.iter().filter(is_gone).map(Step::path);
        absent.extend(gone.filter(|path| base.entry(path).is_some()).cloned());
        absent.sort_unstable();
        absent.dedup_by(|inner, outer| inner.is_within(outer));
        let is_leaf = |path: RelPath| {
            Entry::find(entries, &path).is_some_and(|index| !entries[index].is_directory())
        };
        absent.retain(|path| !path.descent().any(is_leaf));
        absent
    }

    /// Adds the directories that have another time, and the parents of all that is listed.
    fn add_directories(
        &self,
        plan: &Plan,
        absent: Vec<RelPath>,
        entries: &mut Vec<Entry>,
        modes: &DirModes,
    ) -> Result<AttemptState> {
        let mut directories = BTreeSet::new();
        let parents =
            entries.iter().map(|entry| &entry.path).chain(&absent).filter_map(RelPath::parent);
        for mut path in parents.chain(plan.mistimed.iter().cloned()) {
            while !path.is_root() && directories.insert(path.clone()) {
                path = path.parent().unwrap_or_default();
            }
        }
        let mut cursor = Cursor::new(&self.dir.dir);
        let mut parents = Vec::new();
        for path in directories.into_iter().filter(|path| Entry::find(entries, path).is_none()) {
            parents.push(match cursor.stat(&path) {
                Err(OsError::NotFound) => Entry::supplied(path),
                found => {
                    let mode = modes.own_mode(&path, &found.map_err(self.failure("stat", &path))?);
                    Entry { path, node: Node::Directory { mode: fs::listed_directory_mode(mode) } }
                }
            });
        }
        entries.extend(parents);
        Entry::sort(entries);

        let checkout_time = self.goal.new_time.time;
        let top = self.dir.dir.stat().cannot("stat", &self.dir.path)?;
        let mut times = vec![(RelPath::root(), top.identity.mtime)];
        let others = entries.iter().filter(|entry| entry.file().is_none());
        times.extend(others.filter_map(|entry| {
            Some((entry.path.clone(), cursor.stat(&entry.path).ok()?.identity.mtime))
        }));
        times.retain(|(_, time)| *time != checkout_time);
        let top_mode = fs::listed_directory_mode(modes.own_mode(&RelPath::root(), &top));
        Ok(AttemptState {
            base: self.template.id,
            twin: None,
            checkout_time,
            top_mode,
            absent,
            times,
        })
    }
}

/// One thread's state.
struct Sparer<'a, 'c> {
    cursor: Cursor<'a>,
    /// In the previous checkpoint's tree.
    stored: Cursor<'a>,
    known: Lookup<'a>,
    learner: Learner<'a>,
    reader: Reader<'a>,
    spared: Vec<Entry>,
    others: Vec<Change<'c>>,
}

impl Sparer<'_, '_> {
    fn is_unchanged(&mut self, path: &RelPath, found: &Found, saved: &FileNode) -> Result<bool> {
        let seen = found.stat.identity;
        let is_alike = |found: Identity| {
            (found.kind(), found.size, Some(found.mtime)) == (Kind::File, saved.size, saved.mtime)
        };
        if !(is_alike(seen)
            && seen.permissions() == saved.mode
            && self.stored.stat(path).is_ok_and(|it| is_alike(it.identity)))
        {
            return Ok(false);
        } else if let Some(known) = self.known.file(path, &seen) {
            return Ok(known.hash == saved.hash);
        }
        let opened = self
            .cursor
            .parent_of(path)
            .and_then(|(dir, name)| dir.open_file_of(name, found.stat.owner));
        match opened.and_then(|file| Ok((file.stat()?, file))) {
            Ok((stat, file)) if stat.identity == seen => {
                Ok(self.learner.hash(Input { file: &file, stat: &stat, path }, &mut self.reader)?
                    == Some(saved.hash))
            }
            // The copy reports why it cannot be read.
            _ => Ok(false),
        }
    }
}
