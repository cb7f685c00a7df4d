//! The lower layers of overlays. An overlay shows its lower layer's modes, so a frozen
//! tree cannot be one, and each set of mounts gets one copy that all its attempts share.
//!
//! ```text
//! layers/<key>.<uid>/tree/        the mounts, at their targets, with the source's modes
//! layers/<key>.<uid>/snapshots/   a link to each snapshot that has used the layer
//! ```
//!
//! A user holds a shared `flock` on the layer's folder, and adds its link under that
//! lock. Removal needs an exclusive one, and reads the links under it. Whoever builds
//! `tree` holds an exclusive lock on `snapshots/`, so that runs which start together
//! make one copy.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Store;
use super::folders::may_remove;
use crate::base::{Context, Control, Name, RelPath, Result};
use crate::fs::Durability;
use crate::fs::{self, OutputDir, Staging, StagingName};
use crate::model::{Manifest, Node, Root};
use crate::snapshot::{Snapshot, TREE};
use crate::sys::{self, Dir, Inode, ListBuffer, Lock, OsError, process};

const LAYERS: Name = Name::literal("layers");
const SNAPSHOTS: Name = Name::literal("snapshots");

/// A layer's folder, under its shared lock. It may not have a tree yet.
pub(crate) struct Layer(OutputDir);

impl Store {
    /// Opens the layer for these mounts of the snapshot, and makes its folder if need be.
    pub(crate) fn layer(
        &self,
        snapshot: &Snapshot,
        manifest: &Manifest,
        mounts: &[&Root],
        control: &Control,
    ) -> Result<Layer> {
        let name = folder_name(manifest, mounts);
        let path = self.path.join(LAYERS).join(&name);
        let name = Name::literal(&name);
        // A collection may take the folder at any moment until we hold its lock.
        loop {
            control.check()?;
            let layers = self.create_subfolder(LAYERS, Durability::Unsynced)?;
            let dir = match open_or_create(&layers, name) {
                Err(OsError::NotFound) => continue,
                opened => opened.cannot("create", &path)?,
            };
            let owner = dir.stat().cannot("stat", &path)?.owner;
            if owner != process::user() {
                return Err(super::folders::belongs_to_another(path, owner));
            }
            fs::lock(&dir, &path, Lock::Shared, Duration::MAX, control)?;
            if layers.still_holds(name, &dir).cannot("stat", &path)? {
                add_link(&dir, snapshot.path()).cannot("write in", &path)?;
                return Ok(Layer(OutputDir::existing(dir, path)));
            }
        }
    }

    /// Removes the layers that are not in use and whose snapshots are all gone.
    pub(super) fn prune_layers(&self, control: &Control) {
        let Ok(Some(layers)) = self.open_subfolder(LAYERS) else { return };
        let mut names = Vec::new();
        let _ = layers.list(&mut ListBuffer::default(), |name, _, _| {
            names.extend(StagingName::recognise(name).is_none().then(|| RelPath::from(name)));
        });
        for name in names.iter().filter_map(RelPath::name) {
            // What cannot be removed now is left to the next collection.
            let _ = self.prune_layer(&layers, name, control);
        }
        fs::sweep(&layers, control.threads());
    }

    /// An unneeded layer only gets a staging name here, under which a sweep removes it.
    fn prune_layer(&self, layers: &Dir, name: Name, control: &Control) -> sys::Result<()> {
        let dir = layers.open_dir(name)?;
        let is_free = may_remove(dir.stat()?.owner)
            && fs::refuse_other_hosts(&dir, &self.path).is_ok()
            && dir.try_lock(Lock::Exclusive)?
            && layers.still_holds(name, &dir)?;
        if !is_free {
            Ok(())
        } else if has_snapshot(&dir)? {
            fs::sweep(&dir, control.threads());
            Ok(())
        } else {
            layers.rename_new(name, layers, StagingName::random_in(layers)?.as_name())
        }
    }
}

