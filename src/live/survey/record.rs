//! One entry of a survey.

use crate::base::RelPath;
use crate::live::Evidence;
use crate::model::{Hash, LogSuffix, Placed};
use crate::sys::Identity;

#[derive(Clone)]
pub(crate) struct Record {
    /// Where the entry is in the source.
    pub(crate) path: RelPath,
    pub(crate) identity: Identity,
    pub(crate) content: Content,
}

/// An entry is `settled` if the clock had passed its ctime before it was read. Only then
/// must a later change give it another ctime.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Directory(Listing),
    /// A directory on another file system, which was not entered.
    MountPoint {
        settled: bool,
    },
    File {
        /// Absent only where the survey is of rest, and stamps are evidence enough.
        hash: Option<Hash>,
        /// What an equal identity shows. Under `Reread` it shows nothing by itself.
        basis: Evidence,
    },
    Link {
        text: Box<[u8]>,
        settled: bool,
    },
    /// Listed, but still to be read.
    Pending,
    Refused(Refusal),
}

/// What was learnt of a directory, apart from its selected entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Listing {
    pub(crate) settled: bool,
    /// Changes when the directory's ignore file does.
    pub(crate) ignore_token: u64,
    pub(crate) group: u32,
    pub(crate) left_out_git: bool,
    pub(crate) left_out_special: bool,
    /// Something that is named as a database's log was left out.
    pub(crate) left_out_log: bool,
}

/// Why an entry cannot be taken. Where several apply, the first is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Refusal {
    Missing,
    /// It matches a glob, but was not there when the globs were expanded.
    NewMatch,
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
    /// This and the next three are for a link that was to be followed.
    LeavesRoot,
    Dangles,
    Loops,
    LeadsToLeftOut,
    GitPointer,
    Denied,
    /// It is a database, whose log is not taken.
    MissingLog(LogSuffix),
}

impl Placed for Record {
    fn path(&self) -> &RelPath {
        &self.path
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Refused {
    pub(crate) path: RelPath,
    pub(crate) refusal: Refusal,
    /// No rename in flight can be the cause, so another look would find the same.
    pub(crate) stands: bool,
}
