//! Brings a directory to a goal. `restore`, `materialize` and a reset differ only in theirs.
//!
//! | Module | Its step |
//! | --- | --- |
//! | `goal`, `standard` | Says what must be at each path, and how exactly. |
//! | `survey`, `plan` | Finds where the directory differs from that. |
//! | `stage` | Writes and checks the new entries, in hidden folders. |
//! | `undo`, `unsaved` | Saves the old entries in the store. |
//! | `checkpoint` | Saves them alone, and changes nothing. |
//! | `copier` | Copies them, for both. |
//! | `apply` | Removes the old entries, and renames the new ones into place. |
//! | `index` | Gives a made `.git` the stat data of the files beside it. |
//!
//! There is no journal. Each change is one unlink, rename or chmod towards the goal,
//! so after a kill the next survey finds what is left to do.

mod access;
mod apply;
mod checkpoint;
mod context;
mod copier;
mod goal;
mod index;
mod owner;
mod plan;
mod stage;
mod standard;
mod survey;
mod undo;
mod unsaved;

pub(crate) use self::context::{Old, Report, RestoreContext};
pub(crate) use self::goal::{Goal, NewTime, Scope};
pub use self::owner::Owner;
pub(crate) use self::stage::has_killed_staging;
pub(crate) use self::standard::{Mtimes, SETGID, Standard};
pub use self::unsaved::{Unsaved, UnsavedReason};
