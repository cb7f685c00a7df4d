//! Reads the members of a tar stream that is not trusted.
//!
//! The tar crate decodes single headers. Its own reader is not used, since it
//! holds long names and PAX records of any size in memory.

use std::ffi::OsStr;
use std::fmt;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tar::{EntryType, Header};

use super::{compression, invalid};
use crate::base::{Cancellable, Control, Error, Result, Timestamp, text};

const BLOCK: usize = 512;
/// The most that one long name or set of PAX records may hold.
const MAX_EXTENSION_BYTES: u64 = 1 << 20;
/// A long name, a long link and PAX records.
const MAX_EXTENSIONS: usize = 3;
/// What each member adds to the room for extensions, beside twice its name. A stream
/// that gave every member the most would take hours to read.
const EXTENSION_BYTES_PER_MEMBER: u64 = 16 << 10;
const MAX_EXTENSION_ROOM: u64 = MAX_EXTENSIONS as u64 * MAX_EXTENSION_BYTES;
/// Writers fill the last tape record with zeroes.
const MAX_TRAILING_BYTES: u64 = 1 << 20;

pub(crate) struct Member {
    /// Without a leading `./` or a trailing `/`.
    pub(crate) name: Vec<u8>,
    pub(crate) kind: EntryType,
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) link: Vec<u8>,
    /// In nanoseconds, if a PAX record gives it. No checksum covers those.
    exact_mtime: Option<i128>,
}

impl Member {
    /// Whether the member's mtime is `listed`, as far as it says.
    pub(crate) fn may_have_mtime(&self, listed: Timestamp) -> bool {
        // bsdtar prints the seconds and the nanoseconds side by side, so that it
        // writes -1.25, which is -2 and 0.75, as -2.75.
        let side_by_side = listed.as_nanos() - 2 * i128::from(listed.nanos);
        self.exact_mtime.is_none_or(|mtime| {
            mtime == listed.as_nanos() || (listed.seconds < 0 && mtime == side_by_side)
        })
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text::quote(OsStr::from_bytes(&self.name)))
    }
}

/// What extension members say of the member after them.
#[derive(Default)]
struct Extended {
    name: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
    size: Option<u64>,
    mtime: Option<i128>,
}

pub(crate) struct Members<'a> {
    input: Box<dyn Read + 'a>,
    pub(crate) origin: &'a Path,
    control: &'a Control,
    is_at_start: bool,
    /// What [`Self::next_if`] has read and left.
    peeked: Option<Option<Member>>,
    /// How many bytes of long names and PAX records may come next.
    extension_room: u64,
}

impl<'a> Members<'a> {
    pub(crate) fn new(
        input: &'a mut dyn Read,
        origin: &'a Path,
        control: &'a Control,
    ) -> Result<Self> {
        let input = compression::decode(Cancellable { input, origin, control })
            .map_err(|cause| failure(origin, cause))?;
        Ok(Self {
            input,
            origin,
            control,
            is_at_start: true,
            peeked: None,
            extension_room: MAX_EXTENSION_ROOM,
        })
    }

    /// The next member, or nothing once the stream has properly ended. A member's
    /// content must be read before the next is asked for.
    pub(crate) fn next(&mut self) -> Result<Option<Member>> {
        self.peeked.take().map_or_else(|| self.read_member(), Ok)
    }

    /// Takes the next member only if it `is_wanted`.
    pub(crate) fn next_if(
        &mut self,
        is_wanted: impl Fn(&Member) -> bool,
    ) -> Result<Option<Member>> {
        match self.next()? {
            Some(member) if is_wanted(&member) => return Ok(Some(member)),
            other => self.peeked = Some(other),
        }
        Ok(None)
    }

    fn read_member(&mut self) -> Result<Option<Member>> {
        let mut extended = Extended::default();
        for extensions in 0..=MAX_EXTENSIONS {
            let Some(header) = self.header()? else {
                return if extensions == 0 { self.end() } else { Err(self.bad_header()) };
            };
            let size = header.entry_size().map_err(|_| self.bad_header())?;
            match header.entry_type() {
                EntryType::GNULongName => extended.name = Some(self.long_text(size)?),
                EntryType::GNULongLink => extended.link = Some(self.long_text(size)?),
                EntryType::XHeader => {
                    extended.add_pax(&self.extension(size)?).ok_or_else(|| {
                        invalid(
                            self.origin,
                            "has a PAX record that is damaged, or of a sparse member \
                             (bsdtar leaves those out with --no-read-sparse)",
                        )
                    })?
                }
                kind => {
                    let name = extended.name.unwrap_or_else(|| header.path_bytes().into());
                    let name = name.strip_prefix(b"./").unwrap_or(&name);
                    let earned = EXTENSION_BYTES_PER_MEMBER + 2 * name.len() as u64;
                    self.extension_room = MAX_EXTENSION_ROOM.min(self.extension_room + earned);
                    let link = extended.link.or_else(|| header.link_name_bytes().map(Vec::from));
                    return Ok(Some(Member {
                        name: name.strip_suffix(b"/").unwrap_or(name).to_vec(),
                        kind,
                        mode: header.mode().map_err(|_| self.bad_header())?,
                        size: extended.size.unwrap_or(size),
                        link: link.unwrap_or_default(),
                        exact_mtime: extended.mtime,
                    }));
                }
            }
        }
        Err(self.bad_header())
    }

