//! Makes a directory equal a snapshot, in place.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::bindings::{self, Mount};
use crate::base::{Code, Control, Error, RelPath, Result, json};
use crate::fs::{self, Cursor, OutputDir, paths};
use crate::model::{Difference, Id, Manifest, MountMode, Role, Workdir};
use crate::select::{Selection, UnlistedRules};
use crate::snapshot::{Signing, Snapshot, Summary, Template, Trust, Trusted};
use crate::store::{HiddenFiles, Hold, Store};
use crate::sys::clock;
use crate::workspace::engine::{Goal, Mtimes, NewTime, Old, Report, RestoreContext, Scope};
use crate::workspace::engine::{Standard, Unsaved};
use crate::workspace::{self, LockedDir, Workspace, guard};

/// Makes a directory equal a snapshot: rewrites what differs, deletes what was added
/// and empties mount points. What it changes is first saved in the store, as an undo.
///
/// It follows no link, enters no other mount and writes into no existing file.
#[derive(Clone, Debug, Default)]
pub struct Restore {
    trust: Trust,
    selection: Selection,
    only: Vec<PathBuf>,
    store: Option<Store>,
    signing: Signing,
    copy_mounts: bool,
    discard: bool,
    dry_run: bool,
}

/// What a restore did, or would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// The snapshot that was restored.
    #[serde(flatten)]
    pub summary: Summary,
    /// The directory, as an absolute path.
    #[serde(serialize_with = "json::path")]
    pub dest: PathBuf,
    /// What was added to the directory, removed from it and modified in it, in path
    /// order. A directory that came or went stands for all below it.
    pub changes: Vec<Difference>,
    /// The snapshot that puts back what was there, if one was stored. No `gc` removes it
    /// while this result or a clone of it lives.
    pub undo: Option<Id>,
    /// What the undo cannot bring back.
    pub unsaved: Vec<Unsaved>,
    /// Whether this was a dry run, which changed nothing.
    pub dry_run: bool,
    /// The roots that got only a mount point, to be bound read-only.
    pub mounts: Vec<Mount>,
    /// The absolute path at which a run must see the workspace, if the manifest has one.
    #[serde(serialize_with = "Workdir::serialize_path", skip_serializing_if = "Option::is_none")]
    pub workdir: Option<PathBuf>,
    /// What a person should know.
    pub warnings: Vec<String>,
    #[serde(skip)]
    _hold: Hold,
}

