//! The last step of `--clean`: the confirmed records must be what the commit holds.

use super::survey::Content;
use super::{Live, failure};
use crate::base::{RelPath, Result};
use crate::model::{Entry, FileNode, Node};
use crate::select::git::Taken;

impl Live {
    /// Under `--clean`, fails unless every record is as the commit has it or is ignored,
    /// and no selected entry of the commit is absent. Every file must have its hash.
    pub(super) fn refuse_uncommitted(&self) -> Result<()> {
        let Some((worktree, commit)) = self.git.claimed_clean() else { return Ok(()) };
        let mut entries = Vec::new();
        let mut other_devices = Vec::new();
        for (_, record) in self.taken() {
            let mode = record.identity.permissions();
            let size = record.identity.size;
            let node = match &record.content {
                Content::Directory(_) => Node::Directory { mode },
                Content::MountPoint { .. } => {
                    other_devices.push(&record.path);
                    Node::Directory { mode }
                }
                Content::File { hash: Some(hash), .. } => {
                    Node::File(FileNode { mode, size, mtime: None, hash: *hash })
                }
                Content::Link { text, .. } => Node::Symlink { link: text.clone() },
                _ => unreachable!("{} was confirmed without being read", record.path),
            };
            entries.push(Entry { path: record.path.clone(), node });
        }
        // Two roots may have the same source.
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup();

        let plan = &self.survey.plan;
        let selects = |path: &RelPath, kind| {
            !other_devices.iter().any(|mount| path.is_within(mount))
                && plan.roots.iter().any(|root| self.filter.selects_tracked(root, path, kind))
        };
        let taken = Taken { entries, algorithm: plan.algorithm, selects: &selects };
        let changes = worktree.changes_since(commit, taken)?;
        if changes.is_empty() { Ok(()) } else { Err(failure::dirty(&changes)) }
    }
}
