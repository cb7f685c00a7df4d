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
    /// Sets [`wait`](field@Self::wait).
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// Sets [`allow_writers`](field@Self::allow_writers).
    pub fn allow_writers(self, allow_writers: bool) -> Self {
        Self { allow_writers, ..self }
    }

    /// Sets [`no_lease`](field@Self::no_lease).
    pub fn no_lease(self, no_lease: bool) -> Self {
        Self { no_lease, ..self }
    }

    /// Sets [`reread`](field@Self::reread).
    pub fn reread(self, reread: bool) -> Self {
        Self { reread, ..self }
    }

    /// Sets [`clean`](field@Self::clean).
    pub fn clean(self, clean: bool) -> Self {
        Self { clean, ..self }
    }

    /// Sets [`commit`](field@Self::commit).
    pub fn commit(self, commit: impl Into<String>) -> Self {
        Self { commit: Some(commit.into()), ..self }
    }

    /// Adds to [`pause`](field@Self::pause).
    pub fn pause(mut self, pid: u32) -> Self {
        self.pause.push(pid);
        self
    }

    /// A lease cannot say who holds a file, so a pause must accept every writer.
    pub(super) fn accepts_writers(&self) -> bool {
        self.allow_writers || !self.pause.is_empty()
    }
}
