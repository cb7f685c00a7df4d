//! Directories that are made from snapshots.

pub(crate) mod engine;
pub(crate) mod guard;
mod locked;
pub(crate) mod work_folder;

pub(crate) use self::locked::LockedDir;
