//! `git status`'s verdict on a worktree and its submodules, with nothing hidden.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Git, Worktree, records};
use crate::base::{Name, RelPath, Result};
use crate::fs::{OutputDir, STAGING_PREFIX, Staging, paths};

impl Worktree {
    /// The paths, from the top of the worktree, that differ from HEAD. Staging
    /// folders do not count, nor does anything at or below the resolved path `own`.
    pub(crate) fn dirt(&self, own: Option<&Path>) -> Result<Vec<RelPath>> {
        let mut dirt = Vec::new();
        let mut repositories = vec![RelPath::root()];
        while let Some(at) = repositories.pop() {
            let git = Git::new(&self.top.join(&at), &self.git.control);
            let below = |path: &[u8]| {
                let path = RelPath::exact(path.strip_suffix(b"/").unwrap_or(path))?;
                Some(at.join(path.borrowed()))
            };
            // Each submodule gets its own turn, under the same settings.
            let status = [
                // Or a new `A` would pass for the tracked `a`.
                "-c",
                "core.ignoreCase=false",
                "status",
                "--porcelain",
                "-z",
                "--untracked-files=all",
                "--ignore-submodules=dirty",
            ];
            dirt.extend(records(&git.ask(&status)?).filter_map(|record| below(record.get(3..)?)));

            let index = git.ask(&["ls-files", "-z", "--stage", "-v"])?;
            let rows: Vec<_> = records(&index).filter_map(Row::parse).collect();
            dirt.extend(records(&hidden_changes(&git, &rows)?).filter_map(below));
            let submodules =
                rows.iter().filter(|row| row.is_submodule()).filter_map(|row| below(row.path));
            repositories
                .extend(submodules.filter(|path| self.top.join(path).join(".git").exists()));
        }
        dirt.retain(|path| {
            let is_staging = |name: Name| name.as_bytes().starts_with(STAGING_PREFIX.as_bytes());
            let is_own = own.is_some_and(|own| self.top.join(path).starts_with(own));
            !is_own && !path.borrowed().names().any(is_staging)
        });
        dirt.sort_unstable();
        dirt.dedup();
        Ok(dirt)
    }
}

/// One record of `ls-files --stage -v`: `TAG MODE OBJECT STAGE\tPATH`.
struct Row<'a> {
    tag: u8,
    /// All after the tag, which is what `update-index --index-info` reads.
    info: &'a [u8],
    path: &'a [u8],
}

impl<'a> Row<'a> {
    fn parse(record: &'a [u8]) -> Option<Self> {
        let [tag, b' ', info @ ..] = record else { return None };
        let tab = info.iter().position(|&byte| byte == b'\t')?;
        Some(Self { tag: *tag, info, path: &info[tab + 1..] })
    }

    fn is_submodule(&self) -> bool {
        self.info.starts_with(b"160000")
    }

    fn skips_worktree(&self) -> bool {
        self.tag.eq_ignore_ascii_case(&b's')
    }

    fn is_assumed_unchanged(&self) -> bool {
        self.tag.is_ascii_lowercase()
    }
}

/// The changed files among those that `status` was told not to look at. They go
/// into an index of our own, where nothing is known of them but their objects.
fn hidden_changes(git: &Git, rows: &[Row]) -> Result<Vec<u8>> {
    let mut hidden: Vec<_> =
        rows.iter().filter(|row| row.skips_worktree() || row.is_assumed_unchanged()).collect();
    if !hidden.is_empty() && git.ask(&["config", "--bool", "core.sparseCheckout"])? == b"true\n" {
        // A sparse checkout is meant to lack files.
        let exists =
            |row: &Row| git.directory.join(OsStr::from_bytes(row.path)).symlink_metadata().is_ok();
        hidden.retain(|row| !row.skips_worktree() || exists(row));
    }
    if hidden.is_empty() {
        return Ok(Vec::new());
    }
    let temporary = paths::resolve(&env::temp_dir())?;
    let output_dir = OutputDir::existing(paths::open_dir(&temporary)?, temporary);
    let folder = Staging::create(&output_dir, 1)?;
    let git = Git {
        index: Some(output_dir.path.join(folder.name.as_name()).join("index")),
        ..git.clone()
    };
    let info: Vec<_> = hidden.iter().flat_map(|row| [row.info, b"\0"]).collect();
    git.tell(&["update-index", "-z", "--index-info"], &info.concat())?;
    git.ask(&["ls-files", "-z", "--modified"])
}
