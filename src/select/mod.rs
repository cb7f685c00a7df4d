//! Which entries of a tree are taken: patterns, ignore rules, and what git says.

mod additions;
mod advice;
mod attempt;
mod filter;
mod followed;
pub(crate) mod git;
mod glob;
mod hidden;
mod ignores;
mod omission;
mod patterns;
mod root;
mod selection;
mod unlisted;

pub(crate) use additions::AdditionRules;
pub(crate) use filter::{Filter, IGNORE_FILE, MAX_IGNORE_FILE_BYTES, Repository, Scope};
pub(crate) use glob::{Glob, Search, Verdict, Wanted};
pub(crate) use hidden::{HiddenIndex, HiddenPaths, HiddenSource};
use ignores::Ignores;
pub use omission::Omission;
pub(crate) use patterns::{Patterns, exclude_pattern};
pub(crate) use root::RootPlan;
pub use selection::{Selection, Symlinks};
pub(crate) use unlisted::UnlistedRules;
