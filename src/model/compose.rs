//! Builds a manifest from one part for each root. Where parts nest, the inner wins.

use std::collections::BTreeSet;

use super::{Algorithm, Digest, Entry, Git, Manifest, Overlap, Placed, Role, Root};
use super::{digest, validate};
use crate::base::{Code, Error, RelPath, Result};

/// One root with its entries.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) source: RelPath,
    pub(crate) target: RelPath,
    pub(crate) role: Role,
    /// Relative to the target, and sorted.
    pub(crate) scratch: Vec<RelPath>,
    /// In manifest order, at their paths in the whole tree. The target's own
    /// entry comes first, except that `.` has none.
    pub(crate) entries: Vec<Entry>,
}

impl Part {
    /// A root that has the same place in its source.
    pub(crate) fn new(target: RelPath, role: Role, entries: Vec<Entry>) -> Self {
        Self { source: target.clone(), target, role, scratch: Vec::new(), entries }
    }
}

impl Placed for Part {
    fn path(&self) -> &RelPath {
        &self.target
    }
}

impl Manifest {
    /// Joins `parts`, which may come in any order. An outer part loses whatever
    /// it has at an inner one's target. Missing parents and scratch directories
    /// are supplied.
    pub(crate) fn compose(
        algorithm: Algorithm,
        git: Option<Git>,
        parts: Vec<Part>,
    ) -> Result<Self> {
        let mut manifest = Self::without_digests(algorithm, git, parts)?;
        let digests = digest::of_manifest(&manifest);
        manifest.digest = digests.whole;
        manifest.roots.iter_mut().zip(digests.roots).for_each(|(root, found)| root.digest = found);
        debug_assert_eq!(validate::roots(&manifest), Ok(()));
        Ok(manifest)
    }

    /// The entries that [`Self::compose`] would give, for parts whose files have no hashes.
    pub(crate) fn entries_of(parts: Vec<Part>) -> Result<Vec<Entry>> {
        Ok(Self::without_digests(Algorithm::default(), None, parts)?.entries)
    }

    fn without_digests(
        algorithm: Algorithm,
        git: Option<Git>,
        mut parts: Vec<Part>,
    ) -> Result<Self> {
        parts.sort_by(|a, b| a.target.cmp(&b.target));
        if let Some(overlap) = Overlap::find(parts.iter().map(|part| (&part.target, part.role))) {
            return Err(Error::about(Code::Usage, overlap.inner, overlap).with_hint(overlap.hint()));
        }
        (0..parts.len()).for_each(|outer| remove_nested(&mut parts, outer));

        let unset = Digest { algorithm, hash: algorithm.hash(b"") };
        let mut roots = Vec::new();
        let mut entries = Vec::new();
        for Part { source, target, role, scratch, entries: mut own } in parts {
            // Only a directory can be merged. Anything else replaces its target.
            let is_leaf = own.first().is_some_and(|top| top.path == target && !top.is_directory());
            let role = if role == Role::Merge && is_leaf { Role::Copy } else { role };
            roots.push(Root { source, target, role, digest: unset, scratch });
            if entries.is_empty() {
                entries = own;
            } else {
                entries.append(&mut own);
            }
        }
        Entry::sort(&mut entries);
        let supplied = missing_directories(&roots, &entries)?;
        entries.extend(supplied.into_iter().map(Entry::supplied));
        Entry::sort(&mut entries);

        Ok(Self {
            digest: unset,
            git,
            workdir: None,
            undo: None,
            checkpoint: None,
            sandbox: None,
            grading: None,
            deleted: None,
            roots,
            entries,
        })
    }
}

/// Removes from one part what it has at the targets of the parts inside it.
fn remove_nested(parts: &mut [Part], outer: usize) {
    let nested = Part::children(parts, outer + 1..Part::end_of(parts, outer));
    let targets: Vec<_> = nested.map(|inner| parts[inner].target.clone()).collect();
    if targets.is_empty() {
        return;
    }
    parts[outer].entries.retain(|entry| {
        let before = &targets[..targets.partition_point(|target| *target <= entry.path)];
        !before.last().is_some_and(|target| entry.path.is_within(target))
    });
}

/// The parents of the roots, and their scratch directories, that have no entry yet.
fn missing_directories(roots: &[Root], entries: &[Entry]) -> Result<BTreeSet<RelPath>> {
    let mut missing = BTreeSet::new();
    let mut require = |directory: &RelPath, needed_by: &dyn Fn() -> String| {
        for path in directory.descent() {
            match Entry::find(entries, &path) {
                None => _ = missing.insert(path),
                Some(found) if entries[found].is_directory() => {}
                Some(_) => {
                    let problem = format!("is not a directory, so it cannot hold {}", needed_by());
                    return Err(Error::about(Code::NotADirectory, path, problem));
                }
            }
        }
        Ok(())
    };
    for Root { target, scratch, .. } in roots {
        require(&target.parent().unwrap_or_default(), &|| format!("the root {target}"))?;
        for path in scratch.iter().map(|path| target.join(path.borrowed())) {
            require(&path, &|| format!("the scratch path {path}"))?;
        }
    }
    Ok(missing)
}
