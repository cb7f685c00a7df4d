//! Walks two sorted sequences in step.

use std::cmp::Ordering;

/// An item on one side, or on both.
pub(crate) enum Pair<L, R> {
    Left(L),
    Right(R),
    Both(L, R),
}

/// Gives every item of both, in order, with equal items paired.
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
