//! What must be at each path of a directory. Nothing here touches a file system.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::Standard;
use crate::base::{Name, RelPath, Timestamp};
use crate::git::DOT_GIT;
use crate::git::index_file::MAX_INDEX_BYTES;
use crate::model::{AttemptState, SUPPLIED_MODE};
use crate::model::{Difference, Entry, FileNode, Manifest, MountMode, Node, Placed, Role, Root};
use crate::snapshot::Template;
use crate::sys::with_huge_pages;

/// The part of a directory that may be changed.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// All of it, as if it had been empty.
    Everything,
    /// The snapshot's roots. If paths are given, only what is at or below one of them. A path
    /// that the snapshot lacks must be absent, and one inside a mount is copied.
    Roots { only: &'a [RelPath] },
}

/// The mtime of the files that have none in the manifest, because they come from a commit.
#[derive(Clone, Copy)]
pub(crate) struct NewTime {
    pub(crate) time: Timestamp,
    /// No file has this time yet. So one that differs in nothing else has not been changed,
    /// and only gets the time.
    pub(crate) is_unused: bool,
    /// Every file gets it, whatever the manifest says.
    pub(crate) is_for_all: bool,
    /// A file that is not rewritten may also keep any time from this one until `time`.
    pub(crate) kept_from: Option<Timestamp>,
}

impl NewTime {
    /// A time that no file has yet.
    pub(crate) fn unused(time: Timestamp) -> Self {
        Self { time, is_unused: true, is_for_all: false, kept_from: None }
    }

    /// Whether a file whose row has the mtime `wanted` may keep the mtime `found`.
    pub(super) fn accepts(self, wanted: Timestamp, found: Timestamp) -> bool {
        let is_kept = self.kept_from.is_some_and(|from| (from..=self.time).contains(&found));
        wanted == found || (wanted == self.time && is_kept)
    }
}

/// What must be at one path.
pub(super) enum Want {
    /// This entry. A file without an mtime may have any.
    Entry(Node),
    /// This empty directory or file. It is boxed so that each of a million rows is smaller.
    MountPoint(Box<Node>),
    /// A directory on the way to the scope. It gets `mode` only if it has to be made.
    Parent {
        mode: u32,
        is_in_root: bool,
    },
    /// Anything. If it is a directory, it may hold paths that must be absent.
    Anything,
    Nothing,
}

pub(super) struct GoalRow<'a> {
    pub(super) path: Cow<'a, RelPath>,
    pub(super) want: Want,
    /// It was written from the commit that a made `.git` holds.
    pub(super) is_checked_out: bool,
}

impl Placed for GoalRow<'_> {
    fn path(&self) -> &RelPath {
        &self.path
    }
}

impl GoalRow<'_> {
    fn new(path: RelPath, want: Want) -> Self {
        Self { path: Cow::Owned(path), want, is_checked_out: false }
    }

    /// The entry that must be here, if the path is in the scope.
    pub(super) fn node(&self) -> Option<&Node> {
        match &self.want {
            Want::Entry(node) => Some(node),
            Want::MountPoint(node) => Some(node),
            Want::Parent { .. } | Want::Anything | Want::Nothing => None,
        }
    }

    pub(super) fn file(&self) -> Option<&FileNode> {
        match self.node()? {
            Node::File(file) => Some(file),
            _ => None,
        }
    }

    /// The mode with which a directory is made here, if one belongs here.
    pub(super) fn directory_mode(&self) -> Option<u32> {
        match (self.node(), &self.want) {
            (Some(Node::Directory { mode }), _) | (_, Want::Parent { mode, .. }) => Some(*mode),
            _ => None,
        }
    }

    /// The entry that is written here if the path is empty.
    pub(super) fn entry(&self) -> Option<Entry> {
        let directory = self.directory_mode().map(|mode| Node::Directory { mode });
        let node = directory.or_else(|| self.node().cloned())?;
        Some(Entry { path: self.path().clone(), node })
    }
}

pub(crate) struct Goal<'a> {
    /// In manifest order, with a row for each parent. The first is the directory itself.
    pub(super) rows: Vec<GoalRow<'a>>,
    /// The roots that get only a mount point.
    pub(crate) mount_points: Vec<&'a Root>,
    pub(super) standard: Standard,
    pub(super) new_time: NewTime,
    /// Whether every addition goes, whatever it is.
    pub(super) takes_everything: bool,
    /// Whether a file on the way to the scope is replaced, and a closed directory there is
    /// opened. Inside a root, a link is replaced too. Otherwise these are refused.
    pub(crate) clears_the_way: bool,
    /// The index of a made `.git`, if the snapshot has one.
    pub(super) git_index: Option<RelPath>,
    /// The checkpoint that is laid over the snapshot.
    pub(super) checkpoint: Option<Template<'a>>,
    /// The paths at which an overlay must hide what its lower layer has.
    pub(super) whiteouts: Vec<&'a RelPath>,
}

