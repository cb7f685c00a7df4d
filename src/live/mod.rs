//! A live tree, and how it is brought to one instant.

mod confirmed;
mod converge;
mod failure;
mod git_state;
mod source;
pub(crate) mod survey;
mod tree;

pub(crate) use confirmed::Confirmed;
pub use confirmed::Evidence;
pub(crate) use git_state::filter_for;
pub(crate) use source::Asset;
pub use source::{Source, Stillness};
pub(crate) use tree::Live;