impl Layer {
    /// The path of the layer's tree, in which each mount is at its target.
    pub(crate) fn tree_path(&self) -> PathBuf {
        self.0.path.join(TREE)
    }

    pub(crate) fn tree(&self) -> Result<Option<Dir>> {
        match self.0.dir.open_dir(TREE) {
            Err(OsError::NotFound) => Ok(None),
            opened => opened.map(Some).cannot("open", self.tree_path()),
        }
    }

    /// Makes the tree, in the place of the `damaged` one if there is one, unless another
    /// process does so first. `fill` gets an empty directory and the umask there.
    pub(crate) fn build(
        &self,
        damaged: Option<&Dir>,
        control: &Control,
        fill: impl FnOnce(&Dir, u32) -> Result<()>,
    ) -> Result<()> {
        let OutputDir { dir, path, .. } = &self.0;
        let build_lock = dir.open_dir(SNAPSHOTS).cannot("open", path)?;
        fs::lock(&build_lock, path, Lock::Exclusive, Duration::MAX, control)?;
        let inode =
            |tree: Option<&Dir>| -> Option<Inode> { Some(tree?.stat().ok()?.identity.inode) };
        if inode(self.tree()?.as_ref()) != inode(damaged) {
            return Ok(());
        }
        let staging = Staging::create(&self.0, control.threads())?;
        let (tree, umask) = staging.create_dir(TREE)?;
        fill(&tree, umask)?;
        let publish = || {
            if damaged.is_some() {
                // Other runs may have it mounted, so it stays until a collection.
                dir.rename_new(TREE, dir, StagingName::random_in(dir)?.as_name())?;
            }
            staging.dir.rename_new(TREE, dir, TREE)
        };
        publish().cannot("create", self.tree_path())
    }
}

/// The key covers all that a command can see of the mounts, so equal mounts share a layer.
fn folder_name(manifest: &Manifest, mounts: &[&Root]) -> String {
    let mut hasher = blake3::Hasher::new();
    for mount in mounts {
        hasher.update(mount.digest.to_string().as_bytes());
        hasher.update(mount.target.as_bytes()).update(&[0]);
        for entry in manifest.subtree(&mount.target) {
            let (mode, mtime) = match &entry.node {
                Node::File(file) => (file.mode, file.mtime_on_disk().as_nanos()),
                Node::Directory { mode } => (*mode, 0),
                Node::Symlink { .. } => continue,
            };
            hasher.update(&mode.to_le_bytes()).update(&mtime.to_le_bytes());
        }
    }
    format!("{}.{}", hasher.finalize().to_hex(), process::user())
}

fn open_or_create(parent: &Dir, name: Name) -> sys::Result<Dir> {
    match parent.create_dir(name, 0o700) {
        Ok(()) | Err(OsError::AlreadyExists) => parent.open_dir(name),
        Err(cause) => Err(cause),
    }
}

fn add_link(layer: &Dir, snapshot: &Path) -> sys::Result<()> {
    let text = snapshot.as_os_str().as_bytes();
    let name = blake3::hash(text).to_hex();
    match open_or_create(layer, SNAPSHOTS)?.create_symlink(Name::literal(&name), text) {
        Err(OsError::AlreadyExists) => Ok(()),
        created => created,
    }
}

fn has_snapshot(layer: &Dir) -> sys::Result<bool> {
    let links = match layer.open_dir(SNAPSHOTS) {
        Err(OsError::NotFound) => return Ok(false),
        opened => opened?,
    };
    let mut found = false;
    links.list(&mut ListBuffer::default(), |name, _, _| {
        let exists = |text: Box<[u8]>| Path::new(std::ffi::OsStr::from_bytes(&text)).try_exists();
        found |= !matches!(links.read_link(name).map(exists), Ok(Ok(false)));
    })?;
    Ok(found)
}
