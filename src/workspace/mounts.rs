//! Makes the snapshot's mounts ready for a command: bound, under an overlay, or copied.
//!
//! During an attempt the recorded mode only moves on, from read-only to overlay to copy,
//! and each mount is copied at most once. So nothing that a command has deleted comes back.

use std::path::Path;

use super::Workspace;
use super::engine::{Goal, Mtimes, Scope, Standard};
use super::layer::MountFiles;
use super::mount_point::{self, MountPoint};
use crate::base::{Code, Context, Control, Error, RelPath, Result};
use crate::fs::WorkFolder;
use crate::fs::{self, Cursor, paths};
use crate::model::{Manifest, Modes, MountMode, Node, Root};
use crate::sandbox::{Access, Bubblewrap, Mount, RESET_HINT, View, below};
use crate::snapshot::{TREE, Template};
use crate::store::{Layer, Store};
use crate::sys::{Dir, Volume};

/// The mounts as one command gets them.
pub(crate) struct Mounts {
    pub(crate) mode: MountMode,
    /// Why they are copied although an overlay was wanted.
    pub(crate) why_copied: Option<String>,
    /// By their paths in the workspace. A later one lies over an earlier one.
    placed: Vec<(RelPath, Mount)>,
    /// An overlay's lower layer and work directory, which stay locked while the command runs.
    overlay: Option<(Layer, WorkFolder)>,
}

impl Mounts {
    /// Adds the workspace and its mounts, at the resolved path `at`.
    pub(crate) fn add_to(&self, view: &mut View, at: &Path) {
        for (path, mount) in &self.placed {
            view.insert(below(at, path), mount.clone());
        }
        // An allowed path may hold the workspace's parent.
        if let Some(work) = self.overlay.as_ref().map(|(_, work)| work.path())
            && view.on_host(&work).is_some_and(|shown| shown == work)
        {
            view.insert(work, Mount::Mask);
        }
    }
}

fn directory_mounts(manifest: &Manifest) -> Vec<&Root> {
    manifest
        .mounts()
        .filter(|root| matches!(manifest.top_of(root), Node::Directory { .. }))
        .collect()
}

pub(super) fn needs_overlay(manifest: &Manifest) -> bool {
    !directory_mounts(manifest).is_empty()
}

/// Why `dir`, which is at `path`, cannot be the upper layer of an overlay. The kernel may
/// still refuse one later.
pub(super) fn why_no_overlay(
    dir: &Dir,
    path: &Path,
    bubblewrap: &Bubblewrap,
    control: &Control,
) -> Result<Option<String>> {
    let parent = paths::open_dir(path.parent().unwrap_or(path))?;
    let reason = if !bubblewrap.has_overlays(control)? {
        "this version of bubblewrap has no overlays"
    } else if dir.volume().cannot("stat", path)? == Volume::Overlay {
        "the workspace is on overlayfs, which cannot hold an upper layer"
    } else if dir.is_mounted_on(&parent).cannot("stat", path)? {
        "the workspace is a mount point, so an overlay's work directory cannot lie beside it"
    } else if !dir.supports_user_attributes() {
        // Such an overlay mounts, and then fails when a directory is replaced.
        "the workspace's file system has no extended attributes, which an overlay needs"
    } else {
        return Ok(None);
    };
    Ok(Some(reason.to_owned()))
}

