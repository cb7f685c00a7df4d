//! Brings a directory to a goal.

mod access;
mod apply;
pub(crate) mod goal;
pub(crate) mod job;
mod plan;
mod stage;
mod survey;
pub(crate) mod undo;

use self::job::{Job, Times};
use super::LockedDir;
