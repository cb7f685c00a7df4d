//! Matches members to a trusted manifest: each entry once, and nothing else.
//!
//! A member's name only looks up its entry, and is never used as a path.

use std::mem;
use std::path::Path;

use tar::EntryType;

use crate::base::{Error, RelPath, Result};
use crate::formats::tar::{Member, invalid};
use crate::model::{Change, Difference, Entry, Field, Manifest, Node, PUBLIC, Placed};
use crate::snapshot::TREE;
use crate::store::BaseFiles;

pub(crate) struct Checklist<'a> {
    manifest: &'a Manifest,
    /// For each entry, whether its member has come.
    seen: Vec<bool>,
    /// The mode of the member `tree/`.
    top_mode: Option<u32>,
}

/// How a member fits the manifest.
pub(crate) enum Fit<'a> {
    Top,
    /// It is as listed, if its content is.
    Entry(&'a Entry),
    /// It is not, and this is the error for whoever stops at the first.
    Differs(Difference, Error),
}

impl<'a> Checklist<'a> {
    pub(crate) fn new(manifest: &'a Manifest) -> Self {
        Self { manifest, seen: vec![false; manifest.entries.len()], top_mode: None }
    }

    /// Whether the member of the entry at `index` has not come.
    pub(crate) fn lacks(&self, index: usize) -> bool {
        !self.seen[index]
    }

    /// The entries that have not come. A delta needs only the files that its base lacks.
    pub(crate) fn missing(&self, base: Option<&BaseFiles>) -> impl Iterator<Item = &'a Entry> {
        let entries = self.manifest.entries.iter().enumerate();
        let is_needed = move |index, entry: &Entry| {
            base.is_none_or(|base| entry.file().is_some() && !base.has(index))
        };
        let missing = entries.filter(move |&(at, entry)| self.lacks(at) && is_needed(at, entry));
        missing.map(|(_, entry)| entry)
    }

    /// Whether everyone may read the snapshot.
    pub(crate) fn is_public(&self, origin: &Path) -> Result<bool> {
        let mode = self.top_mode.ok_or_else(|| invalid(origin, "lacks the directory \"tree\""))?;
        Ok(mode & PUBLIC == PUBLIC)
    }

    pub(crate) fn tick(&mut self, member: &Member, origin: &Path) -> Result<Fit<'a>> {
        const UNLISTED: &str = ", which its manifest does not list";
        let refusal = |problem: &str| invalid(origin, format!("holds {member}{problem}"));
        let is_bare = |kind| member.kind == kind && member.size == 0;
        let path = match member.name.strip_prefix(TREE.as_bytes()) {
            Some([]) if is_bare(EntryType::Directory) => {
                let earlier = self.top_mode.replace(member.mode);
                return earlier.map_or(Ok(Fit::Top), |_| Err(refusal(" twice")));
            }
            Some([b'/', path @ ..]) => RelPath::exact(path),
            _ => None,
        };
        let path = path.ok_or_else(|| refusal(UNLISTED))?;
        let Some(index) = Entry::find(&self.manifest.entries, &path) else {
            return Ok(Fit::Differs(Difference::added(&path), refusal(UNLISTED)));
        };
        if mem::replace(&mut self.seen[index], true) {
            return Err(refusal(" twice"));
        }
        let entry = &self.manifest.entries[index];
        let (fields, problem) = match &entry.node {
            Node::Directory { .. } if is_bare(EntryType::Directory) => {
                return Ok(Fit::Entry(entry));
            }
            Node::Symlink { link } if is_bare(EntryType::Symlink) => match **link == member.link {
                true => return Ok(Fit::Entry(entry)),
                false => (vec![Field::Target], " with another link text than is listed".to_owned()),
            },
            Node::File(node) if member.kind == EntryType::Regular => {
                if member.size != node.size {
                    let problem = format!(" with {} bytes, but lists {}", member.size, node.size);
                    (vec![Field::Content, Field::Size], problem)
                } else if member.may_have_mtime(node.mtime_on_disk()) {
                    return Ok(Fit::Entry(entry));
                } else {
                    return Err(refusal(" with another mtime than is listed"));
                }
            }
            _ => (vec![Field::Kind], " as another kind of entry than is listed".to_owned()),
        };
        Ok(Fit::Differs(Difference::new(&path, Change::Modified, fields), refusal(&problem)))
    }
}
