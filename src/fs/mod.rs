//! Reading, building, publishing and removing trees.
//!
//! Work happens in a hidden sibling of its destination, `.stillframe-` and 16
//! hex digits, which its maker holds under `flock`. A rename publishes it, and a
//! rename back to such a name starts a removal. So whatever has such a name and
//! no lock was left by a crash, and anyone may sweep it.
//!
//! On a network file system one host cannot see another's locks. There the name
//! says which mount made it, and only users of that mount sweep it.

mod cursor;
mod durability;
mod flusher;
mod frozen;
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
mod work_folder;
mod writable;

pub(crate) use cursor::Cursor;
pub(crate) use durability::Durability;
pub(crate) use flusher::Flusher;
pub(crate) use frozen::{inside_snapshot, is_frozen_snapshot, refuse_frozen};
pub(crate) use lock::{lock, refuse_other_hosts};
pub use output::Output;
pub(crate) use output::{Existing, output_mode};
pub(crate) use output_dir::OutputDir;
pub(crate) use reader::{Input, Reader, SOLO_FROM};
pub(crate) use remove::remove;
pub(crate) use small_file::replace_file;
pub(crate) use staging::{
    STAGING_PREFIX, Staging, StagingName, create_locked, create_private, sweep,
};
pub(crate) use tree::{Tree, Writer};
pub(crate) use work_folder::{Subfolder, WorkFolder};
pub(crate) use writable::{lifted, listed_directory_mode, unlifted};
