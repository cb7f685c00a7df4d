//! Divides what setup has left into the roots of a task.
//!
//! A file that no step touched stays in the checkout, and has no mtime. Every other entry goes
//! into a mount or a copy, and keeps its mtime, by which build tools tell what is fresh.

use super::files::prune;
use crate::base::{Code, Error, RelPath, Result, Timestamp};
use crate::live::{Asset, Source};
use crate::model::{Entry, FileNode, Manifest, Node, Part, Placed, Role, Root};
use crate::select::{Glob, Patterns, Symlinks, Verdict};

/// `entries` is the whole workspace, but for a made `.git`. `report` is the test's.
pub(super) fn divide(
    mut entries: Vec<Entry>,
    base: &Manifest,
    source: &Source,
    report: Option<&RelPath>,
) -> Result<Vec<Part>> {
    let named = named_roots(&entries, source)?;
    leave_out(&mut entries, &named, base, source, report)?;
    let subtree = |target: &RelPath| entries[Entry::span(&entries, target)].to_vec();
    let mut parts = Vec::new();
    for asset in named.iter().filter(|asset| asset.role == Role::Mount) {
        let mut scratch = asset.scratch.clone();
        scratch.sort();
        scratch.dedup();
        parts.push(Part {
            scratch,
            ..Part::new(asset.target.clone(), Role::Mount, subtree(&asset.target))
        });
    }
    let is_in_mount = |path: &RelPath, parts: &[Part]| {
        parts.iter().any(|part| part.role == Role::Mount && path.is_within(&part.target))
    };
    for Root { source, target, role, scratch, .. } in
        base.roots.iter().filter(|root| !root.role.is_from_commit())
    {
        if Entry::find(&entries, target).is_some() && !is_in_mount(target, &parts) {
            parts.push(Part {
                source: source.clone(),
                scratch: scratch.clone(),
                ..Part::new(target.clone(), *role, subtree(target))
            });
        }
    }
    parts.sort_by(|a, b| a.target.cmp(&b.target));

    let mut checked_out = Vec::new();
    let mut made = Vec::new();
    let mut next = 0;
    while let Some(entry) = entries.get(next) {
        if Part::find(&parts, &entry.path).is_none() {
            if let Some(committed) =
                base.entry(&entry.path).filter(|committed| is_untouched(committed, entry))
            {
                checked_out.push(committed.clone());
                next += 1;
                continue;
            }
            made.push(Part::new(entry.path.clone(), Role::Copy, subtree(&entry.path)));
        }
        next = Entry::end_of(&entries, next);
    }
    parts.extend(made);
    parts.push(Part::new(RelPath::root(), Role::Checkout, checked_out));
    Ok(parts)
}

fn is_untouched(committed: &Entry, found: &Entry) -> bool {
    match (&committed.node, &found.node) {
        (Node::Directory { .. }, Node::Directory { .. }) => true,
        (Node::File(committed), Node::File(found)) => {
            found.mtime_on_disk() == Timestamp::FIXED
                && FileNode { mtime: None, ..*found } == *committed
        }
        (committed, found) => committed == found,
    }
}

/// The task's own roots, with a root for each match of a glob. None lies in a mount.
fn named_roots(entries: &[Entry], source: &Source) -> Result<Vec<Asset>> {
    let mut named = Vec::new();
    for asset in source.assets()? {
        let path = &asset.source;
        let literal = Entry::find(entries, path).map(|index| &entries[index]);
        let glob = Glob::new(path.borrowed()).filter(|_| literal.is_none());
        let is_match = |entry: &&Entry| {
            glob.as_ref().is_some_and(|glob| glob.judge(entry.path.borrowed()) == Verdict::Match)
        };
        let matches: Vec<_> = literal.into_iter().chain(entries.iter().filter(is_match)).collect();
        if matches.is_empty() {
            return Err(Error::about(
                Code::NotFound,
                path,
                "is among the task's roots, but its setup did not make it",
            )
            .with_hint("correct it, or give it a `from` if it lies elsewhere"));
        }
        for entry in matches {
            if asset.role == Role::Mount && matches!(entry.node, Node::Symlink { .. }) {
                return Err(Error::about(
                    Code::Symlink,
                    &entry.path,
                    "is a link, so it cannot be a mount",
                )
                .with_hint("name the path that it leads to"));
            }
            let mut root = asset.clone();
            root.target = entry.path.clone();
            named.push(root);
        }
    }
    named.sort_by(|a, b| a.target.cmp(&b.target));
    named.dedup_by(|inner, outer| {
        outer.role == Role::Mount && inner.target.is_within(&outer.target)
    });
    Ok(named)
}

/// Refuses, before any step has run, the settings of a root that only a capture can honour.
pub(super) fn refuse_unfit(source: &Source) -> Result<()> {
    for asset in source.assets()? {
        let problem = if asset.source.is_root() {
            "cannot be a root of a task with setup, which keeps all that its steps leave"
        } else if asset.source != asset.target {
            "is made by setup, so it cannot have another target"
        } else if asset.symlinks.is_some_and(|policy| policy != Symlinks::Keep) {
            "is made by setup, so its links are kept as they are"
        } else if asset.digest.is_some() {
            "is made by setup, so it cannot be pinned by a digest"
        } else {
            continue;
        };
        return Err(Error::about(Code::InvalidTask, &asset.source, problem)
            .with_hint("leave that out, or give the root a `from`"));
    }
    Ok(())
}

/// Drops what the task excludes, what is in its scratch directories, and any report that setup
/// has left, which could pass for the test's.
fn leave_out(
    entries: &mut Vec<Entry>,
    named: &[Asset],
    base: &Manifest,
    source: &Source,
    report: Option<&RelPath>,
) -> Result<()> {
    let globs: Vec<_> =
        source.selection.exclude.iter().map(|glob| glob.as_encoded_bytes()).collect();
    let excludes = Patterns::from_globs(&globs)?;
    let report = report.map(Glob::or_path);
    prune(entries, |entry| {
        let path = &entry.path;
        if base.entry(path).is_some() || !Asset::span(named, path).is_empty() {
            return false;
        }
        let is_left_out_by = |asset: &Asset| {
            path.below(&asset.target).is_some_and(|inside| {
                asset.excludes.excludes(inside.as_bytes(), entry.is_directory()) == Some(true)
                    || asset.scratch.iter().any(|scratch| scratch.borrowed() == inside)
            })
        };
        excludes.excludes(path.as_bytes(), entry.is_directory()) == Some(true)
            || named.iter().any(is_left_out_by)
            || report.as_ref().is_some_and(|glob| glob.judge(path.borrowed()) == Verdict::Match)
    });
    Ok(())
}
