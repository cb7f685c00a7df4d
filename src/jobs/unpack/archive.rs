//! An archive that stands in for a snapshot, in a job that keeps no copy of it.

use std::env;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Unpack;
use super::head::{self, Head};
use super::spool::Room;
use crate::base::{Control, Result};
use crate::formats::tar::{self, Compression, Members};
use crate::fs::{self, OutputDir, Staging, paths};
use crate::model::{Limits, Manifest};
use crate::snapshot::{Snapshot, Trust, Trusted};
use crate::store::{Base, Destination, Store};

/// A manifest of up to this size, which is some 400,000 entries, is read without the disk.
const MANIFEST_IN_MEMORY: usize = 64 << 20;

/// A tar archive that [`Pack`](crate::Pack) wrote, plain or compressed.
#[derive(Clone, Debug)]
pub struct Archive {
    path: PathBuf,
    base_store: Option<Store>,
}

impl Archive {
    /// `-` is stdin, which can be read only once.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), base_store: None }
    }

    /// Whether `path` is a regular file that is named or starts as a tar, zstd or gzip file.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        let mut start = Vec::new();
        let read = |input: Box<dyn Read>| input.take(512).read_to_end(&mut start).is_ok();
        path.is_file()
            && (matches!(Compression::if_archive(path), Ok(Some(_)))
                || (paths::open_input(path).is_ok_and(read) && tar::is_archive(&start)))
    }

    /// Sets the store that has a delta's base. Unset, that is the user's own.
    pub fn base_store(self, store: Store) -> Self {
        Self { base_store: Some(store), ..self }
    }

    /// The path as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the manifest at its start, checking neither who signed it nor the files.
    pub fn manifest(&self, control: &Control) -> Result<Manifest> {
        self.read(None, control, |trusted, _, _| Ok(trusted.manifest))
    }

    /// Unpacks it into a hidden folder in `directory`, runs `job` on that snapshot, and
    /// removes it again.
    pub fn with_snapshot<T>(
        &self,
        trust: Trust,
        directory: impl AsRef<Path>,
        control: &Control,
        job: impl FnOnce(&Snapshot) -> Result<T>,
    ) -> Result<T> {
        let output_dir = OutputDir::create(&paths::resolve(directory.as_ref())?)?;
        fs::sweep(&output_dir.dir, control.threads());
        let staging = Staging::create(&output_dir, control.threads())?;
        let place = output_dir.path.join(staging.name.as_name()).join("snapshot");
        let destination = Some(Destination::Path(place.clone()));
        let base_store = self.base_store.clone();
        let unpack =
            Unpack { destination, base_store, trust, limits: Limits::NONE, tags: Vec::new() };
        let mut input = paths::open_input(&self.path)?;
        unpack.archive(&mut input, &self.path, &control.clone().sync(false))?;
        let value = job(&Snapshot::open(place)?)?;
        drop(staging);
        // The job's own output may lie in a directory that we have made.
        output_dir.keep(control.durability()).map(|_| value)
    }

    /// Gives `then` the manifest, a delta's base, and the members that follow.
    pub(crate) fn read<T>(
        &self,
        trust: Option<&Trust>,
        control: &Control,
        then: impl FnOnce(Trusted, Option<&Base>, &mut Members) -> Result<T>,
    ) -> Result<T> {
        let mut input = paths::open_input(&self.path)?;
        let mut members = Members::new(&mut input, &self.path, control)?;
        let base = head::open_base(&mut members, self.base_store.as_ref())?;
        let base = base.as_ref().map(Base::read).transpose()?;
        let destination = &Destination::Path(env::temp_dir().join("manifest"));
        let room = Room { memory_bytes: MANIFEST_IN_MEMORY, destination };
        let mut head = Head::read(&mut members, base.as_ref(), trust, Limits::NONE, room, control)?;
        if self.path.is_file() {
            head.trusted.summary.path = paths::resolve(&self.path)?;
        }
        then(head.trusted, base.as_ref(), &mut members)
    }
}
