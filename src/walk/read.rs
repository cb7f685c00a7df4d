//! Reads a file once, hashing the very bytes that it hands on.
//!
//! Files are read, never mapped: a truncation under a mapping would kill us.

use std::sync::mpsc;
use std::thread;

use crate::control::{Control, seam};
use crate::error::{Context, Result};
use crate::manifest::{Algorithm, Hash};
use crate::name::RelPath;
use crate::sys::{File, Stat};

/// Small enough to stay in a core's cache from read to write.
const CHUNK: usize = 256 << 10;
/// From this size on, a second thread repays its start.
const PIPELINE_FROM: u64 = 4 << 20;
const PIPELINE_CHUNKS: usize = 8;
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
type Stage<'a> = &'a mut (dyn FnMut(u64, &[u8]) -> Result<()> + Send);

/// One thread's buffer and share of the progress count.
pub(crate) struct Reader<'a> {
    algorithm: Algorithm,
    control: &'a Control,
    buffer: Vec<u8>,
    unreported: u64,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(algorithm: Algorithm, control: &'a Control) -> Self {
        Self { algorithm, control, buffer: Vec::new(), unreported: 0 }
    }

    /// The file's hash, or nothing if it does not hold exactly its size.
    pub(crate) fn hash(&mut self, input: Input) -> Result<Option<Hash>> {
        let mut hasher = self.algorithm.hasher();
        let whole = self.pump(input, &mut |_, _| Ok(()), &mut |_, chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
        Ok(whole.then(|| hasher.finish()))
    }

    /// As [`Self::hash`], giving each chunk and its offset to `write`, in order.
    pub(crate) fn copy(&mut self, input: Input, write: Stage) -> Result<Option<Hash>> {
        let mut hasher = self.algorithm.hasher();
        let hash: Stage = &mut |_, chunk| {
            hasher.update(chunk);
            Ok(())
        };
        // The slower stage gets the second thread to itself.
        let whole = match self.algorithm {
            Algorithm::Sha256 => self.pump(input, write, hash),
            Algorithm::Blake3 => self.pump(input, hash, write),
        }?;
        Ok(whole.then(|| hasher.finish()))
    }

    /// Passes every chunk through both stages. False if the size was wrong.
    fn pump(&mut self, input: Input, near: Stage, far: Stage) -> Result<bool> {
        if input.size() >= PIPELINE_FROM
            && self.control.threads() > 1
            && let Some(whole) = self.pipeline(input, near, far)?
        {
            return Ok(whole);
        }
        let mut buffer = std::mem::take(&mut self.buffer);
        let mut offset = 0;
        let whole = loop {
            let Some(chunk) = self.next_chunk(input, offset, &mut buffer)? else { break false };
            near(offset, &buffer[..chunk])?;
            far(offset, &buffer[..chunk])?;
            offset += chunk as u64;
            if offset == input.size() {
                break true;
            }
        };
        self.buffer = buffer;
        Ok(whole)
    }

    /// Runs `far` on a thread of its own. Gives nothing if none can be started.
    fn pipeline(&mut self, input: Input, near: Stage, far: Stage) -> Result<Option<bool>> {
        let (send_full, full) = mpsc::channel::<(u64, usize, Vec<u8>)>();
        let (send_empty, empty) = mpsc::channel();
        let far = move || {
            full.into_iter().try_for_each(|(offset, chunk, buffer)| {
                far(offset, &buffer[..chunk])?;
                // The reader hangs up once it has read its last chunk.
                let _ = send_empty.send(buffer);
                Ok(())
            })
        };
        thread::scope(move |scope| {
            let Ok(helper) = thread::Builder::new().spawn_scoped(scope, far) else {
                return Ok(None);
            };
            let mut offset = 0;
            for mut buffer in std::iter::repeat_n(Vec::new(), PIPELINE_CHUNKS).chain(empty) {
                let Some(chunk) = self.next_chunk(input, offset, &mut buffer)? else { break };
                near(offset, &buffer[..chunk])?;
                let sent = send_full.send((offset, chunk, buffer));
                offset += chunk as u64;
                if sent.is_err() || offset == input.size() {
                    break;
                }
            }
            drop(send_full);
            let helped = helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            helped.map(|()| Some(offset == input.size()))
        })
    }

    /// Reads one chunk and gives its length, or nothing if the file ends early
    /// or late. The last read asks for one byte more than there should be.
    fn next_chunk(&mut self, input: Input, at: u64, buffer: &mut Vec<u8>) -> Result<Option<usize>> {
        self.control.check()?;
        let left = input.size() - at;
        let ask = if left > CHUNK as u64 { CHUNK } else { left as usize + 1 };
        if buffer.len() < ask {
            *buffer = vec![0; if ask < CHUNK / 16 { CHUNK / 16 } else { CHUNK + 1 }];
        }
        let got = input.file.read_at(&mut buffer[..ask], at).cannot("read", input.path)?;
        seam!(self.control, ChunkRead, input.path);
        self.unreported += got as u64;
        if self.unreported >= PROGRESS_STEP {
            self.control.add_bytes(std::mem::take(&mut self.unreported));
        }
        Ok((got as u64 <= left && (got > 0 || left == 0)).then_some(got))
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        self.control.add_bytes(self.unreported);
    }
}
