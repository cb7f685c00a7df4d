//! Where links lead, judged from the listed links alone: no disk is asked.

use std::collections::BTreeMap;

use crate::base::{Name, RelPath};

/// The kernel gives up after following this many links.
const MAX_FOLLOWED: usize = 40;

/// Where a link ends, once every link on its way has been followed.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum End {
    Inside(RelPath),
    Outside,
    /// The links form a loop, which leads nowhere.
    Loop,
}

impl End {
    pub(crate) fn inside(self) -> Option<RelPath> {
        if let Self::Inside(path) = self { Some(path) } else { None }
    }
}

/// The links that lead out of the tree, by their own text or through others.
pub(crate) fn escaping<'a>(links: &'a BTreeMap<RelPath, &[u8]>) -> Vec<&'a RelPath> {
    let escaping = links.iter().filter(|(path, text)| follow(links, path, text) == End::Outside);
    escaping.map(|(path, _)| path).collect()
}

/// Follows the link at `path`, whose text is `text`.
///
/// A name that is not a listed link counts as a directory, so a link may pass
/// through parts of a workspace that were not captured.
pub(crate) fn follow(links: &BTreeMap<RelPath, &[u8]>, path: &RelPath, text: &[u8]) -> End {
    let mut at = path.parent().unwrap_or_default();
    let mut ahead: Vec<&[u8]> = Vec::new();
    let mut next = Some(text);
    for _ in 0..=MAX_FOLLOWED {
        let Some(text) = next.take() else { return End::Inside(at) };
        if text.starts_with(b"/") {
            return End::Outside;
        }
        ahead.extend(text.rsplit(|&byte| byte == b'/'));
        while let Some(part) = ahead.pop() {
            if part == b".." {
                let Some(parent) = at.parent() else { return End::Outside };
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
    End::Loop
}
