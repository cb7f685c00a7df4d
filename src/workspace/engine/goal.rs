//! What a restore must bring about, path by path. Nothing here touches a file system.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::{Code, Error, RelPath, Result, Timestamp};
use crate::model::{Entry, FileNode, Manifest, Node, Placed, Role, Root, SUPPLIED_MODE};

/// How a workspace gets the roots that are mounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mounts {
    /// As empty mount points.
    Points,
    Copies,
}

/// The part of a directory that a restore may touch.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// The snapshot's roots. If paths are given, only what is at or below one of them.
    Roots { only: &'a [PathBuf] },
    /// All of it, as if it had been empty.
    Everything,
}

/// What must be at one path.
pub(crate) enum Want {
    /// This entry. A file without an mtime must have the time at which it was delivered.
    Entry(Node),
    /// This empty directory or file.
    MountPoint(Node),
    /// A directory on the way to the scope. It gets this mode only if it has to be made.
    Parent {
        mode: u32,
    },
    /// Anything. If it is a directory, it may hold paths that must be absent.
    Anything,
    Nothing,
}

pub(crate) struct Row {
    pub(crate) path: RelPath,
    pub(crate) want: Want,
}

impl Placed for Row {
    fn path(&self) -> &RelPath {
        &self.path
    }
}

impl Row {
    /// The entry that must be here, if the path is in the scope.
    pub(crate) fn node(&self) -> Option<&Node> {
        match &self.want {
            Want::Entry(node) | Want::MountPoint(node) => Some(node),
            Want::Parent { .. } | Want::Anything | Want::Nothing => None,
        }
    }
}

pub(crate) struct Goal<'a> {
    /// In manifest order, with a row for each parent. The first is the directory itself.
    pub(crate) rows: Vec<Row>,
    /// The roots that get only a mount point.
    pub(crate) mount_points: Vec<&'a Root>,
    /// Whether the scope is [`Scope::Everything`].
    pub(crate) is_reset: bool,
}

impl<'a> Goal<'a> {
    pub(crate) fn new(manifest: &'a Manifest, scope: Scope, mounts: Mounts) -> Result<Self> {
        let mut goal = Self::of_entries(manifest, scope, mounts);
        if let Some(undo) = &manifest.undo {
            goal.add_absent(&undo.absent);
        }
        if let Scope::Roots { only: only @ [_, ..] } = scope {
            let only: Vec<_> = only.iter().map(|path| goal.find(path)).collect::<Result<_>>()?;
            goal.narrow_to(&only);
        }
        Ok(goal)
    }

    fn of_entries(manifest: &'a Manifest, scope: Scope, mounts: Mounts) -> Self {
        let rows = Vec::with_capacity(manifest.entries.len() + 1);
        let is_reset = matches!(scope, Scope::Everything);
        let mut goal = Self { rows, mount_points: Vec::new(), is_reset };
        let top = Entry::supplied(RelPath::root());
        let (mut ahead, mut open) = (manifest.roots.iter().peekable(), Vec::<&Root>::new());
        for Entry { path, node } in [&top].into_iter().chain(&manifest.entries) {
            while open.pop_if(|root| !path.is_within(&root.target)).is_some() {}
            open.extend(ahead.next_if(|root| root.target == *path));
            let is_in_scope = is_reset || open.iter().any(|root| root.role != Role::Merge);
            let innermost = open.last().copied();
            let mount = innermost.filter(|r| r.role == Role::Mount && mounts == Mounts::Points);
            let want = match (node, mount) {
                (_, Some(root)) if root.target != *path => continue,
                (_, Some(root)) => {
                    goal.mount_points.push(root);
                    Want::MountPoint(emptied(node, manifest))
                }
                (Node::Directory { mode }, None) if !is_in_scope => Want::Parent { mode: *mode },
                (Node::File(file), None) => {
                    let takes_any_time = manifest.undo.is_some()
                        || innermost.is_some_and(|root| root.role.is_from_commit());
                    let mtime = file.mtime.or((!takes_any_time).then_some(Timestamp::FIXED));
                    Want::Entry(Node::File(FileNode { mtime, ..*file }))
                }
                _ => Want::Entry(node.clone()),
            };
            goal.rows.push(Row { path: path.clone(), want });
        }
        goal
    }

    fn add_absent(&mut self, absent: &[RelPath]) {
        let has_row = |path: &RelPath| {
            Row::find(&self.rows, path).is_some() || absent.binary_search(path).is_ok()
        };
        let mut parents = BTreeSet::new();
        for path in absent {
            let mut parent = path.parent();
            while let Some(path) = parent.filter(|path| !has_row(path) && !parents.contains(path)) {
                parent = path.parent();
                parents.insert(path);
            }
        }
        self.rows.extend(parents.into_iter().map(|path| Row { path, want: Want::Anything }));
        self.rows.extend(absent.iter().map(|path| Row { path: path.clone(), want: Want::Nothing }));
        self.rows.sort_by(|a, b| a.path.cmp(&b.path));
    }

    /// The path that an argument of `--only` names.
    fn find(&self, asked: &Path) -> Result<RelPath> {
        let path = RelPath::parse(asked).map_err(|problem| {
            Error::about(Code::Usage, asked, problem)
                .with_hint("give --only a path relative to the top of the snapshot")
        })?;
        if Row::find(&self.rows, &path).is_some() {
            return Ok(path);
        }
        Err(match self.mount_points.iter().find(|root| path.is_within(&root.target)) {
            Some(root) => {
                Error::about(Code::Usage, asked, format!("is inside the mount {}", root.target))
                    .with_hint("add --copy-mounts to restore the files of a mount")
            }
            None => Error::about(Code::NotFound, asked, "is not in the snapshot")
                .with_hint("to delete what was added, name the directory that holds it"),
        })
    }

    fn narrow_to(&mut self, only: &[RelPath]) {
        let is_named = |path: &RelPath| only.iter().any(|named| path.is_within(named));
        self.mount_points.retain(|root| is_named(&root.target));
        self.rows.retain_mut(|row| {
            if is_named(&row.path) {
                return true;
            }
            row.want = match row.want {
                Want::Entry(Node::Directory { mode }) | Want::Parent { mode } => {
                    Want::Parent { mode }
                }
                _ => Want::Anything,
            };
            only.iter().any(|named| named.is_within(&row.path))
        });
    }
}

/// An empty directory, or an empty file, to bind a root over.
fn emptied(node: &Node, manifest: &Manifest) -> Node {
    let Node::File(file) = node else { return Node::Directory { mode: SUPPLIED_MODE } };
    let (mtime, hash) = (Some(file.mtime_on_disk()), manifest.algorithm().hash(b""));
    Node::File(FileNode { size: 0, mtime, hash, ..*file })
}
