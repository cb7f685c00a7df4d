//! Decides which entries of an existing destination are created or replaced.

use super::delivery::{Delivery, Target};
use super::journal::Step;
use super::recovery::Recovery;
use super::workspace::Workspace;
use crate::base::{Code, Context, Error, RelPath, Result};
use crate::model::{Entry, Placed};
use crate::sys::{Kind, ListBuffer, OsError};

/// Returns the steps in the manifest's order.
pub(super) fn steps(
    delivery: &Delivery,
    targets: &[Target],
    workspace: &mut Workspace,
    recovery: &Recovery,
) -> Result<Vec<Step>> {
    if targets.iter().any(|target| target.path.is_root()) {
        return whole_tree(delivery, workspace, recovery);
    }
    let steps = targets.iter().filter_map(|target| step_for(workspace, target).transpose());
    let mut steps = steps.collect::<Result<Vec<_>>>()?;
    steps.dedup_by(|next, kept| next.path == kept.path);
    Ok(steps)
}

/// Directories above `target` are kept. The step is at the first path on the way
/// that is missing or is no directory, and otherwise at `target` itself.
fn step_for(workspace: &mut Workspace, target: &Target) -> Result<Option<Step>> {
    let replacing = |path| Step { path, replaced_for: Some(target.path.clone()) };
    for path in target.path.descent() {
        let Some((parent, name)) = path.split_last() else { continue };
        let found = workspace.enter(&parent.to_path()).and_then(|dir| dir.stat_child(name));
        match found.map(|stat| stat.identity.kind()) {
            Err(OsError::NotFound) => return Ok(Some(Step { path, replaced_for: None })),
            Err(cause) => return Err(cause).cannot("stat", workspace.shown(&path)),
            Ok(Kind::Symlink) if !path.is_within(target.root) => {
                let root = target.root;
                let problem =
                    format!("is a link on the way to the target {root}, and is not followed");
                return Err(Error::about(Code::Symlink, path, problem)
                    .with_hint("remove the link from the destination"));
            }
            Ok(Kind::Directory) => {}
            Ok(_) => return Ok(Some(replacing(path))),
        }
    }
    Ok((!target.keeps_directory).then(|| replacing(target.path.clone())))
}

/// A root at `.` would replace everything, a clone's history included, so the
/// destination must be empty. The exception is what a killed job has delivered.
/// That stays, provided that it still equals the snapshot, and the rest is added.
fn whole_tree(
    delivery: &Delivery,
    workspace: &mut Workspace,
    recovery: &Recovery,
) -> Result<Vec<Step>> {
    let (root, entries) = (RelPath::root(), &delivery.entries);
    let shown = workspace.shown(&root);
    let top = workspace.enter(&root).cannot("open", &shown)?;
    let mut present = Vec::new();
    top.list(&mut ListBuffer::default(), |name, _, _| present.push(RelPath::from(name)))
        .cannot("list", &shown)?;
    present.retain(|name| !recovery.has_journal(name));
    present.sort_unstable();
    for path in &present {
        if !(recovery.is_needed() && delivery.is_delivered(path, top, &shown)?) {
            let problem = "is not empty, and the snapshot is of a whole directory";
            return Err(Error::about(Code::OutputExists, shown, problem)
                .with_hint("name a new or empty folder, or capture the paths to replace by name"));
        }
    }
    let wanted = Entry::children(entries, 0..entries.len()).map(|index| &entries[index].path);
    let missing = wanted.filter(|path| present.binary_search(path).is_err());
    Ok(missing.map(|path| Step { path: path.clone(), replaced_for: None }).collect())
}
