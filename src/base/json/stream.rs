//! Reads a large JSON document that is not trusted, one small value at a time.
//!
//! The caller walks the outer objects and lists, and serde_json reads each value in
//! them. The text is never held whole, and it must earn its length: it may run only
//! [`MAX_SLACK`] bytes ahead of what the items that were accepted could need. That one
//! rule ends a huge key, a huge string and endless white space alike.

use std::fmt;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::base::{Error, Result, read_failure, text};

/// Room for the longest path that fits in a manifest together with its parents.
const MAX_SLACK: usize = 4 << 20;
/// What an item's keys, numbers, hash and indentation may take.
const BYTES_PER_ITEM: usize = 1024;
/// The longest spelling of one byte of a name, as in `\u0001`.
const BYTES_PER_NAME_BYTE: usize = 6;
const READ_SIZE: usize = 64 << 10;
/// [`Stream::line`] looks no further than this, or a document on one line would be slow.
const MAX_LINE: usize = 1024;

pub(crate) struct Stream<'a> {
    input: &'a mut dyn Read,
    origin: &'a Path,
    /// Makes the error for a document that is malformed.
    invalid: fn(&Path, String) -> Error,
    buffer: Vec<u8>,
    /// The part of `buffer` that is read but not yet parsed.
    start: usize,
    end: usize,
    /// The line breaks in the text that has left the buffer.
    lines_before: usize,
    slack: usize,
    max_bytes: u64,
    bytes_read: u64,
}

impl<'a> Stream<'a> {
    pub(crate) fn new(
        input: &'a mut dyn Read,
        origin: &'a Path,
        max_bytes: u64,
        invalid: fn(&Path, String) -> Error,
    ) -> Self {
        let (buffer, start, end, lines_before, bytes_read) = Default::default();
        let slack = MAX_SLACK;
        Self {
            input,
            origin,
            invalid,
            buffer,
            start,
            end,
            lines_before,
            slack,
            max_bytes,
            bytes_read,
        }
    }

