//! One opaque error. Programs read its [`Code`]; the wording may improve.

use std::any::Any;
use std::panic::{AssertUnwindSafe, RefUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::base::{json, text};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job failed. Serialises as the `error.code` of `--json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// A tree is not what its manifest says.
    Differs,
    /// The signature does not match the manifest.
    BadSignature,
    /// The signature is sound, but its key is not trusted.
    UnknownSigner,
    /// There is no signature.
    Unsigned,
    /// A pinned digest or id is not the one found.
    UnexpectedDigest,
    /// A command's effects are not those in its contract.
    ContractBroken,

    /// The request makes no sense as given.
    Usage,
    /// A path, snapshot or task does not exist.
    NotFound,
    /// Something else is where a directory must be.
    NotADirectory,
    /// A manifest is malformed.
    InvalidManifest,
    /// A task file is malformed.
    InvalidTask,
    /// A key or signers file cannot be used.
    InvalidKey,
    /// An archive is malformed or damaged.
    InvalidArchive,
    /// A contract is malformed.
    InvalidContract,
    /// A file is in a format version that this release does not know.
    UnsupportedVersion,

    /// An entry vanished or was replaced as it was opened.
    ChangedWhileOpening,
    /// A file was written while it was read.
    ChangedWhileCopying,
    /// An entry changed between its copy and its confirmation.
    ChangedAfterCopying,
    /// A process has a file open or mapped for writing.
    OpenForWriting,
    /// The tree did not come to rest.
    NotQuiescent,
    /// Git is in the middle of an operation.
    GitBusy,
    /// A snapshot is locked by a process that uses it.
    InUse,

    /// The files hold more bytes than allowed.
    ByteLimit,
    /// There are more entries than allowed.
    EntryLimit,
    /// A path is longer than allowed.
    PathLimit,
    /// A symbolic link is against the policy, or in the way.
    Symlink,
    /// A FIFO, socket, device or pseudo-file cannot be captured.
    SpecialFile,
    /// The output is already there.
    OutputExists,
    /// The output would lie inside what is read, or around it.
    OutputInsideSource,
    /// The private signing key is among the captured files.
    KeyInsideSource,
    /// A `.git` file points out of the root.
    GitPointer,
    /// The worktree has changes that are not committed.
    DirtyWorktree,
    /// HEAD is not the commit asked for.
    WrongCommit,
    /// The path is not a snapshot.
    NotASnapshot,
    /// The kernel cannot confine a command.
    CannotConfine,
    /// The format asked for cannot carry a name.
    UnsupportedName,

    /// The system failed in some other way.
    Io,
    /// The system denied access.
    PermissionDenied,
    /// The disk or a quota is full.
    NoSpace,
    /// The job was cancelled through its [`Control`](crate::base::Control).
    Interrupted,

    // New codes go at the end, since a program may have cast the others to numbers.
    /// A tag's file in a store is malformed.
    InvalidTag,
    /// A snapshot cannot be removed while a tag names it.
    Tagged,
    /// A commit has an entry that cannot be written safely, such as `..` or `.git`.
    UnsafeTree,
    /// An object, a submodule or Git LFS content of a commit is not on this machine.
    MissingContent,
    /// A made `.git` would hold the content of a hidden file.
    HiddenContent,
    /// The directory to restore is a system folder, or holds the user's home.
    UnsafeDirectory,
    /// The directory holds files, and is not a workspace that `exec` made.
    NotAWorkspace,
    /// The workspace holds an attempt on another snapshot.
    WrongSnapshot,
    /// A run has changed a mount, and the next one would not see that.
    MountsChanged,
    /// The command was found in the sandbox, but could not be run.
    CommandNotExecutable,
    /// The sandbox has no such command, or lacks its interpreter.
    CommandNotFound,
    /// A task's test cannot tell its solution from no fix.
    UnprovenTask,
    /// A command of a task's `setup` failed.
    SetupFailed,
    /// A task's test no longer ends here as it did in its proof, whatever the patch.
    EnvironmentChanged,
    /// The sandbox that a command was to join has died, or was stopped.
    SandboxEnded,
}

impl Code {
    /// The command's exit status: 1 a check failed, 2 bad input, 3 busy,
    /// 4 refused, 5 the system failed. As in a shell, 126 and 127 are for a command that
    /// could not be run.
    pub fn exit_status(self) -> u8 {
        use Code::*;
        match self {
            Differs | BadSignature | UnknownSigner | Unsigned | UnexpectedDigest
            | ContractBroken | UnprovenTask | SetupFailed => 1,
            Usage | NotFound | NotADirectory | InvalidManifest | InvalidTask | InvalidKey
            | InvalidArchive | InvalidContract | InvalidTag | UnsupportedVersion => 2,
            ChangedWhileOpening | ChangedWhileCopying | ChangedAfterCopying | OpenForWriting
            | NotQuiescent | GitBusy | InUse => 3,
            ByteLimit | EntryLimit | PathLimit | Symlink | SpecialFile | OutputExists
            | OutputInsideSource | KeyInsideSource | GitPointer | DirtyWorktree | WrongCommit
            | NotASnapshot | CannotConfine | UnsupportedName | UnsafeTree | MissingContent
            | HiddenContent | Tagged | UnsafeDirectory | NotAWorkspace | WrongSnapshot
            | MountsChanged | EnvironmentChanged => 4,
            Io | PermissionDenied | NoSpace | Interrupted | SandboxEnded => 5,
            CommandNotExecutable => 126,
            CommandNotFound => 127,
        }
    }

    /// Whether the same request may succeed if it is tried again.
    pub fn is_busy(self) -> bool {
        self.exit_status() == 3
    }
}

/// What went wrong, to which paths, and what to do about it.
///
/// Serialises as the `error` object of `--json`. The message and the hint each lose
/// their middle past 16 KiB. If a system call failed, the message includes the reason,
/// and [`source`](std::error::Error::source) gives it as an [`io::Error`].
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Error(Box<Detail>);

#[derive(Clone, Debug, Serialize)]
struct Detail {
    code: Code,
    message: String,
    #[serde(serialize_with = "json::paths")]
    paths: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    /// Values of higher layers, such as the differences that a comparison found.
    #[serde(skip)]
    attachments: Vec<Arc<dyn Attachment>>,
    /// It is only ever read, so a panic cannot leave it half changed.
    #[serde(skip)]
    source: Option<Arc<AssertUnwindSafe<io::Error>>>,
}

/// These bounds keep [`Error`] printable, and usable across threads and panics.
pub(crate) trait Attachment: Any + fmt::Debug + Send + Sync + RefUnwindSafe {}

impl Error {
    /// An error of the caller's own, to report alongside this crate's.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let message = text::bounded(&message.into());
        let paths = Vec::new();
        Self(Box::new(Detail {
            code,
            message,
            paths,
            hint: None,
            attachments: Vec::new(),
            source: None,
        }))
    }

    /// The stable reason.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// Every path at fault. Those inside a tree are relative to it. A path of over
    /// 16 KiB is left out.
    pub fn paths(&self) -> &[PathBuf] {
        &self.0.paths
    }

    /// The way out, in the command's terms.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// An error whose message is the quoted `path`, then `predicate`.
    pub(crate) fn about(code: Code, path: impl AsRef<Path>, predicate: impl fmt::Display) -> Self {
        Self::new(code, format!("{} {predicate}", text::quote(&path))).with_paths([path])
    }

    /// A failed system call: "cannot `action` `path`: `cause`".
    pub(crate) fn io(action: &str, path: impl AsRef<Path>, cause: impl Into<io::Error>) -> Self {
        use io::ErrorKind::*;
        let cause = cause.into();
        let (code, hint) = match cause.kind() {
            PermissionDenied => (Code::PermissionDenied, Some("check its owner and mode")),
            ReadOnlyFilesystem => (Code::PermissionDenied, Some("choose a writable place")),
            StorageFull | QuotaExceeded => {
                (Code::NoSpace, Some("free some space, or use another disk"))
            }
            _ => (Code::Io, None),
        };
        let message = format!("cannot {action} {}: {cause}", text::quote(&path));
        let mut error = Self::new(code, message).with_paths([path]);
        error.0.source = Some(Arc::new(AssertUnwindSafe(cause)));
        hint.into_iter().fold(error, Self::with_hint)
    }

    /// As [`Self::io`] for a path that the user named, whose absence is bad input.
    pub(crate) fn input(action: &str, path: impl AsRef<Path>, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        let code = match cause.kind() {
            io::ErrorKind::NotFound => Code::NotFound,
            io::ErrorKind::NotADirectory => Code::NotADirectory,
            io::ErrorKind::IsADirectory | io::ErrorKind::InvalidFilename => Code::Usage,
            _ => return Self::io(action, path, cause),
        };
        Self::io(action, path, cause).with_code(code).with_hint("check the path")
    }

    /// Says on which line of which file the fault is.
    pub(crate) fn at(mut self, file: impl AsRef<Path>, line: impl fmt::Display) -> Self {
        self.0.message = text::bounded(&format!("{}:{line}: {self}", text::brief(&file)));
        self.with_paths([file])
    }

    pub(crate) fn with_code(mut self, code: Code) -> Self {
        self.0.code = code;
        self
    }

    pub(crate) fn with_paths(mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        // A path that was cut would name another entry, so a long one is dropped.
        let fits = |path: &Path| path.as_os_str().len() <= text::MAX_MESSAGE_BYTES;
        let paths = paths.into_iter().filter(|path| fits(path.as_ref()));
        self.0.paths.extend(paths.map(|path| path.as_ref().to_owned()));
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(text::bounded(&hint.into()));
        self
    }

    pub(crate) fn attach(mut self, value: impl Attachment) -> Self {
        self.0.attachments.push(Arc::new(value));
        self
    }

    pub(crate) fn attachment<T: Attachment>(&self) -> Option<&T> {
        self.0.attachments.iter().rev().find_map(|value| (&**value as &dyn Any).downcast_ref())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0.source.as_ref()?.0)
    }
}

/// Names the path in a failed system call, and formats only on failure.
pub(crate) trait Context<T> {
    fn cannot(self, action: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, action: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, cause))
    }
}
