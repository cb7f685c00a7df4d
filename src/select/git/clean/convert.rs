//! Judges files that differ from their blobs, as line endings and filters make them do.
//!
//! Each is copied to a private folder while its hash is checked, beside the commit's
//! attributes. Git then converts the copy, which nobody can change, as `git add` would.

use std::path::Path;

use super::Checkout;
use crate::base::{Context, Name, RelPath, Result};
use crate::fs::{Cursor, Input, Reader, paths};
use crate::git::tree::Committed;
use crate::git::{Git, records};
use crate::model::FileNode;
use crate::select::git::in_temporary_folder;
use crate::sys::{self, Dir, File, Kind, OsError};

const ATTRIBUTES_FILE: Name = Name::literal(".gitattributes");

/// The most that is copied at a time, unless one file is larger.
const BATCH_BYTES: u64 = 256 << 20;

/// Put before a filter's command, which may name a script by its path in the worktree.
const BACK_TO_WORKTREE: &str =
    r#"export GIT_WORK_TREE="$STILLFRAME_WORKTREE"; cd "$GIT_WORK_TREE" || exit;"#;

impl Checkout {
    /// The paths of the `files` that git would not store as the blob that the commit has.
    pub(super) fn unequal_once_converted(
        &self,
        mut files: &[(&FileNode, &Committed)],
    ) -> Result<Vec<RelPath>> {
        let mut unequal = Vec::new();
        while !files.is_empty() {
            let mut bytes = 0_u64;
            let fits = |(file, _): &&(&FileNode, _)| {
                bytes = bytes.saturating_add(file.size);
                bytes <= BATCH_BYTES
            };
            let (batch, rest) = files.split_at(files.iter().take_while(fits).count().max(1));
            unequal.extend(in_temporary_folder(|path, dir| self.convert(batch, path, dir))?);
            files = rest;
        }
        Ok(unequal)
    }

    fn convert(
        &self,
        files: &[(&FileNode, &Committed)],
        folder: &Path,
        dir: &Dir,
    ) -> Result<Vec<RelPath>> {
        let top = paths::open_dir(&self.git.directory)?;
        let mut live = Cursor::new(&top);
        let mut copies = Cursor::creating(dir, 0o777);
        let mut reader = Reader::new(self.algorithm, &self.git.control);
        let mut copied = Vec::new();
        let mut unequal = Vec::new();
        for &(captured, row) in files {
            let path = &row.path;
            let copy = create(&mut copies, path).cannot("write in", folder)?;
            let mut write =
                |at, chunk: &[u8]| copy.write_all_at(chunk, at).cannot("write in", folder);
            let hash = match live.parent_of(path).and_then(|(dir, name)| dir.open_file(name)) {
                Err(cause) if cause.is_gone_or_replaced() => None,
                opened => {
                    let file = opened.cannot("read", path)?;
                    let stat = file.stat().cannot("stat", path)?;
                    if (stat.identity.kind(), stat.identity.size) == (Kind::File, captured.size) {
                        reader.copy(Input { file: &file, stat: &stat, path }, &mut write)?
                    } else {
                        None
                    }
                }
            };
            // If the captured bytes are gone, nothing shows that they were the commit's.
            match hash == Some(captured.hash) {
                true => copied.push(row),
                false => unequal.push(path.clone()),
            }
        }
        for (directory, text) in self.rule_files(ATTRIBUTES_FILE)? {
            match create(&mut copies, &directory.child(ATTRIBUTES_FILE)) {
                // It is among the files to be converted.
                Err(OsError::AlreadyExists) => Ok(()),
                file => file.and_then(|file| file.write_all_at(&text, 0)),
            }
            .cannot("write in", folder)?;
        }
        let objects = self.hash_objects(folder, &copied)?;
        let mut objects = objects.split(|&byte| byte == b'\n');
        copied.retain(|row| objects.next() != Some(row.object.as_bytes()));
        Ok(copied.iter().map(|row| row.path.clone()).chain(unequal).collect())
    }

    /// The ids that the files in `folder` would be stored under, one on each line.
    fn hash_objects(&self, folder: &Path, rows: &[&Committed]) -> Result<Vec<u8>> {
        let repository = self.git.path(&["rev-parse", "--absolute-git-dir"])?.unwrap_or_default();
        let filters = self.filters_run_in_the_worktree()?;
        let mut arguments: Vec<_> = filters.iter().flat_map(|filter| ["-c", filter]).collect();
        arguments.extend(["hash-object", "--stdin-paths"]);
        let mut command = Git::new(folder, &self.git.control).command(&arguments);
        command.env("GIT_DIR", repository).env("GIT_WORK_TREE", folder);
        command.env("STILLFRAME_WORKTREE", &self.git.directory);
        let input: String = rows.iter().map(|row| quoted_line(&row.path)).collect();
        self.git.stdout_of(self.git.output(&mut command, input.as_bytes())?)
    }

    /// Settings that make each clean filter run where `git status` runs it.
    fn filters_run_in_the_worktree(&self) -> Result<Vec<String>> {
        let pattern = r"^filter\.[^=]*\.(clean|process)$";
        let settings = self.git.ask(&["config", "-z", "--get-regexp", pattern])?;
        let moved = |setting| match str::from_utf8(setting).ok()?.split_once('\n')? {
            (key, "") => Some(format!("{key}=")),
            (key, command) => Some(format!("{key}={BACK_TO_WORKTREE} {command}")),
        };
        Ok(records(&settings).filter_map(moved).collect())
    }
}

fn create(copies: &mut Cursor, path: &RelPath) -> sys::Result<File> {
    let (dir, name) = copies.parent_of(path)?;
    dir.create_file(name, 0o600)
}

/// A path in git's C-style quoting, in which any byte can be written.
fn quoted_line(path: &RelPath) -> String {
    let escaped: String = path.as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
    format!("\"{escaped}\"\n")
}
