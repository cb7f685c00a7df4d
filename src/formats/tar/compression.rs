//! Compression: chosen by a file's name for writing, and by its first bytes for reading.

use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use super::frames::Frames;
use crate::base::{Code, Context, Control, Error, Result};

const ZSTD_LEVEL: i32 = 3;
const GZIP_LEVEL: u32 = 4;
const BUFFER: usize = 128 << 10;

/// How an archive is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// A plain tar archive.
    None,
    /// Zstandard, on as many threads as the job has.
    Zstd,
    /// gzip, on one thread.
    Gzip,
}

impl Compression {
    /// What the name of an archive promises. One that promises another format is refused.
    pub fn for_name(path: impl AsRef<Path>) -> Result<Self> {
        let extension = path.as_ref().extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str().unwrap_or_default() {
            "zst" | "zstd" | "tzst" => Ok(Self::Zstd),
            "gz" | "tgz" => Ok(Self::Gzip),
            "7z" | "br" | "bz2" | "lz" | "lz4" | "lzma" | "tbz2" | "txz" | "xz" | "zip" => Err(
                Error::about(Code::Usage, path, "names a format that stillframe does not write")
                    .with_hint("end the name with .tar, .tar.zst or .tar.gz"),
            ),
            _ => Ok(Self::None),
        }
    }

    /// As [`Self::for_name`], or `None` for a name that promises no archive at all.
    pub(crate) fn if_archive(path: &Path) -> Result<Option<Self>> {
        let extension = |path: &Path| path.extension().unwrap_or_default().to_ascii_lowercase();
        let compression = Self::for_name(path);
        let is_compressed = !matches!(compression, Ok(Self::None));
        let is_archive =
            ["tar", "tbz2", "tgz", "txz", "tzst", "zip"].iter().any(|it| extension(path) == *it)
                || (is_compressed && extension(&path.with_extension("")) == "tar");
        is_archive.then_some(compression).transpose()
    }

    fn of(start: &[u8]) -> Self {
        match start {
            // The second is a skippable frame, with which `pzstd` starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [0x1f, 0x8b, ..] => Self::Gzip,
            _ => Self::None,
        }
    }

    /// Compresses what `fill` writes. The bytes do not depend on the number of threads.
    pub(crate) fn encode<T>(
        self,
        out: &mut (dyn Write + Send),
        shown: &Path,
        control: &Control,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::None => fill(out),
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(out, ZSTD_LEVEL).cannot("write", shown)?;
                encoder.include_checksum(true).cannot("write", shown)?;
                // zstd's output is the same for any number of workers, as long as it is not zero.
                encoder.multithread(control.threads() as u32).cannot("write", shown)?;
                let value = fill(&mut encoder)?;
                encoder.finish().cannot("write", shown).map(|_| value)
            }
            Self::Gzip => {
                let level = flate2::Compression::new(GZIP_LEVEL);
                let mut blocks = Blocks(Vec::new(), flate2::write::GzEncoder::new(out, level));
                let value = fill(&mut blocks)?;
                let Blocks(rest, mut encoder) = blocks;
                let finished = encoder.write_all(&rest).and_then(|()| encoder.finish());
                finished.cannot("write", shown).map(|_| value)
            }
        }
    }
}

/// Passes bytes on in blocks of one size: deflate's output depends on how its input is cut.
struct Blocks<W>(Vec<u8>, W);

impl<W: Write> Write for Blocks<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self(block, out) = self;
        if block.len() == BUFFER {
            out.write_all(block)?;
            block.clear();
        }
        let fitting = bytes.len().min(BUFFER - block.len());
        block.extend(&bytes[..fitting]);
        Ok(fitting)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether a file that has this first block is a tar archive, or may be a compressed one.
pub(crate) fn is_archive(start: &[u8]) -> bool {
    Compression::of(start) != Compression::None || start.get(257..262) == Some(b"ustar")
}

/// The tar stream in `input`, however it is compressed.
pub(crate) fn decode<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    input.by_ref().take(4).read_to_end(&mut magic)?;
    let whole = BufReader::with_capacity(BUFFER, io::Cursor::new(magic.clone()).chain(input));
    let decoder = match Compression::of(&magic) {
        Compression::Zstd => Frames::zstd(whole)?,
        Compression::Gzip => Frames::gzip(whole),
        Compression::None => return Ok(Box::new(whole)),
    };
    Ok(Box::new(BufReader::with_capacity(BUFFER, decoder)))
}
