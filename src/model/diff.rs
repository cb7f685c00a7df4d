//! Comparing two lists of entries. Times never count.

use std::cmp::Ordering;

use super::{Entry, Node};
use crate::model::{Difference, Field};

/// A path on one side of a comparison, or on both.
pub(crate) enum Pair<L, R> {
    Left(L),
    Right(R),
    Both(L, R),
}

/// Walks two sorted sequences in step.
pub(crate) fn pairs<L, R>(
    left: impl IntoIterator<Item = L>,
    right: impl IntoIterator<Item = R>,
    order: impl Fn(&L, &R) -> Ordering,
) -> impl Iterator<Item = Pair<L, R>> {
    let (mut left, mut right) = (left.into_iter().peekable(), right.into_iter().peekable());
    std::iter::from_fn(move || {
        let next = match (left.peek(), right.peek()) {
            (Some(l), Some(r)) => order(l, r),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        Some(match next {
            Ordering::Less => Pair::Left(left.next()?),
            Ordering::Greater => Pair::Right(right.next()?),
            Ordering::Equal => Pair::Both(left.next()?, right.next()?),
        })
    })
}

/// What turns `before` into `after`, in path order. Both use one algorithm.
pub(crate) fn differences(before: &[Entry], after: &[Entry]) -> Vec<Difference> {
    let differ = |pair: Pair<&Entry, &Entry>| match pair {
        Pair::Left(gone) => Some(Difference::removed(&gone.path)),
        Pair::Right(new) => Some(Difference::added(&new.path)),
        Pair::Both(old, new) => Difference::modified(&old.path, fields(&old.node, &new.node)),
    };
    pairs(before, after, |old, new| old.path.cmp(&new.path)).filter_map(differ).collect()
}

pub(crate) fn fields(before: &Node, after: &Node) -> Vec<Field> {
    let verdicts: &[(Field, bool)] = match (before, after) {
        (Node::File(old), Node::File(new)) => &[
            (Field::Content, old.hash != new.hash),
            (Field::Size, old.size != new.size),
            (Field::Mode, old.mode != new.mode),
        ],
        (Node::Directory { .. }, Node::Directory { .. }) => &[(Field::Mode, before != after)],
        (Node::Symlink { .. }, Node::Symlink { .. }) => &[(Field::Target, before != after)],
        _ => &[(Field::Kind, true)],
    };
    verdicts.iter().filter(|(_, differs)| *differs).map(|(field, _)| *field).collect()
}
