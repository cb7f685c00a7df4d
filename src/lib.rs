//! Freezes a live directory tree into a read-only copy with a signed manifest,
//! and proves later that the copy is intact.
//!
//! **A snapshot is a state that the whole tree had at one instant, or capture
//! fails and names the path. Nothing from outside the root is captured. Nothing
//! partial is published.**
//!
//! Each job is a builder that runs under a [`Control`] and gives a typed result:
//!
//! ```no_run
//! use stillframe::{Capture, Control, Materialize, Snapshot, Source};
//!
//! # fn main() -> stillframe::Result<()> {
//! let control = Control::new();
//! let source = Source::new("app").path("fixtures").mount("node_modules", "node_modules");
//! let captured = Capture::new(source).run(&control)?;
//!
//! let snapshot = Snapshot::open(&captured.summary.path)?;
//! let run = Materialize::new().to_directory(&snapshot, "runs/1", &control)?;
//! println!("bind {:?}", run.mounts);
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | Make a snapshot | [`Capture`] of a [`Source`], or [`CaptureTasks`] of a [`TaskFile`] |
//! | Make tasks that prove themselves, and grade attempts | [`Build`], [`Grade`] |
//! | Check a live tree without a copy | [`ListTree`], [`Scan`], [`Quiesce`] |
//! | Check a snapshot, or list it | [`Verify`], [`Snapshot::manifest`], [`Manifest::entries`] |
//! | Fill or reset a directory | [`Materialize`], [`Restore`] |
//! | Run a command | [`Exec`] in a sandbox, or [`Run`] against a contract |
//! | Keep a sandbox up, and save or fork an attempt | [`Start`], [`Stop`], [`Checkpoint`] |
//! | See what a run changed | [`Diff::run`], [`Diff::patch`] |
//! | Name, find and remove snapshots | [`Store::tag`], [`Store::open_tag`], [`Store::gc`] |
//! | Ship a snapshot | [`Pack`], [`Unpack`], [`Archive`], [`Export`] |
//!
//! [`Selection`], [`Stillness`], [`Limits`], [`Trust`] and [`Retention`] hold options. Each
//! starts from its default, as in `Selection::default().gitignore(true).exclude("*.log")`.
//! `examples/attempt.rs` makes a whole attempt, from the build to the grade.
//!
//! # What keeps a snapshot
//!
//! [`Store::gc`], in any process, spares a snapshot that has a tag, that is open as a
//! [`Snapshot`], or that a live [`Captured`], [`BuiltTask`], [`Unpacked`] or [`Restored`] names. So keep
//! the result until you have opened its snapshot: a [`Summary`] alone keeps nothing.
//!
//! # Effects on the calling process
//!
//! - Results that name stored snapshots share one open descriptor for each store.
//! - Closing any descriptor of a file drops the process's POSIX locks on it. Do
//!   not capture a file that this process has locked, such as an open SQLite
//!   database; run the command instead.
//! - A writer that opens a file in the microseconds of our probe causes a
//!   `SIGURG`, which is ignored unless the process handles it.

mod base;
mod build;
mod checkout;
mod formats;
mod fs;
mod git;
mod grading;
mod jobs;
mod live;
mod model;
mod sandbox;
mod select;
mod snapshot;
mod store;
mod sys;
#[cfg(any(fuzzing, test))]
mod testing;
mod workspace;

pub use base::text::escape;
pub use base::{Code, Control, Error, Progress, Result};
pub use build::{Build, BuildOutcome, BuiltTask};
pub use formats::contract::{Breach, Effect, Ending};
pub use formats::junit::TestOutcome;
pub use formats::oci::Image;
pub use formats::tar::Compression;
pub use formats::task::{Task, TaskFile};
pub use fs::Output;
pub use git::GitDir;
pub use grading::{GradedTest, Reason};
pub use jobs::bindings::Mount;
pub use jobs::capture::{Capture, Captured, Expect};
pub use jobs::capture::{CaptureTasks, CapturedTask, CapturedTasks, TaskOutcome};
pub use jobs::checkpoint::{Checkpoint, Checkpointed};
pub use jobs::contract::{Ran, Run};
pub use jobs::diff::{Compared, Diff, Patched, Side};
pub use jobs::exec::{Exec, Executed, Served, Start, Started, Stop, Stopped};
pub use jobs::export::{Export, ExportFormat, Exported};
pub use jobs::grade::{Attempt, Grade, Graded};
pub use jobs::ls::{LeftOut, ListTree, ListedEntry, TreeListing};
pub use jobs::materialize::{Materialize, Materialized};
pub use jobs::pack::{Pack, Packed, PackedDelta, PackedImage};
pub use jobs::quiesce::{Quiesce, Quiescent};
pub use jobs::restore::{Restore, Restored};
pub use jobs::scan::{Scan, Scanned};
pub use jobs::unpack::{Archive, Unpack, Unpacked};
pub use jobs::verify::{Verified, Verify};
pub use live::{Evidence, Source, Stillness};
pub use model::{Algorithm, Change, Difference, Digest, Field, Id, Limits, Manifest, Totals};
pub use model::{EntryKind, ManifestEntry, ManifestRoot, MountMode, Role};
pub use sandbox::SandboxOptions;
pub use select::{Omission, Selection, Symlinks};
pub use snapshot::{AllowedSigner, AllowedSigners, EditedSigners, ListedSigners};
pub use snapshot::{Key, Removed, Signing, Snapshot, Summary, Trust};
pub use store::SharedDamage;
pub use store::{Collected, Destination, Retention, Store, Stored, Tag, TagPattern, Tagged};
#[doc(hidden)]
pub use sys::background::{Attached, Forked};
#[cfg(fuzzing)]
#[doc(hidden)]
pub use testing::fuzzing;
pub use workspace::engine::{Owner, Unsaved, UnsavedReason};
