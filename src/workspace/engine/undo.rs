//! Saves the scope of a restore in the store, before anything in it is changed.
//!
//! Changed files are copied. The others are linked from the snapshot that is being
//! restored, never from the workspace, whose files a command may write.

use std::os::unix::ffi::OsStrExt;

use super::copier::{self, found_in};
use super::goal::{GoalRow, Want, is_within_any};
use super::plan::{Plan, Step};
use super::{Mtimes, RestoreContext, Unsaved};
use crate::base::{RelPath, Result};
use crate::fs::Tree;
use crate::model::{Entry, Id, Manifest, Node, Part, Pattern, Placed, Role, Undo};
use crate::snapshot::{Draft, Signer, Signing};
use crate::store::{Destination, Hold, NewSnapshot, Store};

/// Stores the undo of `plan`. Adds the files that cannot be read to `unsaved`.
pub(super) fn save(
    context: &RestoreContext,
    plan: &Plan,
    store: &Store,
    signing: &Signing,
    unsaved: &mut Vec<Unsaved>,
) -> Result<(Id, Hold)> {
    let key = signing.load()?;
    let output_dir = Destination::Store(store.clone()).output_dir(context.control)?;
    let draft = Draft::begin(&output_dir, store.path(), context.control)?;
    let found: Vec<_> = found_in(&plan.steps).chain(found_in(&plan.holders)).collect();
    let mut entries = copier::copy(context, &found, &draft.tree(), unsaved)?;
    entries.extend(unchanged(context, plan, &draft.tree())?);
    Entry::sort(&mut entries);
    let manifest = &describe(context, plan, entries)?;
    let signer = key.as_ref().map_or(Signer::Nobody, Signer::Key);
    let new = NewSnapshot::private(manifest, signer, Some(&context.dir.path));
    store
        .insert_from(draft, new, context.template.snapshot)
        .map(|undo| (undo.id, Hold::on(&undo.snapshot)))
}

/// The entries in the scope that are as the snapshot has them.
fn unchanged(context: &RestoreContext, plan: &Plan, tree: &Tree) -> Result<Vec<Entry>> {
    let is_unchanged = |row: &&GoalRow| {
        Step::find(&plan.steps, &row.path).is_none() && !is_within_any(&row.path, &plan.kept)
    };
    let mut entries = Vec::new();
    let mut writer = tree.writer();
    for row in context.goal.rows[1..].iter().filter(is_unchanged) {
        // The snapshot has the mount's own file at this path, not an empty one.
        if let (Want::MountPoint(_), Some(file)) = (&row.want, row.file()) {
            writer.create(&row.path, file.mode)?.close(0, file.mtime_on_disk())?;
        }
        let Some(mut node) = row.node().cloned() else { continue };
        // The goal's new time is not the snapshot's, and the file may not even have it yet.
        if let Node::File(file) = &mut node {
            file.mtime.take_if(|mtime| *mtime == context.goal.new_time.time);
        }
        entries.push(Entry { path: row.path().clone(), node });
    }
    Ok(entries)
}

/// The manifest of the undo whose entries these are.
fn describe(context: &RestoreContext, plan: &Plan, entries: Vec<Entry>) -> Result<Manifest> {
    let absent = absent(plan, &entries);
    let part = |target, entries| Part::new(target, Role::Copy, entries);
    let parts = if context.goal.covers_top() {
        vec![part(RelPath::root(), entries)]
    } else {
        let subtree = |top| entries[top..Entry::end_of(&entries, top)].to_vec();
        let tops = Entry::children(&entries, 0..entries.len());
        tops.map(|top| part(entries[top].path.clone(), subtree(top))).collect()
    };
    let mut manifest = Manifest::compose(context.template.manifest.algorithm(), None, parts)?;
    let globs = context.selection.exclude.iter().map(|glob| glob.as_bytes());
    // The index may be another by the time of the undo, so then no addition goes.
    let globs = globs.chain(context.selection.tracked.then_some(&b"*"[..]));
    manifest.undo = Some(Box::new(Undo {
        absent,
        kept: plan.kept.clone(),
        exclude: globs.map(|glob| Pattern(glob.to_owned())).collect(),
        gitignore: context.selection.gitignore,
        partial: context.goal.standard.mtimes() != Mtimes::Exact,
    }));
    Ok(manifest)
}

/// The paths at which the undo must leave nothing.
fn absent(plan: &Plan, entries: &[Entry]) -> Vec<RelPath> {
    let is_saved = |path: &RelPath| Entry::find(entries, path).is_some();
    let goes_with_parent = |path: &RelPath| {
        let parent = path.parent().and_then(|parent| Step::find(&plan.steps, &parent));
        parent.map(|index| &plan.steps[index]).is_some_and(|p| p.writes() && !p.makes_parent())
    };
    let written = plan.steps.iter().filter(|step| step.writes()).map(Step::path);
    let absent = written.filter(|path| !is_saved(path)).chain(&plan.absent);
    // A file that is saved stands for all that cannot be below it.
    let is_in_saved_leaf = |path: &RelPath| {
        let last = entries[..Entry::span(entries, path).start].last();
        last.is_some_and(|last| !last.is_directory() && path.is_within(&last.path))
    };
    let mut absent: Vec<_> =
        absent.filter(|path| !goes_with_parent(path) && !is_in_saved_leaf(path)).cloned().collect();
    absent.sort_unstable();
    absent
}