    /// All of a member's content. Memory grows with what arrives, not with what is claimed.
    pub(crate) fn content(&mut self, size: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(size.min(MAX_EXTENSION_BYTES) as usize);
        let read = self.input.by_ref().take(size).read_to_end(&mut bytes);
        if (read.map_err(|cause| failure(self.origin, cause))? as u64) < size {
            return Err(failure(self.origin, io::ErrorKind::UnexpectedEof.into()));
        }
        self.end_content(size).map(|()| bytes)
    }

    /// Passes over a member's content.
    pub(crate) fn skip(&mut self, size: u64) -> Result<()> {
        let skipped = io::copy(&mut self.reader(size), &mut io::sink());
        skipped.map_err(|cause| failure(self.origin, cause))?;
        self.end_content(size)
    }

    /// A member's content as a stream.
    pub(crate) fn reader(&mut self, size: u64) -> Content<'_, 'a> {
        Content { members: self, left: size }
    }

    /// Part of a member's content. [`Self::end_content`] follows the last.
    pub(crate) fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.input.read_exact(buffer).map_err(|cause| failure(self.origin, cause))
    }

    pub(crate) fn end_content(&mut self, size: u64) -> Result<()> {
        let padding = &mut [0; BLOCK][..size.wrapping_neg() as usize % BLOCK];
        self.fill(padding)?;
        match is_zero(padding) {
            true => Ok(()),
            false => Err(invalid(self.origin, "has stray bytes after a member")),
        }
    }

    /// Returns `None` for a block of zeroes.
    fn header(&mut self) -> Result<Option<Header>> {
        let mut header = Header::new_old();
        self.fill(header.as_mut_bytes())?;
        if is_zero(header.as_bytes()) {
            return Ok(None);
        }
        let claimed = header.cksum().ok();
        header.set_cksum();
        if claimed != header.cksum().ok() {
            return Err(self.bad_header());
        }
        self.is_at_start = false;
        Ok(Some(header))
    }

    fn extension(&mut self, size: u64) -> Result<Vec<u8>> {
        if size > MAX_EXTENSION_BYTES {
            let problem = format!("has a name or PAX record of over {MAX_EXTENSION_BYTES} bytes");
            return Err(invalid(self.origin, problem));
        }
        self.extension_room = self.extension_room.checked_sub(size).ok_or_else(|| {
            invalid(self.origin, "has far more PAX records than its members could need")
        })?;
        self.content(size)
    }

    fn long_text(&mut self, size: u64) -> Result<Vec<u8>> {
        let mut text = self.extension(size)?;
        text.pop_if(|last| *last == 0);
        Ok(text)
    }

    /// Reads on to the end of the input, which is where a decoder checks its sum.
    fn end(&mut self) -> Result<Option<Member>> {
        let mut rest = vec![0; BLOCK];
        self.fill(&mut rest)?;
        let read = self.input.by_ref().take(MAX_TRAILING_BYTES + 1).read_to_end(&mut rest);
        let count = read.map_err(|cause| failure(self.origin, cause))?;
        match count as u64 <= MAX_TRAILING_BYTES && is_zero(&rest) {
            true => Ok(None),
            false => Err(invalid(self.origin, "goes on after its end")),
        }
    }

    fn bad_header(&self) -> Error {
        match self.is_at_start {
            true => invalid(self.origin, "is not a tar archive, whether plain, zstd or gzip"),
            false => invalid(self.origin, "has a damaged header"),
        }
    }
}

impl Extended {
    fn add_pax(&mut self, mut records: &[u8]) -> Option<()> {
        // `LENGTH KEY=VALUE\n`, where the value may hold line breaks too.
        while !records.is_empty() {
            let (digits, _) = split_once(records, b' ')?;
            let (record, rest) = records.split_at_checked(number(digits)?)?;
            let body = record.get(digits.len() + 1..)?.strip_suffix(b"\n")?;
            match split_once(body, b'=')? {
                (b"path", name) => self.name = Some(name.to_vec()),
                (b"linkpath", link) => self.link = Some(link.to_vec()),
                (b"size", size) => self.size = Some(number(size)?),
                (b"mtime", time) => self.mtime = Some(nanoseconds(time)?),
                (b"atime" | b"ctime" | b"uid" | b"gid" | b"uname" | b"gname", _) => {}
                (b"hdrcharset", _) => {}
                (key, _) if key.starts_with(b"SCHILY.") || key.starts_with(b"LIBARCHIVE.") => {}
                _ => return None,
            }
            records = rest;
        }
        Some(())
    }
}

fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|&byte| byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// Reads seconds with a decimal fraction.
fn nanoseconds(time: &[u8]) -> Option<i128> {
    let (seconds, fraction) = split_once(time, b'.').unwrap_or((time, b""));
    number(&[seconds, fraction, b"000000000".get(fraction.len()..)?].concat())
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

/// Tells a failure of the input, which [`Cancellable`] has wrapped, from one of a decoder.
fn failure(origin: &Path, cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof => invalid(origin, "is cut short"),
        _ => invalid(origin, format!("cannot be decompressed: {cause}")),
    })
}

/// The content of one member. [`Members::end_content`] follows its last byte.
pub(crate) struct Content<'m, 'a> {
    members: &'m mut Members<'a>,
    left: u64,
}

impl Read for Content<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let origin = self.members.origin;
        let length = self.left.min(buffer.len() as u64) as usize;
        if length == 0 {
            return Ok(0);
        }
        // A little input can expand to gigabytes, so the check on the input is not enough.
        self.members.control.check().map_err(io::Error::other)?;
        let read = match self.members.input.read(&mut buffer[..length]) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            read => read,
        };
        let count = read.map_err(|cause| io::Error::other(failure(origin, cause)))?;
        self.left -= count as u64;
        Ok(count)
    }
}
