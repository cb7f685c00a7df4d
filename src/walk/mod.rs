//! The one parallel walker, what it selects, and the evidence that it gathers.
//!
//! A walk is a [`pool`] of threads, each with a [`Cursor`] into the tree.
//! Tasks name directories by path, so no descriptor is shared or queued, and
//! neither depth nor width adds to the number that are open.

mod cursor;
mod filter;
mod patterns;
pub(crate) mod pool;
mod read;
mod stripes;
pub(crate) mod survey;

pub(crate) use cursor::Cursor;
pub(crate) use filter::{
    DOT_GIT, Filter, MAX_IGNORE_FILE_BYTES, Repository, RootPlan, STAGING_PREFIX, Scope,
};
pub use filter::{Selection, Symlinks};
pub(crate) use patterns::{Patterns, exclude_pattern};
pub(crate) use read::{Input, Reader};

/// The entries of a wide directory are shared among threads in batches of this size.
pub(crate) const BATCH: usize = 64;

/// From this size on, a file is a task by itself, and repays a second thread.
pub(crate) const SOLO_FROM: u64 = 4 << 20;
