//! One pass of the engine, in a directory that is locked and from a manifest that is trusted.

use std::collections::HashSet;
use std::path::PathBuf;

use super::access::DirModes;
use super::apply::Changer;
use super::goal::Goal;
use super::index::{MadeIndex, RowStats};
use super::plan::Plan;
use super::stage::{self, Staged};
use super::unsaved::{self, Unsaved};
use super::{survey, undo};
use crate::base::{Code, Control, Error, RelPath, Result, pool, text};
use crate::fs::{Cursor, StagingName};
use crate::live::{KnownFiles, Learned, Learner};
use crate::model::{Difference, Id};
use crate::select::{Selection, UnlistedRules};
use crate::snapshot::{Contents, Signing, Template};
use crate::store::{Hold, KnownCache, Store};
use crate::sys::{Dir, OsError};
use crate::workspace::LockedDir;

/// What becomes of the entries that are removed or replaced.
#[derive(Clone, Copy)]
pub(crate) enum Old<'a> {
    /// They are an attempt's, and go whatever they are.
    Disposable,
    /// They go, unless they hold a snapshot.
    Discarded,
    /// They are saved in an undo, which needs the store. If there are none, an undo that
    /// only removes the additions is made `even_if_none`, and otherwise no undo.
    Saved { store: &'a Result<Store>, signing: &'a Signing, even_if_none: bool },
    /// There must be none, but for the hidden folders of a killed job.
    Refused,
}

pub(crate) struct RestoreContext<'a> {
    pub(crate) template: Template<'a>,
    /// The snapshot's tree.
    pub(crate) tree: Dir,
    /// The tree of the goal's checkpoint.
    pub(crate) checkpoint_tree: Option<Dir>,
    pub(crate) dir: &'a LockedDir,
    pub(crate) goal: &'a Goal<'a>,
    pub(crate) old: Old<'a>,
    /// What is left out. Its rules in this directory are `rules`.
    pub(crate) selection: Selection,
    pub(crate) rules: UnlistedRules,
    pub(crate) dry_run: bool,
    /// The store whose cache knows the directory's files.
    pub(crate) cache: Option<&'a Store>,
    pub(crate) control: &'a Control,
}

/// What a pass did, as far as it came.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) changes: Vec<Difference>,
    pub(crate) undo: Option<Id>,
    pub(crate) hold: Hold,
    pub(crate) unsaved: Vec<Unsaved>,
    pub(crate) warnings: Vec<String>,
}

impl<'a> RestoreContext<'a> {
    /// A pass that leaves nothing out, and uses no cache.
    pub(crate) fn new(
        template: Template<'a>,
        dir: &'a LockedDir,
        goal: &'a Goal<'a>,
        old: Old<'a>,
        control: &'a Control,
    ) -> Result<Self> {
        Ok(Self {
            template,
            tree: template.snapshot.tree()?,
            checkpoint_tree: goal
                .checkpoint
                .map(|checkpoint| checkpoint.snapshot.tree())
                .transpose()?,
            dir,
            goal,
            old,
            selection: Selection::default(),
            rules: UnlistedRules::default(),
            dry_run: false,
            cache: None,
            control,
        })
    }

    /// After a failure, `report` names the undo if one was saved.
    pub(crate) fn run(&self, report: &mut Report) -> Result<()> {
        let algorithm = self.template.manifest.algorithm();
        let cache = self.cache.map(|store| KnownCache::new(store, &self.dir.path, algorithm));
        let load_known = || {
            let cached = cache.as_ref().map(KnownCache::load);
            (cached.unwrap_or_else(|| KnownFiles::new(algorithm)), RowStats::new(self.goal))
        };
        let rows = self.goal.rows.len();
        let (index, (known, stats)) =
            pool::join(self.control.threads(), rows, || MadeIndex::read(self), load_known);
        let modes = DirModes::new(self.dir);
        let (plan, mut learned) = survey::survey(self, &modes, &known, &stats)?;
        let index = index?.filter(|index| index.needs_writing(&plan));
        report.changes = plan.changes();
        match self.old {
            Old::Saved { .. } => report.unsaved = unsaved::find(self, &plan)?,
            Old::Refused => self.refuse_old(&plan)?,
            Old::Disposable | Old::Discarded => {}
        }
        if self.dry_run {
            stage::check_sources(self, &plan)?;
            modes.finish()?;
        } else {
            learned.extend(self.change(
                &plan,
                &modes,
                index.map(|index| (index, &stats)),
                report,
            )?);
            cache.inspect(|cache| self.remember(cache, &known, &learned, &plan));
        }
        report.unsaved.sort_by(|a, b| a.path.cmp(&b.path));
        report.warnings = self.warnings(&plan, &report.unsaved);
        Ok(())
    }

    fn refuse_old(&self, plan: &Plan) -> Result<()> {
        let is_staging = |path: &RelPath| {
            path.name()
                .is_some_and(|name| StagingName::before_suffix(name, stage::SUFFIX).is_some())
        };
        let mut going = plan.topmost().filter(|step| step.found.is_some() && !step.is_in_place());
        if plan.kept.is_empty() && going.all(|step| is_staging(&step.path)) {
            return Ok(());
        }
        Err(self.dir.not_empty())
    }

