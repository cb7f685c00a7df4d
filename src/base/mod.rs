//! What every layer uses: checked names, the error type, cancellation, threads,
//! text and time.

mod cancellable;
mod control;
mod error;
pub(crate) mod json;
mod name;
pub(crate) mod pool;
#[cfg(test)]
pub(crate) mod seam;
pub(crate) mod text;
mod time;

pub(crate) use cancellable::{Cancellable, read_failure};
pub(crate) use control::{CAUGHT_SIGNAL, PROMPTS, reach as seam};
pub use control::{Control, Progress};
pub(crate) use error::{Attachment, Context};
pub use error::{Code, Error, Result};
pub(crate) use name::{MAX_KERNEL_PATH, Name, PathRef, RelPath, first_overlap, path_order};
pub(crate) use time::Timestamp;
