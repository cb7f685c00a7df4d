//! Checks who signed a snapshot, and then that a tree matches its manifest.

mod archive;
mod damage;
mod followed;

use std::path::{Path, PathBuf};

use serde::Serialize;

use self::archive::ArchiveCheck;
use self::damage::Damaged;
use super::only::{self, Piece};
use super::unpack::Archive;
use crate::base::{Code, Control, Error, RelPath, Result};
use crate::fs::{Cursor, paths};
use crate::git::DOT_GIT;
use crate::model::{Difference, Field, Manifest, Modes, Node, Role, Root, Totals};
use crate::select::{Filter, RootPlan, Selection, Symlinks};
use crate::snapshot::{self, Snapshot, Summary, Trust, Trusted};
use crate::snapshot::{Comparison, check_each};
use crate::sys::{Dir, Kind, ListBuffer};

/// Checks a snapshot, or another directory, against a trusted manifest.
#[derive(Clone, Debug, Default)]
pub struct Verify {
    trust: Trust,
    tree: Option<(PathBuf, Selection)>,
    only: Vec<PathBuf>,
    ignore_modes: bool,
    no_mount_points: bool,
}

/// A snapshot that is trusted and intact.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// Which snapshot it is.
    #[serde(flatten)]
    pub summary: Summary,
    /// What a person should know.
    pub warnings: Vec<String>,
}

impl Verify {
    /// Trusts the user's own list of signers, and checks the snapshot's own tree.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whose snapshots are accepted.
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// Checks the snapshot's roots in `directory` instead: a source, a run's
    /// workspace, or a copy of the frozen tree.
    pub fn tree(self, directory: impl Into<PathBuf>, selection: Selection) -> Self {
        Self { tree: Some((directory.into(), selection)), ..self }
    }

    /// Checks only what is at the paths that are named this way, and below them.
    pub fn only(mut self, path: impl Into<PathBuf>) -> Self {
        self.only.push(path.into());
        self
    }

    /// Passes over modes, for a copy that lost them in transit.
    pub fn ignore_modes(self, ignore_modes: bool) -> Self {
        Self { ignore_modes, ..self }
    }

    /// Requires the other directory to hold each mount's files. Otherwise an empty
    /// directory is taken for a mount point, and the snapshot's copy is checked.
    pub fn no_mount_points(self, no_mount_points: bool) -> Self {
        Self { no_mount_points, ..self }
    }

    /// A tree that differs gives [`Code::Differs`](crate::base::Code::Differs), with every difference.
    /// For a stored snapshot, [`Error::shared_with`] gives the others that have its damage.
    pub fn run(&self, snapshot: &Snapshot, control: &Control) -> Result<Verified> {
        let Trusted { manifest, summary } = snapshot.authenticate(&self.trust, control)?;
        let check_own = |paths: &[RelPath]| {
            let damaged = Damaged { snapshot, manifest: &manifest };
            check_each(snapshot, &manifest, paths, !self.ignore_modes, control)
                .map_err(|error| damaged.explain(error, control))
        };
        let warnings = self.check(&manifest, snapshot.tree().ok(), check_own, control)?;
        Ok(Verified { summary, warnings })
    }

    /// As [`Self::run`]. The archive is read once, and nothing is extracted.
    pub fn run_on_archive(&self, archive: &Archive, control: &Control) -> Result<Verified> {
        archive.read(Some(&self.trust), control, |Trusted { manifest, summary }, base, members| {
            let manifest = &manifest;
            let checks_modes = !self.ignore_modes;
            let check_own = |paths: &[RelPath]| {
                ArchiveCheck { manifest, base, paths, checks_modes, control }.run(members)
            };
            Ok(Verified { summary, warnings: self.check(manifest, None, check_own, control)? })
        })
    }

    /// `check_own` checks the snapshot's own files at some paths. Returns the warnings.
    fn check(
        &self,
        manifest: &Manifest,
        own_tree: Option<Dir>,
        check_own: impl FnOnce(&[RelPath]) -> Result<()>,
        control: &Control,
    ) -> Result<Vec<String>> {
        let only = only::paths(manifest, &self.only)?;
        control.expect_bytes(Totals::of(only.iter().flat_map(|path| manifest.subtree(path))).bytes);
        let Some((directory, selection)) = &self.tree else {
            return check_own(&only)
                .map(|()| Vec::from_iter(manifest.dangling_links_warning(None)));
        };
        let mut selection =
            selection.for_comparison(directory, manifest, own_tree.as_ref(), control)?;
        selection.include_git |= manifest.content().any(|entry| entry.path.name() == Some(DOT_GIT));
        let filter = Filter::new(&selection)?;
        let pieces = Piece::at(manifest, &only);
        let is_named = |piece: &&Piece| only.contains(piece.path);
        if let Some(made) = pieces.iter().find(|p| p.root.role == Role::Git && is_named(p)) {
            let problem = "is in a made .git, which git rewrites when it is used";
            return Err(Error::about(Code::Usage, made.path, problem)
                .with_hint("leave out --tree to check the snapshot's own"));
        }
        let unbound = self.check_other(manifest, pieces, directory, &filter, control)?;
        if !unbound.is_empty() {
            check_own(&Vec::from_iter(unbound.iter().map(|piece| piece.path.clone())))?;
        }
        let warning = |piece: &Piece| {
            format!(
                "{} is an empty mount point, so the snapshot's copy was checked",
                piece.root.target
            )
        };
        Ok(unbound.iter().map(warning).collect())
    }

