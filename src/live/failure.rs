//! The errors for a tree that is busy, dirty or refused: every offender, and the way out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::convergence::{Failure, Goal};
use super::survey::{Cause, Disturbance, Refusal, Refused};
use super::writers::{self, Writer};
use super::{Live, pause};
use crate::base::{Code, Error, RelPath, text};
use crate::git::DOT_GIT;
use crate::model::Limits;
use crate::select::exclude_pattern;
use crate::sys::procfs;

/// How long to look for a writer, if the user was willing to wait at all.
const SEARCH_FOR: Duration = Duration::from_millis(500);

pub(super) fn explain(failure: Failure, goal: Goal, live: &Live) -> Error {
    match failure {
        Failure::Blocked(error) => error,
        Failure::Dirty(paths) => dirty(&paths),
        Failure::Refused(refused) => refusal(refused, &live.survey.plan.limits),
        Failure::Busy(mut found) => {
            let shown = &found[..found.len().min(text::SCREENFUL)];
            let mut writers = writers::find(shown, &live.path, goal.wait.min(SEARCH_FOR));
            // An entry that changed explains the stamps of its directory, and has its writer.
            let parents: HashSet<_> =
                found.iter().filter_map(|found| found.path.parent()).collect();
            found.retain(|it| it.cause != Cause::DirectoryStamps || !parents.contains(&it.path));
            for child in found.iter().take(text::SCREENFUL) {
                if let Some(writer) = child.path.parent().and_then(|up| writers.get(&up).cloned()) {
                    writers.entry(child.path.clone()).or_insert(writer);
                }
            }
            busy(&found, &writers, goal)
        }
    }
}

fn busy(found: &[Disturbance], writers: &HashMap<RelPath, Writer>, goal: Goal) -> Error {
    let lines = found.iter().map(|found| describe(found, writers.get(&found.path)));
    let mut message = text::listing("paths are not at rest", lines);

    let is_writer = |found: &Disturbance| found.cause == Cause::Writer;
    let has_waited = !goal.wait.is_zero();
    let code = match found.iter().map(|found| found.cause).min() {
        Some(Cause::Writer) if !has_waited || found.iter().all(is_writer) => Code::OpenForWriting,
        _ if has_waited || goal.gap.is_some() => Code::NotQuiescent,
        Some(Cause::WhileOpening) => Code::ChangedWhileOpening,
        Some(Cause::WhileReading) => Code::ChangedWhileCopying,
        _ => Code::ChangedAfterCopying,
    };
    let mut hint = if has_waited {
        message = format!("still busy after {:?}: {message}", goal.wait);
        "stop the writer or wait longer".to_owned()
    } else if writers.values().any(|writer| matches!(writer, Writer::OwnOutput)) {
        "redirect the output elsewhere".to_owned()
    } else {
        "retry with --wait 30s".to_owned()
    };
    let paths = found.iter().map(|found| &found.path);
    match pause_flags(writers) {
        Some(flags) => hint.push_str(&format!("; to stop the writer for a moment, pass {flags}")),
        None if has_waited && !goal.pauses && writers.is_empty() => {
            hint.push_str("; to stop the writer for a moment, pass --pause and its pid");
        }
        None => {}
    }
    if found.iter().any(is_writer) {
        hint.push_str("; if the writer is idle, as an SQLite connection is, pass --allow-writers");
    }
    // Leaving a file out loses it, so that comes last.
    if let Some(flags) = or_exclude(paths.clone()).strip_prefix(", ") {
        hint.push_str(&format!("; {flags}"));
    }
    Error::new(code, message).with_paths(paths).with_hint(hint)
}

