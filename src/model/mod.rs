//! The description of a tree: entries, canonical bytes, digests and differences.
//! Nothing here touches a file system.

mod built;
mod checkpoint;
mod compose;
mod database;
mod decode;
mod difference;
mod digest;
mod encode;
mod entry;
mod hash;
mod limits;
pub(crate) mod links;
mod manifest;
mod root;
mod undo;
mod validate;
mod view;
mod workdir;

pub(crate) use built::{Grading, RequiredTest, TaskSandbox, Test, TestEnding};
pub(crate) use checkpoint::AttemptState;
pub(crate) use compose::Part;
pub(crate) use database::LogSuffix;
pub(crate) use decode::{Row, as_utf8};
pub use difference::{Change, Difference, Field};
pub(crate) use difference::{differences, differing_fields};
pub(crate) use encode::write_entry;
pub(crate) use entry::{Entry, FileNode, Modes, Node, PUBLIC, Placed, STICKY, SUPPLIED_MODE};
pub use hash::{Algorithm, Digest, Id};
pub(crate) use hash::{Hash, Hasher};
pub use limits::Limits;
use manifest::Format;
pub(crate) use manifest::{Git, MAX_MANIFEST_BYTES};
pub use manifest::{Manifest, Totals};
pub use root::{MountMode, Role};
pub(crate) use root::{Overlap, Root};
pub(crate) use undo::{Pattern, Undo};
pub use view::{EntryKind, ManifestEntry, ManifestRoot};
pub(crate) use workdir::Workdir;
