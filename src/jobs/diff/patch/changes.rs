//! Sorts the differences into those that git can apply and those that it cannot.

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::merge_join_by;

use super::warning;
use crate::base::{RelPath, text};
use crate::formats::patch::{self, Mode};
use crate::model::{Entry, FileNode, Node, Placed};

/// An entry that git keeps: anything but a directory.
#[derive(Clone, Copy)]
pub(super) enum Leaf<'a> {
    File(&'a FileNode),
    Link(&'a [u8]),
}

pub(super) enum Change<'a> {
    Mode { path: &'a RelPath, old: Mode, new: Mode },
    Content { path: &'a RelPath, old: Option<Leaf<'a>>, new: Option<Leaf<'a>> },
}

pub(super) struct Changes<'a> {
    /// In path order.
    pub(super) changes: Vec<Change<'a>>,
    pub(super) warnings: Vec<String>,
}

impl<'a> Leaf<'a> {
    fn of(node: &'a Node) -> Option<Self> {
        match node {
            Node::File(file) => Some(Self::File(file)),
            Node::Symlink { link } => Some(Self::Link(link)),
            Node::Directory { .. } => None,
        }
    }

    pub(super) fn mode(self) -> Mode {
        match self {
            Self::File(file) => Mode::of_file(file.mode),
            Self::Link(_) => Mode::Link,
        }
    }
}

impl<'a> Change<'a> {
    fn between(path: &'a RelPath, old: Option<Leaf<'a>>, new: Option<Leaf<'a>>) -> Option<Self> {
        match (old, new) {
            (None, None) => None,
            (Some(Leaf::Link(old)), Some(Leaf::Link(new))) if old == new => None,
            (Some(Leaf::File(old)), Some(Leaf::File(new))) if old.hash == new.hash => {
                let old = Mode::of_file(old.mode);
                let new = Mode::of_file(new.mode);
                (old != new).then_some(Self::Mode { path, old, new })
            }
            _ => Some(Self::Content { path, old, new }),
        }
    }

    pub(super) fn path(&self) -> &'a RelPath {
        match self {
            Self::Mode { path, .. } | Self::Content { path, .. } => path,
        }
    }
}

impl<'a> Changes<'a> {
    pub(super) fn between(before: &'a [Entry], after: &'a [Entry]) -> Self {
        let mut changes = Vec::new();
        let mut forbidden = Vec::new();
        let mut modes = Vec::new();
        for pair in merge_join_by(before, after, |old, new| old.path.cmp(&new.path)) {
            let (path, old, new) = match pair {
                Left(old) => (&old.path, Leaf::of(&old.node), None),
                Right(new) => (&new.path, None, Leaf::of(&new.node)),
                Both(old, new) => {
                    modes.extend(changes_other_bits(&old.node, &new.node).then_some(&new.path));
                    (&new.path, Leaf::of(&old.node), Leaf::of(&new.node))
                }
            };
            let Some(change) = Change::between(path, old, new) else { continue };
            match [old, new].iter().flatten().all(|leaf| patch::is_allowed(path, leaf.mode())) {
                true => changes.push(change),
                false => forbidden.push(path),
            }
        }
        let omissions = [
            ("git forbids these names, so the patch lacks their changes", forbidden),
            ("git keeps only the execute bit, so the patch lacks other changes of mode", modes),
            ("git keeps no empty directory, so the patch lacks", newly_empty(before, after)),
        ];
        let warn = |(heading, paths): (_, Vec<_>)| warning(heading, paths.iter().map(text::quote));
        Self { changes, warnings: omissions.into_iter().filter_map(warn).collect() }
    }
}

/// Whether a mode changed in a way that a checkout with the new execute bit would not show.
fn changes_other_bits(old: &Node, new: &Node) -> bool {
    match (old, new) {
        (Node::File(old), Node::File(new)) => {
            let follows_owner = if (old.mode ^ new.mode) & 0o100 == 0 { 0 } else { 0o111 };
            (old.mode ^ new.mode) & !follows_owner != 0
        }
        (Node::Directory { mode: old }, Node::Directory { mode: new }) => old != new,
        _ => false,
    }
}

fn newly_empty<'a>(before: &[Entry], after: &'a [Entry]) -> Vec<&'a RelPath> {
    let is_empty = |entries: &[Entry], at: usize| {
        entries[at].is_directory() && Entry::end_of(entries, at) == at + 1
    };
    let empty = (0..after.len()).filter(|&at| is_empty(after, at)).map(|at| &after[at].path);
    empty.filter(|path| !Entry::find(before, path).is_some_and(|at| is_empty(before, at))).collect()
}
