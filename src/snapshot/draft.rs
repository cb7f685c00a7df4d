//! A snapshot under construction. Only one that is sealed can be published.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::base::{Context, Control, Name, Result, seam};
use crate::fs::{Flusher, OutputDir, Staging, StagingName, Tree, sweep};
use crate::model::{Algorithm, Hasher, Id, Manifest, Modes};
use crate::sys::{Dir, File, OsError, Stat};

pub(crate) const MANIFEST: Name = Name::literal("manifest.json");
pub(crate) const SIGNATURE: Name = Name::literal("manifest.json.sig");
pub(crate) const TREE: Name = Name::literal("tree");

/// Up to this many entries are synced one by one. For more, one `syncfs` is
/// cheaper, although it waits for other processes' data too.
const SYNC_EACH_UP_TO: usize = 64;

pub(crate) struct Draft<'a> {
    staging: Staging<'a>,
    tree: Dir,
    shown: PathBuf,
    umask: u32,
    sync: bool,
    flusher: Flusher,
    control: &'a Control,
}

/// A whole, frozen, durable snapshot that still has its hidden name.
pub(crate) struct Sealed<'a> {
    draft: Draft<'a>,
    pub(crate) id: Id,
}

impl<'a> Draft<'a> {
    /// Sweeps `output_dir` and starts a snapshot there. Errors name paths below `shown`.
    pub(crate) fn begin(
        output_dir: &'a OutputDir,
        shown: &Path,
        sync: bool,
        control: &'a Control,
    ) -> Result<Self> {
        sweep(&output_dir.dir, control.threads());
        let staging = Staging::create(output_dir, control.threads())?;
        staging.dir.drop_inherited_acls();
        let (tree, umask) = staging.create_dir(TREE)?;
        Ok(Self {
            staging,
            tree,
            shown: shown.join(TREE),
            umask,
            sync,
            flusher: Flusher::default(),
            control,
        })
    }

    pub(crate) fn folder(&self) -> &Dir {
        &self.staging.dir
    }

    pub(crate) fn stat(&self) -> Result<Stat> {
        self.folder().stat().cannot("stat", &self.staging.output_dir.path)
    }

    pub(crate) fn tree(&self) -> Tree<'_> {
        let Self { umask, control, .. } = *self;
        let (dir, shown, flusher) = (&self.tree, &*self.shown, self.sync.then_some(&self.flusher));
        Tree { dir, shown, moved: None, modes: Modes::Frozen, umask, flusher, control }
    }

    /// Freezes a tree that holds every file of `manifest`, and adds the manifest
    /// and the signature that `sign` gives for its id. `mode` is the folder's own.
    pub(crate) fn seal(
        mut self,
        manifest: &Manifest,
        mode: u32,
        sign: impl FnOnce(Id) -> Result<Option<Vec<u8>>>,
    ) -> Result<Sealed<'a>> {
        let (tree, output_dir) = (self.tree(), &self.staging.output_dir.path);
        let sync_each = self.sync && manifest.entries.len() <= SYNC_EACH_UP_TO;
        tree.finish(&manifest.entries)?;
        let id = Id(self.write(MANIFEST, sync_each, |out| manifest.write_to(out))?.finish());
        if let Some(signature) = sign(id)? {
            self.write(SIGNATURE, sync_each, |out| out.write_all(&signature))?;
        }
        self.tree.set_mode(0o555).cannot("freeze", &self.shown)?;
        self.folder().set_mode(Modes::Frozen.of_directory(mode)).cannot("freeze", &self.shown)?;
        if sync_each {
            tree.sync_each(&manifest.entries)?;
            self.tree.sync().and_then(|()| self.folder().sync()).cannot("sync", output_dir)?;
        } else if self.sync {
            self.flusher = Flusher::default();
            // Through a handle that is older than our writes, or their errors are lost.
            self.folder().sync_volume().cannot("sync", output_dir)?;
        }
        Ok(Sealed { draft: self, id })
    }

    /// Writes a file beside the tree, and gives the SHA-256 of its bytes.
    fn write(
        &self,
        name: Name,
        sync: bool,
        fill: impl FnOnce(&mut Hashed) -> io::Result<()>,
    ) -> Result<Hasher> {
        let write = || {
            let file = self.folder().create_file(name, 0o444)?;
            let mut out = Hashed(file, Algorithm::Sha256.hasher());
            fill(&mut out)?;
            let Hashed(file, hasher) = out;
            file.set_mode(0o444)?;
            if sync {
                file.sync()?;
            }
            file.close()?;
            io::Result::Ok(hasher)
        };
        write().cannot("write", self.shown.with_file_name(name.as_ref()))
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
    /// Renames the snapshot to `name`, and gives its folder, under a shared lock.
    /// Gives nothing if the name is taken.
    pub(crate) fn publish(&self, name: Name) -> Result<Option<Dir>> {
        let (output_dir, hidden) =
            (self.draft.staging.output_dir, self.draft.staging.name.as_name());
        let folder = self.last_chance()?;
        match output_dir.dir.rename_new(hidden, &output_dir.dir, name) {
            Err(OsError::AlreadyExists) => return Ok(None),
            renamed => renamed.cannot("publish", output_dir.path.join(name))?,
        }
        if self.draft.sync {
            // A failed job leaves no output.
            output_dir
                .sync()
                .inspect_err(|_| _ = output_dir.dir.rename_new(name, &output_dir.dir, hidden))?;
        }
        Ok(Some(folder))
    }

    /// Takes the place of a damaged snapshot, which is left to the sweep.
    pub(crate) fn replace(&self, name: Name) -> Result<Dir> {
        let (output_dir, hidden) =
            (self.draft.staging.output_dir, self.draft.staging.name.as_name());
        let folder = self.last_chance()?;
        let exchanged = output_dir.dir.exchange(hidden, name, StagingName::random().as_name());
        exchanged.cannot("replace", output_dir.path.join(name))?;
        if self.draft.sync {
            output_dir.sync()?;
        }
        sweep(&output_dir.dir, self.draft.control.threads());
        Ok(folder)
    }

    /// Does all that can fail or be interrupted before the rename.
    fn last_chance(&self) -> Result<Dir> {
        seam!(self.draft.control, Publishing, &crate::base::RelPath::root());
        self.draft.control.check()?;
        self.draft.folder().share().cannot("publish in", &self.draft.staging.output_dir.path)
    }
}
