//! The files that git's answers come from.

use std::path::PathBuf;

use super::Worktree;
use super::rules::global_ignore_file;
use crate::base::Result;
use crate::fs::paths;
use crate::git::Git;
use crate::select::Selection;

impl Worktree {
    /// Files of which one must change before HEAD can, or the rules for `selection`.
    ///
    /// Where a file is missing, the directory that it would be made in stands for it:
    /// otherwise it could be made and removed again unseen.
    pub(crate) fn deciding_files(&self, selection: Option<&Selection>) -> Result<Vec<PathBuf>> {
        let path = |arguments: &[&str]| -> Result<PathBuf> {
            Ok(self.git.directory.join(self.git.path(arguments)?.unwrap_or_default()))
        };
        let own = path(&["rev-parse", "--git-dir"])?;
        let common = path(&["rev-parse", "--git-common-dir"])?;
        let mut files = vec![own.join("HEAD")];
        if common.join("reftable").is_dir() {
            files.extend([&own, &common].map(|folder| folder.join("reftable/tables.list")));
        } else {
            let head = paths::read(&own.join("HEAD"), 64 << 10).unwrap_or_default();
            let branch = String::from_utf8_lossy(head.strip_prefix(b"ref:").unwrap_or_default());
            let loose = (!branch.is_empty()).then(|| common.join(branch.trim()));
            // A loose ref overrides a packed one.
            let is_packed = loose.as_ref().is_some_and(|loose| !loose.exists());
            files.extend(is_packed.then(|| common.join("packed-refs")).into_iter().chain(loose));
        }
        files.extend(selection.map(|_| own.join("index")));
        let existing = |file: &PathBuf| file.ancestors().find(|path| path.exists()).map(Into::into);
        let mut files: Vec<_> = files.iter().filter_map(existing).collect();

        if selection.is_some_and(|selection| selection.gitignore) {
            // The directories of these are too busy to stand for them, as a home is.
            files.extend([common.join("config"), common.join("info/exclude")]);
            let above = self.git.directory.ancestors().take_while(|up| up.starts_with(&self.top));
            files.extend(above.skip(1).map(|directory| directory.join(".gitignore")));
            files.extend(global_ignore_file(&Git::new(&self.top, &self.git.control))?);
        }
        Ok(files)
    }
}
