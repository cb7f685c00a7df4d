//! The one way into a store, for a capture and an unpack alike.
//!
//! A snapshot is *already stored* if the store has an intact folder of its id that
//! is ours, is signed as the caller asked, and is unshared if the caller asked for
//! that. Otherwise the draft is completed with stored files, sealed, and published:
//! under a free name, or in the place of our own damaged folder.

mod lookup;
mod repair;

use std::cell::OnceCell;
use std::path::Path;

use self::lookup::{Found, Intact, Lookup};
use super::cache::{Cache, Cached};
use super::folders::FolderName;
use super::reuse::{Observed, ReuseRule, fingerprints};
use super::share::{FreshFile, Sharing};
use super::{BaseFiles, MadeFiles, PreviousSnapshot, Store, undos};
use crate::base::{Code, Context, Control, Error, RelPath, Result};
use crate::fs::Durability;
use crate::fs::Tree;
use crate::live::Confirmed;
use crate::model::{Entry, Id, Manifest};
use crate::snapshot::{Draft, Signer, Snapshot};
use crate::sys::File;

/// How often other processes may take or remove our folder's name before we give up.
const ATTEMPTS: usize = 16;

/// What a job wants stored.
pub(crate) struct NewSnapshot<'a> {
    pub(crate) manifest: &'a Manifest,
    pub(crate) signer: Signer<'a>,
    /// The mode of a new folder.
    pub(crate) mode: u32,
    /// A folder that is already stored loses the mode bits that are not in this.
    pub(crate) widest_mode: u32,
    /// Whether its files may be links to those of other snapshots, now or later.
    pub(crate) share: bool,
    /// The files that were open for writing. They are never shared.
    pub(crate) written: Vec<RelPath>,
    /// The live tree that it was captured from.
    pub(crate) source: Option<&'a Path>,
    /// Has the files that the draft lacks.
    pub(crate) previous: Option<PreviousSnapshot>,
}

impl<'a> NewSnapshot<'a> {
    /// One that only its owner may read, since a workspace may hold anything.
    pub(crate) fn private(
        manifest: &'a Manifest,
        signer: Signer<'a>,
        source: Option<&'a Path>,
    ) -> Self {
        let mode = 0o700;
        Self {
            manifest,
            signer,
            mode,
            widest_mode: mode,
            share: true,
            written: Vec::new(),
            source,
            previous: None,
        }
    }
}

/// A snapshot in the store, still locked.
pub(crate) struct Inserted {
    pub(crate) snapshot: Snapshot,
    pub(crate) id: Id,
    /// Whether we had it already, with this signature or another.
    pub(crate) reused: bool,
    name: FolderName,
    durability: Durability,
    /// For each manifest entry, a stat of it in the stored tree, if it has had one.
    seen: Vec<Option<Observed>>,
    /// Whether the cache already says all this.
    is_cached: bool,
}

/// What has the files that a draft lacks, if that is not the previous capture.
#[derive(Clone, Copy)]
enum Supplier<'a> {
    /// For an undo, the snapshot that was restored. For a built task, what its setup left.
    SamePaths(&'a Snapshot),
    /// For a delta, its base.
    Base(&'a BaseFiles<'a>),
}

/// An insert under way.
struct Insert<'a> {
    store: &'a Store,
    new: NewSnapshot<'a>,
    supplier: Option<Supplier<'a>>,
    id: Id,
    /// The draft's `manifest.json`, with which a stored one is compared.
    manifest_file: File,
    rule: ReuseRule<'a>,
    /// Made only if it is needed, since signing may ask for a passphrase.
    signature: OnceCell<Option<Vec<u8>>>,
    control: &'a Control,
}

impl Store {
    /// Stores the snapshot that `draft` holds, unless it is already stored.
    pub(crate) fn insert<'a>(&'a self, draft: Draft<'a>, new: NewSnapshot<'a>) -> Result<Inserted> {
        self.insert_completing(draft, new, None)
    }

    /// As [`Self::insert`], for a draft that lacks the files which `supplier` has at their paths.
    pub(crate) fn insert_from<'a>(
        &'a self,
        draft: Draft<'a>,
        new: NewSnapshot<'a>,
        supplier: &'a Snapshot,
    ) -> Result<Inserted> {
        self.insert_completing(draft, new, Some(Supplier::SamePaths(supplier)))
    }

    /// As [`Self::insert`], for a draft that lacks the files which a delta's base has.
    pub(crate) fn insert_delta<'a>(
        &'a self,
        draft: Draft<'a>,
        new: NewSnapshot<'a>,
        base: &'a BaseFiles<'a>,
    ) -> Result<Inserted> {
        self.insert_completing(draft, new, Some(Supplier::Base(base)))
    }

    fn insert_completing<'a>(
        &'a self,
        draft: Draft<'a>,
        new: NewSnapshot<'a>,
        supplier: Option<Supplier<'a>>,
    ) -> Result<Inserted> {
        let control = draft.control;
        let is_file = |path: &&RelPath| new.manifest.entry(path).and_then(Entry::file).is_some();
        let written = new.written.iter().filter(is_file).cloned();
        let apart = written.chain(new.manifest.databases_with_logs()).collect();
        let rule = ReuseRule::new(draft.stat()?.owner, draft.output_dir(), apart);
        let draft = draft.add_manifest(new.manifest)?;
        let id = draft.id;
        let manifest_file = draft.open_manifest()?;
        let signature = OnceCell::new();
        let mut job =
            Insert { store: self, new, supplier, id, manifest_file, rule, signature, control };

        let mut lookup = job.look_up()?;
        if let Found::Intact(intact) = lookup.found {
            match job.reuse(intact, lookup.has_damage)? {
                Some(inserted) => return Ok(inserted),
                None => lookup = job.look_up()?,
            }
        }
        let seen = job.complete(&draft.tree())?;
        // Our lock on it would keep a damaged one from being deleted.
        job.new.previous = None;
        let sealed = draft.seal(job.new.mode, job.signature()?)?;
        for _ in 0..ATTEMPTS {
            let Lookup { found, has_intact_sibling, has_damage } = lookup;
            let published = match found {
                Found::Intact(intact) => match job.reuse(intact, has_damage)? {
                    Some(inserted) => return Ok(inserted),
                    None => None,
                },
                Found::Free(name) => sealed.publish(name.as_name())?.map(|new| (name, new)),
                Found::Damaged(damaged) => job.replace(damaged, &sealed)?,
            };
            if let Some((name, mut snapshot)) = published {
                snapshot.filed_as = Some(id);
                if has_damage {
                    job.repair_siblings(&snapshot, &name);
                }
                let durability = control.durability();
                let reused = has_intact_sibling;
                let is_cached = false;
                let inserted = Inserted { snapshot, id, reused, name, durability, seen, is_cached };
                return Ok(job.finish(inserted));
            }
            lookup = job.look_up()?;
        }
        let path = self.path_of(&FolderName::first(id));
        Err(Error::about(Code::InUse, path, "keeps being replaced by other processes")
            .with_hint("try again"))
    }
}

