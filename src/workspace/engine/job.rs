//! One restore under way, in a directory that is locked and from a manifest that is trusted.

use std::path::PathBuf;

use super::access::{DirModes, Need};
use super::apply::Changer;
use super::goal::Goal;
use super::plan::{Plan, Step};
use super::undo::{self, Unsaved};
use super::{LockedDir, stage, survey};
use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::fs::OutputDir;
use crate::live::{KnownFiles, Learned};
use crate::model::{Difference, Id, Manifest};
use crate::select::{Selection, UnlistedRules};
use crate::snapshot::{Contents, Signing, Snapshot};
use crate::store::{Hold, Store};
use crate::sys::{Dir, Identity, OsError};

const SETGID: u32 = 0o2000;

/// What a restore does about the mtimes of files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Times {
    /// Every file gets its listed time, even if nothing else about it differs.
    Exact,
    /// The files that are written get their listed time.
    Listed,
    /// The files that are written get the present time, so that the build outputs
    /// which are left behind are seen to be stale.
    Present,
}

/// What becomes of the entries that a restore removes or replaces.
#[derive(Clone, Copy)]
pub(crate) enum Old<'a> {
    Discarded,
    Saved { store: &'a Store, signing: &'a Signing },
}

pub(crate) struct Job<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) manifest: &'a Manifest,
    /// The snapshot's tree.
    pub(crate) tree: Dir,
    pub(crate) dir: &'a LockedDir,
    pub(crate) goal: &'a Goal<'a>,
    pub(crate) selection: &'a Selection,
    pub(crate) rules: UnlistedRules,
    pub(crate) times: Times,
    pub(crate) old: Old<'a>,
    pub(crate) dry_run: bool,
    /// The store whose cache knows the directory's files.
    pub(crate) cache: Option<&'a Store>,
    pub(crate) control: &'a Control,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) changes: Vec<Difference>,
    pub(crate) undo: Option<Id>,
    pub(crate) hold: Hold,
    pub(crate) unsaved: Vec<Unsaved>,
    pub(crate) warnings: Vec<String>,
}

impl Job<'_> {
    pub(crate) fn run(&self) -> Result<Outcome> {
        let (path, algorithm) = (&self.dir.path, self.manifest.algorithm());
        let cached = self.cache.map(|store| store.known_files(path, algorithm));
        let known = cached.unwrap_or_else(|| KnownFiles::new(algorithm));
        let modes = DirModes::new(self.dir);
        let (plan, mut learned) = survey::survey(self, &modes, &known)?;
        let mut outcome = Outcome { changes: plan.changes(), ..Outcome::default() };
        if self.saves() {
            outcome.unsaved = undo::unsaved(self, &plan)?;
        }
        if self.dry_run {
            stage::check_sources(self, &plan)?;
            modes.finish()?;
        } else {
            let changed = self.change(&plan, &modes, &mut outcome);
            learned.extend(changed.map_err(|error| with_way_back(error, outcome.undo))?);
            if let Some(store) = self.cache {
                let is_listed = |path: &RelPath| self.manifest.entry(path).is_some();
                store.add_known_files(path, &known, learned, is_listed);
            }
        }
        outcome.unsaved.sort_by(|a, b| a.path.cmp(&b.path));
        outcome.warnings = warnings(&plan, &outcome.unsaved);
        Ok(outcome)
    }

    fn change(&self, plan: &Plan, modes: &DirModes, outcome: &mut Outcome) -> Result<Vec<Learned>> {
        let changer = Changer { job: self, plan, modes };
        let top = self.dir.dir.reopen().cannot("open", &self.dir.path)?;
        let top = OutputDir::existing(top, self.dir.path.clone());
        let stage = || {
            modes.open_up(&top.dir, &RelPath::root(), Need::Writing);
            stage::stage(self, plan, &top)
        };
        let staged = match plan.steps.iter().any(Step::writes).then(stage).transpose() {
            // What a run has added may be what fills the disk.
            Err(error) if error.code() == Code::NoSpace && !self.saves() => {
                stage::check_sources(self, plan)?;
                changer.remove()?;
                Some(stage()?)
            }
            staged => {
                let staged = staged?;
                if let (Old::Saved { store, signing }, [_, ..]) = (self.old, &plan.steps[..]) {
                    let unsaved = &mut outcome.unsaved;
                    let (undo, hold) = undo::save(self, plan, store, signing, unsaved)?;
                    (outcome.undo, outcome.hold) = (Some(undo), hold);
                }
                changer.remove()?;
                staged
            }
        };
        let mut learned = Vec::new();
        if let Some(mut staged) = staged {
            learned = changer.move_in(&staged.tree)?;
            learned.append(&mut staged.learned);
        }
        stage::sweep(self, modes);
        changer.finish().map(|()| learned)
    }

    pub(crate) fn is_reset(&self) -> bool {
        self.goal.is_reset
    }

    pub(crate) fn saves(&self) -> bool {
        matches!(self.old, Old::Saved { .. })
    }

    /// The mode that an existing directory must have. It may have inherited the setgid
    /// bit, by which a group shares a folder, so only a reset clears that.
    pub(crate) fn mode_for(&self, listed: u32, found: &Identity) -> u32 {
        if self.is_reset() { listed } else { listed | found.mode & SETGID }
    }

    /// The extended attributes that a directory must lose. A reset takes all that a run
    /// can set, and any other restore only those that make an overlay's upper layer.
    pub(crate) fn stale_attributes(&self, dir: &Dir) -> Vec<Vec<u8>> {
        let stale: &[&[u8]] = match self.is_reset() {
            true => &[b"user.", b"trusted.overlay.", b"system.posix_acl_"],
            false => &[b"user.overlay.", b"trusted.overlay."],
        };
        // Many file systems have no attributes, and say so with an error.
        let mut names = dir.attribute_names().unwrap_or_default();
        names.retain(|name| stale.iter().any(|start| name.starts_with(start)));
        names
    }

    pub(crate) fn contents(&self) -> Contents<'_> {
        Contents::new(self.snapshot, &self.tree, self.manifest, self.control)
    }

    /// The absolute form of `path`, for messages.
    pub(crate) fn shown(&self, path: &RelPath) -> PathBuf {
        self.dir.path.join(path).components().collect()
    }

    pub(crate) fn failure(&self, action: &str, path: &RelPath) -> impl Fn(OsError) -> Error {
        move |cause| Error::io(action, self.shown(path), cause)
    }
}

fn with_way_back(error: Error, undo: Option<Id>) -> Error {
    let Some(undo) = undo else { return error };
    let first = error.hint().map(|hint| format!("{hint}; then ")).unwrap_or_default();
    error.with_hint(format!("{first}restore again to finish, or restore {undo} to go back"))
}

fn warnings(plan: &Plan, unsaved: &[Unsaved]) -> Vec<String> {
    let mounted = |path| format!("{path} is another file system, so it stays as it is");
    let mut all = plan.other_mounts.iter().map(mounted).chain(unsaved.iter().map(Unsaved::warning));
    let mut warnings: Vec<_> = all.by_ref().take(text::SCREENFUL).collect();
    if let more @ 1.. = all.count() {
        let more = text::counted(more as u64, "more path stays", "more paths stay");
        warnings.push(format!("{more}, or cannot be brought back"));
    }
    warnings
}
