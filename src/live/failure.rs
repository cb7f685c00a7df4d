//! The errors for a tree that is busy, dirty or refused: every offender, and the way out.

use std::collections::HashSet;
use std::time::Duration;

use crate::base::{Code, Error, RelPath, text};
use crate::live::survey::{Cause, Disturbance, Refusal, Refused};
use crate::model::Limits;
use crate::select::{DOT_GIT, exclude_pattern};
use crate::sys::holders::{self, Holder};

/// `waited` is set for a job that was to wait for rest, however briefly.
pub(super) fn busy(found: Vec<Disturbance>, waited: Option<Duration>) -> Error {
    let inodes: HashSet<_> =
        found.iter().take(text::SCREENFUL).filter_map(|found| found.inode).collect();
    let holders = holders::writers_of(&inodes);
    let line = |found: &Disturbance| {
        let what = match found.cause {
            Cause::Writer => "is open for writing",
            Cause::WhileOpening => "vanished or was replaced as it was opened",
            Cause::WhileReading => "was written while it was being read",
            Cause::Changed => "changed after it was first seen",
            Cause::Appeared => "appeared after its directory was listed",
            Cause::Vanished => "vanished after it was first seen",
            Cause::Stirred => "had entries come and go",
        };
        let who = match (found.inode.and_then(|inode| holders.get(&inode)), found.cause) {
            (None, _) => String::new(),
            (Some(Holder::OwnOutput), _) => ": it is this command's own output".to_owned(),
            (Some(Holder::Process { pid, name }), Cause::Writer) => {
                format!(" by {name} (pid {pid})")
            }
            (Some(Holder::Process { pid, name }), _) => {
                format!("; {name} (pid {pid}) has it open for writing")
            }
        };
        format!("{} {what}{who}", found.path)
    };
    let mut message = text::listing("paths are not at rest", found.iter().map(line));

    let is_writer = |found: &Disturbance| found.cause == Cause::Writer;
    let has_waited = waited.is_some_and(|wait| !wait.is_zero());
    let code = match found.iter().map(|found| found.cause).min() {
        Some(Cause::Writer) if !has_waited || found.iter().all(is_writer) => Code::OpenForWriting,
        _ if waited.is_some() => Code::NotQuiescent,
        Some(Cause::WhileOpening) => Code::ChangedWhileOpening,
        Some(Cause::WhileReading) => Code::ChangedWhileCopying,
        _ => Code::ChangedAfterCopying,
    };
    let mut hint = match waited.filter(|_| has_waited) {
        Some(wait) => {
            message = format!("still busy after {wait:?}: {message}");
            "stop the writer or wait longer".to_owned()
        }
        None if holders.values().any(|holder| *holder == Holder::OwnOutput) => {
            "redirect the output elsewhere".to_owned()
        }
        None => "retry with --wait 30s".to_owned(),
    };
    let paths = found.iter().map(|found| &found.path);
    hint.push_str(&or_exclude(paths.clone()));
    if found.iter().any(is_writer) {
        hint.push_str("; if the writer is idle, as an SQLite connection is, pass --allow-writers");
    }
    Error::new(code, message).with_paths(paths).with_hint(hint)
}

pub(super) fn dirty(dirt: &[RelPath]) -> Error {
    let lines = dirt.iter().map(|path| format!("{path} is not as it was committed"));
    Error::new(Code::DirtyWorktree, text::listing("paths make the worktree dirty", lines))
        .with_paths(dirt)
        .with_hint("commit, stash or ignore that, or drop --clean")
}

/// Reports the gravest refusal that stands, with all its offenders.
pub(super) fn refusal(refused: Vec<Refused>, limits: &Limits) -> Error {
    let standing = refused.iter().filter(|refused| refused.stands).map(|refused| refused.refusal);
    let refusal = standing.min().unwrap_or(Refusal::Missing);
    let mut paths: Vec<_> =
        refused.iter().filter(|r| r.refusal == refusal).map(|r| &r.path).collect();
    paths.sort_unstable();
    paths.dedup();

    let Limits { max_bytes, max_entries, max_path_bytes } = limits;
    let (code, what, way_out): (_, &str, _) = match refusal {
        Refusal::Missing => {
            (Code::NotFound, "does not exist", "check the path, which is relative to the root")
        }
        Refusal::NotADirectory => (Code::NotADirectory, "is not a directory", "check the path"),
        Refusal::LinkOnTheWay => (
            Code::Symlink,
            "is a link, and no link below the root is followed",
            "name the path that it leads to",
        ),
        Refusal::OwnOutput => {
            (Code::OutputInsideSource, "is the output itself", "put the output elsewhere")
        }
        Refusal::TooManyEntries => (
            Code::EntryLimit,
            &format!("takes the tree past {max_entries} entries"),
            "raise --max-entries",
        ),
        Refusal::TooManyBytes => (
            Code::ByteLimit,
            &format!("takes the tree past {max_bytes} bytes"),
            "raise --max-bytes",
        ),
        Refusal::PathTooLong => (
            Code::PathLimit,
            &format!("is longer than {max_path_bytes} bytes"),
            "raise --max-path-bytes",
        ),
        Refusal::Special => {
            (Code::SpecialFile, "is a FIFO, socket or device", "pass --skip-special")
        }
        Refusal::PseudoFile => (
            Code::SpecialFile,
            "does not hold as many bytes as its size says",
            "capture a plain copy of it",
        ),
        Refusal::Link => (Code::Symlink, "is a link", "pass --symlinks contained or keep"),
        Refusal::EscapingLink => (
            Code::Symlink,
            "is a link that leads out of the tree",
            "pass --symlinks keep, or give its root `symlinks: keep` in a task file",
        ),
        Refusal::GitPointer => {
            (Code::GitPointer, "points to a repository outside the root", "drop --include-git")
        }
        Refusal::Denied => {
            (Code::PermissionDenied, "cannot be read: permission denied", "make it readable")
        }
    };
    let can_exclude = refusal > Refusal::NotADirectory && refusal != Refusal::LinkOnTheWay;
    let excludes = if can_exclude { or_exclude(paths.iter().copied()) } else { String::new() };
    let lines = paths.iter().map(|path| format!("{path} {what}"));
    Error::new(code, text::listing("paths are refused", lines))
        .with_paths(paths)
        .with_hint(format!("{way_out}{excludes}"))
}

/// The end of a hint, with flags that are ready to paste.
fn or_exclude<'a>(paths: impl Iterator<Item = &'a RelPath>) -> String {
    let helps =
        |path: &&RelPath| path.borrowed().names().next().is_some_and(|first| first != DOT_GIT);
    let flag = |path| format!("--exclude {}", text::shell_word(&exclude_pattern(path)));
    let flags: Vec<_> = paths.filter(helps).take(text::SCREENFUL).map(flag).collect();
    match flags.len() {
        0 => String::new(),
        1 => format!(", or leave it out with {}", flags[0]),
        _ => format!(", or leave them out with {}", flags.join(" ")),
    }
}
