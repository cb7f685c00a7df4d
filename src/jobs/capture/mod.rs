//! Freezes a live tree into a snapshot: copy, confirm, seal, publish.

mod leaks;
mod pins;
#[cfg(test)]
mod races;
mod secrets;
mod stored;

use serde::Serialize;

pub use self::pins::Expect;
use self::pins::Pins;
use crate::base::{Control, RelPath, Result, Timestamp};
use crate::fs::{Input, Reader, Writer};
use crate::live::Sink;
use crate::live::{Confirmed, Evidence, Live, Source};
use crate::model::{Algorithm, Hash, Id, Manifest};
use crate::snapshot::{Draft, Key, Sealed, Signing, Snapshot, Summary};
use crate::store::{Destination, Store};
use crate::sys::{Dir, File, Kind};

/// Makes a snapshot: a state that the whole tree had at one instant.
#[derive(Clone, Debug)]
pub struct Capture {
    source: Source,
    destination: Option<Destination>,
    algorithm: Option<Algorithm>,
    signing: Signing,
    expect: Option<Expect>,
    times: bool,
    sync: bool,
}

/// A published snapshot.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Captured {
    /// Which snapshot it is, and where.
    #[serde(flatten)]
    pub summary: Summary,
    /// What shows that the files stood still.
    pub evidence: Evidence,
    /// For how many milliseconds processes were paused, if any were named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_ms: Option<u64>,
    /// Whether the store had this snapshot already.
    pub reused: bool,
    /// What a person should know.
    pub warnings: Vec<String>,
}

/// A capture under way.
struct Job<'a> {
    options: &'a Capture,
    destination: Destination,
    pins: Pins<'a>,
    key: Option<Key>,
    control: &'a Control,
}

impl Capture {
    /// Captures into the user's own store, signed with the user's own key.
    pub fn new(source: Source) -> Self {
        let (destination, algorithm, signing, expect) = Default::default();
        Self { source, destination, algorithm, signing, expect, times: true, sync: true }
    }

    /// Sets where the snapshot goes.
    pub fn destination(self, destination: Destination) -> Self {
        Self { destination: Some(destination), ..self }
    }

    /// Sets the hash. Unset, it is that of a pinned digest, or else SHA-256.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self }
    }

    /// Sets the key to sign with, or none.
    pub fn signing(self, signing: Signing) -> Self {
        Self { signing, ..self }
    }

    /// Publishes nothing unless the tree has this content.
    pub fn expect(self, expect: Expect) -> Self {
        Self { expect: Some(expect), ..self }
    }

    /// With `false`, records no mtimes, so that two checkouts give one manifest.
    pub fn times(self, times: bool) -> Self {
        Self { times, ..self }
    }

    /// With `false`, does not wait for the disk: a power cut may then leave a
    /// snapshot that fails to verify.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// On any failure nothing is published and nothing is left behind.
    pub fn run(&self, control: &Control) -> Result<Captured> {
        let pins = Pins::new(self.expect.as_ref(), self.source.assets()?);
        let mut live = self.source.open(pins.algorithm(self.algorithm)?, control)?;
        let destination = match &self.destination {
            Some(destination) => destination.resolved(),
            // Without a home, the key is the first thing to be missed.
            None => Store::from_env()
                .map(Destination::Store)
                .or_else(|error| self.signing.load().and(Err(error))),
        }?;
        live.admit_output(destination.path(), Kind::Directory)?;
        secrets::refuse_places(&live, &self.signing)?;
        let job = Job { options: self, destination, pins, key: self.signing.load()?, control };

        let output_dir = job.destination.output_dir()?;
        let draft = Draft::begin(&output_dir, job.destination.path(), self.sync, control)?;
        live.refuse_staging(draft.stat()?.identity.inode);
        match &job.destination {
            Destination::Store(store) => job.store(store, &mut live, draft),
            destination => {
                let (confirmed, manifest) = job.copy(&mut live, &draft)?;
                let sealed = job.seal(draft, &confirmed, &manifest)?;
                let (snapshot, _) = destination.publish(&sealed, &manifest, control)?;
                Ok(job.result(&snapshot, &confirmed, &manifest, sealed.id, false))
            }
        }
    }
}

impl Job<'_> {
    /// Copies until a pass confirms the copy, and then checks what it holds.
    fn copy<'l>(&self, live: &'l mut Live, draft: &Draft) -> Result<(Confirmed<'l>, Manifest)> {
        let (tree, times) = (draft.tree(), self.options.times);
        let confirmed = live.settle(|| Copier { writer: tree.writer(), times })?;
        let manifest = confirmed.manifest(times)?;
        secrets::refuse_copies(&manifest, &self.options.signing)?;
        self.pins.check(&manifest)?;
        Ok((confirmed, manifest))
    }

    fn seal<'d>(
        &self,
        draft: Draft<'d>,
        confirmed: &Confirmed,
        manifest: &Manifest,
    ) -> Result<Sealed<'d>> {
        let mode = confirmed.openness(draft.stat()?.group);
        draft.seal(manifest, mode, |id| self.sign(manifest, id))
    }

    fn sign(&self, manifest: &Manifest, id: Id) -> Result<Option<Vec<u8>>> {
        self.key.as_ref().map(|key| key.sign(manifest, id)).transpose()
    }

    fn result(
        &self,
        snapshot: &Snapshot,
        confirmed: &Confirmed,
        manifest: &Manifest,
        id: Id,
        reused: bool,
    ) -> Captured {
        let signer = self.key.as_ref().map(Key::fingerprint);
        let mut warnings = confirmed.warnings();
        warnings.extend(leaks::warnings(snapshot, manifest, &self.options.source.root));
        let summary = Summary::new(manifest, id, snapshot.path().to_owned(), signer);
        Captured {
            summary,
            evidence: confirmed.evidence,
            paused_ms: confirmed.paused_ms(),
            reused,
            warnings,
        }
    }
}

struct Copier<'a> {
    writer: Writer<'a>,
    times: bool,
}

impl Sink for Copier<'_> {
    fn take(
        &mut self,
        target: &RelPath,
        input: Input,
        reader: &mut Reader,
    ) -> Result<Option<Hash>> {
        let source = input.stat.identity;
        let mtime = if self.times { source.mtime } else { Timestamp::FIXED };
        self.writer.copy(target, (source.permissions(), mtime), input, reader)
    }

    fn copy_of(&mut self, target: &RelPath) -> Option<File> {
        self.writer.with_parent(target, Dir::open_file).ok()
    }

    fn discard(&mut self, target: &RelPath, is_directory: bool) -> Result<()> {
        self.writer.discard(target, is_directory)
    }
}