    /// Compares `directory`, and returns the mounts that are only empty mount points there.
    fn check_other<'m>(
        &self,
        manifest: &Manifest,
        pieces: Vec<Piece<'m>>,
        directory: &Path,
        filter: &Filter,
        control: &Control,
    ) -> Result<Vec<Piece<'m>>> {
        let top = paths::open_dir(directory)?;
        let mut differences = Vec::new();
        let mut unbound = Vec::new();
        // Git rewrites a `.git` whenever it is used, so a made one is passed over.
        let pieces = pieces.into_iter().flat_map(Piece::with_inner);
        for piece in pieces.filter(|piece| piece.root.role != Role::Git) {
            let root = piece.root;
            if !self.no_mount_points && is_empty_mount_point(&top, root) {
                unbound.push(piece);
                continue;
            }
            let modes = (!self.ignore_modes).then(|| expected_modes(&top, manifest, &root.target));
            let comparison = Comparison {
                entries: &manifest.entries,
                algorithm: manifest.algorithm(),
                top: &top,
                shown: directory,
                modes,
                filter: Some(filter),
                control,
            };
            let nested = piece.nested().map(|inner| inner.path.clone()).collect();
            let plan = RootPlan { nested, ..RootPlan::plain(piece.path.clone()) };
            let found = if filter.selection.symlinks == Some(Symlinks::Follow) {
                let mut found = followed::differences(
                    manifest,
                    piece.path,
                    directory,
                    &filter.selection,
                    control,
                )?;
                found.retain(|found| !(self.ignore_modes && found.fields == [Field::Mode]));
                found
                    .retain(|found| !plan.nested.iter().any(|inner| found.path.starts_with(inner)));
                found
            } else {
                comparison.run_within(plan)?
            };
            differences
                .extend(found.into_iter().filter(|found| !is_expected(manifest, root, found)));
        }
        // Where a whole root is missing, so are those in it, and each of them says so again.
        differences.sort_by(|a: &Difference, b| a.path.cmp(&b.path));
        differences.dedup();
        if differences.is_empty() {
            return Ok(unbound);
        }
        Err(snapshot::differs(
            directory,
            differences,
            "--exclude what may differ, or materialize the snapshot into a new directory",
        ))
    }
}

/// Whether a workspace that got `root` may differ from it in this way.
fn is_expected(manifest: &Manifest, root: &Root, found: &Difference) -> bool {
    if root.role == Role::Merge {
        // The neighbours of merged files stay, and so do the modes of their directories.
        let listed = RelPath::parse(&found.path).ok().and_then(|path| manifest.entry(&path));
        return listed.is_none_or(|entry| entry.is_directory() && found.fields == [Field::Mode]);
    }
    // Capture takes nothing from a scratch directory, and runs are meant to write there.
    root.scratch.iter().any(|scratch| found.path.starts_with(root.target.join(scratch.borrowed())))
}

fn is_empty_mount_point(top: &Dir, root: &Root) -> bool {
    let mut cursor = Cursor::new(top);
    let mut is_empty = root.role == Role::Mount;
    match cursor.enter(root.target.borrowed()) {
        Ok(dir) => {
            dir.list(&mut ListBuffer::default(), |_, _, _| is_empty = false).is_ok() && is_empty
        }
        Err(_) => {
            let stat = cursor.parent_of(&root.target).and_then(|(dir, name)| dir.stat_child(name));
            is_empty
                && stat
                    .is_ok_and(|stat| stat.identity.kind() == Kind::File && stat.identity.size == 0)
        }
    }
}

/// Tells a copy of the frozen tree from a workspace. A root counts as frozen if its
/// top, and its first entry that the manifest lists as writable, are both read-only.
fn expected_modes(top: &Dir, manifest: &Manifest, target: &RelPath) -> Modes {
    let was_writable = |node: &Node| match node {
        Node::Directory { mode } => mode & 0o200 != 0,
        Node::File(file) => file.mode & 0o200 != 0,
        Node::Symlink { .. } => false,
    };
    let mut cursor = Cursor::new(top);
    let mut is_read_only = |path: &RelPath| {
        let stat = match path.is_root() {
            true => top.stat(),
            false => cursor.parent_of(path).and_then(|(dir, name)| dir.stat_child(name)),
        };
        stat.is_ok_and(|stat| stat.identity.mode & 0o200 == 0)
    };
    let writable = manifest.subtree(target).iter().find(|entry| was_writable(&entry.node));
    let is_frozen = is_read_only(target) && writable.is_some_and(|entry| is_read_only(&entry.path));
    if is_frozen { Modes::Frozen } else { Modes::Thawed }
}
