//! Bytes as text: names are escaped on the way out, files decoded on the way in.
//!
//! Input gets into a message only through [`quote`], [`brief`], [`one_line`] and
//! [`shell_word`]. Each cuts the middle out of what is long, so no message grows
//! with its input. [`escape`] cuts nothing, and is for results.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// How many offenders a message lists before it counts the rest.
pub(crate) const SCREENFUL: usize = 20;

/// A name, or another program's line, is shown whole up to this length.
const MAX_QUOTED_BYTES: usize = 1024;
/// A message, a hint or a word to paste is shown whole up to this length.
pub(super) const MAX_MESSAGE_BYTES: usize = 16 << 10;

/// A path as text that is safe to print on a terminal.
///
/// Control characters, backslashes and bytes that are not UTF-8 become
/// backslash escapes, so two different paths never print alike.
pub fn escape(path: impl AsRef<Path>) -> String {
    let mut text = String::new();
    for chunk in path.as_ref().as_os_str().as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\'' | '"' => text.push(character),
                _ => text.extend(character.escape_debug()),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// `bytes` whole if there are at most `most`, and otherwise only their start and end.
fn shorten(bytes: &[u8], most: usize, show: impl Fn(&[u8]) -> String) -> String {
    if bytes.len() <= most {
        return show(bytes);
    }
    // A UTF-8 character has at most three bytes that continue it.
    let boundary = |at: usize| (at..at + 3).find(|&i| bytes[i] & 0xc0 != 0x80).unwrap_or(at + 3);
    let head = boundary(most / 8);
    let tail = boundary(bytes.len() - most / 8);
    format!("{}[… {} bytes …]{}", show(&bytes[..head]), tail - head, show(&bytes[tail..]))
}

/// A message or a hint, cut if it is too long.
pub(crate) fn bounded(text: &str) -> String {
    shorten(text.as_bytes(), MAX_MESSAGE_BYTES, |part| String::from_utf8_lossy(part).into_owned())
}

/// As [`escape`], for a message.
pub(crate) fn brief(path: impl AsRef<Path>) -> String {
    let bytes = path.as_ref().as_os_str().as_bytes();
    shorten(bytes, MAX_QUOTED_BYTES, |part| escape(OsStr::from_bytes(part)))
}

pub(crate) fn quote(path: impl AsRef<Path>) -> String {
    format!("\"{}\"", brief(path).replace('"', "\\\""))
}

/// Another program's words, on one line and without control characters.
pub(crate) fn one_line(bytes: &[u8]) -> String {
    let mut lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let line = lines.find(|line| !line.is_empty()).unwrap_or_default();
    shorten(line, MAX_QUOTED_BYTES, |part| {
        String::from_utf8_lossy(part).replace(char::is_control, "?")
    })
}

/// A word that a POSIX shell reads back as `word`, for commands in hints.
pub(crate) fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/._-+:@,=".contains(c);
    if (1..=MAX_MESSAGE_BYTES).contains(&word.len()) && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", bounded(word).replace('\'', "'\\''")).into()
    }
}

/// Such as `1 byte` or `2 bytes`.
pub(crate) fn bytes(count: u64) -> String {
    counted(count, "byte", "bytes")
}

/// Such as `1 entry` or `2 entries`.
pub(crate) fn entries(count: u64) -> String {
    counted(count, "entry", "entries")
}

pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A single item as it is; several under `heading`, up to a screenful.
pub(crate) fn listing(heading: &str, items: impl ExactSizeIterator<Item = String>) -> String {
    let count = items.len();
    let mut shown: Vec<_> = items.take(SCREENFUL).collect();
    if count == 1 {
        return shown.concat();
    }
    if count > SCREENFUL {
        shown.push(format!("and {} more", count - SCREENFUL));
    }
    bounded(&format!("{count} {heading}:\n  {}", shown.join("\n  ")))
}

/// A text file as UTF-8, whichever byte order mark an editor gave it.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, encoding, true) => {
            let good = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            Err(format!("line {} is not {}", good.split('\n').count(), encoding.name()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_name_reaches_the_terminal_raw() {
        let name = OsStr::from_bytes(b"a\n\x1b[31m\\\xff\"\xe2\x80\xae\xc3\xa9");
        assert_eq!(quote(name), r#""a\n\u{1b}[31m\\\xff\"\u{202e}é""#);
    }

    #[test]
    fn long_input_keeps_only_its_ends() {
        for filler in ["a", "é", "€", "𝄞", "\u{1b}", "'"] {
            let long = format!("start{}end", filler.repeat(100_000));
            for shown in [quote(&long), one_line(long.as_bytes()), shell_word(&long).into_owned()] {
                let is_cut = shown.len() < 20_000 && shown.contains(" bytes …]");
                assert!(is_cut && shown.contains("start") && shown.contains("end"), "{filler}");
                assert!(!shown.contains("\\x") && !shown.contains('\u{fffd}'), "{filler}");
            }
        }
        let longest = "a".repeat(MAX_QUOTED_BYTES);
        assert_eq!(brief(&longest), longest);
        assert_eq!(brief(longest + "a"), format!("{0}[… 769 bytes …]{0}", "a".repeat(128)));
    }
}
