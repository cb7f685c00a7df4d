//! The steps that turn a directory into its goal, as a survey found them.

use super::goal::{Row, Want};
use crate::base::RelPath;
use crate::model::{Difference, Field, Placed};
use crate::sys::{Kind, Stat};

/// One path at which the directory is not what it must be.
pub(crate) struct Step<'a> {
    pub(crate) path: RelPath,
    pub(crate) found: Option<Found>,
    /// The row of what must be there instead, if anything must.
    pub(crate) wanted: Option<&'a Row>,
    /// What differs, if there are both.
    pub(crate) fields: Vec<Field>,
}

pub(crate) struct Found {
    pub(crate) stat: Stat,
    /// A link's text.
    pub(crate) link: Option<Box<[u8]>>,
    /// It is a directory that lies too deep for a survey to enter.
    pub(crate) is_unexplored: bool,
}

impl Placed for Step<'_> {
    fn path(&self) -> &RelPath {
        &self.path
    }
}

impl Step<'_> {
    pub(crate) fn found_kind(&self) -> Option<Kind> {
        self.found.as_ref().map(|found| found.stat.identity.kind())
    }

    /// Whether a directory stays where it is, and only gets another mode.
    pub(crate) fn is_chmod(&self) -> bool {
        self.found_kind() == Some(Kind::Directory) && self.fields == [Field::Mode]
    }

    /// Whether a new entry is written here.
    pub(crate) fn writes(&self) -> bool {
        self.wanted.is_some() && !self.is_chmod()
    }

    /// Whether a directory is made here that is only on the way to the scope.
    pub(crate) fn makes_parent(&self) -> bool {
        self.wanted.is_some_and(|row| matches!(row.want, Want::Parent { .. }))
    }
}

/// Each list is in path order once [`Self::merge`] has made it.
#[derive(Default)]
pub(crate) struct Plan<'a> {
    pub(crate) steps: Vec<Step<'a>>,
    /// The entries in the scope that stay as they are, with all below them.
    pub(crate) kept: Vec<RelPath>,
    /// The added directories that stay because they hold something that is kept.
    pub(crate) holders: Vec<Step<'a>>,
    /// Those of `kept` that are other file systems, and that no rule left out.
    pub(crate) other_mounts: Vec<RelPath>,
    /// The paths that must be absent, and are.
    pub(crate) absent: Vec<RelPath>,
    /// The directories whose extended attributes must go.
    pub(crate) with_attributes: Vec<RelPath>,
}

impl<'a> Plan<'a> {
    /// Joins what each thread found.
    pub(crate) fn merge(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for mut part in parts {
            all.steps.append(&mut part.steps);
            all.kept.append(&mut part.kept);
            all.other_mounts.append(&mut part.other_mounts);
            all.absent.append(&mut part.absent);
            all.with_attributes.append(&mut part.with_attributes);
        }
        all.steps.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        for paths in [&mut all.kept, &mut all.other_mounts, &mut all.absent] {
            paths.sort_unstable();
        }
        all.with_attributes.sort_unstable();
        let holds_kept = |step: &mut Step| {
            step.wanted.is_none() && !RelPath::span(&all.kept, &step.path).is_empty()
        };
        all.holders = all.steps.extract_if(.., holds_kept).collect();
        all
    }

    /// The steps that do not lie in a directory which is added, removed or replaced.
    pub(crate) fn topmost(&self) -> impl Iterator<Item = &Step<'a>> {
        let mut whole: Option<&RelPath> = None;
        self.steps.iter().filter(move |step| {
            let is_top = whole.is_none_or(|whole| !step.path.is_within(whole));
            if is_top && !step.is_chmod() {
                whole = Some(&step.path);
            }
            is_top
        })
    }

    /// What the restore does. One change stands for all below a directory that comes or goes.
    pub(crate) fn changes(&self) -> Vec<Difference> {
        let change = |step: &Step| match (&step.found, step.wanted) {
            (None, _) => Some(Difference::added(&step.path)),
            (Some(_), None) => Some(Difference::removed(&step.path)),
            (Some(_), Some(_)) => Difference::modified(&step.path, step.fields.clone()),
        };
        self.topmost().filter_map(change).collect()
    }
}
