//! Puts trees together from the files of snapshots.

use crate::base::{Code, Control, Error, Result};
use crate::fs::{Subfolder, Tree};
use crate::git::tree::Mode;
use crate::model::{Entry, Manifest, Node};
use crate::snapshot::{Draft, OpenSnapshot, Signer};
use crate::store::{Destination, NewSnapshot, Store};

/// Each file of a new tree is at the same path in one of these. The first should have the most.
#[derive(Clone)]
pub(super) struct Sources<'a> {
    pub(super) snapshots: Vec<&'a OpenSnapshot>,
    pub(super) control: &'a Control,
}

impl<'a> Sources<'a> {
    pub(super) fn new(
        snapshots: impl IntoIterator<Item = &'a OpenSnapshot>,
        control: &'a Control,
    ) -> Self {
        Self { snapshots: snapshots.into_iter().collect(), control }
    }

    /// Fills an empty folder with copies that a command may change.
    pub(super) fn copy(&self, entries: &[Entry], to: &Subfolder) -> Result<()> {
        let tree = Tree::thawed(&to.dir, &to.path, to.umask, self.control);
        self.write(entries.iter(), &tree)?;
        tree.finish(entries)
    }

    /// Stores `manifest` as a snapshot whose folder has `mode`. Also tells whether the store
    /// had it already.
    pub(super) fn store(
        &self,
        manifest: Manifest,
        store: &Store,
        signer: Signer,
        mode: u32,
    ) -> Result<(OpenSnapshot, bool)> {
        let output_dir = Destination::Store(store.clone()).output_dir(self.control)?;
        let draft = Draft::begin(&output_dir, store.path(), self.control)?;
        let first = self.snapshots[0];
        // The store links the other files from the first source.
        let copied = manifest.entries.iter().filter(|entry| !has_file(first, entry));
        self.write(copied, &draft.tree())?;
        let new = NewSnapshot {
            manifest: &manifest,
            signer,
            mode,
            widest_mode: mode,
            share: true,
            written: Vec::new(),
            source: None,
            previous: None,
        };
        let stored = store.insert_from(draft, new, &first.snapshot)?;
        Ok((OpenSnapshot { snapshot: stored.snapshot, manifest, id: stored.id }, stored.reused))
    }

    fn write<'e>(&self, entries: impl Iterator<Item = &'e Entry>, tree: &Tree) -> Result<()> {
        let mut left: Vec<_> = entries.filter(|entry| entry.file().is_some()).collect();
        for source in &self.snapshots {
            let files: Vec<_> = left.extract_if(.., |entry| has_file(source, entry)).collect();
            source.template().copy_files(&files, tree)?;
        }
        left.first().map_or(Ok(()), |entry| {
            Err(Error::about(Code::Io, &entry.path, "is in none of the build's snapshots"))
        })
    }
}

fn has_file(source: &OpenSnapshot, entry: &Entry) -> bool {
    let found = source.manifest.entry(&entry.path).and_then(Entry::file);
    found.zip(entry.file()).is_some_and(|(found, wanted)| found.hash == wanted.hash)
}

/// The tree `lower` with the tree `upper` written over it.
pub(super) fn overlaid(lower: &[Entry], mut upper: Vec<Entry>) -> Vec<Entry> {
    let is_covered = |entry: &Entry| {
        // A file or link that holds the entry would be the last one at or before it.
        let last = upper[..upper.partition_point(|other| other.path <= entry.path)].last();
        last.is_some_and(|last| {
            last.path == entry.path || (!last.is_directory() && entry.path.is_within(&last.path))
        })
    };
    let kept: Vec<_> = lower.iter().filter(|entry| !is_covered(entry)).cloned().collect();
    upper.extend(kept);
    Entry::sort(&mut upper);
    upper
}

/// The entries that are `wanted`, and the directories above them.
pub(super) fn with_parents(entries: &[Entry], wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
    let mut taken = Vec::<Entry>::new();
    // In reverse, a directory comes after all that is in it.
    for entry in entries.iter().rev() {
        if taken.last().is_some_and(|last| last.path.is_within(&entry.path)) || wanted(entry) {
            taken.push(entry.clone());
        }
    }
    taken.reverse();
    taken
}

/// Removes each entry that `is_dropped`, with all that is in it.
pub(super) fn prune(entries: &mut Vec<Entry>, is_dropped: impl Fn(&Entry) -> bool) {
    let mut dropped = None;
    entries.retain(|entry| {
        dropped.take_if(|above| !entry.path.is_within(above));
        if dropped.is_none() && is_dropped(entry) {
            dropped = Some(entry.path.clone());
        }
        dropped.is_none()
    });
}

/// Keeps only what git records, so that neither the clock nor the umask reaches an id.
pub(super) fn as_committed(entry: &Entry) -> Entry {
    let mut new = entry.clone();
    match &mut new.node {
        Node::File(file) => {
            file.mode = Mode::of(&entry.node) as u32 & 0o777;
            file.mtime = None;
        }
        Node::Directory { .. } => return Entry::supplied(new.path),
        Node::Symlink { .. } => {}
    }
    new
}
