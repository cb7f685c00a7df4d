//! Captured files that the commit lacks. They are allowed only where git ignores them.

use std::collections::HashSet;

use super::Checkout;
use crate::base::{RelPath, Result};
use crate::fs::{Cursor, paths};
use crate::model::{Entry, Placed};
use crate::select::git::rules::repository_rules;
use crate::select::{IGNORE_FILE, Ignores, MAX_IGNORE_FILE_BYTES};

impl Checkout {
    /// The files and links that are neither committed nor ignored. Git records no directories.
    pub(super) fn untracked(&self) -> Result<Vec<RelPath>> {
        let is_new = |e: &&Entry| !e.is_directory() && self.committed_at(&e.path).is_none();
        let new: Vec<_> = self.entries.iter().filter(is_new).map(|entry| &entry.path).collect();
        if new.is_empty() {
            return Ok(Vec::new());
        }
        // The live copy of a committed ignore file may have been changed since the capture.
        let mut ignores = Ignores::new(repository_rules(&self.git)?);
        for (directory, text) in self.rule_files(IGNORE_FILE)? {
            ignores.add(directory, &text)?;
        }
        let top = paths::open_dir(&self.git.directory)?;
        let mut cursor = Cursor::new(&top);
        let mut visited = HashSet::new();
        let mut untracked = Vec::new();
        let mut ignored = None;
        for path in new {
            self.git.control.check()?;
            if ignored.as_ref().is_some_and(|above| path.is_within(above)) {
                continue;
            }
            ignored = None;
            for step in path.descent() {
                let directory = step.parent().unwrap_or_default();
                if visited.insert(directory.clone())
                    && let Some(text) = self.local_ignore_file(&mut cursor, &directory)
                {
                    ignores.add(directory, &text)?;
                }
                if ignores.matches(&step, step != *path) {
                    ignored = Some(step);
                    break;
                }
            }
            untracked.extend(ignored.is_none().then(|| path.clone()));
        }
        Ok(untracked)
    }

    /// A `.gitignore` that is not committed, as caches and virtual environments write
    /// to hide themselves. If it was captured, it counts only with the captured content.
    fn local_ignore_file(&self, cursor: &mut Cursor, directory: &RelPath) -> Option<Vec<u8>> {
        let path = directory.child(IGNORE_FILE);
        if self.committed_at(&path).is_some() {
            return None;
        }
        let file = cursor.enter(directory.borrowed()).ok()?.open_file(IGNORE_FILE).ok()?;
        let text = file.read_whole(MAX_IGNORE_FILE_BYTES).ok()?;
        let Some(index) = Entry::find(&self.entries, &path) else { return Some(text) };
        (self.entries[index].file()?.hash == self.algorithm.hash(&text)).then_some(text)
    }
}
