//! What the readers of tags promise, for any bytes.

use super::Targets;
use crate::base::Name;
use crate::store::{Tag, TagPattern};

/// Reads `bytes` as a tag's file, and their first word as a name, with the
/// rest as a pattern.
pub(crate) fn read_tags(bytes: &[u8]) {
    if let Some(targets) = Targets::parse(bytes) {
        assert!(Targets::parse(targets.encode().as_bytes()) == Some(targets));
    }
    let text = String::from_utf8_lossy(bytes);
    let (name, pattern) = text.split_once(' ').unwrap_or((&text, "*"));
    let Ok(tag) = name.parse::<Tag>() else { return };
    let file_name = tag.file_name();
    let file_name = Name::new(file_name.as_bytes()).expect("a tag is one file name");
    assert_eq!(Tag::from_file_name(file_name), Some(tag.visible()));
    assert!(name.parse::<TagPattern>().unwrap().matches(&tag));
    let _ = pattern.parse::<TagPattern>().map(|pattern| pattern.matches(&tag));
}
