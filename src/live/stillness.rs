//! How still a tree must be.

use std::time::Duration;

/// How still a tree must be, and how long to wait for that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stillness {
    /// Keep trying for this long, copying again only what changed.
    pub wait: Duration,
    /// Accept files that are open for writing, and read them twice.
    pub allow_writers: bool,
    /// Never probe for writers, and read every file twice.
    pub no_lease: bool,
    /// Read every file twice, whatever its stamps say.
    pub reread: bool,
    /// Refuse a git worktree that has changes.
    pub clean: bool,
    /// Refuse unless HEAD is at this revision.
    pub commit: Option<String>,
    /// Stop these processes and their descendants while the copy is confirmed. Files
    /// that are open for writing are then accepted, and read twice.
    pub pause: Vec<u32>,
    /// HEAD is no part of the instant, so git starts only if an option needs it.
    pub(crate) without_git: bool,
}

impl Stillness {
    /// A lease cannot say who holds a file, so a pause must accept every writer.
    pub(super) fn accepts_writers(&self) -> bool {
        self.allow_writers || !self.pause.is_empty()
    }
}
