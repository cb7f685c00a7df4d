//! Roots that are read from other directories than the source's own.
//!
//! One walk has one top, so they get a second source, whose top lies above them all.

use std::path::{Path, PathBuf};

use super::source::refuse_overlap;
use super::{Asset, Confirmed, Live, Sink, Source, Stillness};
use crate::base::{Code, Control, Error, RelPath, Result};
use crate::fs::paths;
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

    /// Only a capture reads two trees. Any other job would silently leave roots out.
    pub(super) fn refuse_foreign(&self) -> Result<()> {
        self.elsewhere.first().map_or(Ok(()), |(_, asset)| {
            Err(Error::about(
                Code::Usage,
                &asset.source,
                "has a `from`, which only a capture can read",
            ))
        })
    }
}

impl Live {
    /// As [`Self::settle`], for two trees at one instant. If `other` is the same before and
    /// after this tree's instant, then it was so at that instant.
    pub(crate) fn settle_with<'a, S: Sink>(
        &'a mut self,
        other: &'a mut Self,
        sink: impl Fn() -> S + Sync,
    ) -> Result<[Confirmed<'a>; 2]> {
        for _ in 0..ROUNDS {
            let before = other.converge(None, &sink)?;
            let own = self.converge(None, &sink)?;
            if let Some(still) = other.confirm_again(before, &sink)? {
                return Ok([self.confirmed(own), other.confirmed(still)]);
            }
        }
        Err(Error::about(
            Code::ChangedAfterCopying,
            &other.path,
            "kept changing while the task was read",
        )
        .with_hint("stop what writes to the roots that have a `from`"))
    }
}
