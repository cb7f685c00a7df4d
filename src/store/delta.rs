//! The base of a delta, and the files that a new snapshot takes from it.
//!
//! A base needs no signature. The new manifest names the hash of each file, and each
//! is checked against that, whether it is linked or copied.

use std::collections::{HashMap, HashSet};

use super::Store;
use super::folders::is_unshared;
use super::reuse::{FileKey, Observed, ReuseRule};
use crate::base::{Code, Control, RelPath, Result, pool, text};
use crate::fs::{Cursor, Input, Tree, Writer};
use crate::model::{Algorithm, Field, FileNode, Id, Manifest};
use crate::snapshot::{Contents, Snapshot};

pub(crate) struct Base<'a> {
    snapshot: &'a Snapshot,
    manifest: Manifest,
    /// The manifest's canonical bytes.
    pub(crate) text: Vec<u8>,
    pub(crate) id: Id,
}

/// For each entry of a new manifest, where a base has its content.
pub(crate) struct BaseFiles<'a> {
    snapshot: &'a Snapshot,
    sources: Vec<Option<&'a RelPath>>,
}

impl Store {
    /// Opens the snapshot with this id, if the store has it.
    pub(crate) fn open_base(&self, id: Id) -> Result<Option<Snapshot>> {
        let is_stored = !self.ids_starting_with(&id.to_string())?.is_empty();
        is_stored.then(|| self.open_id(id)).transpose()
    }
}

impl<'a> Base<'a> {
    pub(crate) fn read(snapshot: &'a Snapshot) -> Result<Self> {
        let manifest = snapshot.manifest()?;
        let mut text = Vec::new();
        manifest.write_to(&mut text).expect("a vector accepts every write");
        let id = Id(Algorithm::Sha256.hash(&text));
        snapshot.refuse_misfiled(id).map(|()| Self { snapshot, manifest, text, id })
    }

    /// Finds the content of each file of `new` whose index `is_wanted`, under any name.
    pub(crate) fn find(
        &self,
        new: &Manifest,
        is_wanted: impl Fn(usize) -> bool,
        control: &Control,
    ) -> Result<BaseFiles<'_>> {
        let entries = new.entries.iter().enumerate();
        let wanted =
            entries.map(|(at, entry)| (&entry.path, entry.file().filter(|_| is_wanted(at))));
        let sizes = wanted.clone().filter_map(|(_, file)| Some(file?.size)).collect();
        let files = self.files(new.algorithm(), &sizes, control)?;
        let by_key: HashMap<_, _> =
            files.iter().map(|(path, file)| (FileKey::of(file), *path)).collect();
        let by_content: HashMap<_, _> =
            files.iter().map(|(path, file)| ((file.hash, file.size), *path)).collect();
        // A file with the same mode and mtime can be linked. Its own path comes first, so
        // that equal files which are apart in the base stay apart.
        let source = |path: &RelPath, file: &FileNode| {
            let any = *by_content.get(&(file.hash, file.size))?;
            let key = FileKey::of(file);
            Some(match files.binary_search_by_key(&path, |(path, _)| path) {
                Ok(at) if FileKey::of(&files[at].1) == key => files[at].0,
                _ => by_key.get(&key).copied().unwrap_or(any),
            })
        };
        let sources = wanted.map(|(path, file)| source(path, file?)).collect();
        Ok(BaseFiles { snapshot: self.snapshot, sources })
    }

    /// The files that have one of `sizes`, in order, with their hashes under `algorithm`.
    fn files(
        &self,
        algorithm: Algorithm,
        sizes: &HashSet<u64>,
        control: &Control,
    ) -> Result<Vec<(&RelPath, FileNode)>> {
        let all = self.manifest.entries.iter().filter_map(|it| Some((&it.path, *it.file()?)));
        let mut files: Vec<_> = all.filter(|(_, file)| sizes.contains(&file.size)).collect();
        if algorithm != self.manifest.algorithm() {
            let tree = self.snapshot.tree()?;
            let start = || Contents::new(self.snapshot, &tree, &self.manifest, control);
            let runs = files.chunks_mut(pool::BATCH).collect();
            pool::run(control.threads(), runs, start, |contents, run, _| {
                for (path, file) in run {
                    file.hash = contents.rehash(path, file, algorithm)?;
                }
                Ok(())
            })?;
        }
        Ok(files)
    }
}

