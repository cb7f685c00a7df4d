//! The content of a file or link, and what a patch must know of it in advance.

use crate::base::Result;
use crate::git::objects::ObjectFormat;

/// Takes a blob's bytes, piece by piece.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Hands a blob's bytes to a [`Visit`]. It must fail unless they were the same each time.
type Source<'a> = Box<dyn FnMut(Visit) -> Result<()> + 'a>;

/// Larger blobs are streamed, and so are not compared line by line.
const MAX_LOADED_BYTES: u64 = 32 << 20;
const PIECE: usize = 256 << 10;

pub(crate) enum Blob<'a> {
    Loaded(Vec<u8>),
    Streamed { size: u64, source: Source<'a> },
}

#[derive(Default)]
pub(super) struct Traits {
    /// Git's id of the blob, in full, since a binary patch needs all of it.
    pub(super) id: String,
    /// A last line counts even if it has no line break.
    pub(super) lines: u64,
    /// It has a NUL, or is not UTF-8. A text hunk would then keep the patch out of JSON.
    pub(super) is_binary: bool,
    pub(super) has_cr: bool,
}

impl Traits {
    pub(super) fn of_absent(format: ObjectFormat) -> Self {
        Self { id: "00".repeat(format.id_bytes()), ..Self::default() }
    }
}

impl<'a> Blob<'a> {
    /// `source` is called once for a small blob, and twice for a large one.
    pub(crate) fn new(size: u64, mut source: impl FnMut(Visit) -> Result<()> + 'a) -> Result<Self> {
        if size > MAX_LOADED_BYTES {
            return Ok(Self::Streamed { size, source: Box::new(source) });
        }
        let mut bytes = Vec::with_capacity(size as usize);
        source(&mut |piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(Self::Loaded(bytes))
    }

    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Loaded(bytes) => bytes.len() as u64,
            Self::Streamed { size, .. } => *size,
        }
    }

    pub(super) fn read(&mut self, visit: Visit) -> Result<()> {
        match self {
            Self::Loaded(bytes) => bytes.chunks(PIECE).try_for_each(visit),
            Self::Streamed { source, .. } => source(visit),
        }
    }

    pub(super) fn traits(&mut self, format: ObjectFormat) -> Result<Traits> {
        let mut hasher = format.blob_hasher(self.size());
        let mut traits = Traits::default();
        let mut last = b'\n';
        // The start of a character that the last piece cut in two.
        let mut unchecked = Vec::new();
        self.read(&mut |piece| {
            hasher.update(piece);
            traits.is_binary =
                traits.is_binary || piece.contains(&0) || !is_utf8(&mut unchecked, piece);
            // The lines of a binary file play no part.
            if !traits.is_binary {
                traits.has_cr = traits.has_cr || piece.contains(&b'\r');
                traits.lines += piece.iter().filter(|&&byte| byte == b'\n').count() as u64;
                last = piece.last().copied().unwrap_or(last);
            }
            Ok(())
        })?;
        traits.is_binary |= !unchecked.is_empty();
        traits.lines += u64::from(last != b'\n');
        Ok(Traits { id: const_hex::encode(hasher.finish()), ..traits })
    }
}

/// Whether `unchecked` and then `piece` can start a UTF-8 text. Leaves in `unchecked` the
/// bytes of a last character that is not complete.
fn is_utf8(unchecked: &mut Vec<u8>, piece: &[u8]) -> bool {
    unchecked.extend_from_slice(piece);
    let valid = match str::from_utf8(unchecked) {
        Ok(text) => text.len(),
        Err(error) if error.error_len().is_none() => error.valid_up_to(),
        Err(_) => return false,
    };
    unchecked.drain(..valid);
    true
}
