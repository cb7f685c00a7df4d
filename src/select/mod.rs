//! Which entries of a tree are taken: patterns, ignore rules, and what git says.

mod filter;
pub(crate) mod git;
mod patterns;
mod root;

pub(crate) use filter::{DOT_GIT, Filter, IGNORE_FILE, MAX_IGNORE_FILE_BYTES, Repository, Scope};
pub use filter::{Selection, Symlinks};
pub(crate) use patterns::{Patterns, exclude_pattern};
pub(crate) use root::RootPlan;
