//! Lists a snapshot, or what a capture would take. No file's content is read.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

use super::only;
use crate::base::{Code, Control, Error, RelPath, Result, json, text};
use crate::checkout::CommitPlan;
use crate::live::{Listing, Source};
use crate::model::{Algorithm, Entry, EntryKind, Manifest, Node, Placed, Totals};
use crate::select::Omission;

/// Lists a tree's entries down to some depth, with totals for its directories.
#[derive(Clone, Debug)]
pub struct ListTree {
    depth: usize,
    checkout: bool,
    revision: Option<String>,
}

/// What a tree holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TreeListing {
    /// In the order of a manifest.
    pub entries: Vec<ListedEntry>,
    /// What a capture would leave out, at any depth, by its path in the source.
    pub left_out: Vec<LeftOut>,
    /// All that is taken, at any depth.
    #[serde(flatten)]
    pub totals: Totals,
    /// What a person should know.
    pub warnings: Vec<String>,
    /// Why a capture would fail, if the listing shows that.
    #[serde(skip)]
    pub refusal: Option<Error>,
}

/// One file, directory or link.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ListedEntry {
    /// Relative to the top of the tree.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// What it is.
    pub kind: EntryKind,
    /// A file's size, or the sum of those of all the files in a directory.
    pub size: u64,
    /// As in a manifest. A link has none.
    #[serde(serialize_with = "octal", skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// For a directory, how many files it holds at any depth.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<u64>,
    /// A link's text, unless it is in a commit.
    #[serde(serialize_with = "link_text", skip_serializing_if = "Option::is_none")]
    pub link: Option<PathBuf>,
}

/// An entry that a capture does not take, nor anything below it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// Relative to the root.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Why.
    pub reason: Omission,
}

impl Default for ListTree {
    fn default() -> Self {
        Self { depth: 1, checkout: false, revision: None }
    }
}

impl ListTree {
    /// Lists one level.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many levels are listed below the top, or below each path that is named.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// As [`Capture::checkout`](crate::Capture::checkout).
    pub fn checkout(self, checkout: bool) -> Self {
        Self { checkout, ..self }
    }

    /// As [`Capture::revision`](crate::Capture::revision).
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { revision: Some(revision.into()), ..self }
    }

    /// Lists what a manifest has at `paths`, or all of it if there are none.
    pub fn of_manifest(&self, manifest: &Manifest, paths: &[PathBuf]) -> Result<TreeListing> {
        let tops =
            if paths.is_empty() { vec![RelPath::root()] } else { only::paths(manifest, paths)? };
        Ok(self.listing(&manifest.entries, &tops))
    }

    /// Lists what a capture of `source` would take now. This is one walk, so in a busy tree it
    /// is of no one instant.
    pub fn of_source(&self, source: &Source, control: &Control) -> Result<TreeListing> {
        let mut source = source.clone().without_git();
        source.checkout |= self.checkout || self.revision.is_some();
        source.with_matches(control, |source| self.of_expanded(source, control))
    }

    fn of_expanded(&self, source: &Source, control: &Control) -> Result<TreeListing> {
        let mut trees = source.open_trees(Algorithm::default(), control)?;
        let root = &trees.own.path;
        let from_commit = CommitPlan::new(source, root, self.revision.as_deref(), None, control)?;
        let of_commit = from_commit.map(|plan| plan.list(control));
        let mut all = Listing::default();
        for listing in trees.each().map(|live| live.list()).chain(of_commit) {
            let Listing { parts, left_out, refusal, warnings } = listing?;
            all.parts.extend(parts);
            all.left_out.extend(left_out);
            all.refusal = all.refusal.or(refusal);
            all.warnings.extend(warnings);
        }
        let mut tops: Vec<_> = all.parts.iter().map(|part| part.target.clone()).collect();
        tops.extend(source.is_of_task.then(RelPath::root));
        tops.sort();
        tops.dedup_by(|later, kept| later.is_within(kept));
        let listing = self.listing(&Manifest::entries_of(all.parts)?, &tops);

        all.left_out.retain(|(_, reason)| *reason != Omission::Unwanted);
        all.left_out.sort();
        all.left_out.dedup();
        let left_out = all.left_out.into_iter();
        let left_out =
            left_out.map(|(path, reason)| LeftOut { path: path.as_ref().into(), reason });
        let most = source.limits.max_bytes;
        let too_large = (listing.totals.bytes > most).then(|| {
            Error::about(Code::ByteLimit, &source.root, format!("holds over {}", text::bytes(most)))
                .with_hint("raise --max-bytes, or leave something out with --exclude")
        });
        let refusal = all.refusal.or(too_large);
        Ok(TreeListing { left_out: left_out.collect(), warnings: all.warnings, refusal, ..listing })
    }

    /// `tops` are in order, and none is inside another.
    fn listing(&self, entries: &[Entry], tops: &[RelPath]) -> TreeListing {
        let mut listed = Vec::new();
        for top in tops {
            let span = Entry::span(entries, top);
            let mut index = span.start;
            while index < span.end {
                let end = Entry::end_of(entries, index);
                let depth = entries[index].path.below(top).map_or(0, |below| below.names().count());
                if depth <= self.depth {
                    listed.push(ListedEntry::new(&entries[index..end]));
                }
                index = if depth < self.depth { index + 1 } else { end };
            }
        }
        let totals = Totals::of(tops.iter().flat_map(|top| &entries[Entry::span(entries, top)]));
        let (left_out, warnings, refusal) = Default::default();
        TreeListing { entries: listed, left_out, totals, warnings, refusal }
    }
}

impl ListedEntry {
    /// `subtree` is an entry, and all that is below it.
    fn new(subtree: &[Entry]) -> Self {
        let Totals { files, bytes, .. } = Totals::of(subtree);
        let (kind, mode, files, link) = match &subtree[0].node {
            Node::Directory { mode } => (EntryKind::Directory, Some(*mode), Some(files), None),
            Node::File(file) => (EntryKind::File, Some(file.mode), None, None),
            Node::Symlink { link } => {
                let text = (!link.is_empty()).then(|| OsStr::from_bytes(link).into());
                (EntryKind::Symlink, None, None, text)
            }
        };
        Self { path: subtree[0].path.as_ref().into(), kind, size: bytes, mode, files, link }
    }
}

fn octal<S: Serializer>(mode: &Option<u32>, serializer: S) -> Result<S::Ok, S::Error> {
    mode.map(|mode| format!("{mode:04o}")).serialize(serializer)
}

fn link_text<S: Serializer>(link: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    link.as_deref().map(json::Bytes::of).serialize(serializer)
}
