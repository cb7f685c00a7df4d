//! Applies a selection to a manifest's entries, as a walk applies it to a tree.

use std::path::Path;
use std::sync::Arc;

use crate::base::{Code, Control, Error, RelPath, Result};
use crate::fs::{Cursor, paths};
use crate::live;
use crate::model::{Entry, Node};
use crate::select::{Filter, RootPlan, Selection};
use crate::sys::{Dir, Kind};

/// Git's rules are those of the directory `worktree`.
pub(crate) fn selected(
    entries: &[Entry],
    selection: &Selection,
    worktree: Option<&Path>,
    control: &Control,
) -> Result<Vec<Entry>> {
    let without_git = Selection { tracked: false, gitignore: false, ..selection.clone() };
    let mut entries = prune(entries, &Filter::new(&without_git)?, None)?;
    if without_git == *selection {
        return Ok(entries);
    }
    let worktree = worktree.ok_or_else(|| {
        Error::new(Code::Usage, "--gitignore and --tracked need a directory on one side")
            .with_hint("use --exclude")
    })?;
    let top = paths::open_dir(worktree)?;
    let filter = live::filter_for(&paths::resolve(worktree)?, selection, control)?;
    if !selection.tracked {
        return prune(&entries, &filter, Some(&top));
    }
    // After `git rm` a file is not tracked either, and that removal must show.
    let (scope, mut cursor) = (filter.scope(&whole()), Cursor::new(&top));
    entries.retain(|entry| {
        filter.selects(&scope, &entry.path, kind(entry))
            || cursor.parent_of(&entry.path).and_then(|(dir, name)| dir.stat_child(name)).is_err()
    });
    Ok(entries)
}

/// Drops what `filter` leaves out, and all below it. Ignore files are read from `top`.
fn prune(entries: &[Entry], filter: &Filter, top: Option<&Dir>) -> Result<Vec<Entry>> {
    let (root, mut cursor) = (RelPath::root(), top.map(Cursor::new));
    let mut open = vec![(&root, filter.enter(&filter.scope(&whole()), top, &root)?.0)];
    let mut kept = Vec::with_capacity(entries.len());
    for entry @ Entry { path, .. } in entries {
        while open.pop_if(|(directory, _)| !path.is_within(directory)).is_some() {}
        let parent = path.split_last().map(|(parent, _)| parent);
        let Some((_, scope)) = open.last().filter(|(at, _)| Some(at.borrowed()) == parent) else {
            continue;
        };
        if !filter.selects(scope, path, kind(entry)) {
            continue;
        }
        if entry.is_directory() {
            let dir = cursor.as_mut().and_then(|cursor| cursor.enter(path.borrowed()).ok());
            open.push((path, filter.enter(scope, dir, path)?.0));
        }
        kept.push(entry.clone());
    }
    Ok(kept)
}

fn whole() -> Arc<RootPlan> {
    Arc::new(RootPlan::plain(RelPath::root()))
}

fn kind(entry: &Entry) -> Kind {
    match entry.node {
        Node::Directory { .. } => Kind::Directory,
        Node::File(_) => Kind::File,
        Node::Symlink { .. } => Kind::Symlink,
    }
}
