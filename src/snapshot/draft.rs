//! A snapshot under construction. A `Draft` takes files, a `Described` one has its
//! manifest and so its id, and only a `Sealed` one can be published.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{Signer, Snapshot};
use crate::base::{Context, Control, Name, Result, seam};
use crate::fs::Durability;
use crate::fs::{Flusher, OutputDir, Staging, StagingName, Tree, paths, sweep};
use crate::model::{Algorithm, Hasher, Id, Manifest, Modes};
use crate::sys::{Dir, File, Inode, OsError, Stat};

pub(crate) const MANIFEST: Name = Name::literal("manifest.json");
pub(crate) const SIGNATURE: Name = Name::literal("manifest.json.sig");
pub(crate) const TREE: Name = Name::literal("tree");

/// Up to this many entries are synced one by one. For more, one `syncfs` is
/// cheaper, although it waits for other processes' data too.
const SYNC_EACH_UP_TO: usize = 64;

/// A sweep lists the whole directory. A process that fills a store with thousands of
/// snapshots would spend its time on that, so it sweeps there only this often.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Draft<'a> {
    staging: Staging<'a>,
    tree: Dir,
    shown: PathBuf,
    umask: u32,
    flusher: Flusher,
    pub(crate) control: &'a Control,
}

/// A draft whose manifest is written. Its tree may still lack files.
pub(crate) struct Described<'a> {
    manifest_file: File,
    draft: Draft<'a>,
    manifest: &'a Manifest,
    pub(crate) id: Id,
}

/// A whole, frozen, durable snapshot that still has its hidden name.
pub(crate) struct Sealed<'a> {
    draft: Draft<'a>,
}

impl<'a> Draft<'a> {
    /// Sweeps `output_dir` and starts a snapshot there. Errors name paths below `shown`.
    pub(crate) fn begin(
        output_dir: &'a OutputDir,
        shown: &Path,
        control: &'a Control,
    ) -> Result<Self> {
        if is_sweep_due(&output_dir.dir) {
            sweep(&output_dir.dir, control.threads());
        }
        let staging = Staging::create(output_dir, control.threads())?;
        staging.dir.drop_inherited_acls();
        let (tree, umask) = staging.create_dir(TREE)?;
        Ok(Self {
            staging,
            tree,
            shown: shown.join(TREE),
            umask,
            flusher: Flusher::default(),
            control,
        })
    }

    pub(crate) fn output_dir(&self) -> &'a OutputDir {
        self.staging.output_dir
    }

    fn folder(&self) -> &Dir {
        &self.staging.dir
    }

    pub(crate) fn stat(&self) -> Result<Stat> {
        self.folder().stat().cannot("stat", &self.staging.output_dir.path)
    }

    pub(crate) fn tree(&self) -> Tree<'_> {
        let Self { umask, control, .. } = *self;
        let dir = &self.tree;
        let shown = &*self.shown;
        let flusher = (control.durability() == Durability::Synced).then_some(&self.flusher);
        Tree {
            dir,
            shown,
            moved: None,
            modes: Modes::Frozen,
            accessed: None,
            umask,
            flusher,
            control,
        }
    }

    /// Writes the manifest and hashes it on the way, so that it is encoded only once.
    pub(crate) fn add_manifest(self, manifest: &'a Manifest) -> Result<Described<'a>> {
        let write = || {
            let file = self.create_file(MANIFEST)?;
            let mut out = Hashed(file, Algorithm::Sha256.hasher());
            manifest.write_to(&mut out).map(|()| out)
        };
        let Hashed(manifest_file, hasher) = write().cannot("write", self.shown_beside(MANIFEST))?;
        Ok(Described { manifest_file, draft: self, manifest, id: Id(hasher.finish()) })
    }

    /// Seals a tree that holds every file of `manifest`, and publishes it at `path`,
    /// which is in the output directory. `mode` is the folder's own.
    pub(crate) fn publish_at(
        self,
        path: &Path,
        manifest: &'a Manifest,
        mode: u32,
        signer: Signer,
    ) -> Result<(Snapshot, Id)> {
        let described = self.add_manifest(manifest)?;
        let id = described.id;
        let sealed = described.seal(mode, signer.sign(manifest, id)?.as_deref())?;
        let published = paths::split(path).map(|(_, name)| sealed.publish(name)).transpose()?;
        Ok((published.flatten().ok_or_else(|| OutputDir::output_exists(path))?, id))
    }

    /// Creates a read-only file beside the tree, whatever the umask.
    fn create_file(&self, name: Name) -> io::Result<File> {
        let file = self.folder().create_file(name, 0o444)?;
        file.set_mode(0o444)?;
        Ok(file)
    }

    fn shown_beside(&self, name: Name) -> PathBuf {
        self.shown.with_file_name(name.as_ref())
    }
}

