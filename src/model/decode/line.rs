//! Reads a row as we write it, several times faster than a general JSON parser can.
//! Every attempt starts by reading a manifest, so this is most of what a restore computes.
//!
//! It reads only the common rows: files and directories whose paths need no escape.

use crate::base::{RelPath, Timestamp};
use crate::model::{Algorithm, Entry, FileNode, Hash, Node};

/// The entry, and for a file the algorithm of its hash. Returns `None` for any other line.
pub(super) fn parse(line: &[u8]) -> Option<(Entry, Option<Algorithm>)> {
    let mut line = Line(line);
    line.skip(br#"{"path":""#)?;
    let path = line.path()?;
    if line.skip(br#"","kind":"file","mode":"0"#).is_none() {
        line.skip(br#"","kind":"directory","mode":"0"#)?;
        let node = Node::Directory { mode: line.mode()? };
        return (line.0 == br#""}"#).then_some((Entry { path, node }, None));
    }
    let mode = line.mode()?;
    line.skip(br#"","size":"#)?;
    let size = line.number()?;
    let mut mtime = None;
    if line.skip(br#","mtime_ns":""#).is_some() {
        mtime = Some(Timestamp::from_unsigned_nanos(line.number()?));
        line.skip(b"\"")?;
    }
    let algorithm = match line.skip(br#","sha256":""#) {
        Some(()) => Algorithm::Sha256,
        None => line.skip(br#","blake3":""#).map(|()| Algorithm::Blake3)?,
    };
    let hash = Hash::from_hex(str::from_utf8(line.0.strip_suffix(br#""}"#)?).ok()?)?;
    let node = Node::File(FileNode { mode, size, mtime, hash });
    Some((Entry { path, node }, Some(algorithm)))
}

/// What is left of the line.
struct Line<'a>(&'a [u8]);

impl Line<'_> {
    fn skip<const N: usize>(&mut self, text: &[u8; N]) -> Option<()> {
        let (start, rest) = self.0.split_first_chunk()?;
        (start == text).then(|| self.0 = rest)
    }

    fn path(&mut self) -> Option<RelPath> {
        let bytes = self.0.split_off(..memchr::memchr(b'"', self.0)?)?;
        // With no early exit, the compiler tests many bytes at once.
        let is_plain = bytes.iter().fold(true, |all, &byte| all & (byte >= b' ') & (byte != b'\\'));
        RelPath::exact(bytes)
            .filter(|_| is_plain && (bytes.is_ascii() || str::from_utf8(bytes).is_ok()))
    }

    fn mode(&mut self) -> Option<u32> {
        let add = |mode, &digit| Some(mode << 3 | char::from(digit).to_digit(8)?);
        self.0.split_off(..3)?.iter().try_fold(0, add)
    }

    /// JSON allows no leading zero.
    fn number(&mut self) -> Option<u64> {
        let digits = self.0.split_off(..self.0.iter().position(|byte| !byte.is_ascii_digit())?)?;
        // Up to 19 digits cannot overflow.
        let is_usual = matches!(digits, [b'0'] | [b'1'..=b'9', ..]) && digits.len() <= 19;
        is_usual
            .then(|| digits.iter().fold(0, |number, digit| 10 * number + u64::from(digit - b'0')))
    }
}

#[cfg(test)]
mod tests {
    use super::super::Row;

    #[test]
    fn a_line_that_is_read_at_all_is_read_as_the_json_parser_reads_it() {
        let hash = "0123456789abcdef".repeat(4);
        let file = r#"{"path":"a/é.c","kind":"file","mode":"0644","size":10"#;
        let lines = [
            r#"{"path":"a/.b","kind":"directory","mode":"0755"}"#.to_owned(),
            format!(r#"{file},"mtime_ns":"1700000000123456789","sha256":"{hash}"}}"#),
            format!(r#"{file},"blake3":"{hash}"}}"#),
        ];
        let mut read = 0;
        let mut check = |line: &[u8]| {
            let Some(row) = Row::from_line(line) else { return false };
            let text = String::from_utf8_lossy(line);
            assert_eq!(serde_json::from_slice::<Row>(line).ok(), Some(row), "{text}");
            read += 1;
            true
        };
        for line in lines.map(String::into_bytes) {
            assert!(check(&line));
            for at in 0..line.len() {
                check(&[&line[..at], &line[at + 1..]].concat());
                for byte in b"\0\t \"\\/.,-+089Aeg}\x7f\xff" {
                    check(&[&line[..at], &[*byte], &line[at..]].concat());
                    check(&[&line[..at], &[*byte], &line[at + 1..]].concat());
                }
            }
        }
        assert!(read > 500);
    }
}
