//! Roots that are read from other directories than the source's own.
//!
//! One walk has one top, so they get a second source, whose top lies above them all.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::source::refuse_overlap;
use super::{Asset, Confirmed, Evidence, HashOnly, Live, Sink, Source, Stillness};
use crate::base::{Code, Control, Error, RelPath, Result};
use crate::fs::paths;
use crate::model::{Algorithm, Part, Role};
use crate::select::Selection;

/// How often both trees are walked before the second is called busy.
const ROUNDS: usize = 4;

impl Source {
    /// A task's source that takes each root from its own directory, or `None` if there are none.
    pub(crate) fn spanning<'a>(
        roots: impl IntoIterator<Item = (&'a Path, &'a Asset)>,
    ) -> Result<Option<Self>> {
        let mut resolved = Vec::new();
        for (directory, asset) in roots {
            paths::open_dir(directory)?;
            resolved.push((paths::resolve(directory)?, asset));
        }
        let holds_all =
            |above: &&Path| resolved.iter().all(|(directory, _)| directory.starts_with(above));
        let Some(top) = resolved.first().and_then(|(first, _)| first.ancestors().find(holds_all))
        else {
            return Ok(None);
        };
        let rebased = |(directory, asset): &(PathBuf, &Asset)| {
            let below = directory.strip_prefix(top).ok().and_then(|path| RelPath::parse(path).ok());
            let base = below.unwrap_or_default();
            Asset { source: base.join(asset.source.borrowed()), base, ..Asset::clone(asset) }
        };
        Ok(Some(Self::new(top).with_task_assets(resolved.iter().map(rebased).collect())))
    }

    /// Gives an expanded source its second one, and tells each where the other's roots go.
    pub(super) fn expand_foreign(&mut self, control: &Control) -> Result<()> {
        let roots = self.elsewhere.iter().map(|(directory, asset)| (&**directory, asset));
        let Some(foreign) = Self::spanning(roots)? else { return Ok(()) };
        // The git flags speak of the task's own worktree, and a pause covers only its instant.
        let selection = Selection { gitignore: false, tracked: false, ..self.selection.clone() };
        let stillness =
            Stillness { clean: false, commit: None, pause: Vec::new(), ..self.stillness.clone() };
        let mut foreign =
            foreign.selection(selection).stillness(stillness).limits(self.limits).without_git();
        foreign.hidden = self.hidden.clone();
        let mut foreign = foreign.expanded(control)?;
        let targets = |source: &Self| {
            Result::<_>::Ok(source.assets()?.into_iter().map(|asset| asset.target).collect())
        };
        foreign.other_targets = targets(self)?;
        self.other_targets = targets(&foreign)?;
        self.foreign = Some(Box::new(foreign));
        refuse_overlap(&self.all_assets()?)
    }

    /// The roots of an expanded source and of its second one, in the order of their targets.
    pub(crate) fn all_assets(&self) -> Result<Vec<Asset>> {
        let mut assets = self.assets()?;
        if let Some(foreign) = &self.foreign {
            assets.extend(foreign.assets()?);
            assets.sort_by(|a, b| a.target.cmp(&b.target));
        }
        Ok(assets)
    }

    /// An expanded source's own roots, and the others, as two sources that can be opened.
    pub(crate) fn split(&self) -> (Self, Option<&Self>) {
        let mut own = self.clone();
        own.elsewhere.clear();
        own.foreign = None;
        (own, self.foreign.as_deref())
    }

    /// Opens all the roots of an expanded source, under the rules of a capture.
    pub(crate) fn open_trees(&self, algorithm: Algorithm, control: &Control) -> Result<Trees> {
        let (own, foreign) = self.split();
        let mut trees = Trees {
            own: own.open(algorithm, control)?,
            foreign: foreign.map(|foreign| foreign.open(algorithm, control)).transpose()?,
        };
        trees.each().for_each(|live| live.survey.plan.requires_logs = true);
        Ok(trees)
    }

    /// Adds the scratch paths of `options` to a task's source. A task without mounts has no
    /// use for them.
    pub(crate) fn add_scratch_of(&mut self, options: &Self) {
        let is_mount = |asset: &Asset| asset.role == Role::Mount;
        for path in &options.scratch {
            let parsed = RelPath::parse(path).unwrap_or_default();
            let mounts = self.elsewhere.iter_mut().filter(|(_, asset)| is_mount(asset));
            let mut holders = mounts.filter_map(|(_, mount)| {
                Some((parsed.below(&mount.target).filter(|_| parsed != mount.target)?, mount))
            });
            if let Some((inside, mount)) = holders.next() {
                mount.scratch.push(inside.to_path());
            } else if self.declared().is_ok_and(|assets| assets.iter().any(is_mount)) {
                self.scratch.push(path.clone());
            }
        }
    }
}