fn is_sweep_due(dir: &Dir) -> bool {
    static LAST_SWEEP: Mutex<Option<(Inode, Instant)>> = Mutex::new(None);
    let Ok(inode) = dir.stat().map(|stat| stat.identity.inode) else { return true };
    let mut last = LAST_SWEEP.lock().unwrap_or_else(PoisonError::into_inner);
    let is_due = last.is_none_or(|(swept, at)| swept != inode || at.elapsed() >= SWEEP_INTERVAL);
    if is_due {
        *last = Some((inode, Instant::now()));
    }
    is_due
}

impl<'a> Described<'a> {
    pub(crate) fn tree(&self) -> Tree<'_> {
        self.draft.tree()
    }

    pub(crate) fn open_manifest(&self) -> Result<File> {
        self.draft.folder().open_file(MANIFEST).cannot("read", self.draft.shown_beside(MANIFEST))
    }

    /// Freezes a tree that by now holds every file, and signs it. `mode` is the folder's own.
    pub(crate) fn seal(self, mode: u32, signature: Option<&[u8]>) -> Result<Sealed<'a>> {
        let Self { manifest_file, mut draft, manifest, .. } = self;
        let tree = draft.tree();
        let output_dir = &draft.staging.output_dir.path;
        let durability = draft.control.durability();
        let sync_each =
            durability == Durability::Synced && manifest.entries.len() <= SYNC_EACH_UP_TO;
        let close = |file: File| {
            if sync_each {
                file.sync()?;
            }
            io::Result::Ok(file.close()?)
        };
        tree.finish(&manifest.entries)?;
        close(manifest_file).cannot("write", draft.shown_beside(MANIFEST))?;
        if let Some(signature) = signature {
            let write = |file: File| (&file).write_all(signature).and_then(|()| close(file));
            let written = draft.create_file(SIGNATURE).and_then(write);
            written.cannot("write", draft.shown_beside(SIGNATURE))?;
        }
        draft.tree.set_mode(0o555).cannot("freeze", &draft.shown)?;
        // A store reads a snapshot's age from its folder's mtime.
        let _ = draft.folder().touch();
        draft.folder().set_mode(Modes::Frozen.of_directory(mode)).cannot("freeze", &draft.shown)?;
        if sync_each {
            tree.sync_each(&manifest.entries)?;
            draft.tree.sync().and_then(|()| draft.folder().sync()).cannot("sync", output_dir)?;
        } else {
            draft.flusher = Flusher::default();
            // `syncfs` reports only errors since its handle was opened, and this one is
            // older than our writes.
            durability.sync_volume(draft.folder()).cannot("sync", output_dir)?;
        }
        Ok(Sealed { draft })
    }
}

struct Hashed(File, Hasher);

impl Write for Hashed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = (&self.0).write(bytes)?;
        self.1.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sealed<'_> {
    /// Renames the snapshot to `name`, and returns it locked. Returns `None` if the name is taken.
    pub(crate) fn publish(&self, name: Name) -> Result<Option<Snapshot>> {
        let output_dir = self.draft.staging.output_dir;
        let hidden = self.draft.staging.name.as_name();
        let folder = self.before_rename()?;
        match output_dir.dir.rename_new(hidden, &output_dir.dir, name) {
            Err(OsError::AlreadyExists) => return Ok(None),
            renamed => renamed.cannot("publish", output_dir.path.join(name))?,
        }
        // A failed job leaves no output.
        output_dir
            .sync(self.draft.control.durability())
            .inspect_err(|_| _ = output_dir.dir.rename_new(name, &output_dir.dir, hidden))?;
        Ok(Some(Snapshot::held(output_dir.path.join(name), folder)))
    }

    /// Opens the snapshot under its hidden name. It goes when this value does.
    pub(crate) fn open(&self) -> Result<Snapshot> {
        let path = self.draft.staging.output_dir.path.join(self.draft.staging.name.as_name());
        Ok(Snapshot::held(path, self.before_rename()?))
    }

    /// Swaps places with a damaged snapshot, which gets a hidden name for a sweep to find.
    pub(crate) fn replace(&self, name: Name) -> Result<Snapshot> {
        let output_dir = self.draft.staging.output_dir;
        let hidden = self.draft.staging.name.as_name();
        let folder = self.before_rename()?;
        let exchanged = StagingName::random_in(&output_dir.dir)
            .and_then(|spare| output_dir.dir.exchange(hidden, name, spare.as_name()));
        exchanged.cannot("replace", output_dir.path.join(name))?;
        output_dir.sync(self.draft.control.durability())?;
        Ok(Snapshot::held(output_dir.path.join(name), folder))
    }

    /// Checks for an interrupt, and returns a handle that shares the folder's lock.
    /// Both can fail, so they must come before the snapshot is visible.
    fn before_rename(&self) -> Result<Dir> {
        seam!(self.draft.control, Publishing, &crate::base::RelPath::root());
        self.draft.control.check()?;
        self.draft.folder().share().cannot("publish in", &self.draft.staging.output_dir.path)
    }
}
