//! Building, freezing, publishing and removing trees.
//!
//! Work happens in a hidden sibling of its destination, `.stillframe-` and 16
//! hex digits, which its maker holds under `flock`. A rename publishes it, and a
//! rename back to such a name starts a removal. So whatever has such a name and
//! no lock was left by a crash, and anyone may sweep it.

mod draft;
mod flusher;
mod lock;
mod output;
mod remove;
mod site;
mod small_file;
mod staging;
mod tree;

pub(crate) use draft::{Draft, MANIFEST, SIGNATURE, Sealed, TREE};
pub(crate) use lock::lock;
pub(crate) use output::Existing;
pub use output::Output;
pub(crate) use remove::remove;
pub(crate) use site::Site;
pub(crate) use small_file::replace_file;
pub(crate) use staging::{Staging, StagingName, sweep};
pub(crate) use tree::{Tree, Writer};
