//! Delivers to a directory: builds everything under hidden names, then renames it.

use std::path::Path;

use super::access::Opened;
use super::delivery::{Delivery, Target};
use super::journal::{Journal, Step};
use super::recovery::Recovery;
use super::workspace::Workspace;
use super::{owner, plan, swap};
use crate::base::{Context, Error, Name, RelPath, Result};
use crate::fs::{self, OutputDir, Staging, Tree, paths};
use crate::model::{Entry, Modes, Placed, SUPPLIED_MODE};
use crate::sys::{self, Dir, OsError};

const SETGID: u32 = 0o2000;

/// `dest` is resolved. Returns warnings.
pub(super) fn fill(delivery: &Delivery, dest: &Path) -> Result<Vec<String>> {
    match (Dir::open(dest), paths::split(dest)) {
        (Err(OsError::NotFound), Some((parent, name))) => {
            create(delivery, &OutputDir::create(parent)?, name, dest).map(|()| Vec::new())
        }
        (opened, _) => {
            update(delivery, &opened.map_err(|cause| Error::input("open", dest, cause))?, dest)
        }
    }
}

/// A new destination appears whole, and no more open than the snapshot is.
fn create(delivery: &Delivery, parent: &OutputDir, name: Name, dest: &Path) -> Result<()> {
    let (control, snapshot) = (delivery.control, delivery.snapshot);
    let folder = snapshot.dir.stat().cannot("stat", snapshot.path())?;
    fs::sweep(&parent.dir, control.threads());
    let staging = Staging::create(parent, control.threads())?;
    let prepare = || {
        // Entries inherit a shared folder's group only while this bit is set.
        staging.dir.set_mode(0o700 | parent.dir.stat()?.identity.mode & SETGID)?;
        probe_umask(&staging.dir, staging.name.as_name())
    };
    let umask = prepare().cannot("write in", &parent.path)?;
    delivery.write(&delivery.entries, &tree(delivery, &staging.dir, dest, umask))?;
    let mode = SUPPLIED_MODE & (folder.identity.permissions() | 0o700);
    staging.dir.set_mode(mode).cannot("set the mode of", dest)?;
    if let Some(owner) = delivery.owner {
        owner.give(&staging.dir).map_err(|cause| owner::failure(dest, cause))?;
    }
    control.check()?;
    let renamed = parent.dir.rename_new(staging.name.as_name(), &parent.dir, name);
    renamed.map_err(|cause| swap::failure(dest, cause))
}

fn update(delivery: &Delivery, top: &Dir, dest: &Path) -> Result<Vec<String>> {
    let workspace = &mut Workspace::new(top, dest, delivery.control.threads());
    let (targets, mut opened) = (delivery.targets(), Opened::default());
    let ready = opened.open_all(&Target::directories_above(&targets), delivery, workspace);
    match ready.and_then(|()| replace(delivery, &targets, workspace)) {
        Ok(warnings) => Ok([opened.warnings(workspace), warnings].concat()),
        Err(error) => Err(error).inspect_err(|_| opened.close_again(workspace)),
    }
}

fn replace(
    delivery: &Delivery,
    targets: &[Target],
    workspace: &mut Workspace,
) -> Result<Vec<String>> {
    let recovery = Recovery::start(workspace, targets, delivery.control)?;
    let steps = plan::steps(delivery, targets, workspace, &recovery)?;
    let mut warnings = Vec::new();
    // The top may not be ours to write, but the parent of each step has to be.
    if let Some(parent) = steps.iter().filter_map(|step| step.path.parent()).min() {
        let journal = Journal::begin(workspace, parent, steps)?;
        if let Err(error) = build(delivery, workspace, &journal) {
            swap::clean_up(workspace, &journal);
            return Err(error);
        }
        warnings = swap::all(workspace, &journal)?;
    }
    warnings.extend(recovery.finish(workspace, targets, delivery.control));
    Ok(warnings)
}

/// Builds each step beside its target, because a directory that lacks its write
/// bit cannot be moved to another parent.
fn build(delivery: &Delivery, workspace: &mut Workspace, journal: &Journal) -> Result<()> {
    let dest = workspace.shown(&RelPath::root());
    for (number, Step { path, .. }) in journal.steps.iter().enumerate() {
        let (hidden, parent) = (journal.swap_name(number), path.parent().unwrap_or_default());
        let entries = &delivery.entries[Entry::span(&delivery.entries, path)];
        let written = workspace.writing_in(&parent, |dir| {
            let umask = probe_umask(dir, hidden.as_name())?;
            let moved = Some((path.clone(), hidden.as_name().into()));
            Ok(delivery.write(entries, &Tree { moved, ..tree(delivery, dir, &dest, umask) }))
        });
        written.cannot("write in", workspace.shown(&parent))??;
    }
    delivery.control.check()?;
    journal.begin_swaps(workspace)
}

fn tree<'a>(delivery: &Delivery<'a>, dir: &'a Dir, shown: &'a Path, umask: u32) -> Tree<'a> {
    let control = delivery.control;
    Tree { dir, shown, moved: None, modes: Modes::Thawed, umask, flusher: None, control }
}

/// The mode bits that the umask, or a default ACL, takes from new entries in `dir`.
fn probe_umask(dir: &Dir, unused: Name) -> sys::Result<u32> {
    dir.create_dir(unused, 0o777)?;
    let mode = dir.stat_child(unused)?.identity.mode;
    dir.remove_dir(unused).map(|()| 0o777 & !mode)
}
