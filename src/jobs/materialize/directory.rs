//! Delivers to a directory. A new one is built beside its place, and appears whole.

use std::path::Path;

use super::Delivery;
use crate::base::{Code, Context, Control, Error, Name, RelPath, Result, text};
use crate::fs::{self, OutputDir, Staging, paths};
use crate::jobs::bindings::{self, Mount};
use crate::jobs::restore::{Restore, with_way_back};
use crate::model::{Id, SUPPLIED_MODE};
use crate::snapshot::Trust;
use crate::store::{HiddenFiles, Store};
use crate::sys::OsError;
use crate::workspace::engine::{self, Goal, Old, Report, RestoreContext, SETGID};
use crate::workspace::{self, LockedDir, Workspace};

/// `dest` is resolved.
pub(super) fn fill(delivery: &Delivery, dest: &Path) -> Result<(Report, Vec<Mount>)> {
    let mut report = Report::default();
    let goal = match (LockedDir::open(dest, delivery.control)?, paths::split(dest)) {
        (Some(dir), _) => {
            let store = delivery.options.store.clone().map_or_else(Store::from_env, Ok);
            let updated = update(delivery, dir, &store, &mut report);
            updated.map_err(|error| roll_back(delivery, dest, &store, report.undo, error))?
        }
        (None, Some((parent, name))) => create(delivery, parent, name, &mut report)?,
        (None, None) => return Err(Error::input("open", dest, OsError::NotFound)),
    };
    Ok((report, bindings::mounts(delivery.template.snapshot, &goal.mount_points)))
}

/// The new directory is no more open than the snapshot is.
fn create<'a>(
    delivery: &Delivery<'a>,
    parent: &Path,
    name: Name,
    report: &mut Report,
) -> Result<Goal<'a>> {
    let Delivery { options, template, control } = *delivery;
    let goal =
        delivery.goal(delivery.mount_mode(), workspace::new_checkout_time(template.manifest))?;
    let dest = parent.join(name);
    let parent = OutputDir::create(parent)?;
    fs::sweep(&parent.dir, control.threads());
    let staging = Staging::create(&parent, control.threads())?;
    let prepare = || {
        // Entries inherit a shared folder's group only while this bit is set.
        staging.dir.set_mode(0o700 | parent.dir.stat()?.identity.mode & SETGID)?;
        staging.dir.reopen()
    };
    let dir = prepare().cannot("write in", &parent.path)?;
    let dir = LockedDir { dir, path: dest.clone(), closed_mode: None };
    RestoreContext::new(template, &dir, &goal, Old::Discarded, control)?.run(report)?;

    let folder = template.snapshot.dir.stat().cannot("stat", template.snapshot.path())?;
    let mode = SUPPLIED_MODE & (folder.identity.permissions() | 0o700);
    dir.dir.set_mode(mode).cannot("set the mode of", &dest)?;
    options.owner.map_or(Ok(()), |owner| owner.give(&dir.dir, &dest))?;
    control.durability().sync_names(&dir.dir).cannot("sync", &dest)?;
    control.check()?;
    match parent.dir.rename_new(staging.name.as_name(), &parent.dir, name) {
        Err(OsError::AlreadyExists) => Err(OutputDir::output_exists(&dest)),
        renamed => renamed.cannot("create", &dest),
    }?;
    parent.sync(control.durability()).map(|()| goal)
}

fn update<'a>(
    delivery: &Delivery<'a>,
    dir: LockedDir,
    store: &Result<Store>,
    report: &mut Report,
) -> Result<Goal<'a>> {
    let Delivery { options, template, control } = *delivery;
    let mut workspace = Workspace::new(dir, store.as_ref().ok(), control)?;
    let is_whole = options.only.is_empty();
    let recorded =
        workspace.mount_mode_of(template.id).filter(|_| !is_whole && !options.copy_mounts);
    let mounts = recorded.unwrap_or(delivery.mount_mode());
    let checkout_time = workspace::new_checkout_time(template.manifest);
    let mut goal = delivery.goal(mounts, checkout_time)?;
    if options.is_for_grading && workspace.hidden_files() == HiddenFiles::Delivered {
        return Ok(goal);
    }
    let old = old_entries(delivery, &workspace, &goal, store)?;
    let kept = keep_foreign_git(&workspace, &mut goal);

    let is_hidden = options.is_for_grading || workspace.is_hidden(template);
    if is_hidden {
        workspace.begin_hidden_delivery(template)?;
    }
    let mut context = RestoreContext::new(template, &workspace.dir, &goal, old, control)?;
    context.cache = store.as_ref().ok().filter(|_| workspace.record().is_some());
    context.run(report)?;
    report.warnings.extend(kept);

    if is_hidden {
        workspace.set_hidden_files(HiddenFiles::Delivered)?;
    } else if is_whole && workspace.accepts_as_its_own(template.id) {
        workspace.record_roots(template, mounts, &goal, checkout_time.time)?;
    }
    Ok(goal)
}

/// A root at `.` would replace everything, so it needs a directory that is empty, or that
/// a killed job was filling.
fn old_entries<'a>(
    delivery: &Delivery<'a>,
    workspace: &Workspace,
    goal: &Goal,
    store: &'a Result<Store>,
) -> Result<Old<'a>> {
    let dir = &workspace.dir;
    if goal.covers_top() {
        let is_free =
            dir.dir.is_empty().cannot("list", &dir.path)? || engine::has_killed_staging(&dir.dir);
        return if is_free {
            Ok(Old::Refused)
        } else {
            Err(dir.not_empty()).inspect_err(|_| dir.close_again())
        };
    }
    Ok(if workspace.is_disposable() {
        Old::Disposable
    } else if delivery.options.discard {
        Old::Discarded
    } else {
        Old::Saved { store, signing: &delivery.options.signing, even_if_none: false }
    })
}

/// Takes each `.git` that is the user's own out of the goal, and returns a warning for it.
fn keep_foreign_git(workspace: &Workspace, goal: &mut Goal) -> Vec<String> {
    let is_foreign = |path: &&RelPath| {
        !workspace.is_disposable()
            && !goal.covers_top()
            && workspace::is_foreign_git(&workspace.dir.dir, path)
    };
    let foreign: Vec<_> = goal.git_directories().filter(is_foreign).cloned().collect();
    let keep = |path: &RelPath| {
        goal.leave_alone(path);
        let path = text::quote(workspace.dir.shown(path));
        format!("{path} is a repository of its own, so it stays in place of the snapshot's")
    };
    foreign.iter().map(keep).collect()
}

/// Applies the undo of a delivery that failed part-way. If that fails too, the error names it.
fn roll_back(
    delivery: &Delivery,
    dest: &Path,
    store: &Result<Store>,
    undo: Option<Id>,
    error: Error,
) -> Error {
    let (Ok(store), Some(id)) = (store, undo) else { return error };
    let trust = Trust { id: Some(id), ..Trust::default() };
    let restore =
        Restore::new().trust(trust).store(store.clone()).signing(delivery.options.signing.clone());
    // Another process's write must stay, and the user who interrupts wants no more work done.
    let may_apply = !matches!(error.code(), Code::ChangedAfterCopying | Code::Interrupted);
    let apply = || {
        restore.run(
            &store.open(&id.to_string())?,
            dest,
            &Control::new().sync(!delivery.control.skips_sync),
        )
    };
    if may_apply && apply().is_ok() { error } else { with_way_back(error, "materialize", undo) }
}
