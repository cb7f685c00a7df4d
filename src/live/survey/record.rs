//! One entry of a survey.

use crate::base::RelPath;
use crate::model::{Hash, Placed};
use crate::sys::Identity;
use crate::sys::inotify::WatchId;

pub(crate) struct Record {
    /// Where the entry is in the source.
    pub(crate) path: RelPath,
    pub(crate) identity: Identity,
    pub(crate) content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Directory(Listing),
    /// A directory on another file system, which was not entered.
    Boundary,
    File {
        /// Absent only where the survey wants no more than evidence.
        hash: Option<Hash>,
        /// An equal identity proves equal content.
        proven: bool,
    },
    Link(Box<[u8]>),
    /// Listed, but still to be read.
    Pending,
    Refused(Refusal),
}

/// What was learnt of a directory, apart from its selected entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Listing {
    /// Changes when the directory's ignore file does.
    pub(crate) ignore_token: u64,
    pub(crate) watch: Option<WatchId>,
    pub(crate) group: u32,
    pub(crate) left_out_git: bool,
    pub(crate) left_out_special: bool,
}

/// Why an entry cannot be taken. Where several apply, the first is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Refusal {
    Missing,
    NotADirectory,
    LinkOnTheWay,
    OwnOutput,
    TooManyEntries,
    TooManyBytes,
    PathTooLong,
    Special,
    /// Its size is not the length of its content, as in `/proc`.
    PseudoFile,
    Link,
    EscapingLink,
    GitPointer,
    Denied,
}

impl Placed for Record {
    fn path(&self) -> &RelPath {
        &self.path
    }
}
