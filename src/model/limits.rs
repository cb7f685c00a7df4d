//! How much a tree may hold.

/// The most that a snapshot may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The sum of the files' sizes, holes and hard links included. 64 GiB by default.
    pub max_bytes: u64,
    /// Files, directories and links. 5,000,000 by default.
    pub max_entries: u64,
    /// The length of any one path within the tree. 4,096 by default.
    pub max_path_bytes: usize,
}

impl Limits {
    pub(crate) const NONE: Self =
        Self { max_bytes: u64::MAX, max_entries: u64::MAX, max_path_bytes: usize::MAX };
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_bytes: 64 << 30, max_entries: 5_000_000, max_path_bytes: 4096 }
    }
}
