//! What the last capture of a source saw, so that the next can start from it.
//!
//! The layout is private to one release, whose version is part of every key: a
//! note, then for each root its records, then a checksum. A file that cannot be
//! read, for whatever reason, is a miss.

use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::Store;
use crate::base::{Name, RelPath, Timestamp};
use crate::fs::{self, paths};
use crate::live::survey::{Content, Listing, Record};
use crate::model::{Hash, Id};
use crate::sys::{Dir, Identity, Inode, ListBuffer};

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

/// One root's records, each with the mark of the entry that was made for it.
#[derive(Default)]
pub(super) struct Marked {
    pub(super) records: Vec<Record>,
    pub(super) marks: Vec<u64>,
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

    pub(super) fn load(&self, roots: usize) -> Option<(Note, Vec<Marked>)> {
        let file =
            Dir::open(&self.folder).and_then(|dir| dir.open_file(Name::literal(&self.key))).ok()?;
        let bytes = file.read_whole(u64::MAX).ok()?;
        let (body, checksum) = bytes.split_last_chunk::<32>()?;
        let mut input = Input((blake3::hash(body) == *checksum).then_some(body)?);
        let note = Note { id: Id(Hash(input.array()?)), is_durable: input.array()? == [1] };
        Some((note, (0..roots).map(|_| input.root()).collect::<Option<_>>()?))
    }

    /// Failure costs only time, at the next capture.
    pub(super) fn save(&self, note: Note, roots: &[Vec<Record>], marks: &[Vec<u64>]) {
        let Ok(folder) = paths::create_dirs(&self.folder, 0o700, &mut Vec::new()) else { return };
        let _ = fs::replace_file(&folder, Name::literal(&self.key), 0o600, false, |out| {
            let (mut checksum, mut block) = (blake3::Hasher::new(), Vec::from(note.id.0.0));
            block.push(note.is_durable.into());
            let mut flush = |block: &mut Vec<u8>, out: &mut dyn Write| {
                checksum.update(block);
                out.write_all(block).map(|()| block.clear())
            };
            for (records, marks) in roots.iter().zip(marks) {
                block.extend((records.len() as u64).to_le_bytes());
                for (record, mark) in records.iter().zip(marks) {
                    encode(record, *mark, &mut block);
                    if block.len() >= 64 << 10 {
                        flush(&mut block, out)?;
                    }
                }
            }
            flush(&mut block, out)?;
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

fn encode(Record { path, identity, content }: &Record, mark: u64, out: &mut Vec<u8>) {
    let bytes = |out: &mut Vec<u8>, bytes: &[u8]| {
        out.extend((bytes.len() as u32).to_le_bytes());
        out.extend(bytes);
    };
    let mut identity = *identity;
    if matches!(content, Content::Directory(listing) if listing.watch.is_some()) {
        // It was a watch that vouched for this listing, not its stamps.
        identity.ctime = Timestamp::default();
    }
    bytes(out, path.spelled());
    for number in [mark, identity.inode.device, identity.inode.number, identity.size] {
        out.extend(number.to_le_bytes());
    }
    out.extend(identity.mode.to_le_bytes());
    for Timestamp { seconds, nanos } in [identity.mtime, identity.ctime] {
        out.extend(seconds.to_le_bytes());
        out.extend(nanos.to_le_bytes());
    }
    match content {
        Content::Directory(listing) => {
            out.extend([b'd', listing.left_out_git.into(), listing.left_out_special.into()]);
            out.extend(listing.ignore_token.to_le_bytes());
            out.extend(listing.group.to_le_bytes());
        }
        Content::Boundary => out.push(b'b'),
        Content::File { hash: Some(hash), proven: true } => {
            out.push(b'f');
            out.extend(hash.0);
        }
        Content::Link(text) => {
            out.push(b'l');
            bytes(out, text);
        }
        // An equal identity would say nothing of the content.
        _ => out.push(b'?'),
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()? as usize;
        self.0.split_off(..length)
    }

    fn timestamp(&mut self) -> Option<Timestamp> {
        Some(Timestamp { seconds: self.array().map(i64::from_le_bytes)?, nanos: self.u32()? })
    }

    fn root(&mut self) -> Option<Marked> {
        let mut root = Marked::default();
        for _ in 0..self.u64()? {
            let path = RelPath::exact(self.bytes()?)?;
            root.marks.push(self.u64()?);
            let (inode, size) = (Inode { device: self.u64()?, number: self.u64()? }, self.u64()?);
            let identity = Identity {
                inode,
                size,
                mode: self.u32()?,
                mtime: self.timestamp()?,
                ctime: self.timestamp()?,
            };
            root.records.push(Record { path, identity, content: self.content()? });
        }
        Some(root)
    }

    fn content(&mut self) -> Option<Content> {
        Some(match self.array()? {
            [b'd'] => {
                let [left_out_git, left_out_special] = self.array()?.map(|flag| flag != 0);
                let (ignore_token, group) = (self.u64()?, self.u32()?);
                Content::Directory(Listing {
                    ignore_token,
                    watch: None,
                    group,
                    left_out_git,
                    left_out_special,
                })
            }
            [b'b'] => Content::Boundary,
            [b'f'] => Content::File { hash: Some(Hash(self.array()?)), proven: true },
            [b'l'] => Content::Link(self.bytes()?.into()),
            _ => Content::Pending,
        })
    }
}