fn describe(found: &Disturbance, writer: Option<&Writer>) -> String {
    let what = match found.cause {
        Cause::Writer => "is open for writing",
        Cause::WhileOpening => "vanished or was replaced as it was opened",
        Cause::WhileReading => "was written while it was being read",
        Cause::Changed => "changed after it was first seen",
        Cause::Appeared => "appeared after its directory was listed",
        Cause::Vanished => "vanished after it was first seen",
        Cause::DirectoryStamps => "had entries come and go, or its attributes set",
        Cause::Relinked => "keeps being linked to or having its mode set, and cannot be watched",
        Cause::Unwatched => "had more events than could be followed",
    };
    let who = match (writer, found.cause) {
        (None, _) => String::new(),
        (Some(Writer::OwnOutput), _) => ": it is this command's own output".to_owned(),
        (Some(Writer::Process(process)), Cause::Writer) => format!(" by {}", pause::shown(process)),
        (Some(Writer::Process(process)), Cause::WhileReading | Cause::Changed) => {
            format!("; {} is writing it", pause::shown(process))
        }
        (Some(Writer::Process(process)), _) => format!("; {} writes there", pause::shown(process)),
    };
    format!("{} {what}{who}", found.path)
}

/// The flags that would pause the writers, apart from those that we cannot pause.
fn pause_flags(writers: &HashMap<RelPath, Writer>) -> Option<String> {
    let ours = procfs::lineage();
    let pids = writers.values().filter_map(|writer| match writer {
        Writer::Process(process) if !ours.contains(&process.pid) => Some(process.pid),
        _ => None,
    });
    let flags: Vec<_> =
        BTreeSet::from_iter(pids).iter().map(|pid| format!("--pause {pid}")).collect();
    (!flags.is_empty()).then(|| flags.join(" "))
}

pub(super) fn dirty(paths: &[RelPath]) -> Error {
    let lines = paths.iter().map(|path| format!("{path} is not as it was committed"));
    Error::new(Code::DirtyWorktree, text::listing("paths make the worktree dirty", lines))
        .with_paths(paths)
        .with_hint("commit, stash or ignore that, or drop --clean")
}

/// Reports the first kind of refusal that stands, with all its offenders.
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
        Refusal::NewMatch => (
            Code::ChangedAfterCopying,
            "matches a glob, and has just appeared",
            "retry with --wait 30s",
        ),
        Refusal::NotADirectory => (Code::NotADirectory, "is not a directory", "check the path"),
        Refusal::LinkOnTheWay => (
            Code::Symlink,
            "is a link, and no link below the root is followed",
            "name the path that it leads to, or pass --symlinks follow",
        ),
        Refusal::OwnOutput => {
            (Code::OutputInsideSource, "is the output itself", "put the output elsewhere")
        }
        Refusal::TooManyEntries => (
            Code::EntryLimit,
            &format!("takes the tree past {}", text::entries(*max_entries)),
            "raise --max-entries",
        ),
        Refusal::TooManyBytes => (
            Code::ByteLimit,
            &format!("takes the tree past {}", text::bytes(*max_bytes)),
            "raise --max-bytes",
        ),
        Refusal::PathTooLong => (
            Code::PathLimit,
            &format!("is longer than {}", text::bytes(*max_path_bytes as u64)),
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
        Refusal::LeavesRoot => (
            Code::Symlink,
            "is a link that is absolute or leads out of the root",
            "name a ROOT that holds what it leads to, and make the link relative",
        ),
        Refusal::Dangles => (Code::Symlink, "is a link that leads nowhere", "mend it"),
        Refusal::Loops => (
            Code::Symlink,
            "is a link that leads back to itself, or to a folder above it",
            "pass --symlinks keep",
        ),
        Refusal::LeadsToLeftOut => (
            Code::Symlink,
            "leads by a link to something that is excluded, ignored or hidden",
            "let that in",
        ),
        Refusal::MissingLog(suffix) => return missing_logs(&paths, suffix.text()),
        Refusal::GitPointer => (
            Code::GitPointer,
            "points git to a place outside the root",
            "use --git in place of --include-git",
        ),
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

fn missing_logs(databases: &[&RelPath], suffix: &str) -> Error {
    let logs: Vec<_> = databases.iter().map(|path| path.with_suffix(suffix)).collect();
    let lines = logs.iter().zip(databases).map(|(log, database)| {
        format!("{log} is not taken, but is the log of {database}, which is not whole without it")
    });
    let way_out = "name the log as a PATH too, or close the database so that it empties its log";
    Error::new(Code::MissingContent, text::listing("logs would be lost", lines))
        .with_paths(&logs)
        .with_hint(format!("{way_out}{}", or_exclude(logs.iter())))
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
