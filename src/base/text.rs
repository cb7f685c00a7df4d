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
    let (head, tail) = (boundary(most / 8), boundary(bytes.len() - most / 8));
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

pub(crate) fn to_hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|&byte| hex_pair(byte));
    digits.map(char::from).collect()
}

pub(crate) fn hex_pair(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|nibble| b"0123456789abcdef"[usize::from(nibble)])
}

/// Fills `out` from exactly twice as many digits, in either case.
pub(crate) fn from_hex(digits: &str, out: &mut [u8]) -> Option<()> {
    // A table, because branches on random digits mispredict half the time.
    const VALUES: [u8; 256] = {
        let mut values = [0xff; 256];
        let mut digit = 0;
        while digit < 16 {
            values[b"0123456789abcdef"[digit] as usize] = digit as u8;
            values[b"0123456789ABCDEF"[digit] as usize] = digit as u8;
            digit += 1;
        }
        values
    };
    let mut seen = 0;
    for (byte, pair) in out.iter_mut().zip(digits.as_bytes().as_chunks::<2>().0) {
        let [high, low] = pair.map(|digit| VALUES[usize::from(digit)]);
        seen |= high | low;
        *byte = high << 4 | low;
    }
    (digits.len() == 2 * out.len() && seen < 16).then_some(())
}

/// A text file as UTF-8, whichever byte order mark an editor gave it.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks::<2>();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        match text {
            Ok(text) if odd.is_empty() => Ok(Cow::Owned(text)),
            _ => Err("it is not valid UTF-16".to_owned()),
        }
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).map(Cow::from).map_err(|e| {
            let line = 1 + rest[..e.valid_up_to()].iter().filter(|&&b| b == b'\n').count();
            format!("line {line} is not UTF-8")
        }),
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

    #[test]
    fn hex_is_exact() {
        let mut out = [0; 2];
        assert_eq!(from_hex("0aFf", &mut out).map(|()| to_hex(&out)).unwrap(), "0aff");
        for bad in ["0af", "0aff0", "0agf", "+aff"] {
            assert!(from_hex(bad, &mut out).is_none(), "{bad}");
        }
    }
}