impl BaseFiles<'_> {
    /// Whether the base has the content of the entry at `index`.
    pub(crate) fn has(&self, index: usize) -> bool {
        self.sources[index].is_some()
    }

    /// Checks that the base's files hold what `manifest` lists.
    pub(crate) fn check(&self, manifest: &Manifest, control: &Control) -> Result<()> {
        let tree = self.snapshot.tree()?;
        let files = self.sources.iter().zip(&manifest.entries);
        let files: Vec<_> = files.filter_map(|(from, entry)| from.zip(entry.file())).collect();
        let start = || Contents::new(self.snapshot, &tree, manifest, control);
        pool::each(control.readers(), &files, start, |contents, (from, file)| {
            contents.read(from, file, &mut |_| {})
        })
        .map(drop)
    }

    /// Copies the files into `tree`.
    pub(crate) fn copy(&self, manifest: &Manifest, tree: &Tree) -> Result<()> {
        self.supply(manifest, tree, None).map(drop)
    }

    /// Links each file that `rule` allows into `tree`, and copies the others. Returns
    /// a stat of each one that was linked.
    pub(super) fn supply(
        &self,
        manifest: &Manifest,
        tree: &Tree,
        rule: Option<&ReuseRule>,
    ) -> Result<Vec<Option<Observed>>> {
        let rule = rule.filter(|_| !is_unshared(self.snapshot));
        let theirs = self.snapshot.tree()?;
        let control = tree.control;
        let mut linked = vec![None; manifest.entries.len()];
        let start = || Supplier {
            contents: Contents::new(self.snapshot, &theirs, manifest, control),
            theirs: Cursor::new(&theirs),
            writer: tree.writer(),
            rule,
        };
        let runs = linked.chunks_mut(pool::BATCH).enumerate().collect();
        let supplied = pool::run(control.threads(), runs, start, |supplier, (number, run), _| {
            for (index, slot) in (number * pool::BATCH..).zip(run) {
                let entry = &manifest.entries[index];
                if let Some((from, file)) = self.sources[index].zip(entry.file()) {
                    *slot = supplier.supply(from, &entry.path, file)?;
                }
            }
            Ok(())
        });
        supplied.map_err(|error| match error.code() {
            Code::Differs => error.with_hint(format!(
                "the delta's base, {}, is damaged: unpack a whole archive of either snapshot",
                text::quote(self.snapshot.path())
            )),
            _ => error,
        })?;
        Ok(linked)
    }
}

/// One thread's state.
struct Supplier<'a, 'r> {
    contents: Contents<'a>,
    theirs: Cursor<'a>,
    writer: Writer<'a>,
    rule: Option<&'a ReuseRule<'r>>,
}

impl Supplier<'_, '_> {
    /// Returns a stat of the file if it was linked.
    fn supply(
        &mut self,
        from: &RelPath,
        to: &RelPath,
        node: &FileNode,
    ) -> Result<Option<Observed>> {
        let (file, stat) = self.contents.open(from, node)?;
        let input = Input { file: &file, stat: &stat, path: from };
        let linked = Some(stat.into()).filter(|found| {
            self.rule.is_some_and(|rule| rule.allows_link(found, to, node)) && self.link(from, to)
        });
        let reader = &mut self.contents.reader;
        let hash = match linked {
            // We did not see this file written, so it must be hashed.
            Some(_) => reader.hash(input)?,
            None => self.writer.copy(to, (node.mode, node.mtime_on_disk()), input, reader)?,
        };
        match hash == Some(node.hash) {
            true => Ok(linked),
            false => Err(self.contents.damaged(from, &[Field::Content])),
        }
    }

    /// Fails if the file has too many links, or the volume has none.
    fn link(&mut self, from: &RelPath, to: &RelPath) -> bool {
        let linked = self.theirs.parent_of(from).and_then(|(dir, name)| {
            self.writer.with_parent(to, |into, new_name| dir.hard_link(name, into, new_name))
        });
        linked.is_ok()
    }
}
