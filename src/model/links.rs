//! Where links lead, judged from the listed links alone: no disk is asked.

use std::collections::BTreeMap;

use crate::base::{Name, RelPath};

/// The kernel gives up after following this many links.
const MAX_FOLLOWED: usize = 40;

/// The links that lead out of the tree, by their own text or through others.
///
/// A name that is not a listed link counts as a directory, so a link may pass
/// through parts of a workspace that were not captured.
pub(crate) fn escaping<'a>(links: &'a BTreeMap<RelPath, &[u8]>) -> Vec<&'a RelPath> {
    links.iter().filter(|(path, text)| escapes(links, path, text)).map(|(path, _)| path).collect()
}

fn escapes(links: &BTreeMap<RelPath, &[u8]>, path: &RelPath, text: &[u8]) -> bool {
    let mut at = path.parent().unwrap_or_default();
    let mut ahead: Vec<&[u8]> = Vec::new();
    let mut next = Some(text);
    for _ in 0..=MAX_FOLLOWED {
        let Some(text) = next.take() else { break };
        if text.starts_with(b"/") {
            return true;
        }
        ahead.extend(text.rsplit(|&byte| byte == b'/'));
        while let Some(part) = ahead.pop() {
            if part == b".." {
                let Some(parent) = at.parent() else { return true };
                at = parent;
            } else if let Some(name) = Name::new(part) {
                let child = at.child(name);
                next = links.get(&child).copied();
                if next.is_some() {
                    break;
                }
                at = child;
            }
        }
    }
    // A loop leads nowhere.
    false
}