impl Restore {
    /// Restores every root, trusts the user's own list of signers, and saves the undo
    /// in the user's own store under the user's own key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whose snapshots are accepted.
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// What this leaves out stays, unless the snapshot has it. Rewritten files then get
    /// the present time, so that the build outputs which stay are seen to be stale.
    pub fn selection(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// Restores only the paths that are named this way, with all below them. One that was
    /// added is removed, and one inside a mount is copied. Rewritten files get the present time.
    pub fn only(mut self, path: impl Into<PathBuf>) -> Self {
        self.only.push(path.into());
        self
    }

    /// Sets the store that gets the undo, and remembers which files are unchanged.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Sets the key that signs the undo, or none.
    pub fn signing(self, signing: Signing) -> Self {
        Self { signing, ..self }
    }

    /// Copies mount roots too, rather than leave mount points for them.
    pub fn copy_mounts(self, copy_mounts: bool) -> Self {
        Self { copy_mounts, ..self }
    }

    /// Saves no undo, so that what is removed or replaced is lost.
    pub fn discard(self, discard: bool) -> Self {
        Self { discard, ..self }
    }

    /// Makes every check, and only tells what would change.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Restores `dir`, which is made if it is missing. Trust and every byte to be written
    /// are checked before it is changed. After a kill, the same call finishes the job.
    pub fn run(
        &self,
        snapshot: &Snapshot,
        dir: impl AsRef<Path>,
        control: &Control,
    ) -> Result<Restored> {
        self.selection.refuse_following("a restore")?;
        let dest = paths::resolve(dir.as_ref())?;
        let store = self.store.clone().map_or_else(Store::from_env, Ok);
        guard::refuse_dangerous(&dest, snapshot, store.as_ref().ok())?;
        guard::refuse_holding_keys(&dest, &self.signing)?;
        fs::refuse_frozen(&dest)?;
        let Trusted { manifest, summary } = snapshot.authenticate(&self.trust, control)?;
        snapshot.refuse_checkpoint(&manifest)?;
        let template = Template { snapshot, manifest: &manifest, id: summary.id };

        let existing = LockedDir::open(&dest, control)?;
        let existing = existing.map(|dir| Workspace::new(dir, store.as_ref().ok(), control));
        let existing = existing.transpose()?;
        let only = self.named_paths(&manifest, existing.as_ref())?;
        let (mounts, time) = self.mounts_and_time(template, existing.as_ref());
        let standard = Standard::Listed { mtimes: self.mtimes(&manifest), owner: None };
        let goal = Goal::new(&manifest, Scope::Roots { only: &only }, mounts, standard, time);

        let mut report = Report::default();
        let restore =
            Pass { options: self, template, goal: &goal, mounts, time, store: &store, control };
        match existing {
            Some(mut workspace) => {
                let restored = restore.run(&mut workspace, false, &mut report);
                restored.map_err(|error| with_way_back(error, "restore", report.undo))?;
            }
            None if self.dry_run => report.changes = goal.all_added(),
            None => {
                // If the restore fails, the directories that were made for it are removed.
                let created = OutputDir::create(&dest)?;
                let dir = LockedDir::create(&dest, control)?;
                restore.run(
                    &mut Workspace::new(dir, store.as_ref().ok(), control)?,
                    true,
                    &mut report,
                )?;
                created.keep(control.durability())?;
            }
        }
        report.warnings.extend(bindings::workdir_warning(&manifest, &dest));
        Ok(Restored {
            summary,
            dest,
            changes: report.changes,
            undo: report.undo,
            unsaved: report.unsaved,
            dry_run: self.dry_run,
            mounts: bindings::mounts(snapshot, &goal.mount_points),
            workdir: manifest.workdir().map(PathBuf::from),
            warnings: report.warnings,
            _hold: report.hold,
        })
    }

    /// The paths of `--only`, in order and none inside another.
    fn named_paths(
        &self,
        manifest: &Manifest,
        workspace: Option<&Workspace>,
    ) -> Result<Vec<RelPath>> {
        let is_added = |path: &RelPath, workspace: &Workspace| {
            let mut replaced = manifest.roots.iter().filter(|root| root.role != Role::Merge);
            let is_in_scope =
                workspace.is_disposable() || replaced.any(|root| path.is_within(&root.target));
            is_in_scope && Cursor::new(&workspace.dir.dir).stat(path).is_ok()
        };
        let mut paths = Vec::new();
        for asked in &self.only {
            let path = RelPath::parse(asked).map_err(|problem| {
                Error::about(Code::Usage, asked, problem)
                    .with_hint("give --only a path relative to the top of the snapshot")
            })?;
            let mut absent = manifest.undo.iter().flat_map(|undo| &undo.absent);
            let is_known = path.is_root()
                || manifest.entry(&path).is_some()
                || absent.any(|absent| absent.is_within(&path))
                || workspace.is_some_and(|workspace| is_added(&path, workspace));
            if !is_known {
                let problem = "is not in the snapshot, and was not added to one of its roots";
                return Err(
                    Error::about(Code::NotFound, asked, problem).with_hint("check the path")
                );
            }
            paths.push(path);
        }
        paths.sort();
        paths.dedup_by(|later, kept| later.is_within(kept));
        Ok(paths)
    }

    /// A partial restore leaves the mounts in the mode that the workspace has.
    fn mounts_and_time(
        &self,
        template: Template,
        workspace: Option<&Workspace>,
    ) -> (MountMode, NewTime) {
        let recorded = workspace.and_then(|workspace| workspace.mount_mode_of(template.id));
        let is_partial = self.mtimes(template.manifest) == Mtimes::Present;
        let mounts = match recorded.filter(|_| is_partial) {
            _ if self.copy_mounts => MountMode::Copy,
            recorded => recorded.unwrap_or(MountMode::ReadOnly),
        };
        let Some(workspace) = workspace else {
            return (mounts, workspace::new_checkout_time(template.manifest));
        };
        let mut time = workspace.checkout_time(template);
        // A user may have build outputs elsewhere, so a rewritten file must be newer than those.
        // A restore that discards is a harness's reset, after which the files share one time.
        if !time.is_unused && !self.discard && !workspace.is_disposable() {
            time.kept_from = Some(time.time);
            time.time = time.time.max(clock::now());
        }
        (mounts, time)
    }

    /// An undo leaves out what its restore left out, whatever the user adds to that.
    fn selection_for(&self, manifest: &Manifest) -> Selection {
        let mut selection = self.selection.clone();
        if let Some(undo) = &manifest.undo {
            let patterns = undo.exclude.iter().map(|pattern| OsString::from_vec(pattern.0.clone()));
            selection.exclude.extend(patterns);
            selection.gitignore |= undo.gitignore;
        }
        selection
    }

    fn mtimes(&self, manifest: &Manifest) -> Mtimes {
        let Self { only, selection, .. } = self;
        if !only.is_empty() || !selection.exclude.is_empty() || selection.uses_git() {
            Mtimes::Present
        } else if manifest.undo.as_ref().is_some_and(|undo| undo.partial) {
            Mtimes::Listed
        } else {
            Mtimes::Exact
        }
    }
}

/// A restore whose goal is settled.
struct Pass<'a> {
    options: &'a Restore,
    template: Template<'a>,
    goal: &'a Goal<'a>,
    mounts: MountMode,
    time: NewTime,
    store: &'a Result<Store>,
    control: &'a Control,
}

