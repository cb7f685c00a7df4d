//! A live tree, and how it is brought to one instant.

mod baseline;
mod confirmed;
mod converge;
mod failure;
mod git_state;
mod manifest;
mod source;
mod stillness;
mod survey;
mod tree;

pub(crate) use baseline::Baseline;
pub(crate) use confirmed::Confirmed;
pub use confirmed::Evidence;
pub(crate) use source::Asset;
pub use source::Source;
pub use stillness::Stillness;
pub(crate) use survey::{HashOnly, Sink};
pub(crate) use tree::Live;
