//! `git status` for a worktree and its submodules, with no setting allowed to hide a change.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Worktree, in_temporary_folder};
use crate::base::{Name, RelPath, Result};
use crate::fs::StagingName;
use crate::git::DOT_GIT;
use crate::git::index::{self, IndexRow};
use crate::git::{Git, records};

impl Worktree {
    /// The paths, from the top of the worktree, that differ from HEAD. Our staging
    /// folders do not count, nor does anything at or below the resolved path `output`.
    pub(crate) fn dirty_paths(&self, output: Option<&Path>) -> Result<Vec<RelPath>> {
        let mut dirty = Vec::new();
        let mut repositories = vec![(RelPath::root(), Git::new(&self.top, &self.git.control))];
        while let Some((at, git)) = repositories.pop() {
            let listing = index::list(&git)?;
            let rows: Vec<_> = index::rows(&listing).collect();
            let mut changed = flagged_changes(&git, &rows)?;
            let mut untracked = untracked_in_other_case(&git)?;
            for (code, path) in status(&git)? {
                if code == *b"??" { &mut untracked } else { &mut changed }.push(path);
            }
            for IndexRow { path, .. } in rows.iter().filter(|row| row.is_submodule()) {
                match git.submodule(path)? {
                    Some(inner) => repositories.push((at.join(path.borrowed()), inner)),
                    None => untracked.extend(stray_entries(&git, path)),
                }
            }
            untracked.retain(|path| {
                path.borrowed().names().all(|name| StagingName::recognise(name).is_none())
            });
            dirty.extend(changed.iter().chain(&untracked).map(|path| at.join(path.borrowed())));
        }
        dirty.retain(|path| output.is_none_or(|output| !self.top.join(path).starts_with(output)));
        dirty.sort_unstable();
        dirty.dedup();
        Ok(dirty)
    }
}

/// Each path that `git status` lists, with its two-letter code.
fn status(git: &Git) -> Result<Vec<([u8; 2], RelPath)>> {
    // The caller looks inside each submodule, under the same settings.
    let flags = ["--untracked-files=all", "--ignore-submodules=dirty"];
    let output = git.ask(&[&["status", "--porcelain", "-z"][..], &flags].concat())?;
    let parse = |record: &[u8]| match record {
        [staged, unstaged, b' ', path @ ..] => Some(([*staged, *unstaged], listed_path(path)?)),
        _ => None,
    };
    Ok(records(&output).filter_map(parse).collect())
}

/// Git lists a nested repository with a slash at its end.
fn listed_path(bytes: &[u8]) -> Option<RelPath> {
    RelPath::exact(bytes.strip_suffix(b"/").unwrap_or(bytes))
}

/// Under `core.ignoreCase`, `status` takes a new `A` for the tracked `a`. This lists
/// untracked files without that setting, and then applies the ignore rules with it.
fn untracked_in_other_case(git: &Git) -> Result<Vec<RelPath>> {
    if !git.is_set("core.ignoreCase")? {
        return Ok(Vec::new());
    }
    let list = ["-c", "core.ignoreCase=false", "ls-files", "-z", "--others", "--exclude-standard"];
    // Without the `./`, a name that starts with a colon would be read as pathspec magic.
    let asked: Vec<_> = records(&git.ask(&list)?).map(|path| [b"./", path].concat()).collect();
    let input: Vec<_> = asked.iter().flat_map(|path| [&path[..], b"\0"]).collect();
    let ignored = git.tell(&["check-ignore", "-z", "--no-index", "--stdin"], &input.concat())?;
    // The answers come in the order of the questions.
    let mut ignored = records(&ignored).peekable();
    let untracked = asked.iter().filter(|path| ignored.next_if_eq(&&path[..]).is_none());
    Ok(untracked.filter_map(|path| listed_path(&path[2..])).collect())
}

/// What lies in the folder of a submodule that is not checked out. Git never looks there.
fn stray_entries(git: &Git, submodule: &RelPath) -> Vec<RelPath> {
    let folder = git.directory.join(submodule);
    let entries = fs::read_dir(&folder).into_iter().filter(|_| !folder.is_symlink());
    let child = |entry: fs::DirEntry| {
        let name = entry.file_name();
        Name::new(name.as_bytes()).filter(|name| *name != DOT_GIT).map(|name| submodule.child(name))
    };
    entries.flatten().flatten().filter_map(child).collect()
}

/// The changed files among those flagged `assume-unchanged` or `skip-worktree`, which
/// `status` does not look at. They are compared through an index that has no flags.
fn flagged_changes(git: &Git, rows: &[IndexRow]) -> Result<Vec<RelPath>> {
    let mut flagged: Vec<_> =
        rows.iter().filter(|row| row.skips_worktree() || row.is_assumed_unchanged()).collect();
    if !flagged.is_empty() && git.is_set("core.sparseCheckout")? {
        // A sparse checkout is meant to lack files.
        let exists = |row: &IndexRow| git.directory.join(&row.path).symlink_metadata().is_ok();
        flagged.retain(|row| !row.skips_worktree() || exists(row));
    }
    if flagged.is_empty() {
        return Ok(Vec::new());
    }
    in_temporary_folder(|folder, _| {
        let git = Git { index: Some(folder.join("index")), ..git.clone() };
        let info: Vec<_> = flagged.iter().flat_map(|row| [row.info, b"\0"]).collect();
        git.tell(&["update-index", "-z", "--index-info"], &info.concat())?;
        Ok(records(&git.ask(&["ls-files", "-z", "--modified"])?).filter_map(listed_path).collect())
    })
}
