//! One manifest's canonical bytes as a difference from another's.
//!
//! A difference is a list of steps. Each is a line `SKIP COPY INSERT` of three decimal
//! numbers, and then `INSERT` bytes. The reader moves `SKIP` bytes in the old text,
//! forwards or back, copies `COPY` bytes from there, and adds the inserted ones.
//!
//! A general compressor with the old text as its dictionary does as well on one edit.
//! But in a fresh clone every mtime is new, and it then sends many hashes again.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::path::Path;

use super::damaged_difference;

/// A shorter copy costs more than the bytes that it saves.
const MIN_COPY: usize = 16;
/// Three numbers of ten digits, a sign and the separators.
const MAX_STEP_LINE: u64 = 34;

/// Any two texts give a right answer. It is a small one for two manifests, since each
/// line is compared with the old line of the same path, or else of the same hash.
pub(crate) fn difference(old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut by_path = HashMap::new();
    let mut by_hash = HashMap::new();
    let mut start = 0;
    for line in lines(old) {
        by_path.insert(path_of(line), start..start + line.len());
        by_hash.insert(hash_of(line), start..start + line.len());
        start += line.len();
    }
    let mut steps = Steps::default();
    for line in lines(new) {
        let like = by_path.get(path_of(line)).or_else(|| by_hash.get(hash_of(line)));
        let Range { start, end } = like.cloned().unwrap_or_default();
        let head = common(old[start..end].iter(), line.iter());
        let tail = common(old[start..end].iter().rev(), line[head..].iter().rev());
        steps.copy(start, &line[..head]);
        steps.inserted.extend(&line[head..line.len() - tail]);
        steps.copy(end - tail, &line[line.len() - tail..]);
    }
    steps.flush();
    steps.out
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// The start of an entry's line, or the whole of any other.
fn path_of(line: &[u8]) -> &[u8] {
    &line[..memchr::memmem::find(line, br#","kind":"#).unwrap_or(line.len())]
}

/// The end of a line, which for a file is its hash.
fn hash_of(line: &[u8]) -> &[u8] {
    &line[line.len().saturating_sub(64)..]
}

fn common<'a>(left: impl Iterator<Item = &'a u8>, right: impl Iterator<Item = &'a u8>) -> usize {
    left.zip(right).take_while(|(a, b)| a == b).count()
}

/// The steps so far, and one that may still grow.
#[derive(Default)]
struct Steps {
    out: Vec<u8>,
    /// Where `out` leaves the reader in the old text.
    position: usize,
    copied: Range<usize>,
    inserted: Vec<u8>,
}

impl Steps {
    /// Adds `bytes`, which the old text has at `from`.
    fn copy(&mut self, from: usize, bytes: &[u8]) {
        if from == self.copied.end && self.inserted.is_empty() {
            self.copied.end += bytes.len();
        } else if bytes.len() < MIN_COPY {
            self.inserted.extend(bytes);
        } else {
            self.flush();
            self.copied = from..from + bytes.len();
        }
    }

    fn flush(&mut self) {
        let skip = self.copied.start as i64 - self.position as i64;
        let copy = self.copied.len();
        let insert = self.inserted.len();
        if copy + insert > 0 {
            self.out.extend(format!("{skip} {copy} {insert}\n").bytes());
            self.out.append(&mut self.inserted);
            self.position = self.copied.end;
        }
    }
}

/// The new text, as a stream. It holds nothing but the old one.
pub(crate) struct Rebuilt<'a, R> {
    old: &'a [u8],
    steps: R,
    origin: &'a Path,
    /// What is left of the present step.
    to_copy: Range<usize>,
    to_insert: usize,
}

impl<'a, R: BufRead> Rebuilt<'a, R> {
    pub(crate) fn new(old: &'a [u8], steps: R, origin: &'a Path) -> Self {
        Self { old, steps, origin, to_copy: 0..0, to_insert: 0 }
    }

    /// Refuses a step that adds nothing, since those could go on for ever.
    fn parse_step(&self, line: &[u8]) -> Option<(Range<usize>, usize)> {
        let mut words = str::from_utf8(line).ok()?.strip_suffix('\n')?.splitn(3, ' ');
        let start = self.to_copy.end.checked_add_signed(words.next()?.parse().ok()?)?;
        let end = start.checked_add(words.next()?.parse().ok()?)?;
        let insert = words.next()?.parse().ok()?;
        (end <= self.old.len() && (start < end || insert > 0)).then_some((start..end, insert))
    }

    fn read_some(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.to_copy.is_empty() && self.to_insert == 0 {
            let mut line = Vec::new();
            if self.steps.by_ref().take(MAX_STEP_LINE).read_until(b'\n', &mut line)? == 0 {
                return Ok(0);
            }
            (self.to_copy, self.to_insert) =
                self.parse_step(&line).ok_or_else(|| damaged_difference(self.origin))?;
        }
        if !self.to_copy.is_empty() {
            let count = (&self.old[self.to_copy.clone()]).read(buffer)?;
            self.to_copy.start += count;
            return Ok(count);
        }
        let count = self.steps.by_ref().take(self.to_insert as u64).read(buffer)?;
        self.to_insert -= count;
        if count == 0 { Err(damaged_difference(self.origin)) } else { Ok(count) }
    }
}

impl<R: BufRead> Read for Rebuilt<'_, R> {
    /// Steps are often short, so one read takes as many as fit.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_some(&mut buffer[filled..])? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rebuild(old: &[u8], steps: &[u8]) -> io::Result<Vec<u8>> {
        let mut new = Vec::new();
        Rebuilt::new(old, steps, Path::new("delta")).read_to_end(&mut new).map(|_| new)
    }

    #[test]
    fn any_text_is_rebuilt_from_any_other() {
        let mut random = fastrand::Rng::with_seed(5);
        let hash = "0123456789abcdef".repeat(4);
        let pieces = ["\n", "\n", "a", "b", r#","kind":"#, "a long and common piece", &hash];
        for _ in 0..2000 {
            let [old, new] = [(); 2].map(|()| {
                let count = random.usize(..30);
                (0..count).map(|_| random.choice(pieces).unwrap()).collect::<String>()
            });
            let steps = difference(old.as_bytes(), new.as_bytes());
            assert_eq!(rebuild(old.as_bytes(), &steps).unwrap(), new.as_bytes(), "{old:?}");
        }
    }

    #[test]
    fn a_step_must_add_something_that_is_there() {
        assert_eq!(rebuild(b"abcd", b"2 2 1\nx-4 1 0\n").unwrap(), b"cdxa");
        let padded = format!("0 {:040} 0\n", 1);
        for bad in ["0 0 0\n", "0 5 0\n", "-1 1 0\n", "0 1 2\nx", "0 1 0", "0 1 0 0\n", &padded] {
            assert!(rebuild(b"abcd", bad.as_bytes()).is_err(), "{bad:?}");
        }
    }
}
