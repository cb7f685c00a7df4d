//! Entries by which a captured `.git` would lead out of the tree, and what else
//! it holds that a run should not get.

use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::base::{Context, Control, Name, RelPath, Result};
use crate::git::DOT_GIT;
use crate::git::{Git, records};
use crate::model::links;
use crate::sys::{Dir, Kind, OsError};

/// Git's own files of these kinds are far smaller.
const MAX_POINTER_BYTES: u64 = 16 << 20;

const OBJECTS: Name = Name::literal("objects");

/// Whether the entry at `path`, which is `name` in `dir`, would send git out of the tree.
/// An absolute path always does: from a copy, it leads back to the source.
pub(crate) fn points_out(dir: &Dir, name: Name, path: &RelPath, kind: Kind) -> Result<bool> {
    // This is asked of every entry, and few paths have these bytes anywhere.
    static MENTIONS_GIT: LazyLock<Finder> = LazyLock::new(|| Finder::new(DOT_GIT.as_bytes()));
    let is_in_git = MENTIONS_GIT.find(path.as_bytes()).is_some()
        && path.borrowed().names().any(|name| name == DOT_GIT);
    let Some(taken_as) = is_in_git.then(|| path.name()).flatten() else { return Ok(false) };
    let unless_changed = |read: Result<Vec<u8>, OsError>| match read {
        // The checks that every entry gets will notice a change.
        Err(cause) if cause.is_gone_or_replaced() || cause == OsError::TooLarge => Ok(Vec::new()),
        read => read.cannot("read", path),
    };
    let text = || unless_changed(dir.open_file(name).and_then(|f| f.read_whole(MAX_POINTER_BYTES)));
    let has = |sibling| dir.stat_child(sibling).err() != Some(OsError::NotFound);
    let leads_out = |from: &RelPath, pointer: &[u8]| {
        !links::escaping(&[(from.clone(), pointer.trim_ascii())].into()).is_empty()
    };
    Ok(match (kind, taken_as.as_bytes()) {
        (Kind::Symlink, b".git" | b"objects" | b"refs" | b"packed-refs" | b"config" | b"index") => {
            leads_out(path, &unless_changed(dir.read_link(name).map(Vec::from))?)
        }
        (Kind::File, b".git") => leads_out(path, text()?.strip_prefix(b"gitdir:").unwrap_or(b"")),
        (Kind::File, b"commondir") => leads_out(path, &text()?),
        (Kind::File, b"config" | b"config.worktree") if has(OBJECTS) => {
            configured_worktree(&text()?)?.is_some_and(|worktree| leads_out(path, &worktree))
        }
        (Kind::File, b"alternates") if path.as_bytes().ends_with(b"/objects/info/alternates") => {
            // Its lines are relative to `objects`, and may be in quotes.
            let from = path.parent().unwrap_or_default();
            let text = text()?;
            let mut lines =
                text.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#"));
            lines.any(|line| leads_out(&from, line.strip_prefix(b"\"").unwrap_or(line)))
        }
        _ => false,
    })
}

/// The value of `core.worktree` in the text of a configuration file.
fn configured_worktree(config: &[u8]) -> Result<Option<Vec<u8>>> {
    if !config.windows(8).any(|word| word.eq_ignore_ascii_case(b"worktree")) {
        return Ok(None);
    }
    let git = Git::new(Path::new("/"), &Control::new());
    let answer = git.tell(&["config", "--file", "-", "-z", "core.worktree"], config)?;
    Ok(records(&answer).next().map(Vec::from))
}

/// Warnings about the git directories among `directories`, which were captured from `root`.
pub(crate) fn captured_git_warnings<'a>(
    root: &Path,
    directories: impl Iterator<Item = &'a RelPath>,
    control: &Control,
) -> Vec<String> {
    let way_out = "use --git in place of --include-git";
    let mut warnings = Vec::new();
    for path in directories {
        match path.as_bytes().rsplitn(4, |&byte| byte == b'/').collect::<Vec<_>>()[..] {
            [b".git", ..] if has_commits_beyond_head(&root.join(path), control) => warnings.push(
                format!("{path} holds commits that HEAD lacks, which a run can read: {way_out}"),
            ),
            [_, b"worktrees", b".git", ..] => warnings.push(format!(
                "{path} points to another worktree, which git in a copy can change: {way_out}"
            )),
            _ => {}
        }
    }
    warnings
}

/// Whether a ref or a reflog leads to a commit that is not an ancestor of HEAD.
fn has_commits_beyond_head(repository: &Path, control: &Control) -> bool {
    let git = Git::new(repository, control);
    let mut command = git.command(&["rev-list", "-1", "--all", "--reflog", "--not", "HEAD", "--"]);
    // What git cannot read as a repository gets no warning.
    let output = git.output(command.env("GIT_DIR", repository), b"");
    output.is_ok_and(|output| !output.stdout.is_empty())
}
