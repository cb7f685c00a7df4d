//! The files of a directory whose content is known for as long as their identity holds.
//!
//! This is what lets a job on a workspace read only the files that have changed. A file
//! is known on the same evidence as a capture's, so a run cannot hide a change by putting
//! times or modes back: it cannot put a ctime back.

use std::io::{self, Write};
use std::sync::Arc;

use super::evidence::{BRIEF_WAIT, Evidence, Inspection, Policy};
use super::survey::{Content, Record, codec};
use super::{Confirmed, Live, Stillness, tick};
use crate::base::{Context, Control, Name, RelPath, Result, Timestamp};
use crate::fs::{Input, Reader};
use crate::model::{Algorithm, Hash, Placed};
use crate::sys::{Dir, File, Identity, Volume};

/// On a kernel with coarse stamps, each renamed file costs a timer tick to learn.
const MAX_TICKS_WAITED: u32 = 16;

pub(crate) struct KnownFiles {
    algorithm: Algorithm,
    /// Only files with a hash and with proof, in path order.
    records: Vec<Record>,
}

/// What one thread, or one scan, has found out.
#[derive(Default)]
pub(crate) struct Learned(Vec<Record>);

impl KnownFiles {
    /// Part of the key of a cache of these.
    pub(crate) const LAYOUT: u32 = codec::LAYOUT;

    pub(crate) fn new(algorithm: Algorithm) -> Self {
        Self { algorithm, records: Vec::new() }
    }

    pub(crate) fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// The hash of the file at `path`, if it is known under this identity.
    pub(crate) fn hash_of(&self, path: &RelPath, now: &Identity) -> Option<Hash> {
        match self.content_of(path, now)? {
            Content::File { hash, .. } => *hash,
            _ => None,
        }
    }

    /// Adds what was learned, in the place of what was known of the same paths.
    /// Returns whether there was anything new.
    pub(crate) fn extend(&mut self, learned: impl IntoIterator<Item = Learned>) -> bool {
        let mut new: Vec<_> = learned.into_iter().flat_map(|learned| learned.0).collect();
        new.retain(|record| self.content_of(&record.path, &record.identity).is_none());
        if new.is_empty() {
            return false;
        }
        // The sort is stable and `dedup` keeps the first, so the newest must come first.
        new.reverse();
        new.append(&mut self.records);
        new.sort_by(|a, b| a.path.cmp(&b.path));
        new.dedup_by(|later, first| later.path == first.path);
        self.records = new;
        true
    }

    /// Forgets paths, such as those that are gone. This only saves space.
    pub(crate) fn retain(&mut self, keep: impl Fn(&RelPath) -> bool) {
        self.records.retain(|record| keep(&record.path));
    }

    pub(crate) fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        codec::write(&self.records, out)
    }

    pub(crate) fn parse(algorithm: Algorithm, mut bytes: &[u8]) -> Option<Self> {
        Some(Self { algorithm, records: codec::read(&mut bytes)? })
    }

    pub(super) fn content_of(&self, path: &RelPath, now: &Identity) -> Option<&Content> {
        let record = &self.records[Record::find(&self.records, path)?];
        (record.identity == *now).then_some(&record.content)
    }
}

impl Live {
    /// Lets a scan pass over the files in `known`. They go to no sink.
    pub(crate) fn knowing(&mut self, known: Arc<KnownFiles>) {
        if self.can_resume() && known.algorithm == self.survey.plan.algorithm {
            self.survey.plan.known = Some(known);
        }
    }
}

impl Confirmed<'_> {
    /// Every file that was confirmed with proof, by its path in the source.
    pub(crate) fn learned(&self) -> Learned {
        let is_proved = |record: &&Record| match record.content {
            Content::File { hash: Some(_), basis } => basis != Evidence::Reread,
            _ => false,
        };
        Learned(self.records().iter().flatten().filter(is_proved).cloned().collect())
    }
}

/// Learns the files that one thread reads or writes, outside a scan.
pub(crate) struct Learner<'a> {
    control: &'a Control,
    learned: Learned,
    volumes: Vec<(u64, Volume)>,
    /// For each device, what the identity of a file that we wrote there shows.
    written_on: Vec<(u64, Evidence)>,
    /// The latest stamp of the files that were written in private.
    latest: Timestamp,
    ticks_waited: u32,
}

