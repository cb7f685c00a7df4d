//! Tells one of our keys that is misspelled or misplaced from a key of the harness's own.

use super::document::{Shape, Value};
use super::interpret::{OWN, OWN_KEYS, each};

/// A key that was evidently meant for us.
pub(super) struct Slip<'v> {
    pub(super) key: &'v Value,
    pub(super) name: &'v str,
    pub(super) problem: &'static str,
    pub(super) hint: &'static str,
}

/// The first slip among the keys of `map`, which is a task, a root or the top of the file.
pub(super) fn find(map: &Value, is_task: bool) -> Option<Slip<'_>> {
    const INDENT: &str = "indent it below a task's \"stillframe:\"";
    let own = value_of(map, OWN).filter(|_| is_task);
    let own_is_empty = own.is_some_and(|own| matches!(own.shape, Shape::Null));
    let own_lacks_hidden = own.is_some_and(|own| value_of(own, "hidden").is_none());
    pairs(map).find_map(|(key, name, value)| {
        let has_own_key = pairs(value).any(|(_, name, _)| OWN_KEYS.contains(&name));
        let dotted = name.split_once('.').filter(|(outer, _)| is_near_miss(outer, OWN));
        let (problem, hint) = if name == OWN && !is_task && has_own_key {
            (
                "belongs in a task, level with its id",
                "to share it, keep its anchor under another key",
            )
        } else if name != OWN && is_near_miss(name, OWN) && has_own_key {
            ("is not a key of ours, but holds some", "spell it \"stillframe\"")
        } else if dotted.is_some_and(|(_, inner)| OWN_KEYS.contains(&inner)) {
            ("a dot does not nest keys", INDENT)
        } else if name == "hidden" && lists_roots(value, own_lacks_hidden) {
            ("would be ignored here, and its files would be captured", INDENT)
        } else if own_is_empty && OWN_KEYS.contains(&name) && name != "hidden" {
            ("would be ignored here", INDENT)
        } else {
            return None;
        };
        Some(Slip { key, name, problem, hint })
    })
}

/// A harness may have a flag or a list of names under `hidden`. So plain words count as
/// paths only where `takes_words`.
fn lists_roots(value: &Value, takes_words: bool) -> bool {
    let is_flag =
        |word: &str| ["true", "false", "yes", "no", "0", "1"].contains(&&*word.to_lowercase());
    each(Some(value)).iter().any(|item| match &item.shape {
        Shape::Text(word) => takes_words && !is_flag(word),
        _ => value_of(item, "source").is_some(),
    })
}

/// Each key of a mapping, with its text and its value.
fn pairs(map: &Value) -> impl Iterator<Item = (&Value, &str, &Value)> {
    let pairs = if let Shape::Map(pairs) = &map.shape { &pairs[..] } else { &[] };
    pairs.iter().filter_map(|(key, value)| match &key.shape {
        Shape::Text(name) => Some((key, name.as_str(), value)),
        _ => None,
    })
}

pub(super) fn value_of<'v>(map: &'v Value, wanted: &str) -> Option<&'v Value> {
    pairs(map).find(|(_, name, _)| *name == wanted).map(|(.., value)| value)
}

/// Whether `name` is `known` but for case, separators, its ending or one slip of the hand.
pub(super) fn is_near_miss(name: &str, known: &str) -> bool {
    let letters = |text: &str| {
        text.to_lowercase().bytes().filter(u8::is_ascii_alphanumeric).collect::<Vec<_>>()
    };
    let name = letters(name);
    let known = letters(known);
    let front = name.iter().zip(&known).take_while(|(a, b)| a == b).count();
    let back = name[front..]
        .iter()
        .rev()
        .zip(known[front..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let typed = &name[front..name.len() - back];
    let meant = &known[front..known.len() - back];
    let is_slip = (typed.len() <= 1 && meant.len() <= 1)
        || (typed.len() == 2 && typed.iter().rev().eq(meant));
    name == known || (known.len() > 5 && is_slip) || front >= "sandboxdep".len()
}
