//! The steps that turn a directory into its goal, as a survey found them.

use std::borrow::Cow;

use super::goal::{GoalRow, Want};
use crate::base::RelPath;
use crate::model::{Difference, Field, Placed};
use crate::sys::{Identity, Kind, Stat};

/// One path at which the directory is not what it must be.
pub(super) struct Step<'a> {
    pub(super) path: Cow<'a, RelPath>,
    /// It is boxed because a first fill has a step for every entry, and finds none.
    pub(super) found: Option<Box<Found>>,
    /// The row of what must be there instead, if anything must.
    pub(super) wanted: Option<&'a GoalRow<'a>>,
}

pub(super) struct Found {
    pub(super) stat: Stat,
    /// In what it differs from the row, if there is one.
    pub(super) fields: Vec<Field>,
    /// A link's text.
    pub(super) link: Option<Box<[u8]>>,
    /// It is a directory that the survey did not enter, and that goes with all in it.
    pub(super) is_unexplored: bool,
}

impl Placed for Step<'_> {
    fn path(&self) -> &RelPath {
        &self.path
    }
}

impl Step<'_> {
    pub(super) fn found_kind(&self) -> Option<Kind> {
        self.found.as_ref().map(|found| found.stat.identity.kind())
    }

    /// Whether a directory stays where it is, and only gets another mode or owner.
    pub(super) fn is_in_place(&self) -> bool {
        self.found_kind() == Some(Kind::Directory)
            && self.found.as_ref().is_some_and(|found| !found.is_unexplored)
            && self.wanted.is_some_and(|row| row.directory_mode().is_some())
    }

    pub(super) fn differs_in(&self, field: Field) -> bool {
        self.found.as_ref().is_some_and(|found| found.fields.contains(&field))
    }

    /// Whether a new entry is written here.
    pub(super) fn writes(&self) -> bool {
        self.wanted.is_some() && !self.is_in_place()
    }

    /// Whether a directory is made here that is only on the way to the scope.
    pub(super) fn makes_parent(&self) -> bool {
        self.wanted.is_some_and(|row| matches!(row.want, Want::Parent { .. }))
    }
}

/// The lists of paths and steps are in path order once [`Self::merge`] has made them.
#[derive(Default)]
pub(super) struct Plan<'a> {
    pub(super) steps: Vec<Step<'a>>,
    /// The entries in the scope that stay as they are, with all below them.
    pub(super) kept: Vec<RelPath>,
    /// The added directories that stay because they hold something that is kept.
    pub(super) holders: Vec<Step<'a>>,
    /// Those of `kept` that are other file systems, and that no rule left out.
    pub(super) other_mounts: Vec<RelPath>,
    /// The paths that must be absent, and are.
    pub(super) absent: Vec<RelPath>,
    /// The directories whose extended attributes must go.
    pub(super) with_attributes: Vec<RelPath>,
    /// The directories whose times must be set.
    pub(super) mistimed: Vec<RelPath>,
    /// The directories on the way to the scope that must be opened, with the modes they have.
    pub(super) closed: Vec<(RelPath, u32)>,
    /// The rows of the files that only lack the goal's new time.
    pub(super) to_retime: Vec<(usize, Identity)>,
}

impl<'a> Plan<'a> {
    /// Joins what each thread found.
    pub(super) fn merge(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = parts.into_iter();
        let mut all = parts.next().unwrap_or_default();
        for mut part in parts {
            all.steps.append(&mut part.steps);
            all.kept.append(&mut part.kept);
            all.other_mounts.append(&mut part.other_mounts);
            all.absent.append(&mut part.absent);
            all.with_attributes.append(&mut part.with_attributes);
            all.mistimed.append(&mut part.mistimed);
            all.closed.append(&mut part.closed);
            all.to_retime.append(&mut part.to_retime);
        }
        all.steps.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        all.kept.sort_unstable();
        all.other_mounts.sort_unstable();
        all.absent.sort_unstable();
        all.with_attributes.sort_unstable();
        all.closed.sort_unstable();
        all.to_retime.sort_unstable_by_key(|(row, _)| *row);
        let holds_kept = |step: &mut Step| {
            step.wanted.is_none() && !RelPath::span(&all.kept, &step.path).is_empty()
        };
        all.holders = all.steps.extract_if(.., holds_kept).collect();
        all
    }

    /// The steps that do not lie in a directory which is added, removed or replaced.
    pub(super) fn topmost(&self) -> impl Iterator<Item = &Step<'a>> {
        let mut whole: Option<&RelPath> = None;
        self.steps.iter().filter(move |step| {
            let is_top = whole.is_none_or(|whole| !step.path.is_within(whole));
            if is_top && !step.is_in_place() {
                whole = Some(&step.path);
            }
            is_top
        })
    }

    /// Whether nothing that is there is removed or changed.
    pub(super) fn only_adds(&self) -> bool {
        self.steps.iter().all(|step| step.found.is_none())
    }

    /// The directories in which a name is added, removed or replaced, in order.
    pub(super) fn changed_directories(&self) -> Vec<RelPath> {
        let changing = self.steps.iter().filter(|step| !step.is_in_place());
        let mut paths = Vec::new();
        for (parent, _) in changing.filter_map(|step| step.path.split_last()) {
            if paths.last().is_none_or(|last: &RelPath| last.borrowed() != parent) {
                paths.push(parent.to_path());
            }
        }
        paths.sort_unstable();
        paths.dedup();
        paths
    }

    /// What the steps do. One change stands for all below a directory that comes or goes.
    pub(super) fn changes(&self) -> Vec<Difference> {
        let change = |step: &Step| match (&step.found, step.wanted) {
            (None, _) => Some(Difference::added(&step.path)),
            (Some(_), None) => Some(Difference::removed(&step.path)),
            (Some(found), Some(_)) => Difference::modified(&step.path, found.fields.clone()),
        };
        self.topmost().filter_map(change).collect()
    }
}
