//! Cuts a large file into stripes that threads can read apart. Each is a whole
//! subtree of the file's BLAKE3 tree, so their hashes merge into the file's.

use std::ops::Range;

use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};

use crate::model::Hash;

const MIN_STRIPE: u64 = 1 << 20;
const MAX_STRIPES: u64 = 256;

/// At least two, for a `size` over one mebibyte.
pub(super) fn of(size: u64) -> impl Iterator<Item = Range<u64>> {
    let length = size.div_ceil(MAX_STRIPES).next_power_of_two().max(MIN_STRIPE);
    (0..size.div_ceil(length)).map(move |index| index * length..size.min((index + 1) * length))
}

pub(super) struct StripeHasher(blake3::Hasher);

impl StripeHasher {
    pub(super) fn new(stripe: &Range<u64>) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.set_input_offset(stripe.start);
        Self(hasher)
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(super) fn finish(&self) -> ChainingValue {
        self.0.finalize_non_root()
    }
}

/// The file's hash, from those of all its stripes in order.
pub(super) fn merge(mut level: Vec<ChainingValue>) -> Hash {
    while level.len() > 2 {
        let parent = |pair: &[ChainingValue]| match pair {
            [left, right] => hazmat::merge_subtrees_non_root(left, right, Mode::Hash),
            odd => odd[0],
        };
        level = level.chunks(2).map(parent).collect();
    }
    Hash(hazmat::merge_subtrees_root(&level[0], &level[1], Mode::Hash).into())
}
