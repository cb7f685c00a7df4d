//! What the last capture of a source saw, so that the next can start from it.
//!
//! The layout is private to one release, whose version is part of every key: a
//! note, a mark for each entry, the baseline, then a checksum. A file that cannot be
//! read, for whatever reason, is a miss.

use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::Store;
use crate::base::Name;
use crate::fs::{self, paths};
use crate::live::{Baseline, Confirmed, Live};
use crate::model::{Hash, Id};
use crate::sys::{Dir, ListBuffer};

/// After this long, a file that was never renamed into place is a crash's.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub(crate) struct Cache {
    folder: PathBuf,
    key: String,
}

/// Which snapshot the records describe.
#[derive(Clone, Copy)]
pub(crate) struct Note {
    pub(crate) id: Id,
    /// It is known to be on the disk.
    pub(crate) is_durable: bool,
}

impl Cache {
    /// `what` is everything that decides which records a capture makes.
    pub(crate) fn new(store: &Store, what: impl std::hash::Hash) -> Self {
        let halves = [0, 1].map(|salt: u8| {
            let mut hasher = DefaultHasher::new();
            (salt, env!("CARGO_PKG_VERSION"), &what).hash(&mut hasher);
            format!("{:016x}", hasher.finish())
        });
        Self { folder: store.path.join("cache"), key: halves.concat() }
    }

    pub(super) fn load(&self, live: &Live) -> Option<(Note, Vec<u64>, Baseline)> {
        let file =
            Dir::open(&self.folder).and_then(|dir| dir.open_file(Name::literal(&self.key))).ok()?;
        let bytes = file.read_whole(u64::MAX).ok()?;
        let (body, checksum) = bytes.split_last_chunk::<32>()?;
        let (id, rest) = (blake3::hash(body) == *checksum).then_some(body)?.split_first_chunk()?;
        let (is_durable, rest) = rest.split_first()?;
        let (count, rest) = rest.split_first_chunk()?;
        let (marks, rest) = rest.split_at_checked(8 * u64::from_le_bytes(*count) as usize)?;
        let marks = marks.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let note = Note { id: Id(Hash(*id)), is_durable: *is_durable == 1 };
        Some((note, marks, live.read_baseline(rest)?))
    }

    /// Failure costs only time, at the next capture.
    pub(super) fn save(&self, note: Note, marks: &[u64], confirmed: &Confirmed) {
        let Ok(folder) = paths::create_dirs(&self.folder, 0o700, &mut Vec::new()) else { return };
        let _ = fs::replace_file(&folder, Name::literal(&self.key), 0o600, false, |out| {
            let mut head = Vec::from(note.id.0.0);
            head.push(note.is_durable.into());
            head.extend((marks.len() as u64).to_le_bytes());
            head.extend(marks.iter().flat_map(|mark| mark.to_le_bytes()));
            let mut summed = Summed(out, blake3::Hasher::new());
            summed.write_all(&head)?;
            confirmed.write_baseline(&mut summed)?;
            let Summed(out, checksum) = summed;
            out.write_all(checksum.finalize().as_bytes())
        });
    }

    /// Drops the files whose snapshot is gone.
    pub(super) fn prune(store: &Store) {
        let Ok(folder) = Dir::open(&store.path.join("cache")) else { return };
        let is_stale = |name: Name| -> io::Result<bool> {
            let (file, mut id) = (folder.open_file(name)?, [0; 32]);
            if name.as_bytes().starts_with(b".") {
                let written =
                    Duration::from_secs(file.stat()?.identity.mtime.seconds.max(0) as u64);
                return Ok(SystemTime::UNIX_EPOCH
                    .elapsed()
                    .is_ok_and(|now| now > written + ABANDONED_AFTER));
            }
            file.read_at(&mut id, 0)?;
            Ok(!store.path_of(Id(Hash(id))).exists())
        };
        let _ = folder.list(&mut ListBuffer::default(), |name, _, _| {
            if is_stale(name).unwrap_or(false) {
                let _ = folder.remove_file(name);
            }
        });
    }
}

struct Summed<'a>(&'a mut dyn Write, blake3::Hasher);

impl Write for Summed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| _ = self.1.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
