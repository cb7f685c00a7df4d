//! Reads a file once, hashing the very bytes that it hands on.
//!
//! Files are read, never mapped: a truncation under a mapping would kill us.

use std::ops::Range;
use std::sync::mpsc;
use std::thread;

use super::stripes::{self, StripeHasher};
use crate::base::pool;
use crate::base::{Context, Control, RelPath, Result, seam};
use crate::model::{Algorithm, Hash, Hasher};
use crate::sys::{File, Stat};

/// From this size on, a file is a task by itself, and repays a second thread.
pub(crate) const SOLO_FROM: u64 = 4 << 20;

/// Small enough to stay in a core's cache from read to write.
const CHUNK: usize = 256 << 10;
const PIPELINE_CHUNKS: usize = 8;
/// More threads than this on one file outrun the memory that feeds them.
const MAX_LANES: usize = 8;
const PROGRESS_STEP: u64 = 8 << 20;

/// An open file, as it was when opened.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) file: &'a File,
    pub(crate) stat: &'a Stat,
    /// For errors.
    pub(crate) path: &'a RelPath,
}

impl Input<'_> {
    pub(crate) fn size(&self) -> u64 {
        self.stat.identity.size
    }
}

/// Takes a chunk and its offset.
type Write<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

/// One thread's buffers and share of the progress count.
pub(crate) struct Reader<'a> {
    algorithm: Algorithm,
    control: &'a Control,
    buffer: Vec<u8>,
    /// For the other side of a comparison.
    spare: Vec<u8>,
    unreported: u64,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(algorithm: Algorithm, control: &'a Control) -> Self {
        Self { algorithm, control, buffer: Vec::new(), spare: Vec::new(), unreported: 0 }
    }

    /// The file's hash, or nothing if it does not hold exactly its size.
    pub(crate) fn hash(&mut self, input: Input) -> Result<Option<Hash>> {
        self.copy_in_any_order(input, &|_, _| Ok(()))
    }

    /// As [`Self::copy`], but `write` may get the chunks from several threads at once.
    pub(crate) fn copy_in_any_order(
        &mut self,
        input: Input,
        write: &(dyn Fn(u64, &[u8]) -> Result<()> + Sync),
    ) -> Result<Option<Hash>> {
        if self.algorithm != Algorithm::Blake3 || !self.is_worth_threads(input) {
            return self.copy(input, &mut |offset, chunk| write(offset, chunk));
        }
        let subtrees = self.in_stripes(input, |reader, stripe| {
            let mut hasher = StripeHasher::new(&stripe);
            let whole = reader.read(input, stripe, &mut |offset, chunk| {
                hasher.update(chunk);
                write(offset, chunk)
            })?;
            Ok(whole.then(|| hasher.finish()))
        })?;
        Ok(subtrees.map(stripes::merge))
    }

    /// As [`Self::hash`], giving each chunk and its offset to `write`, in order.
    pub(crate) fn copy(&mut self, input: Input, write: Write) -> Result<Option<Hash>> {
        let mut hasher = self.algorithm.hasher();
        let piped = self.is_worth_threads(input).then(|| self.pipeline(input, write, &mut hasher));
        let whole = match piped.transpose()?.flatten() {
            Some(whole) => whole,
            None => self.read(input, 0..input.size(), &mut |offset, chunk| {
                hasher.update(chunk);
                write(offset, chunk)
            })?,
        };
        Ok(whole.then(|| hasher.finish()))
    }

    /// Whether the file is of its size, and starts as `copy` does. This says
    /// more than two equal hashes, and costs less.
    pub(crate) fn equals(&mut self, input: Input, copy: &File) -> Result<bool> {
        let compare = |reader: &mut Self, range| {
            let mut spare = std::mem::take(&mut reader.spare);
            let mut equal = true;
            let whole = reader.read(input, range, &mut |offset, chunk| {
                spare.resize(spare.len().max(chunk.len()), 0);
                let copied = &mut spare[..chunk.len()];
                let length = copy.fill_at(copied, offset).cannot("read the copy of", input.path)?;
                equal &= copied[..length] == *chunk;
                Ok(())
            });
            reader.spare = spare;
            Ok((whole? && equal).then_some(()))
        };
        match self.is_worth_threads(input) {
            true => Ok(self.in_stripes(input, compare)?.is_some()),
            false => Ok(compare(self, 0..input.size())?.is_some()),
        }
    }

    fn is_worth_threads(&self, input: Input) -> bool {
        input.size() >= SOLO_FROM && self.control.threads() > 1
    }

    /// What `visit` makes of each stripe, in order, unless it makes nothing of one.
    fn in_stripes<T: Send>(
        &self,
        input: Input,
        visit: impl Fn(&mut Self, Range<u64>) -> Result<Option<T>> + Sync,
    ) -> Result<Option<Vec<T>>> {
        let algorithm = self.algorithm;
        let control = self.control;
        let lanes = pool::run(
            control.threads().min(MAX_LANES),
            stripes::of(input.size()).collect(),
            || (Self::new(algorithm, control), Vec::new()),
            |(reader, done), stripe: Range<u64>, _| {
                done.push((stripe.start, visit(reader, stripe)?));
                Ok(())
            },
        )?;
        let mut done: Vec<_> = lanes.into_iter().flat_map(|(_, done)| done).collect();
        done.sort_unstable_by_key(|(start, _)| *start);
        Ok(done.into_iter().map(|(_, made)| made).collect())
    }

    /// Gives `write` every chunk in `range`. False if the size was wrong.
    fn read(&mut self, input: Input, mut range: Range<u64>, write: Write) -> Result<bool> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let whole = loop {
            let Some(length) = self.next_chunk(input, &range, &mut buffer)? else { break false };
            write(range.start, &buffer[..length])?;
            range.start += length as u64;
            if range.is_empty() {
                break true;
            }
        };
        self.buffer = buffer;
        Ok(whole)
    }

    /// As [`Self::read`], hashing on a second thread. Gives nothing if none starts.
    fn pipeline(
        &mut self,
        input: Input,
        write: Write,
        hasher: &mut Hasher,
    ) -> Result<Option<bool>> {
        let (send_full, full) = mpsc::channel::<(usize, Vec<u8>)>();
        let (send_empty, empty) = mpsc::channel();
        let hash = move || {
            for (length, buffer) in full {
                hasher.update(&buffer[..length]);
                // The reader hangs up once it has read its last chunk.
                let _ = send_empty.send(buffer);
            }
        };
        thread::scope(move |scope| {
            if thread::Builder::new().spawn_scoped(scope, hash).is_err() {
                return Ok(None);
            }
            let mut range = 0..input.size();
            for mut buffer in std::iter::repeat_n(Vec::new(), PIPELINE_CHUNKS).chain(empty) {
                let Some(length) = self.next_chunk(input, &range, &mut buffer)? else { break };
                write(range.start, &buffer[..length])?;
                range.start += length as u64;
                if send_full.send((length, buffer)).is_err() || range.is_empty() {
                    break;
                }
            }
            Ok(Some(range.is_empty()))
        })
    }

    /// Reads the start of `range` and gives its length, or nothing if the file
    /// ends early or late. Its last read asks for one byte more than there should be.
    fn next_chunk(
        &mut self,
        input: Input,
        range: &Range<u64>,
        buffer: &mut Vec<u8>,
    ) -> Result<Option<usize>> {
        self.control.check()?;
        let expected = (range.end - range.start).min(CHUNK as u64) as usize;
        let ask = expected + usize::from(range.start + expected as u64 == input.size());
        if buffer.len() < ask {
            *buffer = vec![0; if ask < CHUNK / 16 { CHUNK / 16 } else { CHUNK + 1 }];
        }
        let got = input.file.read_at(&mut buffer[..ask], range.start).cannot("read", input.path)?;
        seam!(self.control, ChunkRead, input.path);
        self.unreported += got as u64;
        if self.unreported >= PROGRESS_STEP {
            self.control.add_bytes(std::mem::take(&mut self.unreported));
        }
        Ok((got <= expected && (got > 0 || expected == 0)).then_some(got))
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        self.control.add_bytes(self.unreported);
    }
}
