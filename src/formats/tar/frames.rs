//! Decompresses a stream that is not trusted: one frame after another, and then the
//! zeroes with which bsdtar fills its last block on a pipe.

use std::io::{self, BufRead, Read, Take};

use flate2::bufread::GzDecoder;

/// A frame names the memory that its reader needs: 128 MiB at most, as `zstd` itself allows.
const ZSTD_MAX_WINDOW_LOG: u32 = 27;
/// The most input in a row that may give no output: padding, or empty or skippable frames.
const MAX_IDLE_BYTES: u64 = 4 << 20;
/// Enough for a writer that ends a frame after every few bytes.
const INPUT_PER_OUTPUT_BYTE: u64 = 4;

/// The limit on the input is raised as output comes.
pub(super) struct Frames<R: BufRead>(Option<Frame<Take<R>>>);

enum Frame<R: BufRead> {
    Zstd(zstd::Decoder<'static, R>),
    Gzip(Box<GzDecoder<R>>),
}

impl<R: BufRead> Frames<R> {
    pub(super) fn zstd(input: R) -> io::Result<Self> {
        Frame::zstd(input.take(MAX_IDLE_BYTES)).map(|frame| Self(Some(frame)))
    }

    pub(super) fn gzip(input: R) -> Self {
        Self(Some(Frame::gzip(input.take(MAX_IDLE_BYTES))))
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(frame) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            let (read, input) = match frame {
                Frame::Zstd(decoder) => (decoder.read(buffer), decoder.get_mut()),
                Frame::Gzip(decoder) => (decoder.read(buffer), decoder.get_mut()),
            };
            let count = match read {
                Ok(0) if input.limit() > 0 && input.fill_buf()?.first() > Some(&0) => {
                    self.0 = self.0.take().map(Frame::next).transpose()?;
                    continue;
                }
                Ok(0) => skip_zeroes(input).map(|()| 0),
                read => read,
            };
            if input.limit() == 0 {
                let problem = format!("over {MAX_IDLE_BYTES} bytes of it hold nothing");
                return Err(io::Error::other(problem));
            }
            let count = count?;
            input.set_limit(
                MAX_IDLE_BYTES.min(input.limit() + INPUT_PER_OUTPUT_BYTE * count as u64),
            );
            return Ok(count);
        }
        Ok(0)
    }
}

impl<R: BufRead> Frame<R> {
    fn zstd(input: R) -> io::Result<Self> {
        let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
        decoder.window_log_max(ZSTD_MAX_WINDOW_LOG).map(|()| Self::Zstd(decoder))
    }

    fn gzip(input: R) -> Self {
        Self::Gzip(Box::new(GzDecoder::new(input)))
    }

    fn next(self) -> io::Result<Self> {
        match self {
            Self::Zstd(decoder) => Self::zstd(decoder.into_inner()),
            Self::Gzip(decoder) => Ok(Self::gzip(decoder.into_inner())),
        }
    }
}

fn skip_zeroes(input: &mut impl BufRead) -> io::Result<()> {
    loop {
        let zeroes = match input.fill_buf()? {
            [] => return Ok(()),
            bytes if bytes.iter().all(|&byte| byte == 0) => bytes.len(),
            _ => return Err(io::Error::other("it goes on after its padding")),
        };
        input.consume(zeroes);
    }
}
