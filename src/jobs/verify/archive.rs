//! Checks an archive as it streams by, and writes nothing.
//!
//! One thread reads and decompresses, while another hashes.

use std::mem;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use crate::base::{Context, Control, RelPath, Result};
use crate::formats::tar::Members;
use crate::jobs::unpack::{Checklist, Fit};
use crate::model::{Algorithm, Change, Difference, Entry, Field, Manifest, Modes, Node};
use crate::snapshot;
use crate::store::Base;

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 16;
/// A hostile archive can hold any number of unlisted members.
const MAX_UNLISTED: usize = 100_000;

pub(super) struct ArchiveCheck<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) base: Option<&'a Base<'a>>,
    /// Only differences at these paths and below them count.
    pub(super) paths: &'a [RelPath],
    pub(super) checks_modes: bool,
    pub(super) control: &'a Control,
}

/// The contents of files, end to end. The last may go on in the next chunk.
#[derive(Default)]
struct Chunk<'a> {
    bytes: Vec<u8>,
    /// Each file that ends here, with the offset of its end.
    ends: Vec<(&'a Entry, usize)>,
}

impl<'a> ArchiveCheck<'a> {
    pub(super) fn run(&self, members: &mut Members) -> Result<()> {
        let origin = members.origin;
        let algorithm = self.manifest.algorithm();
        let mut checklist = Checklist::new(self.manifest);
        let mut found = thread::scope(|scope| -> Result<_> {
            let (sender, receiver) = mpsc::sync_channel(CHUNKS_AHEAD);
            let hashing = thread::Builder::new()
                .spawn_scoped(scope, move || wrong_contents(receiver, algorithm))
                .cannot("start a thread for", origin)?;
            let mut found = self.read(members, &mut checklist, sender)?;
            found.extend(hashing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            Ok(found)
        })?;
        checklist.is_public(origin)?;
        let lacks = |index| checklist.lacks(index);
        let from_base = self.base.map(|base| base.find(self.manifest, lacks, self.control));
        let from_base = from_base.transpose()?;
        found.extend(checklist.missing(from_base.as_ref()).map(|it| Difference::removed(&it.path)));
        found.retain(|difference| {
            self.paths.iter().any(|path| path.is_root() || difference.path.starts_with(path))
        });
        if found.is_empty() {
            return from_base.map_or(Ok(()), |files| files.check(self.manifest, self.control));
        }
        // A file's content and its mode are found apart, and its content is named first.
        found.sort_by(|a, b| a.path.cmp(&b.path));
        found.dedup_by(|content, mode| {
            let is_same = content.path == mode.path;
            if is_same {
                mode.fields.splice(..0, content.fields.drain(..));
            }
            is_same
        });
        Err(snapshot::differs(origin, found, "do not use it: get a fresh copy"))
    }

    /// Gives the differences that the members' headers show.
    fn read(
        &self,
        members: &mut Members,
        checklist: &mut Checklist<'a>,
        sender: SyncSender<Chunk<'a>>,
    ) -> Result<Vec<Difference>> {
        let mut found = Vec::new();
        let mut chunk = Chunk::default();
        while let Some(member) = members.next()? {
            self.control.check()?;
            let entry = match checklist.tick(&member, members.origin)? {
                Fit::Top => continue,
                Fit::Entry(entry) => entry,
                Fit::Differs(_, error)
                    if found.len() > self.manifest.entries.len() + MAX_UNLISTED =>
                {
                    return Err(error);
                }
                Fit::Differs(difference, _) => {
                    found.push(difference);
                    members.skip(member.size)?;
                    continue;
                }
            };
            // `unpack` takes modes from the manifest, but `tar -xp` takes them from here.
            let frozen = match &entry.node {
                Node::Directory { mode } => Modes::Frozen.of_directory(*mode),
                Node::File(file) => Modes::Frozen.of_file(file.mode),
                Node::Symlink { .. } => continue,
            };
            if self.checks_modes && member.mode & 0o7777 != frozen {
                found.push(Difference::new(&entry.path, Change::Modified, vec![Field::Mode]));
            }
            if entry.is_directory() {
                continue;
            }
            let mut left = member.size;
            while left > 0 {
                let start = chunk.bytes.len();
                let length = left.min((CHUNK_BYTES - start) as u64);
                chunk.bytes.reserve_exact(CHUNK_BYTES - start);
                chunk.bytes.resize(start + length as usize, 0);
                members.fill(&mut chunk.bytes[start..])?;
                left -= length;
                if chunk.bytes.len() == CHUNK_BYTES {
                    self.control.add_bytes(CHUNK_BYTES as u64);
                    self.control.check()?;
                    // This fails only if the other thread has panicked, which `join` passes on.
                    let _ = sender.send(mem::take(&mut chunk));
                }
            }
            chunk.ends.push((entry, chunk.bytes.len()));
            members.end_content(member.size)?;
        }
        let _ = sender.send(chunk);
        Ok(found)
    }
}

fn wrong_contents(chunks: Receiver<Chunk>, algorithm: Algorithm) -> Vec<Difference> {
    let mut wrong = Vec::new();
    let mut hasher = algorithm.hasher();
    for Chunk { bytes, ends } in chunks {
        let mut start = 0;
        for (entry, end) in ends {
            hasher.update(&bytes[start..end]);
            start = end;
            let hash = mem::replace(&mut hasher, algorithm.hasher()).finish();
            if entry.file().is_none_or(|file| file.hash != hash) {
                wrong.push(Difference::new(&entry.path, Change::Modified, vec![Field::Content]));
            }
        }
        hasher.update(&bytes[start..]);
    }
    wrong
}
