//! Runs a command inside bubblewrap.

pub(crate) mod bubblewrap;
pub(crate) mod hints;
pub(crate) mod host;
pub(crate) mod program;
mod secrets;
mod supervise;
pub(crate) mod view;

pub(crate) const RESET_HINT: &str = "start a new attempt with --reset";
