//! A YAML or JSON file as a tree of values, each with its line.
//!
//! Scalars keep their spelling, so `id: 007` and `id: 1.10` are not numbers.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Error, Spanned};

use crate::base::text;

/// With anchors expanded. A thousand tasks of a thousand values each fit.
const MAX_VALUES: usize = 2_000_000;
const MAX_TEXT_BYTES: usize = 256 << 20;
const MAX_DEPTH: usize = 64;

const NO_COMMENT: &str = "// starts no comment in YAML or JSON; remove it";

pub(super) struct Value {
    pub(super) line: u64,
    pub(super) shape: Shape,
}

pub(super) enum Shape {
    Null,
    Text(String),
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

/// Text that is not YAML or JSON.
pub(super) struct SyntaxError {
    pub(super) line: Option<u64>,
    pub(super) problem: String,
}

fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        // Harnesses share one anchor among hundreds of tasks, and keep `.inf` under their own keys.
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            max_aliases: MAX_VALUES,
            max_merge_keys: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_VALUES },
    }
}

pub(super) fn parse(text: &str) -> Result<Value, SyntaxError> {
    let respelled = serde_json::from_str::<IgnoredAny>(text).is_ok().then(|| json_as_yaml(text));
    let text = respelled.as_deref().unwrap_or(text);
    // A first reading keeps nothing, so that a file past a limit is refused in little memory.
    if let Err(error) = serde_saphyr::from_str_with_options::<IgnoredAny>(text, options())
        && let Some(problem) = limit_passed(&error.to_string())
    {
        return Err(SyntaxError { line: error.location().map(|at| at.line()), problem });
    }
    match serde_saphyr::from_str_with_options::<Spanned<Raw>>(text, options()) {
        Ok(raw) => {
            let top = spell(raw, text);
            garbled_key(&top).map_or(Ok(top), Err)
        }
        Err(error) => {
            let line = error.location().map(|location| location.line());
            let problem = match &error {
                Error::DuplicateMappingKey { key, .. } => {
                    let key = key.as_ref().map_or("a key".to_owned(), text::quote);
                    format!("{key} is given twice; keep one")
                }
                Error::MultipleDocuments { .. } => {
                    "a second document starts here; make the tasks one list".to_owned()
                }
                other => text::one_line(other.to_string().as_bytes()),
            };
            Err(line
                .and_then(|line| known_cause(text, line))
                .unwrap_or(SyntaxError { line, problem }))
        }
    }
}

/// Spells valid JSON so that it is valid YAML too, line for line. YAML forbids some raw
/// characters in a string, and needs a `?` before a key that is long or ends its line.
fn json_as_yaml(json: &str) -> String {
    let mut yaml = String::with_capacity(json.len());
    let mut rest = json;
    while let Some((before, inside)) = rest.split_once('"') {
        let mut is_escaped = false;
        let ends = |c| {
            let is_end = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            is_end
        };
        let string;
        (string, rest) = inside.split_once(ends).unwrap_or((inside, ""));
        yaml.push_str(before);
        yaml.push_str(if rest.trim_start().starts_with(':') { "? \"" } else { "\"" });
        for c in string.chars() {
            match c {
                '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                    yaml.push_str(&format!("\\u{:04x}", u32::from(c)));
                }
                _ => yaml.push(c),
            }
        }
        yaml.push('"');
    }
    yaml + rest
}

/// Which limit the parser complains of, if any. Below an alias, it gives only words.
fn limit_passed(complaint: &str) -> Option<String> {
    let is = |starts: &[&str]| starts.iter().any(|start| complaint.starts_with(start));
    let problem = if is(&["budget breached: Depth", "recursion limit"]) {
        format!("it nests more than {MAX_DEPTH} levels deep")
    } else if is(&["budget breached: ScalarBytes"]) {
        format!("with its aliases expanded, it has over {MAX_TEXT_BYTES} bytes of text")
    } else if is(&["budget breached: Anchors", "budget breached: RecordedAnchor"]) {
        "it has too many anchors, or too much in them; split it".to_owned()
    } else if is(&["budget breached", "alias replay limit"]) {
        format!("with its aliases expanded, it has over {MAX_VALUES} values; split it")
    } else {
        return None;
    };
    Some(problem)
}

