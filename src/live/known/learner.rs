//! Finds out facts while a job reads or writes a workspace.

use super::Fact;
use super::{KnownFile, Learned, Lookup, Names, Value};
use crate::base::{Context, Control, Name, RelPath, Result, Timestamp};
use crate::fs::{Input, Reader};
use crate::live::evidence::{BRIEF_WAIT, Evidence, Inspection, Policy};
use crate::live::{Stillness, tick};
use crate::model::Hash;
use crate::sys::{self, Dir, Identity, ListBuffer, OsError, Times, Volume};

/// On a kernel with coarse stamps, each renamed file costs a timer tick to learn.
const MAX_TICKS_WAITED: u32 = 16;

/// Learns the entries that one thread reads or writes, outside a scan.
pub(crate) struct Learner<'a> {
    control: &'a Control,
    learned: Learned,
    volumes: Vec<(u64, Volume)>,
    /// For each device, what the identity of a file that we wrote there shows.
    written_on: Vec<(u64, Evidence)>,
    /// The latest stamp of the files that were written in private.
    latest: Timestamp,
    ticks_waited: u32,
    /// Whether the files that we write count as [pristine](KnownFile::is_pristine).
    pub(crate) writes_pristine: bool,
}

impl<'a> Learner<'a> {
    pub(crate) fn new(control: &'a Control) -> Self {
        Self {
            control,
            learned: Learned::default(),
            volumes: Vec::new(),
            written_on: Vec::new(),
            latest: Timestamp::default(),
            ticks_waited: 0,
            writes_pristine: false,
        }
    }

    /// Makes room to learn about this many entries.
    pub(crate) fn expecting(mut self, entries: usize) -> Self {
        self.learned.0.reserve(entries);
        self
    }

    /// Lists the directory at `path` unless it is `known`, and learns it if there is proof.
    pub(crate) fn list<'k>(
        &mut self,
        dir: &Dir,
        path: &RelPath,
        known: &mut Lookup<'k>,
        buffer: &mut ListBuffer,
    ) -> sys::Result<Names<'k>> {
        let identity = dir.stat()?.identity;
        if let Some(names) = known.names_in(path, &identity) {
            return Ok(names);
        }
        // This comes before the listing, so that any change which it misses gets a later stamp.
        let settled = tick::is_past(identity.ctime);
        let names = Names::list(dir, buffer)?;
        let volume = self.volume(&identity, || dir.volume());
        let stillness = Stillness::default();
        if Policy::new(volume, &stillness).for_metadata(settled) == Evidence::Stamps {
            let value = Value::Directory(Names((&*names.0).into()));
            self.learned.0.push(&Fact::new(path.borrowed(), identity, value));
        }
        Ok(names)
    }

    /// Hashes an open file, as [`Reader::hash`] does, and learns it if there is proof.
    pub(crate) fn hash(&mut self, input: Input, reader: &mut Reader) -> Result<Option<Hash>> {
        let Input { file, path, stat } = input;
        let identity = stat.identity;
        let stillness = Stillness::default();
        let policy = Policy::new(self.volume(&identity, || file.volume()), &stillness);
        let inspection =
            policy.inspect(file, &identity, || file.write_back().is_ok(), self.control)?;
        let hash = reader.hash(input)?;
        if let (Inspection::Ready(basis), Some(hash)) = (inspection, hash)
            && file.stat().cannot("stat", path)?.identity == identity
        {
            self.learn(path, identity, KnownFile { hash, basis, is_pristine: false });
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
        self.learn(path, identity, KnownFile { hash, basis, is_pristine: self.writes_pristine });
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
                let is_pristine = self.writes_pristine;
                self.learn(path, after, KnownFile { hash, basis, is_pristine });
            }
        }
        Ok(renamed)
    }

    /// Gives new times to the file that had `hash` under the identity `seen`. Gives
    /// `WrongKind` if the file has changed since. A lease keeps writers out meanwhile.
    pub(crate) fn retime(
        &mut self,
        (dir, name): (&Dir, Name),
        path: &RelPath,
        (seen, hash): (&Identity, Hash),
        times: Times,
    ) -> sys::Result<()> {
        let file = dir.open_file(name)?;
        let basis = self.basis_of_written(dir, name, seen);
        let lease = (basis == Evidence::Stamps).then(|| file.lease().ok()).flatten();
        if file.stat()?.identity != *seen {
            return Err(OsError::WrongKind);
        }
        file.set_times(times)?;
        if lease.is_some() {
            let after = file.stat()?.identity;
            self.latest = self.latest.max(after.ctime);
            self.learn(path, after, KnownFile { hash, basis, is_pristine: self.writes_pristine });
        }
        Ok(())
    }

    /// Waits until any later write must move the stamps of what was written in private.
    pub(crate) fn finish(mut self) -> Result<Learned> {
        self.learned.0.sort();
        let is_settled = tick::wait_out(self.latest, BRIEF_WAIT, self.control)?;
        Ok(if is_settled { self.learned } else { Learned::default() })
    }

    fn learn(&mut self, path: &RelPath, identity: Identity, file: KnownFile) {
        if file.basis != Evidence::Reread {
            self.learned.0.push(&Fact::new(path.borrowed(), identity, Value::File(file)));
        }
    }

    fn basis_of_written(&mut self, dir: &Dir, name: Name, identity: &Identity) -> Evidence {
        let device = identity.inode.device;
        if let Some((_, basis)) = self.written_on.iter().find(|(known, _)| *known == device) {
            return *basis;
        }
        let Ok(file) = dir.open_file(name) else { return Evidence::Reread };
        let stillness = Stillness::default();
        let basis =
            Policy::new(self.volume(identity, || file.volume()), &stillness).for_written(&file);
        self.written_on.push((device, basis));
        basis
    }

    fn volume(&mut self, identity: &Identity, ask: impl FnOnce() -> sys::Result<Volume>) -> Volume {
        let device = identity.inode.device;
        let known = self.volumes.iter().find(|(known, _)| *known == device);
        known.map(|(_, volume)| *volume).unwrap_or_else(|| {
            let volume = ask().unwrap_or(Volume::Other);
            self.volumes.push((device, volume));
            volume
        })
    }
}
