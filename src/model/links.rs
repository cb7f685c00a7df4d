//! Where links lead, judged from the listed links alone: no disk is asked.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Manifest, Node, Placed, Role, Root};
use crate::base::{Name, RelPath, text};

/// The kernel gives up after following this many links.
pub(crate) const MAX_FOLLOWED: usize = 40;

/// Where a link ends, once every link on its way has been followed.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum End {
    Inside(RelPath),
    /// At an absolute path.
    Absolute,
    /// In a directory that is so many levels above the tree's top, or below that one.
    Above(usize),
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
    let leads_out = |end| matches!(end, End::Absolute | End::Above(_));
    let escaping = links.iter().filter(|(path, text)| leads_out(follow(links, path, text)));
    escaping.map(|(path, _)| path).collect()
}

impl Manifest {
    /// One line about the relative links that lead to nothing in the tree, if a plain copy has
    /// any. `root` is the source's resolved path, where that is known.
    pub(crate) fn dangling_links_warning(&self, root: Option<&Path>) -> Option<String> {
        // The targets may be in a checkpoint's task.
        if self.checkpoint.is_some() {
            return None;
        }
        let links = self.entries.iter().filter_map(|entry| match &entry.node {
            Node::Symlink { link } => Some((entry.path.clone(), &link[..])),
            _ => None,
        });
        let links: BTreeMap<_, _> = links.collect();
        let role_at = |path: &RelPath| {
            let above = [RelPath::root()].into_iter().chain(path.descent());
            let innermost = above.filter_map(|at| Root::find(&self.roots, &at)).last();
            innermost.map(|index| self.roots[index].role)
        };
        let dangling = links.iter().filter_map(|(path, text)| {
            let levels = match follow(&links, path, text) {
                // Within a root, a missing target was missing in the source too, or excluded.
                End::Inside(end)
                    if !end.is_root() && self.entry(&end).is_none() && role_at(&end).is_none() =>
                {
                    0
                }
                End::Above(levels) => levels,
                _ => return None,
            };
            (role_at(path) == Some(Role::Copy)).then_some((path, levels))
        });
        let dangling: Vec<_> = dangling.collect();
        let levels = dangling.iter().map(|(_, levels)| *levels).max()?;
        let subject = match dangling[..] {
            [(only, _)] => format!("the link {only} leads"),
            _ => format!("{} links, such as {}, lead", dangling.len(), dangling[0].0),
        };
        let wider = match root.and_then(|root| root.ancestors().nth(levels)) {
            Some(wider) => format!("the ROOT {}", text::quote(wider)),
            None if levels == 0 => "the same ROOT".to_owned(),
            None => format!("ROOT{}", "/..".repeat(levels)),
        };
        Some(format!(
            "{subject} nowhere in the snapshot; to take the targets, capture from {wider} \
             with --symlinks follow"
        ))
    }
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
            return End::Absolute;
        }
        ahead.extend(text.rsplit(|&byte| byte == b'/'));
        while let Some(part) = ahead.pop() {
            if part == b".." {
                let Some(parent) = at.parent() else { return End::Above(highest(&ahead)) };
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

/// How far above the top a path climbs, given that it is one level above with `ahead` to go.
/// The next name is the last.
fn highest(ahead: &[&[u8]]) -> usize {
    let heights = ahead.iter().rev().scan(1, |height: &mut isize, &part| {
        *height += if part == b".." { 1 } else { -isize::from(Name::new(part).is_some()) };
        Some(*height)
    });
    heights.fold(1, isize::max).unsigned_abs()
}
