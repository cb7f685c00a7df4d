//! The text of an allowed-signers file, whose lines are `NAMES [OPTIONS] TYPE BASE64 [COMMENT]`.
//!
//! Only the fields are told apart here. What options and patterns mean is for `ssh-keygen`.

use super::public_key::PublicKey;

/// A line that is neither blank nor a comment.
pub(super) struct Line<'a> {
    /// Counted from 1.
    pub(super) number: usize,
    pub(super) text: &'a str,
    /// The first field, with any quotes.
    pub(super) field: &'a str,
    /// All after the first field.
    rest: &'a str,
}

pub(super) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    lines_where(text, |_| true)
}

/// Splits only the lines that `is_wanted` into fields.
pub(super) fn lines_where<'a>(
    text: &'a str,
    is_wanted: impl Fn(&str) -> bool + Copy + 'a,
) -> impl Iterator<Item = Line<'a>> {
    let numbered = text.lines().zip(1..);
    numbered.flat_map(move |(line, number)| {
        line.split('\r').filter(move |it| is_wanted(it)).filter_map(move |l| Line::new(l, number))
    })
}

impl<'a> Line<'a> {
    pub(super) fn new(text: &'a str, number: usize) -> Option<Self> {
        let text = text.trim();
        let (field, rest) = split_field(text);
        (!text.is_empty() && !text.starts_with('#')).then_some(Self { number, text, field, rest })
    }

    /// The names or patterns, with commas between them.
    pub(super) fn name_list(&self) -> &'a str {
        self.field.trim_matches('"')
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.name_list().split(',')
    }

    /// The options, if there are any, and the key.
    pub(super) fn options_and_key(&self) -> Option<(Option<&'a str>, PublicKey)> {
        let (options, after) = split_field(self.rest);
        let plain = PublicKey::parse(self.rest).map(|key| (None, key));
        plain.or_else(|| Some((Some(options), PublicKey::parse(after)?)))
    }

    /// Whether the line accepts `key` on no condition, so that `ssh-keygen` need not be asked.
    pub(super) fn plainly_allows(&self, key: &PublicKey) -> bool {
        !self.field.contains(['!', '"']) && PublicKey::parse(self.rest).as_ref() == Some(key)
    }

    /// Whether this is a line of a `.pub` file, which has no name before its key.
    pub(super) fn lacks_name(&self) -> bool {
        PublicKey::parse(self.text).is_some()
    }
}

/// Splits at the first white space outside double quotes.
fn split_field(text: &str) -> (&str, &str) {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let end = text.find(|character: char| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\';
        !is_quoted && character.is_whitespace()
    });
    let (field, rest) = text.split_at(end.unwrap_or(text.len()));
    (field, rest.trim_start())
}