impl<'a> Learner<'a> {
    pub(crate) fn new(control: &'a Control) -> Self {
        let (learned, volumes, written_on, latest, ticks_waited) = Default::default();
        Self { control, learned, volumes, written_on, latest, ticks_waited }
    }

    /// Hashes an open file, as [`Reader::hash`] does, and learns it if there is proof.
    pub(crate) fn hash(&mut self, input: Input, reader: &mut Reader) -> Result<Option<Hash>> {
        let Input { file, path, stat } = input;
        let (identity, stillness) = (stat.identity, Stillness::default());
        let policy = Policy::new(self.volume(file, &identity), &stillness);
        let inspection =
            policy.inspect(file, &identity, || file.write_back().is_ok(), self.control)?;
        let hash = reader.hash(input)?;
        if let (Inspection::Ready(basis), Some(hash)) = (inspection, hash)
            && file.stat().cannot("stat", path)?.identity == identity
        {
            self.learn(path, identity, hash, basis);
        }
        Ok(hash)
    }

    /// Learns a file that we have finished writing, mode and mtime included, as `name` in a
    /// folder that nobody else uses. It will be at `path` once that folder has been renamed,
    /// which must wait for [`Self::finish`].
    pub(crate) fn written_in_private(&mut self, dir: &Dir, name: Name, path: &RelPath, hash: Hash) {
        let Ok(identity) = dir.stat_child(name).map(|stat| stat.identity) else { return };
        let basis = self.basis_of_written(dir, name, &identity);
        self.latest = self.latest.max(identity.ctime);
        self.learn(path, identity, hash, basis);
    }

    /// Calls `rename`, which moves a file that we have written as `name` in `dir` to `path`.
    ///
    /// A rename moves the file's ctime. So that nobody can write it before the new one
    /// has been read, the file is under a lease meanwhile.
    pub(crate) fn renaming<T>(
        &mut self,
        dir: &Dir,
        name: Name,
        path: &RelPath,
        hash: Hash,
        rename: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let file = dir.open_file(name).ok().filter(|_| self.ticks_waited < MAX_TICKS_WAITED);
        let before = file.as_ref().and_then(|file| Some(file.stat().ok()?.identity));
        let basis = before.map(|identity| self.basis_of_written(dir, name, &identity));
        let (Some(file), Some(before), Some(basis)) = (file, before, basis) else {
            return rename();
        };
        let lease = (basis != Evidence::Reread).then(|| file.lease().ok()).flatten();
        let renamed = rename()?;
        if let (Some(_lease), Ok(after)) = (lease, file.stat().map(|stat| stat.identity))
            && after.is_same_but_for_ctime(&before)
        {
            self.ticks_waited += u32::from(!tick::is_past(after.ctime));
            if tick::wait_out(after.ctime, BRIEF_WAIT, self.control)? {
                self.learn(path, after, hash, basis);
            }
        }
        Ok(renamed)
    }

    /// Waits until any later write must move the stamps of what was written in private.
    pub(crate) fn finish(self) -> Result<Learned> {
        let is_settled = tick::wait_out(self.latest, BRIEF_WAIT, self.control)?;
        Ok(if is_settled { self.learned } else { Learned::default() })
    }

    fn learn(&mut self, path: &RelPath, identity: Identity, hash: Hash, basis: Evidence) {
        if basis != Evidence::Reread {
            let content = Content::File { hash: Some(hash), basis };
            self.learned.0.push(Record { path: path.clone(), identity, content });
        }
    }

    fn basis_of_written(&mut self, dir: &Dir, name: Name, identity: &Identity) -> Evidence {
        let device = identity.inode.device;
        if let Some((_, basis)) = self.written_on.iter().find(|(known, _)| *known == device) {
            return *basis;
        }
        let Ok(file) = dir.open_file(name) else { return Evidence::Reread };
        let stillness = Stillness::default();
        let basis = Policy::new(self.volume(&file, identity), &stillness).for_written(&file);
        self.written_on.push((device, basis));
        basis
    }

    fn volume(&mut self, file: &File, identity: &Identity) -> Volume {
        let device = identity.inode.device;
        let known = self.volumes.iter().find(|(known, _)| *known == device);
        known.map(|(_, volume)| *volume).unwrap_or_else(|| {
            let volume = file.volume().unwrap_or(Volume::Other);
            self.volumes.push((device, volume));
            volume
        })
    }
}
