//! A manifest: the roots and entries of a tree, and what git said of it.

use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    Algorithm, AttemptState, Digest, Entry, Grading, Id, Limits, Node, Placed, Role, Root,
    TaskSandbox, Undo, Workdir,
};
use super::{decode, digest, encode};
use crate::base::{Cancellable, Control, RelPath, Result, first_overlap, json, read_failure};

/// A manifest is written in the first format that can describe it, so that
/// each tree has one id, whichever release captured it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    One,
    Two,
    Three,
}

impl Format {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::One => "stillframe-manifest/1",
            Self::Two => "stillframe-manifest/2",
            Self::Three => "stillframe-manifest/3",
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        [Self::One, Self::Two, Self::Three].into_iter().find(|format| format.name() == name)
    }
}

/// The most that a reader takes in: room for the default limit on entries.
pub(crate) const MAX_MANIFEST_BYTES: u64 = 2 << 30;

/// The list of everything in a tree, with the hash of every file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub(super) digest: Digest,
    pub(crate) git: Option<Git>,
    pub(crate) workdir: Option<Workdir>,
    pub(crate) undo: Option<Box<Undo>>,
    pub(crate) checkpoint: Option<Box<AttemptState>>,
    /// Set in a task that `build` made.
    pub(crate) sandbox: Option<Box<TaskSandbox>>,
    /// Set in the twin of such a task, if it has a test.
    pub(crate) grading: Option<Box<Grading>>,
    /// Set in every such twin: the paths that its delivery removes, in order.
    pub(crate) deleted: Option<Vec<RelPath>>,
    /// In the order of their targets, so each comes before those nested in it.
    pub(crate) roots: Vec<Root>,
    /// Depth first, siblings in byte order. The tree's top has no entry.
    pub(crate) entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Git {
    pub(crate) commit: String,
    #[serde(default, deserialize_with = "json::present", skip_serializing_if = "Option::is_none")]
    pub(crate) clean: Option<bool>,
}

/// How much a tree holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Regular files.
    pub files: u64,
    /// Directories, not counting the top.
    pub directories: u64,
    /// Symbolic links.
    pub symlinks: u64,
    /// The sum of the files' sizes.
    pub bytes: u64,
}

impl Totals {
    pub(crate) fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut totals = Self::default();
        for entry in entries {
            match &entry.node {
                Node::Directory { .. } => totals.directories += 1,
                Node::Symlink { .. } => totals.symlinks += 1,
                Node::File(file) => {
                    totals.files += 1;
                    totals.bytes += file.size;
                }
            }
        }
        totals
    }
}

impl Manifest {
    /// Reads a manifest in any JSON spelling. `origin` names it in errors.
    pub fn parse(bytes: &[u8], origin: &Path) -> Result<Self> {
        Self::read(bytes, origin)
    }

    /// The digest of the whole tree, without a `.git` that was made for it.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The SHA-256 of the canonical bytes, which this encodes anew.
    pub fn id(&self) -> Id {
        let mut hasher = Algorithm::Sha256.hasher();
        self.write_to(&mut hasher).expect("a hasher accepts every write");
        Id(hasher.finish())
    }

    /// The commit that was checked out, or else that HEAD was at, if the tree was
    /// in a git worktree.
    pub fn commit(&self) -> Option<&str> {
        self.git.as_ref().map(|git| git.commit.as_str())
    }

    /// The absolute path at which a workspace must appear, if its files name one.
    pub fn workdir(&self) -> Option<&Path> {
        self.workdir.as_ref().map(Workdir::as_path)
    }

    /// The other snapshots that a command in this one needs: a built task's system and home,
    /// or a checkpoint's task.
    pub fn needs(&self) -> Vec<Id> {
        self.sandbox.iter().flat_map(|sandbox| sandbox.needs()).chain(self.base()).collect()
    }

    /// Counts the entries and their bytes.
    pub fn totals(&self) -> Totals {
        Totals::of(&self.entries)
    }

