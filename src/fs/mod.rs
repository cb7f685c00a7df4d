//! Reading, building, publishing and removing trees.
//!
//! Work happens in a hidden sibling of its destination, `.stillframe-` and 16
//! hex digits, which its maker holds under `flock`. A rename publishes it, and a
//! rename back to such a name starts a removal. So whatever has such a name and
//! no lock was left by a crash, and anyone may sweep it.

mod cursor;
mod flusher;
mod lock;
mod output;
mod output_dir;
pub(crate) mod paths;
mod reader;
mod remove;
mod small_file;
mod staging;
mod stripes;
mod tree;

pub(crate) use cursor::Cursor;
pub(crate) use flusher::Flusher;
pub(crate) use lock::lock;
pub(crate) use output::Existing;
pub use output::Output;
pub(crate) use output_dir::OutputDir;
pub(crate) use reader::{Input, Reader, SOLO_FROM};
pub(crate) use remove::remove;
pub(crate) use small_file::replace_file;
pub(crate) use staging::{STAGING_PREFIX, Staging, StagingName, sweep};
pub(crate) use tree::{Tree, Writer};
