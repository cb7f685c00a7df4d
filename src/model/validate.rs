//! What makes a list of rows a tree. Code that writes a manifest's entries to
//! disk relies on this: every parent is a listed directory, never a link.

use super::{Entry, Manifest, Placed, Role};
use crate::base::RelPath;
use crate::base::first_overlap;

pub(super) fn shape(manifest: &Manifest) -> Result<(), String> {
    tree(&manifest.entries)?;
    roots(manifest)?;
    let mut sizes = manifest.entries.iter().filter_map(Entry::file).map(|file| file.size);
    if sizes.try_fold(0i64, i64::checked_add_unsigned).is_none() {
        return Err("its sizes add up to more than a disk can hold".to_owned());
    }
    let is_object_id = |id: &str| {
        matches!(id.len(), 40 | 64) && id.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    match &manifest.git {
        Some(git) if !is_object_id(&git.commit) => Err("its commit is not a git id".to_owned()),
        _ => Ok(()),
    }
}

fn tree(entries: &[Entry]) -> Result<(), String> {
    let root = RelPath::root();
    let mut previous = &root;
    let mut open = vec![&root];
    for entry in entries {
        let path = &entry.path;
        let Some((parent, _)) = path.split_last().filter(|_| path > previous) else {
            return Err(format!("{path} is repeated or out of order"));
        };
        while open.pop_if(|directory| directory.borrowed() != parent).is_some() {}
        if open.is_empty() {
            return Err(format!("the parent of {path} is not a listed directory"));
        }
        if entry.is_directory() {
            open.push(path);
        }
        previous = path;
    }
    Ok(())
}

fn roots(Manifest { roots, entries, .. }: &Manifest) -> Result<(), String> {
    let targets = roots.iter().map(|root| &root.target);
    if !targets.clone().is_sorted() {
        return Err("its roots are out of order".to_owned());
    }
    if let Some((outer, inner)) = first_overlap(targets) {
        return Err(format!("the roots at {outer} and {inner} overlap"));
    }
    // Between one root's entries and the next's lie only the next's parents.
    let mut covered = 0;
    for root in roots {
        let (target, span) = (&root.target, Entry::span(entries, &root.target));
        if span.is_empty() && !target.is_root() {
            return Err(format!("the root at {target} has no entry"));
        }
        if let Some(stray) =
            entries[covered..span.start].iter().find(|e| !target.is_within(&e.path))
        {
            return Err(format!("{} is in no root", stray.path));
        }
        covered = span.end;
        let is_directory = |scratch: &RelPath| {
            let found = Entry::find(entries, &target.join(scratch.borrowed()));
            root.role == Role::Mount && found.is_some_and(|at| entries[at].is_directory())
        };
        if let Some(scratch) = root.scratch.iter().find(|scratch| !is_directory(scratch)) {
            return Err(format!("the scratch path {scratch} is not a directory in a mount"));
        }
    }
    entries.get(covered).map_or(Ok(()), |stray| Err(format!("{} is in no root", stray.path)))
}
