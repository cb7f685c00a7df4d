//! A live tree, and the whole proof that a copy of it is of one instant.
//!
//! | Module | Its part of the proof |
//! | --- | --- |
//! | `survey` | Passes over the tree, each of which compares the entries with their records. |
//! | `evidence`, `tick` | What two equal sightings of an entry show, on each kind of volume. |
//! | `watch` | What stands in for stamps that move for an innocent reason. |
//! | `busy` | The order of passes in a tree that never rests. |
//! | `pause` | Stopping the writers that leave no window. |
//! | `globs` | The matches of globs, which the passes confirm as one more root. |
//! | `resolve`, `web` | Where followed links lead, and how far they multiply the tree. |
//! | `git_state` | HEAD, the index and the ignore rules, at the same instant. |
//! | `baseline`, `known` | What earlier jobs learnt, which spares reading. |
//! | `convergence` | Whether a pass confirms the tree, calls for another, or ends the job. |
//! | `settle` | The loop that puts these together, and alone makes a [`Confirmed`]. |
//!
//! A [`Live`] is closed: callers may resume it from a [`Baseline`], but never see its records.

mod advice;
mod baseline;
mod busy;
mod clean;
mod confirmed;
mod convergence;
mod evidence;
mod expand;
mod failure;
mod foreign;
mod git_state;
mod globs;
mod known;
mod lengths;
mod listing;
mod manifest;
mod pause;
mod resolve;
mod settle;
mod source;
mod stillness;
mod survey;
mod tick;
mod tree;
mod watch;
mod web;
mod writers;

pub(crate) use baseline::Baseline;
pub(crate) use confirmed::Confirmed;
pub use evidence::Evidence;
pub(crate) use foreign::{ConfirmedTrees, Trees};
pub(crate) use known::{Fact, KnownFiles, Learned, Learner, Lookup, Names};
pub(crate) use listing::{Listing, unhashed};
pub(crate) use pause::Pause;
pub use source::Source;
pub(crate) use source::{Asset, Hidden, Revision};
pub use stillness::Stillness;
pub(crate) use survey::{HashOnly, Sink};
pub(crate) use tree::Live;
