//! A manifest: the roots and entries of a tree, and what git said of it.

use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Algorithm, Digest, Entry, Id, Node, Placed, decode, digest, encode};
use crate::base::{RelPath, Result, json};

pub(super) const FORMAT: &str = "stillframe-manifest/1";

/// The most that a reader takes in: room for the default limit on entries.
pub(crate) const MAX_MANIFEST_BYTES: u64 = 2 << 30;

/// The list of everything in a tree, with the hash of every file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub(super) digest: Digest,
    pub(crate) git: Option<Git>,
    /// In the order of their targets.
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

/// The order of these fields is the order of the canonical bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Root {
    pub(crate) source: RelPath,
    pub(crate) target: RelPath,
    pub(crate) role: Role,
    pub(crate) digest: Digest,
    /// Relative to the target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) scratch: Vec<RelPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Copy,
    Mount,
}

/// How much a tree holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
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
        let manifest = Self::parse_claims(bytes, origin)?;
        manifest.check_digests(origin)?;
        Ok(manifest)
    }

    /// The digest of the whole tree.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The SHA-256 of the canonical bytes, which this encodes anew.
    pub fn id(&self) -> Id {
        let mut hasher = Algorithm::Sha256.hasher();
        self.write_to(&mut hasher).expect("a hasher accepts every write");
        Id(hasher.finish())
    }

    /// The commit that HEAD was at, if the tree was in a git worktree.
    pub fn commit(&self) -> Option<&str> {
        self.git.as_ref().map(|git| git.commit.as_str())
    }

    /// Counts the entries and their bytes.
    pub fn totals(&self) -> Totals {
        Totals::of(&self.entries)
    }

    /// Writes the canonical bytes.
    pub fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        encode::write(self, &mut out)
    }

    /// `roots` is given the way to get the digest at a target.
    pub(crate) fn new(
        algorithm: Algorithm,
        git: Option<Git>,
        entries: Vec<Entry>,
        roots: impl FnOnce(&dyn Fn(&RelPath) -> Digest) -> Vec<Root>,
    ) -> Self {
        let digest = digest::digest(algorithm, &entries, &RelPath::root());
        let roots = roots(&|target| digest_at(digest, &entries, target));
        Self { digest, git, roots, entries }
    }

    /// Leaves the digests unchecked, so that an edited manifest can be
    /// reported as a bad signature first.
    pub(crate) fn parse_claims(bytes: &[u8], origin: &Path) -> Result<Self> {
        decode::parse(bytes, origin)
    }

    /// As [`Self::parse_claims`] in less memory, if the bytes are canonical.
    pub(crate) fn stream_claims(input: impl io::BufRead) -> Option<Self> {
        decode::parse_lines(input)
    }

    pub(crate) fn check_digests(&self, origin: &Path) -> Result<()> {
        let whole = digest::digest(self.algorithm(), &self.entries, &RelPath::root());
        let holds = |root: &Root| root.digest == digest_at(whole, &self.entries, &root.target);
        if whole != self.digest || !self.roots.iter().all(holds) {
            return Err(decode::invalid(origin, "its digests are not those of its entries"));
        }
        Ok(())
    }

    pub(crate) fn algorithm(&self) -> Algorithm {
        self.digest.algorithm
    }

    /// The entries at `path` and below it.
    pub(crate) fn subtree(&self, path: &RelPath) -> &[Entry] {
        &self.entries[Entry::span(&self.entries, path)]
    }
}

fn digest_at(whole: Digest, entries: &[Entry], target: &RelPath) -> Digest {
    if target.is_root() { whole } else { digest::digest(whole.algorithm, entries, target) }
}