impl<'a> Goal<'a> {
    pub(crate) fn new(
        manifest: &'a Manifest,
        scope: Scope,
        mounts: MountMode,
        standard: Standard,
        new_time: NewTime,
    ) -> Self {
        let index = RelPath::from(DOT_GIT).child(Name::literal("index"));
        let mut goal = Self {
            rows: with_huge_pages(Vec::with_capacity(manifest.entries.len() + 1)),
            mount_points: Vec::new(),
            standard,
            new_time,
            takes_everything: matches!(scope, Scope::Everything),
            clears_the_way: false,
            checkpoint: None,
            whiteouts: Vec::new(),
            git_index: manifest.git_roots().next().map(|_| index),
        };
        let only = match scope {
            Scope::Everything => &[],
            Scope::Roots { only } => only,
        };
        goal.add_entries(manifest, mounts, only);
        if let Some(undo) = &manifest.undo {
            goal.add_absent(&undo.absent);
        }
        if let Some(deleted) = &manifest.deleted {
            goal.add_absent(deleted);
        }
        if !only.is_empty() {
            goal.narrow_to(only);
        }
        goal
    }

    /// Makes the goal that of `checkpoint`, whose base has the manifest `base`. Under an
    /// overlay, what it has in a mount goes into the mount point.
    pub(crate) fn lay_over(&mut self, checkpoint: Template<'a>, base: &Manifest) {
        let saved = checkpoint.manifest;
        let row_of = |entry: &'a Entry| GoalRow {
            path: Cow::Borrowed(&entry.path),
            want: Want::Entry(entry.node.clone()),
            is_checked_out: false,
        };
        let mut rows = with_huge_pages(Vec::with_capacity(self.rows.len() + saved.entries.len()));
        rows.extend(saved.laid_over(std::mem::take(&mut self.rows), row_of));
        self.rows = rows;
        self.checkpoint = Some(checkpoint);
        let is_in_lower_layer = |path: &&RelPath| {
            let mut mounts = self.mount_points.iter().map(|root| &root.target);
            base.entry(path).is_some()
                && mounts.any(|mount| path.is_within(mount) || mount.is_within(path))
        };
        self.whiteouts =
            self.state().iter().flat_map(|state| &state.absent).filter(is_in_lower_layer).collect();
        // An index that was saved with its time could not be read, and comes back as it was.
        self.git_index.take_if(|index| {
            saved.entry(index).is_some_and(|entry| {
                entry.file().is_none_or(|file| file.mtime.is_some() || file.size > MAX_INDEX_BYTES)
            })
        });
    }

    pub(super) fn state(&self) -> Option<&'a AttemptState> {
        self.checkpoint?.attempt_state()
    }

    /// The standard for the directory or link at `path`, to which a checkpoint may give a time.
    pub(super) fn standard_at(&self, path: &RelPath) -> Standard {
        let times = self.state().map_or(&[][..], |state| &state.times);
        match (self.standard, times.binary_search_by(|(dated, _)| dated.cmp(path))) {
            (Standard::Fresh { top, .. }, Ok(index)) => {
                Standard::Fresh { time: times[index].1, top }
            }
            (standard, _) => standard,
        }
    }

    fn add_entries(&mut self, manifest: &'a Manifest, mounts: MountMode, only: &[RelPath]) {
        let is_mount_point = |root: &&Root| {
            let is_inside = |path: &RelPath| *path != root.target && path.is_within(&root.target);
            root.role == Role::Mount
                && !mounts.copies(manifest.top_of(root))
                && !only.iter().any(is_inside)
        };
        static TOP: LazyLock<Entry> = LazyLock::new(|| Entry::supplied(RelPath::root()));
        let mut ahead = manifest.roots.iter().peekable();
        // The roots that hold the entry, outermost first.
        let mut holding = Vec::<&Root>::new();
        let mut mount_point = None;
        for Entry { path, node } in [&*TOP].into_iter().chain(&manifest.entries) {
            if mount_point.is_some_and(|root: &Root| path.is_within(&root.target)) {
                continue;
            }
            while holding.pop_if(|root| !path.is_within(&root.target)).is_some() {}
            let starting = ahead.next_if(|root| root.target == *path);
            holding.extend(starting);
            mount_point = starting.filter(is_mount_point);
            self.mount_points.extend(mount_point);

            let role = holding.last().map(|root| root.role);
            let is_in_scope =
                self.takes_everything || holding.iter().any(|root| root.role != Role::Merge);
            let want = match node {
                _ if mount_point.is_some() => Want::MountPoint(emptied(node, manifest).into()),
                Node::Directory { mode } if !is_in_scope => {
                    Want::Parent { mode: *mode, is_in_root: role.is_some() }
                }
                Node::File(file) => {
                    let mtime = self.mtime_of(file, role, manifest);
                    Want::Entry(Node::File(FileNode { mtime, ..*file }))
                }
                _ => Want::Entry(node.clone()),
            };
            let is_checked_out = role == Some(Role::Checkout);
            self.rows.push(GoalRow { path: Cow::Borrowed(path), want, is_checked_out });
        }
    }

    fn mtime_of(
        &self,
        file: &FileNode,
        role: Option<Role>,
        manifest: &Manifest,
    ) -> Option<Timestamp> {
        // Hidden tests replace files from which the task's setup may have built something.
        if self.new_time.is_for_all
            || manifest.is_built_twin()
            || role.is_some_and(Role::is_from_commit)
        {
            Some(self.new_time.time)
        } else if manifest.undo.is_some() {
            file.mtime
        } else {
            Some(file.mtime_on_disk())
        }
    }

    /// `absent` is in order, and none of its paths has a row.
    fn add_absent(&mut self, absent: &[RelPath]) {
        let has_row = |path: &RelPath| self.has(path) || absent.binary_search(path).is_ok();
        let mut parents = BTreeSet::new();
        for path in absent {
            let mut parent = path.parent();
            while let Some(path) = parent.filter(|path| !has_row(path) && !parents.contains(path)) {
                parent = path.parent();
                parents.insert(path);
            }
        }
        self.rows.extend(parents.into_iter().map(|path| GoalRow::new(path, Want::Anything)));
        self.rows.extend(absent.iter().map(|path| GoalRow::new(path.clone(), Want::Nothing)));
        self.rows.sort_by(|a, b| a.path.cmp(&b.path));
    }

    /// `only` is in order, and none of its paths lies in another.
    fn narrow_to(&mut self, only: &[RelPath]) {
        let unlisted: Vec<_> = only.iter().filter(|path| !self.has(path)).cloned().collect();
        self.add_absent(&unlisted);
        let is_named = |path: &RelPath| is_within_any(path, only);
        let leads_to_named = |path: &RelPath| !RelPath::span(only, path).is_empty();
        let leads_to_listed =
            |path: &RelPath| RelPath::span(only, path).len() > RelPath::span(&unlisted, path).len();
        self.mount_points.retain(|root| is_named(&root.target));
        self.rows.retain(|row| is_named(&row.path) || leads_to_named(&row.path));
        for row in self.rows.iter_mut().filter(|row| !is_named(&row.path)) {
            row.want = match row.want {
                _ if !leads_to_listed(&row.path) => Want::Anything,
                Want::Entry(Node::Directory { mode }) => Want::Parent { mode, is_in_root: false },
                Want::Parent { mode, is_in_root } => Want::Parent { mode, is_in_root },
                _ => Want::Anything,
            };
        }
    }

    /// Lets whatever is at `path` stay as it is.
    pub(crate) fn leave_alone(&mut self, path: &RelPath) {
        let span = GoalRow::span(&self.rows, path);
        self.rows.splice(span, [GoalRow::new(path.clone(), Want::Anything)]);
        self.mount_points.retain(|root| !root.target.is_within(path));
    }

    fn has(&self, path: &RelPath) -> bool {
        GoalRow::find(&self.rows, path).is_some()
    }

    pub(super) fn has_directory(&self, path: &RelPath) -> bool {
        let node = GoalRow::find(&self.rows, path).and_then(|index| self.rows[index].node());
        matches!(node, Some(Node::Directory { .. }))
    }

    /// Whether the directory itself is in the scope.
    pub(crate) fn covers_top(&self) -> bool {
        self.rows[0].node().is_some()
    }

    /// Each `.git` that would be written to.
    pub(crate) fn git_directories(&self) -> impl Iterator<Item = &RelPath> {
        let rows = self.rows.iter().filter(|row| row.path.name() == Some(DOT_GIT));
        rows.filter(|row| row.entry().is_some()).map(|row| row.path())
    }

    /// What an empty directory would get, in manifest order.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> {
        self.rows[1..].iter().filter_map(GoalRow::entry)
    }

    /// The changes that a missing directory would get.
    pub(crate) fn all_added(&self) -> Vec<Difference> {
        let tops = GoalRow::children(&self.rows, 1..self.rows.len());
        let made = tops.filter_map(|index| self.rows[index].entry());
        made.map(|entry| Difference::added(&entry.path)).collect()
    }

    /// Whether a directory at `path` may be part of an overlay's upper layer that hides a mount.
    pub(super) fn leads_to_mount_point(&self, path: &RelPath) -> bool {
        let next = self.mount_points.partition_point(|root| root.target < *path);
        self.mount_points.get(next).is_some_and(|root| root.target.is_within(path))
    }
}

/// Whether `path` is at or below one of `sorted`, none of which lies in another.
pub(super) fn is_within_any(path: &RelPath, sorted: &[RelPath]) -> bool {
    let before = &sorted[..sorted.partition_point(|other| other <= path)];
    before.last().is_some_and(|other| path.is_within(other))
}

/// An empty directory, or an empty file, to bind a root over.
fn emptied(node: &Node, manifest: &Manifest) -> Node {
    let Node::File(file) = node else { return Node::Directory { mode: SUPPLIED_MODE } };
    let hash = manifest.algorithm().hash(b"");
    Node::File(FileNode { size: 0, mtime: Some(file.mtime_on_disk()), hash, ..*file })
}