    /// Writes the canonical bytes.
    pub fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        encode::write(self, &mut out)
    }

    /// As [`Self::parse`], from a stream.
    pub(crate) fn read(input: impl Read, origin: &Path) -> Result<Self> {
        Self::read_within(input, origin, Limits::NONE)
    }

    pub(crate) fn read_within(input: impl Read, origin: &Path, limits: Limits) -> Result<Self> {
        let manifest = Self::read_claims(input, origin, limits)?;
        manifest.check_digests(origin).map(|()| manifest)
    }

    /// Leaves the digests unchecked, so that an edited manifest can be
    /// reported as a bad signature first. A signal ends the reading.
    pub(crate) fn read_claims(input: impl Read, origin: &Path, limits: Limits) -> Result<Self> {
        decode::read(Cancellable { input, origin, control: &Control::new() }, origin, limits)
    }

    /// Refuses the first bad byte or item past a limit as [`Self::read_claims`] does, but
    /// keeps nothing. Returns the digest that the manifest claims.
    pub(crate) fn screen(input: impl Read, origin: &Path, limits: Limits) -> Result<Digest> {
        decode::screen(Cancellable { input, origin, control: &Control::new() }, origin, limits)
    }

    /// Whether `input` is meant as a manifest, even a damaged or a newer one.
    pub(crate) fn is_meant(input: impl Read, origin: &Path) -> Result<bool> {
        decode::names_format(Cancellable { input, origin, control: &Control::new() })
            .map_err(|cause| read_failure(origin, cause))
    }

    pub(crate) fn check_digests(&self, origin: &Path) -> Result<()> {
        let found = digest::of_manifest(self);
        if found.whole != self.digest || !self.roots.iter().map(|root| root.digest).eq(found.roots)
        {
            return Err(decode::invalid(origin, "its digests are not those of its entries"));
        }
        Ok(())
    }

    pub(crate) fn algorithm(&self) -> Algorithm {
        self.digest.algorithm
    }

    pub(crate) fn entry(&self, path: &RelPath) -> Option<&Entry> {
        Entry::find(&self.entries, path).map(|index| &self.entries[index])
    }

    /// The entries at `path` and below it, whichever roots they belong to.
    pub(crate) fn subtree(&self, path: &RelPath) -> &[Entry] {
        &self.entries[Entry::span(&self.entries, path)]
    }

    /// The roots that lie inside `root`, and inside no other root there.
    pub(crate) fn nested_in(&self, root: &Root) -> impl Iterator<Item = &Root> {
        let span = Root::span(&self.roots, &root.target);
        Root::children(&self.roots, span.start + 1..span.end).map(|index| &self.roots[index])
    }

    /// The entries of `root`, without those of the roots nested in it.
    pub(crate) fn own_entries(&self, root: &Root) -> impl Iterator<Item = &Entry> {
        without(self.subtree(&root.target), self.nested_in(root))
    }

    /// Every entry but those of a made `.git`. Digests and comparisons cover these.
    pub(crate) fn content(&self) -> impl Iterator<Item = &Entry> {
        without(&self.entries, self.git_roots())
    }

    pub(crate) fn scratch_paths(&self) -> Vec<RelPath> {
        self.mounts().flat_map(Root::scratch_paths).collect()
    }

    pub(crate) fn mounts(&self) -> impl Iterator<Item = &Root> {
        self.roots.iter().filter(|root| root.role == Role::Mount)
    }

    /// The entry at a root's target. For the root `.` that is a supplied directory.
    pub(crate) fn top_of(&self, root: &Root) -> &Node {
        const TOP: &Node = &Node::Directory { mode: super::SUPPLIED_MODE };
        self.entry(&root.target).map_or(TOP, |entry| &entry.node)
    }

    /// The roots that are a made `.git`.
    pub(crate) fn git_roots(&self) -> impl Iterator<Item = &Root> {
        self.roots.iter().filter(|root| root.role == Role::Git)
    }

    /// Whether it has any key that only `build` writes.
    pub(super) fn is_built(&self) -> bool {
        self.sandbox.is_some() || self.grading.is_some() || self.is_built_twin()
    }

    pub(crate) fn is_built_twin(&self) -> bool {
        self.deleted.is_some()
    }

    pub(super) fn format(&self) -> Format {
        let is_new_role = |root: &Root| !matches!(root.role, Role::Copy | Role::Mount);
        let nests = first_overlap(self.roots.iter().map(|root| &root.target)).is_some();
        let has_new_key = self.workdir.is_some() || self.undo.is_some();
        if self.is_built() || self.checkpoint.is_some() || self.entries.iter().any(Entry::is_sticky)
        {
            Format::Three
        } else if has_new_key || nests || self.roots.iter().any(is_new_role) {
            Format::Two
        } else {
            Format::One
        }
    }

    pub(crate) fn is_format_one(&self) -> bool {
        self.format() == Format::One
    }
}

/// `entries` without the subtrees of `roots`, which are in order and do not nest.
fn without<'a>(
    mut entries: &'a [Entry],
    roots: impl Iterator<Item = &'a Root>,
) -> impl Iterator<Item = &'a Entry> {
    roots.map(Some).chain([None]).flat_map(move |root| {
        let Some(root) = root else { return entries };
        let skipped = Entry::span(entries, &root.target);
        let before = &entries[..skipped.start];
        entries = &entries[skipped.end..];
        before
    })
}