impl Pass<'_> {
    fn run(&self, workspace: &mut Workspace, is_new: bool, report: &mut Report) -> Result<()> {
        let Self { options, template, goal, store, control, .. } = *self;
        let manifest = template.manifest;
        self.refuse_foreign_git(workspace)?;
        let is_hidden = workspace.is_hidden(template);
        if is_hidden && !options.dry_run {
            workspace.begin_hidden_delivery(template)?;
        }
        let old = match options.discard || is_new {
            true => Old::Discarded,
            false => Old::Saved { store, signing: &options.signing, even_if_none: true },
        };
        let mut context = RestoreContext::new(template, &workspace.dir, goal, old, control)?;
        context.selection = options.selection_for(manifest);
        if !is_new {
            let dest = &workspace.dir.path;
            context.rules =
                UnlistedRules::new(&context.selection, dest, manifest, &context.tree, control)?;
        }
        context.dry_run = options.dry_run;
        context.cache = store.as_ref().ok();
        context.run(report)?;

        if options.dry_run || manifest.undo.is_some() {
            Ok(())
        } else if is_hidden {
            workspace.set_hidden_files(HiddenFiles::Delivered)
        } else if options.only.is_empty() {
            workspace.record_roots(
                template,
                self.mounts,
                goal,
                self.time.kept_from.unwrap_or(self.time.time),
            )
        } else {
            Ok(())
        }
    }

    /// A made `.git` must not take the place of the user's own repository by accident.
    fn refuse_foreign_git(&self, workspace: &Workspace) -> Result<()> {
        let mut made = self.template.manifest.git_roots().map(|root| &root.target);
        let is_at_risk = |path: &&RelPath| {
            self.goal.git_directories().any(|written| written == *path)
                && workspace::is_foreign_git(&workspace.dir.dir, path)
        };
        match made.find(is_at_risk).filter(|_| !self.options.discard && !workspace.is_disposable())
        {
            None => Ok(()),
            Some(path) => {
                let problem = "is a repository of its own, which the snapshot's .git would replace";
                Err(Error::about(Code::OutputExists, workspace.dir.shown(path), problem).with_hint(
                    "name the paths to restore with --only, or give up its history with --discard",
                ))
            }
        }
    }
}

/// Adds to the error of `command` how to finish the job, or to undo it.
pub(super) fn with_way_back(error: Error, command: &str, undo: Option<Id>) -> Error {
    let Some(undo) = undo else { return error };
    let first = error.hint().map(|hint| format!("{hint}; then ")).unwrap_or_default();
    error.with_hint(format!("{first}{command} again to finish, or restore {undo} to go back"))
}
