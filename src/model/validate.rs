//! What makes a list of rows a tree. Code that writes a manifest's entries to
//! disk relies on this: every parent is a listed directory, never a link.

use super::{Entry, Format, Manifest, Node, Overlap, Placed, Role, Root, TaskSandbox};
use crate::base::{RelPath, first_overlap};

/// What is left to check once each entry and root has been checked against the one before.
pub(super) fn shape(manifest: &Manifest, claimed: Format) -> Result<(), String> {
    format(manifest, claimed)?;
    roots(manifest)?;
    manifest.undo.iter().try_for_each(|undo| undo.validate(manifest))?;
    manifest.checkpoint.iter().try_for_each(|state| state.validate(manifest))?;
    built(manifest)?;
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

fn built(manifest: &Manifest) -> Result<(), String> {
    if manifest.grading.is_some() && manifest.deleted.is_none() {
        return Err("it has `grading`, and so must have `deleted`".to_owned());
    }
    let kinds = [
        manifest.undo.is_some(),
        manifest.checkpoint.is_some(),
        manifest.sandbox.is_some(),
        manifest.is_built_twin(),
    ];
    if kinds.into_iter().filter(|&is| is).count() > 1 {
        return Err("it can be only one of an undo, a checkpoint, a task and a twin".to_owned());
    }
    let mut variables = manifest.sandbox.iter().flat_map(|sandbox| &sandbox.env);
    if !variables.all(|(name, value)| TaskSandbox::is_variable(name, value)) {
        return Err("its sandbox has a variable that no program can be given".to_owned());
    }
    if let Some((outer, inner)) = first_overlap(manifest.deleted.iter().flatten()) {
        return Err(format!("the deleted paths {outer} and {inner} overlap"));
    }
    manifest.deleted.iter().flatten().try_for_each(|path| vacant(manifest, path))?;
    manifest.grading.iter().try_for_each(|grading| grading.validate())
}

/// Whether a list of paths that have no entry may hold `path`.
pub(super) fn vacant(manifest: &Manifest, path: &RelPath) -> Result<(), String> {
    let entries = &manifest.entries;
    // A file or link that holds `path` would be the last entry before it.
    let last = entries[..Entry::span(entries, path).start].last();
    let is_in_leaf = last.is_some_and(|last| !last.is_directory() && path.is_within(&last.path));
    if path.is_root() || is_in_leaf || manifest.entry(path).is_some() {
        return Err(format!("{path} is listed as having no entry, but an entry is in the way"));
    }
    Ok(())
}

/// Whether `entry` may follow `previous`, given that all before it were checked too.
pub(super) fn next_entry(previous: Option<&Entry>, entry: &Entry) -> Result<(), String> {
    let path = &entry.path;
    let is_in_order = previous.is_none_or(|previous| previous.path < *path);
    let Some((parent, _)) = path.split_last().filter(|_| is_in_order) else {
        return Err(format!("{path} is repeated or out of order"));
    };
    // The order is depth first, so the parent is the previous entry or lies above it.
    // All that lies above a checked entry is a listed directory.
    let is_open = |previous: &Entry| match previous.path.as_bytes().strip_prefix(parent.as_bytes())
    {
        Some([]) => previous.is_directory(),
        Some([b'/', ..]) => true,
        _ => false,
    };
    if parent.as_bytes().is_empty() || previous.is_some_and(is_open) {
        return Ok(());
    }
    Err(format!("the parent of {path} is not a listed directory"))
}

pub(super) fn next_root(previous: Option<&Root>, root: &Root) -> Result<(), String> {
    let Some(previous) = previous else { return Ok(()) };
    if previous.target > root.target {
        return Err("its roots are out of order".to_owned());
    }
    match Overlap::find([previous, root].into_iter().map(|root| (&root.target, root.role))) {
        Some(overlap) => Err(format!("the root at {} {overlap}", overlap.inner)),
        None => Ok(()),
    }
}

/// A manifest has one spelling, so it must claim the first format that suffices.
fn format(manifest: &Manifest, claimed: Format) -> Result<(), String> {
    let needed = manifest.format();
    if claimed == needed {
        return Ok(());
    }
    let reason = match first_overlap(manifest.roots.iter().map(|root| &root.target)) {
        _ if manifest.is_built() => "it is of a built task".to_owned(),
        _ if manifest.checkpoint.is_some() => "it is a checkpoint".to_owned(),
        _ if needed == Format::Three => "a directory is sticky".to_owned(),
        _ if claimed == Format::Three => "it uses nothing of format 3".to_owned(),
        Some((outer, inner)) => format!("the roots at {outer} and {inner} overlap"),
        None if manifest.workdir.is_some() => "it has a workdir".to_owned(),
        None if manifest.undo.is_some() => "it is an undo".to_owned(),
        None if needed == Format::Two => "a root is neither a copy nor a mount".to_owned(),
        None => "it uses nothing of a later format".to_owned(),
    };
    Err(format!("{reason}, so its format must be {}", needed.name()))
}

pub(super) fn roots(manifest: &Manifest) -> Result<(), String> {
    let Manifest { roots, entries, .. } = manifest;
    roots.iter().try_for_each(|each| root(manifest, each))?;
    // Between one outermost root's entries and the next's lie only the next's parents.
    let mut covered = 0;
    for target in Root::children(roots, 0..roots.len()).map(|index| &roots[index].target) {
        let span = Entry::span(entries, target);
        if let Some(stray) =
            entries[covered..span.start].iter().find(|e| !target.is_within(&e.path))
        {
            return Err(format!("{} is in no root", stray.path));
        }
        covered = span.end;
    }
    entries.get(covered).map_or(Ok(()), |stray| Err(format!("{} is in no root", stray.path)))
}

fn root(manifest: &Manifest, root: &Root) -> Result<(), String> {
    let node_at = |path: &RelPath| match manifest.entry(path) {
        Some(entry) => Some(&entry.node),
        None => path.is_root().then_some(&Node::Directory { mode: 0 }),
    };
    let is_directory = |path: &RelPath| matches!(node_at(path), Some(Node::Directory { .. }));
    let has_mtime = |entry: &Entry| entry.file().is_some_and(|file| file.mtime.is_some());
    let target = &root.target;
    let is_named_git = target.name().is_some_and(|name| name.as_bytes() == b".git");
    let wrong = |problem: &str| Err(format!("the root at {target} {problem}"));
    match (root.role, node_at(target)) {
        (_, None) => return wrong("has no entry"),
        // Whoever binds the mount would follow the link out of the snapshot.
        (Role::Mount, Some(Node::Symlink { .. })) => return wrong("is a mount, but also a link"),
        (Role::Git, Some(Node::Symlink { .. })) => return wrong("is a made .git, but also a link"),
        (Role::Git, _) if !is_named_git => return wrong("is a made .git under another name"),
        (Role::Checkout, _) if !target.is_root() => {
            return wrong("is a checkout, but not at \".\"");
        }
        (Role::Merge, _) if !is_directory(target) => {
            return wrong("is merged, but is no directory");
        }
        _ => {}
    }
    if root.role.is_from_commit() {
        if manifest.git.is_none() {
            return wrong("comes from a commit, but no commit is named");
        } else if root.source != *target {
            return wrong("comes from a commit, but has another source");
        } else if manifest.own_entries(root).any(has_mtime) {
            return wrong("comes from a commit, but has a file with an mtime");
        }
    }
    let is_scratch = |path: &RelPath| {
        let path = target.join(path.borrowed());
        root.role == Role::Mount && !path.is_root() && is_directory(&path)
    };
    match root.scratch.iter().find(|path| !is_scratch(path)) {
        Some(path) => Err(format!("the scratch path {path} is not a directory in a mount")),
        None => Ok(()),
    }
}
