//! Tells whether a patch resolves a task. `grade` and the proof in `build` both come here.
//!
//! | Module | Its step |
//! | --- | --- |
//! | `patch` | Lists and applies a patch with git. |
//! | `filter` | Says which of its changes are dropped. |
//! | `trial` | Runs the test on it, in a private workspace. |
//! | `reports` | Finds and reads the reports that the test left. |
//! | `verdict` | Compares the result with the proof. |

mod filter;
mod patch;
mod reports;
mod trial;
mod verdict;

pub(crate) use self::filter::{PatchFilter, protected_patterns};
pub(crate) use self::patch::{Applier, MAX_PATCH_BYTES, Patch, Rejected};
pub(crate) use self::trial::{TestRun, Trial, without_shell};
pub(crate) use self::verdict::Verdict;
pub use self::verdict::{GradedTest, Reason};