    /// Reads an object. `member` gets each key, and must read its value. A key that
    /// is repeated or is not in `keys` is refused.
    pub(crate) fn object(
        &mut self,
        keys: &[&'static str],
        mut member: impl FnMut(&mut Self, &'static str) -> Result<()>,
    ) -> Result<()> {
        let mut seen = 0u64;
        self.sequence(*b"{}", |stream| {
            let name: String = stream.value()?;
            let Some(index) = keys.iter().position(|key| *key == name) else {
                return Err(stream.error(format!("unknown field {}", text::quote(name))));
            };
            if seen & 1 << index != 0 {
                return Err(stream.error(format!("duplicate field `{name}`")));
            }
            seen |= 1 << index;
            stream.expect(b':')?;
            member(stream, keys[index])
        })
    }

    /// Reads a list. `item` must read one value.
    pub(crate) fn list(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(*b"[]", item)
    }

    /// Reads a value that is small enough to be held whole.
    pub(crate) fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.peek()?;
        loop {
            let mut values = serde_json::Deserializer::from_slice(self.unparsed()).into_iter();
            let parsed = values.next();
            let length = values.byte_offset();
            match parsed {
                Some(Ok(value)) => return self.advance(length).map(|()| value),
                Some(Err(cause)) if !cause.is_eof() => return Err(self.error_in_value(&cause)),
                _ => self.read_more_of_value()?,
            }
        }
    }

    /// A short cut for a list with one item to a line. Offers `parse` the rest of
    /// the line, without a final comma. If that gives nothing, nothing is consumed.
    pub(crate) fn line<T>(&mut self, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<Option<T>> {
        let text = self.unparsed();
        let Some(end) = memchr::memchr(b'\n', &text[..text.len().min(MAX_LINE)]) else {
            return Ok(None);
        };
        let line = text[..end].strip_suffix(b",").unwrap_or(&text[..end]);
        let length = line.len();
        parse(line).map(|value| self.advance(length).map(|()| value)).transpose()
    }

    /// Notes that an item was accepted, whose names have so many bytes.
    pub(crate) fn credit(&mut self, name_bytes: usize) {
        self.slack = MAX_SLACK.min(self.slack + BYTES_PER_ITEM + BYTES_PER_NAME_BYTE * name_bytes);
    }

    /// The value of a key that an object must have had.
    pub(crate) fn required<T>(&self, value: Option<T>, key: &str) -> Result<T> {
        value.ok_or_else(|| self.error(format!("missing field `{key}`")))
    }

    /// Reads on to the end of the input, which may hold only white space.
    pub(crate) fn end(&mut self) -> Result<()> {
        self.peek()?.map_or(Ok(()), |_| Err(self.error("trailing characters")))
    }

    /// The error for a problem at the present place.
    pub(crate) fn error(&self, problem: impl fmt::Display) -> Error {
        self.error_at(self.line_number(), problem)
    }

    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        if self.peek()? != Some(close) {
            item(self)?;
            while self.peek()? == Some(b',') {
                self.advance(1)?;
                if self.peek()? == Some(close) {
                    return Err(self.error("trailing comma"));
                }
                item(self)?;
            }
        }
        self.expect(close)
    }

    fn expect(&mut self, wanted: u8) -> Result<()> {
        let found = match self.peek()? {
            Some(byte) if byte == wanted => return self.advance(1),
            Some(byte) => format!("`{}`", byte.escape_ascii()),
            None => "EOF".to_owned(),
        };
        Err(self.error(format!("expected `{}`, found {found}", char::from(wanted))))
    }

    /// Passes over white space, and gives the byte after it.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let text = self.unparsed();
            let at = text.iter().position(|byte| !matches!(byte, b' ' | b'\n' | b'\r' | b'\t'));
            self.advance(at.unwrap_or(text.len()))?;
            if at.is_some() || !self.read_more()? {
                return Ok(self.unparsed().first().copied());
            }
        }
    }

    fn unparsed(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn advance(&mut self, length: usize) -> Result<()> {
        self.slack = self.slack.checked_sub(length).ok_or_else(|| self.overlong())?;
        self.start += length;
        Ok(())
    }

    /// Each attempt parses the value from its start, so a long one is read in doubling steps.
    fn read_more_of_value(&mut self) -> Result<()> {
        let held = self.unparsed().len();
        if held > self.slack {
            return Err(self.overlong());
        } else if !self.read_more()? {
            return Err(self.error("EOF while parsing a value"));
        }
        let wanted = if held < MAX_LINE { 0 } else { self.slack.min(2 * held) };
        while self.unparsed().len() <= wanted && self.read_more()? {}
        Ok(())
    }

    /// Returns false at the end of the input.
    fn read_more(&mut self) -> Result<bool> {
        if self.start > 0 {
            self.lines_before = self.line_number() - 1;
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.buffer.resize(self.buffer.len().max(self.end + READ_SIZE), 0);
        let read = self.input.read(&mut self.buffer[self.end..self.end + READ_SIZE]);
        let count = read.map_err(|cause| read_failure(self.origin, cause))?;
        self.end += count;
        self.bytes_read += count as u64;
        if self.bytes_read > self.max_bytes {
            return Err(self.error(format!("it is over {} bytes", self.max_bytes)));
        }
        Ok(count > 0)
    }

    fn line_number(&self) -> usize {
        1 + self.lines_before + memchr::memchr_iter(b'\n', &self.buffer[..self.start]).count()
    }

    fn overlong(&self) -> Error {
        self.error(format!("it has a value, or white space, of over {MAX_SLACK} bytes"))
    }

    /// serde_json counts lines from the start of the value.
    fn error_in_value(&self, cause: &serde_json::Error) -> Error {
        let words = super::complaint(cause);
        let place = format!(" at line {} column ", cause.line());
        let problem = words.rsplit_once(&place).map_or(&*words, |(problem, _)| problem);
        let line = self.line_number() + cause.line().saturating_sub(1);
        self.error_at(line, problem)
    }

    fn error_at(&self, line: usize, problem: impl fmt::Display) -> Error {
        (self.invalid)(self.origin, format!("{problem}, at line {line}"))
    }
}