    fn change(
        &self,
        plan: &Plan,
        modes: &DirModes,
        index: Option<(MadeIndex, &RowStats)>,
        report: &mut Report,
    ) -> Result<Vec<Learned>> {
        let changer = Changer { context: self, plan, modes };
        let mut staged = match Staged::write(self, plan, modes) {
            // What a command has written may be what fills the disk.
            Err(error) if error.code() == Code::NoSpace && !self.saves() => {
                stage::check_sources(self, plan)?;
                changer.remove_all_old()?;
                Staged::write(self, plan, modes)?
            }
            staged => staged?,
        };
        if let Old::Saved { store, signing, even_if_none } = self.old
            && !plan.steps.is_empty()
            && (even_if_none || !plan.only_adds())
        {
            let store = store.as_ref().map_err(no_store)?;
            let (id, hold) = undo::save(self, plan, store, signing, &mut report.unsaved)?;
            report.undo = Some(id);
            report.hold = hold;
        }
        let sites = staged.sites();
        if !(matches!(self.old, Old::Disposable) || plan.only_adds()) {
            // A power cut must not leave an empty file in the place of the user's.
            self.sync(&sites)?;
        }
        changer.remove_unreplaced()?;
        let mut learned = std::mem::take(&mut staged.learned);
        learned.extend(changer.move_in(&staged)?);
        learned.extend(changer.retime()?);
        changer.add_whiteouts()?;
        changer.set_times_of_links()?;
        changer.remove_attributes()?;
        if let Some((index, stats)) = index {
            index.write(plan, stats, modes)?;
        }
        changer.finish(staged)?;
        self.sync(&sites).map(|()| learned)
    }

    /// Syncs the directory's file system, and each other one that holds one of `sites`.
    fn sync(&self, sites: &[RelPath]) -> Result<()> {
        let durability = self.control.durability();
        let top = &self.dir.dir;
        let device = |dir: &Dir| dir.stat().map(|stat| stat.identity.inode.device).ok();
        let mut devices = HashSet::from([device(top)]);
        let mut cursor = Cursor::new(top);
        for site in sites {
            if let Ok(dir) = cursor.enter(site.borrowed())
                && devices.insert(device(dir))
            {
                durability.sync_volume(dir).map_err(self.failure("sync", site))?;
            }
        }
        self.dir.sync(durability)
    }

    fn remember(&self, cache: &KnownCache, known: &KnownFiles, learned: &[Learned], plan: &Plan) {
        let manifest = self.template.manifest;
        // The old listing of a changed directory is of no more use, and may be huge.
        let changed = plan.changed_directories();
        let keep = |path: &RelPath| {
            let is_saved =
                || self.goal.checkpoint.is_some_and(|it| it.manifest.entry(path).is_some());
            (path.is_root() || manifest.entry(path).is_some() || is_saved())
                && changed.binary_search(path).is_err()
        };
        cache.add(
            known,
            Learned::merge(learned),
            manifest.entries.len().max(self.goal.rows.len()),
            &keep,
        );
    }

    fn warnings(&self, plan: &Plan, unsaved: &[Unsaved]) -> Vec<String> {
        let mounted = |path| format!("{path} is another file system, so it stays as it is");
        let opened = |(path, mode): &(RelPath, u32)| {
            let path = text::quote(self.shown(path));
            format!("{path} had the mode {mode:03o}, and its owner may now list and enter it")
        };
        let mut all = (plan.other_mounts.iter().map(mounted))
            .chain(plan.closed.iter().map(opened))
            .chain(unsaved.iter().map(|unsaved| unsaved.warning("the undo")));
        let mut warnings: Vec<_> = all.by_ref().take(text::SCREENFUL).collect();
        if let more @ 1.. = all.count() {
            let more = text::counted(more as u64, "more path stays", "more paths stay");
            warnings.push(format!("{more}, or cannot be brought back"));
        }
        warnings
    }

    pub(super) fn saves(&self) -> bool {
        matches!(self.old, Old::Saved { .. })
    }

    /// The hint for an entry that cannot be saved.
    pub(super) fn way_out(&self, remedy: &str) -> String {
        let or_discard =
            if self.saves() { ", or go on without an undo, with --discard" } else { "" };
        format!("{remedy}{or_discard}")
    }

    pub(super) fn contents(&self) -> Contents<'_> {
        Contents::new(self.template.snapshot, &self.tree, self.template.manifest, self.control)
            .under(self.goal.checkpoint.zip(self.checkpoint_tree.as_ref()))
    }

    pub(super) fn learner(&self) -> Learner<'a> {
        let mut learner = Learner::new(self.control);
        learner.writes_pristine = self.goal.standard.is_pristine();
        learner
    }

    /// The absolute form of `path`, for messages.
    pub(super) fn shown(&self, path: &RelPath) -> PathBuf {
        self.dir.shown(path)
    }

    pub(super) fn failure(&self, action: &str, path: &RelPath) -> impl Fn(OsError) -> Error {
        move |cause| Error::io(action, self.shown(path), cause)
    }

    pub(super) fn changed(&self, path: &RelPath) -> Error {
        Error::about(
            Code::ChangedAfterCopying,
            self.shown(path),
            "changed while it was being restored or saved",
        )
        .with_hint("stop the process that writes there")
    }
}

fn no_store(error: &Error) -> Error {
    error.clone().with_hint("name one with --store, or keep no undo with --discard")
}
