//! Every system call that touches a tree, and all the crate's `unsafe`.
//!
//! A [`Dir`] opens only single checked names and follows no link, so code
//! built on it cannot be led outside the directory that it started from.

#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
compile_error!("stillframe supports only Linux");

mod attributes;
pub(crate) mod background;
mod birth;
mod byte_lock;
pub(crate) mod clock;
mod devices;
mod dir;
mod error;
mod file;
pub(crate) mod holders;
pub(crate) mod inotify;
mod input;
mod job;
mod joined;
mod keeper;
mod landlock;
mod lock_scope;
mod memory;
mod memory_file;
pub(crate) mod mounts;
mod namespaces;
pub(crate) mod pipe;
pub(crate) mod process;
pub(crate) mod procfs;
pub(crate) mod program;
mod random;
pub(crate) mod seccomp;
pub(crate) mod signal;
pub(crate) mod socket;
mod stat;
mod stopper;
mod terminal;
mod volume;
pub(crate) mod wait;

pub(crate) use self::landlock::Landlock;
pub(crate) use attributes::Times;
pub(crate) use dir::{Dir, ListBuffer, Lock};
use error::checked;
pub(crate) use error::{OsError, Result};
pub(crate) use file::{File, Probe};
pub(crate) use input::open_path;
pub(crate) use job::{Job, JobEvent, Orphan};
pub(crate) use joined::{JoinedEnd, JoinedJob, Spawn};
pub(crate) use lock_scope::LockScope;
pub(crate) use memory::{release_free_memory, with_huge_pages};
pub(crate) use memory_file::MemoryFile;
pub(crate) use namespaces::{Namespaces, listen_in_network_of};
pub(crate) use random::random_seed;
pub(crate) use stat::{Identity, Inode, Kind, Stat, identity_at, inode_at};
pub(crate) use stopper::Stopper;
pub(crate) use terminal::InnerTerminal;
pub(crate) use volume::Volume;
