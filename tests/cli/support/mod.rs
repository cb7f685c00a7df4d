//! What the tests share: a private world with the real binary in it.

mod capped;
mod machine;
mod project;
mod tree;
mod world;

pub use capped::{brief, capped};
pub use machine::{Mounted, Overlays, has, is_root, skip};
pub use project::{FIX, Project, strings};
pub use tree::{chmod, is_frozen_tree, listing, mode, names, set_mtime, symlink, tamper, write};
pub(crate) use world::args;
pub use world::{Outcome, Run, World};