/// A source's own tree, and that of the roots which have a `from`.
pub(crate) struct Trees {
    pub(crate) own: Live,
    foreign: Option<Live>,
}

/// Both trees, as they were at one instant.
pub(crate) struct ConfirmedTrees<'a> {
    pub(crate) own: Confirmed<'a>,
    foreign: Option<Confirmed<'a>>,
}

impl From<Live> for Trees {
    fn from(own: Live) -> Self {
        Self { own, foreign: None }
    }
}

impl Trees {
    pub(crate) fn each(&mut self) -> impl Iterator<Item = &mut Live> {
        [&mut self.own].into_iter().chain(&mut self.foreign)
    }

    /// As [`Live::settle`].
    pub(crate) fn settle<S: Sink>(
        &mut self,
        sink: impl Fn() -> S + Sync,
    ) -> Result<ConfirmedTrees<'_>> {
        self.converge(None, sink)
    }

    /// As [`Self::settle`], but the trees must stay as they are for a whole `gap`.
    pub(crate) fn rest(&mut self, gap: Duration) -> Result<ConfirmedTrees<'_>> {
        self.each().for_each(Live::require_rest);
        self.converge(Some(gap), || HashOnly)
    }

    /// If the second tree is the same before and after the first one's instant or gap, then
    /// it was so throughout.
    fn converge<S: Sink>(
        &mut self,
        gap: Option<Duration>,
        sink: impl Fn() -> S + Sync,
    ) -> Result<ConfirmedTrees<'_>> {
        let Self { own, foreign } = self;
        let Some(foreign) = foreign else {
            let settled = own.converge(gap, sink)?;
            return Ok(ConfirmedTrees { own: own.confirmed(settled), foreign: None });
        };
        for _ in 0..ROUNDS {
            let before = foreign.converge(None, &sink)?;
            let settled = own.converge(gap, &sink)?;
            if let Some(still) = foreign.confirm_again(before, &sink)? {
                let foreign = Some(foreign.confirmed(still));
                return Ok(ConfirmedTrees { own: own.confirmed(settled), foreign });
            }
        }
        let problem = "kept changing while the task was read";
        Err(Error::about(Code::ChangedAfterCopying, &foreign.path, problem)
            .with_hint("stop what writes to the roots that have a `from`"))
    }
}

impl ConfirmedTrees<'_> {
    pub(crate) fn each(&self) -> impl Iterator<Item = &Confirmed<'_>> {
        [&self.own].into_iter().chain(&self.foreign)
    }

    pub(crate) fn parts(&self, times: bool) -> Vec<Part> {
        self.each().flat_map(|tree| tree.parts(times)).collect()
    }

    pub(crate) fn evidence(&self) -> Evidence {
        self.each().map(|tree| tree.evidence).fold(Evidence::Stamps, Evidence::weakest)
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        self.each().flat_map(Confirmed::warnings).collect()
    }

    /// The mode for a folder of `group` that is no more open than any source was.
    pub(crate) fn openness(&self, group: u32) -> u32 {
        self.each().fold(0o777, |mode, tree| mode & tree.openness(group))
    }
}
