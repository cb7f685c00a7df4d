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
//! # Effects on the calling process
//!
//! - Closing any descriptor of a file drops the process's POSIX locks on it. Do
//!   not capture a file that this process has locked, such as an open SQLite
//!   database; run the command instead.
//! - A writer that opens a file in the microseconds of our probe causes a
//!   `SIGURG`, which is ignored unless the process handles it.

mod archive;
mod capture;
mod contents;
mod contract;
mod control;
mod diff;
mod difference;
mod error;
mod export;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod git;
mod json;
mod manifest;
mod materialize;
mod name;
mod place;
mod program;
mod publish;
mod quiesce;
mod scan;
#[cfg(test)]
mod seam;
mod sign;
mod snapshot;
mod source;
mod stage;
mod store;
mod sys;
mod tarball;
mod task;
mod text;
mod time;
mod verify;
mod walk;

pub use archive::{Compression, Image, Pack, Packed, PackedImage, Unpack, Unpacked};
pub use capture::{Capture, Captured, Expect};
pub use contract::{Breach, Effect, Ending, Ran, Run};
pub use control::{Control, Progress};
pub use diff::{Compared, Diff, Side};
pub use difference::{Change, Difference, Field};
pub use error::{Code, Error, Result};
pub use export::{Export, ExportFormat, Exported};
pub use manifest::{Algorithm, Digest, Id, Manifest, Totals};
pub use materialize::{Materialize, Materialized, Mount};
pub use publish::Destination;
pub use quiesce::{Quiesce, Quiescent};
pub use scan::{Scan, Scanned};
pub use sign::{Key, Signing, Trust};
pub use snapshot::{Removed, Snapshot, Summary};
pub use source::{Evidence, Source, Stillness};
pub use stage::Output;
pub use store::{Collected, Retention, Store, Stored};
pub use task::{Task, TaskFile};
pub use text::escape;
pub use verify::{Verified, Verify};
pub use walk::survey::Limits;
pub use walk::{Selection, Symlinks};
