//! What `--gitignore` and `--tracked` need to know from git: its index, and the
//! ignore rules that are kept outside the root.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::Worktree;
use crate::base::{Context, Control, RelPath, Result};
use crate::fs::paths;
use crate::git::{Git, index};
use crate::select::{IGNORE_FILE, MAX_IGNORE_FILE_BYTES, Patterns, Repository, Selection};

impl Worktree {
    pub(crate) fn repository(&self, selection: &Selection) -> Result<Repository> {
        let rules = match selection.gitignore {
            true => self.ignore_rules()?,
            false => Repository { prefix: self.prefix.clone(), ..Repository::default() },
        };
        Ok(Repository { tracked: self.tracked_paths()?, ..rules })
    }

    /// The sorted paths below the root that are in the index, or in a submodule's.
    pub(crate) fn tracked_paths(&self) -> Result<Vec<RelPath>> {
        // `ls-files --recurse-submodules` would pass over the submodules that are
        // not active, such as a clone that was added with `git add`.
        let mut tracked = Vec::new();
        let mut repositories = vec![(RelPath::root(), self.git.clone())];
        while let Some((at, git)) = repositories.pop() {
            for row in index::rows(&index::list(&git)?) {
                let path = at.join(row.path.borrowed());
                if row.is_submodule() {
                    repositories.extend(git.submodule(&row.path)?.map(|git| (path.clone(), git)));
                }
                tracked.push(path);
            }
        }
        tracked.sort_unstable();
        tracked.dedup();
        Ok(tracked)
    }

    /// The ignore rules from outside the root. The result lists no tracked paths.
    pub(crate) fn ignore_rules(&self) -> Result<Repository> {
        let git = Git::new(&self.top, &self.git.control);
        let mut rules = Repository { prefix: self.prefix.clone(), ..repository_rules(&git)? };
        rules.indexed_ignores = indexed_ignores(&git, rules.fold_case)?;
        let above = [RelPath::root()].into_iter().chain(self.prefix.descent());
        for directory in above.filter(|directory| *directory != self.prefix) {
            let file = self.top.join(&directory).join(IGNORE_FILE);
            if let Some(indexed) = rules.indexed_ignores.remove(&directory) {
                rules.ignores.push((directory, indexed));
            } else if !file.is_symlink() {
                // Git follows no link to an ignore file in the worktree.
                rules.add_ignore_file(directory, &read(&file)?, &file)?;
            }
        }
        Ok(rules)
    }
}

/// The ignore files that are only in the index, of the directories that exist. A partial clone
/// may lack the others. `git` runs at the top of its worktree.
fn indexed_ignores(git: &Git, fold_case: bool) -> Result<BTreeMap<RelPath, Patterns>> {
    let listing = index::list_matching(git, ":(glob)**/.gitignore")?;
    let mut found = BTreeMap::new();
    for row in index::rows(&listing).filter(|row| row.skips_worktree() && row.is_file()) {
        let file = git.directory.join(&row.path);
        let directory = row.path.parent().unwrap_or_default();
        if git.directory.join(&directory).is_dir() && file.symlink_metadata().is_err() {
            let text = git.ask(&["cat-file", "blob", row.object()])?;
            found.insert(directory, Patterns::from_file(&text, fold_case, &file)?);
        }
    }
    Ok(found)
}

/// The user's own ignore file, whatever any repository's configuration says.
pub(crate) fn user_rules(control: &Control) -> Result<Repository> {
    configured_rules(&Git::new(Path::new("/"), control))
}

/// The global ignore file and `info/exclude`. `git` runs at the top of its worktree.
pub(super) fn repository_rules(git: &Git) -> Result<Repository> {
    let mut rules = configured_rules(git)?;
    if let Some(file) = git.path(&["rev-parse", "--git-path", "info/exclude"])? {
        let file = git.directory.join(file);
        rules.add_ignore_file(RelPath::root(), &read(&file)?, &file)?;
    }
    Ok(rules)
}

fn configured_rules(git: &Git) -> Result<Repository> {
    let fold_case = git.is_set("core.ignoreCase")?;
    let global_ignores = match global_ignore_file(git)? {
        Some(file) => Patterns::from_file(&read(&file)?, fold_case, &file)?,
        None => Patterns::default(),
    };
    Ok(Repository { global_ignores, fold_case, ..Repository::default() })
}

/// The user's own ignore file. `git` runs at the top of its worktree.
pub(super) fn global_ignore_file(git: &Git) -> Result<Option<PathBuf>> {
    Ok(match git.path(&["config", "--path", "core.excludesFile"])? {
        // An empty value turns the default file off.
        Some(file) => (file != Path::new("")).then(|| git.directory.join(file)),
        None => paths::xdg("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("git/ignore")),
    })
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