/// Looks for mistakes that come with pasted text, and that the parser does not name.
/// The parser gave up at the line `stop`, so the cause is there, just above, or at the top.
fn known_cause(text: &str, stop: u64) -> Option<SyntaxError> {
    let lines = (1..=stop).zip(text.lines());
    let first = lines.clone().find(|(_, text)| !text.trim().is_empty());
    let nearby = lines.skip(stop.saturating_sub(2) as usize);
    first.into_iter().chain(nearby).find_map(|(line, text)| {
        let problem = match text.trim_start_matches([' ', '\t']) {
            text if text.starts_with("```") => "this is a Markdown fence; remove it",
            text if text.starts_with("//") => NO_COMMENT,
            text => no_break_space(text)?,
        };
        Some(SyntaxError { line: Some(line), problem: problem.to_owned() })
    })
}

/// Finds a key that pasted text has garbled. It would be ignored as a key of the
/// harness's, and with it a task's roots or hidden files.
fn garbled_key(top: &Value) -> Option<SyntaxError> {
    let judge = |key: &Value| {
        let Shape::Text(text) = &key.shape else { return None };
        // In JSON, the parser joins a comment to the key on the next line.
        let is_comment = text.starts_with("//") && text.ends_with('"');
        let problem = is_comment.then_some(NO_COMMENT).or_else(|| no_break_space(text))?;
        Some(SyntaxError { line: Some(key.line), problem: problem.to_owned() })
    };
    // A file of one line in which no key was seen is a single text.
    if let found @ Some(_) = judge(top) {
        return found;
    }
    let mut pending = vec![top];
    while let Some(value) = pending.pop() {
        match &value.shape {
            Shape::List(items) => pending.extend(items),
            Shape::Map(pairs) => match pairs.iter().find_map(|(key, _)| judge(key)) {
                None => pending.extend(pairs.iter().map(|(_, value)| value)),
                found => return found,
            },
            Shape::Null | Shape::Text(_) => {}
        }
    }
    None
}

/// The complaint, if one indents `text` or follows a colon in it.
fn no_break_space(text: &str) -> Option<&'static str> {
    let is_misplaced = text.contains(":\u{a0}") || text.starts_with('\u{a0}');
    is_misplaced.then_some("this line has a no-break space (U+00A0); use a plain space")
}

/// The parser's own limit on nesting bounds this recursion.
fn spell(raw: Spanned<Raw>, text: &str) -> Value {
    let shape = match raw.value {
        Raw::Null => Shape::Null,
        Raw::Text(text) => Shape::Text(text),
        Raw::Typed(fallback) => {
            let span = raw.defined.span();
            let range = span
                .byte_offset()
                .zip(span.byte_len())
                .map(|(at, len)| at as usize..(at + len) as usize);
            Shape::Text(range.and_then(|range| text.get(range)).map_or(fallback, str::to_owned))
        }
        Raw::List(items) => Shape::List(items.into_iter().map(|item| spell(item, text)).collect()),
        Raw::Map(pairs) => {
            Shape::Map(pairs.into_iter().map(|(k, v)| (spell(k, text), spell(v, text))).collect())
        }
    };
    Value { line: raw.defined.line(), shape }
}

enum Raw {
    Null,
    Text(String),
    /// A number or a boolean, whose spelling is in the source.
    Typed(String),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<Raw>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! typed {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Raw, E> {
            Ok(Raw::Typed(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_none<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.to_owned()))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Raw, E> {
        Ok(Raw::Text(String::from_utf8_lossy(bytes).into_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| pairs.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::Map)
    }
}
