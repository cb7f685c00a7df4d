//! Contracts: what a command must do in a sandbox, and the file that says so.

mod effect;
mod ending;
mod file;
mod leftovers;
mod read;

pub(crate) use effect::{Action, breaches};
pub use effect::{Breach, Effect};
pub use ending::Ending;
pub(crate) use file::{Contract, Rules};
pub(crate) use leftovers::Leftovers;