impl Workspace<'_> {
    /// Provides the mounts in the `wanted` mode, or as copies if an overlay cannot be had.
    /// `why_copied` is the reason for that, if the caller knows one.
    pub(crate) fn provide_mounts(
        &mut self,
        template: Template,
        store: &Store,
        wanted: MountMode,
        mut why_copied: Option<String>,
    ) -> Result<Mounts> {
        let manifest = template.manifest;
        if self.record.mounts == MountMode::ReadOnly {
            manifest
                .mounts()
                .try_for_each(|root| mount_point::prepare(&self.dir, manifest, root))?;
        }
        self.empty_scratch(&manifest.scratch_paths());
        let own = Mount::Bind { source: self.dir.path.clone(), access: Access::Writable };
        let mut placed = vec![(RelPath::root(), own)];
        if wanted == MountMode::ReadOnly {
            placed.extend(self.read_only_mounts(template, store)?);
            return Ok(Mounts { mode: wanted, why_copied: None, placed, overlay: None });
        }

        let is_copied = self.record.mounts == MountMode::Copy || self.record.is_copying_mounts;
        let mut mode = if is_copied || why_copied.is_some() { MountMode::Copy } else { wanted };
        let mut overlay = None;
        let roots = &directory_mounts(manifest);
        if mode == MountMode::Overlay && !roots.is_empty() {
            // An overlay's work directory must be on the workspace's file system.
            let parent = self.dir.path.parent().unwrap_or(&self.dir.path);
            let threads = self.control.threads();
            match paths::open_dir(parent).and_then(|dir| WorkFolder::inside(dir, parent, threads)) {
                Ok(work) => {
                    let layer =
                        MountFiles { template, roots, store, control: self.control }.layer()?;
                    let upper = self.dir.path.clone();
                    placed[0].1 =
                        Mount::Overlay { lower: layer.tree_path(), upper, work: work.path() };
                    overlay = Some((layer, work));
                }
                Err(error) if error.code() == Code::PermissionDenied => {
                    why_copied = Some(format!("an overlay needs a work directory, but we {error}"));
                    mode = MountMode::Copy;
                }
                Err(error) => return Err(error),
            }
        }
        self.change_mode(template, mode, why_copied.as_deref())?;
        Ok(Mounts { mode, why_copied, placed, overlay })
    }

    fn read_only_mounts(&self, template: Template, store: &Store) -> Result<Vec<(RelPath, Mount)>> {
        let Template { snapshot, manifest, .. } = template;
        let files = |roots| MountFiles { template, roots, store, control: self.control };
        let roots: Vec<_> = manifest.mounts().collect();
        // Binding over an unmodified copy is safe. Refuse if the attempt has changed it.
        for root in roots.iter().filter(|root| !self.has_bare_mount_point(manifest, root)) {
            let copy = files(std::slice::from_ref(root));
            if !copy.differences(&self.dir.dir, &self.dir.path, Modes::Thawed)?.is_empty() {
                let problem = "holds changes to a mount, which a read-only mount would hide";
                return Err(Error::about(Code::MountsChanged, &root.target, problem)
                    .with_hint(format!("go on with --writable-mounts, or {RESET_HINT}")));
            }
        }
        let tree = snapshot.path().join(TREE);
        Store::check_or_refreeze(snapshot, manifest, self.control, || {
            let differences = files(&roots).differences(&snapshot.tree()?, &tree, Modes::Frozen)?;
            if differences.is_empty() { Ok(()) } else { Err(snapshot.damaged(differences)) }
        })?;
        let mut placed = Vec::new();
        for root in &roots {
            let source = below(&tree, &root.target);
            placed.push((root.target.clone(), Mount::Bind { source, access: Access::ReadOnly }));
            placed.extend(root.scratch_paths().map(|path| (path, Mount::Private)));
        }
        Ok(placed)
    }

    fn has_bare_mount_point(&self, manifest: &Manifest, root: &Root) -> bool {
        !self.record.mounts.copies(manifest.top_of(root))
            && mount_point::inspect(&self.dir.dir, manifest, root) == MountPoint::Unchanged
    }

    /// Copies the mounts that `mode` needs as copies, and that the workspace lacks.
    fn change_mode(
        &mut self,
        template: Template,
        mode: MountMode,
        reason: Option<&str>,
    ) -> Result<()> {
        let manifest = template.manifest;
        let old = self.record.mounts;
        if mode == old {
            return Ok(());
        }
        let mut missing = Vec::new();
        for root in manifest.mounts() {
            let node = manifest.top_of(root);
            if old.copies(node) || !mode.copies(node) {
                continue;
            }
            if self.has_bare_mount_point(manifest, root) {
                missing.push(root.target.clone());
            } else if matches!(node, Node::File(_)) {
                // A file arrives by one rename, so one that is not empty is a whole copy.
            } else if self.record.is_copying_mounts {
                missing.push(root.target.clone());
            } else {
                let reason = reason.unwrap_or("copies were asked for");
                let problem = format!("holds an overlay's upper layer, but {reason}");
                return Err(
                    Error::about(Code::MountsChanged, &root.target, problem).with_hint(RESET_HINT)
                );
            }
        }
        if !missing.is_empty() {
            self.record.is_copying_mounts = mode == MountMode::Copy;
            self.save()?;
            let scope = Scope::Roots { only: &missing };
            let standard = Standard::Listed { mtimes: Mtimes::Exact, owner: None };
            self.discard_for(
                template,
                &Goal::new(manifest, scope, mode, standard, self.checkout_time(template)),
            )?;
        }
        self.note_mounts(manifest, mode);
        self.save()
    }

    /// Under writable mounts, a scratch directory is an ordinary one, since nothing could
    /// delete a mount that had a tmpfs in it. So it is emptied around each command.
    pub(crate) fn empty_scratch(&self, paths: &[RelPath]) {
        let threads = self.control.threads();
        let mut cursor = Cursor::new(&self.dir.dir);
        for path in paths {
            // What a command has made impossible to remove is its own to see again.
            if self.record.mounts != MountMode::Copy {
                let _ = cursor.parent_of(path).map(|(dir, name)| fs::remove(dir, name, threads));
            } else if let Ok(dir) = cursor.enter(path.borrowed()) {
                for name in dir.names().iter().flatten().filter_map(RelPath::name) {
                    let _ = fs::remove(dir, name, threads);
                }
            }
        }
    }
}