impl Insert<'_> {
    fn signature(&self) -> Result<Option<&[u8]>> {
        if self.signature.get().is_none() {
            let _ = self.signature.set(self.new.signer.sign(self.new.manifest, self.id)?);
        }
        Ok(self.signature.get().and_then(Option::as_deref))
    }

    /// Links the files that the draft lacks, and shares those that it has. Returns
    /// the stats of the linked files, so that the cache needs no second one.
    fn complete(&self, tree: &Tree) -> Result<Vec<Option<Observed>>> {
        let NewSnapshot { manifest, previous, share, .. } = &self.new;
        let rule = share.then_some(&self.rule);
        let linked = match (previous, self.supplier) {
            (Some(previous), _) => previous.supply(manifest, tree, rule)?,
            (None, Some(Supplier::SamePaths(from))) => undos::supply(from, manifest, tree, rule)?,
            (None, Some(Supplier::Base(base))) => base.supply(manifest, tree, rule)?,
            (None, None) => vec![None; manifest.entries.len()],
        };
        self.rule.mark_apart(tree.dir).cannot("write in", tree.shown)?;
        if !share {
            return Ok(linked);
        }
        let unlinked = manifest.entries.iter().zip(&linked).filter(|(_, seen)| seen.is_none());
        let fresh = unlinked
            .filter_map(|(entry, _)| Some(FreshFile { path: &entry.path, node: entry.file()? }));
        // The likeliest come first: this very snapshot under another signature, and the last one.
        let mut candidates = vec![FolderName::first(self.id)];
        let others = previous.iter().map(|previous| previous.name.clone());
        for name in others.chain(self.store.recent(self.rule.owner)?) {
            if !candidates.contains(&name) {
                candidates.push(name);
            }
        }
        let sharing = Sharing { tree, rule: &self.rule, algorithm: manifest.algorithm() };
        sharing.run(fresh.collect(), self.store, &candidates).map(|()| linked)
    }

    /// Returns `None` if another process has signed or replaced the folder meanwhile.
    fn reuse(&self, intact: Intact, has_damaged_sibling: bool) -> Result<Option<Inserted>> {
        let Intact { folder, seen, cached, needs_signature } = intact;
        if needs_signature && !self.add_signature(&folder)? {
            return Ok(None);
        }
        let dir = &folder.snapshot.dir;
        let path = folder.snapshot.path();
        let mode = dir.stat().cannot("stat", path)?.identity.permissions();
        let allowed = mode & (self.new.widest_mode | 0o700);
        if allowed != mode {
            dir.set_mode(allowed).cannot("set the mode of", path)?;
        }
        // Whoever stored it may not have waited for the disk.
        let durability = match cached {
            Some(Durability::Synced) => Durability::Synced,
            _ => {
                self.control.durability().sync_volume(dir).cannot("sync", path)?;
                self.control.durability()
            }
        };
        if has_damaged_sibling {
            self.repair_siblings(&folder.snapshot, &folder.name);
        }
        // These fail in a read-only store, to which nothing is added and from which nothing goes.
        let _ = folder.snapshot.tree().map(|tree| self.rule.mark_apart(&tree));
        let _ = dir.touch();
        let snapshot = folder.snapshot;
        let name = folder.name;
        let id = self.id;
        let is_cached = cached == Some(durability);
        let inserted = Inserted { snapshot, id, reused: true, name, durability, seen, is_cached };
        Ok(Some(self.finish(inserted)))
    }

    fn finish(&self, inserted: Inserted) -> Inserted {
        self.store.add_recent(&inserted.name, self.rule.owner, self.control);
        if let Some(source) = self.new.source {
            self.store.set_source(&inserted.name, source, self.new.mode, self.control.durability());
        }
        inserted
    }
}

impl Inserted {
    /// Lets the next capture of the source start from this one, which `confirmed` made.
    pub(crate) fn remember(
        &mut self,
        cache: &Cache,
        manifest: &Manifest,
        made: &MadeFiles,
        confirmed: &Confirmed,
        control: &Control,
    ) {
        if self.is_cached && confirmed.is_as_before && made.are_all_earlier() {
            return;
        }
        let Ok(tree) = self.snapshot.tree() else { return };
        if let Ok(fingerprints) = fingerprints(&tree, &manifest.entries, &mut self.seen, control) {
            let cached =
                Cached { name: self.name.clone(), durability: self.durability, fingerprints };
            cache.save(&cached, manifest, made, confirmed);
        }
    }
}
