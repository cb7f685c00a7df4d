//! What `--gitignore` and `--tracked` need from outside the root.

use std::io::ErrorKind;
use std::path::Path;

use super::{Worktree, records};
use crate::base::{Context, RelPath, Result};
use crate::fs::paths;
use crate::select::{MAX_IGNORE_FILE_BYTES, Patterns, Repository, Selection};

impl Worktree {
    pub(crate) fn repository(&self, selection: &Selection) -> Result<Repository> {
        let mut listed = self.git.ask(&["ls-files", "-z", "--cached", "--recurse-submodules"])?;
        if selection.tracked && self.top.join(".gitmodules").exists() {
            // That list lacks a submodule that has no files.
            listed.extend(self.git.ask(&["ls-files", "-z", "--cached"])?);
        }
        let mut tracked: Vec<_> = records(&listed).filter_map(RelPath::exact).collect();
        tracked.sort_unstable();
        tracked.dedup();
        let mut repository =
            Repository { prefix: self.prefix.clone(), tracked, ..Default::default() };
        if !selection.gitignore {
            return Ok(repository);
        }

        repository.fold_case = self.git.ask(&["config", "--bool", "core.ignoreCase"])? == b"true\n";
        let configured = self.path(&["config", "--path", "core.excludesFile"])?;
        let global = configured
            .or_else(|| Some(paths::xdg("XDG_CONFIG_HOME", ".config")?.join("git/ignore")));
        let local = self.path(&["rev-parse", "--git-path", "info/exclude"])?;
        if let Some(path) = global {
            repository.global_ignores =
                Patterns::from_file(&read(&self.top.join(path))?, repository.fold_case);
        }
        let local = local.map(|path| (RelPath::root(), self.git.directory.join(path)));
        let above = [RelPath::root()].into_iter().chain(self.prefix.descent());
        let above = above.filter(|directory| *directory != self.prefix).filter_map(|directory| {
            // Git follows no link to an ignore file in the worktree.
            let file = self.top.join(&directory).join(".gitignore");
            (!file.is_symlink()).then_some((directory, file))
        });
        for (directory, file) in local.into_iter().chain(above) {
            repository
                .ignores
                .push((directory, Patterns::from_file(&read(&file)?, repository.fold_case)));
        }
        Ok(repository)
    }
}

fn read(file: &Path) -> Result<Vec<u8>> {
    if !file.is_file() {
        return Ok(Vec::new());
    }
    match paths::read(file, MAX_IGNORE_FILE_BYTES) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::FileTooLarge) => {
            Ok(Vec::new())
        }
        text => text.cannot("read", file),
    }
}
