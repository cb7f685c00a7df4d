//! One side of a comparison, and how a path is told to be one kind or another.

use std::env;
use std::path::{Path, PathBuf};

use crate::base::{Code, Control, Error, Result, text};
use crate::fs::paths;
use crate::jobs::unpack::Archive;
use crate::model::{Algorithm, Limits, Manifest};
use crate::snapshot::{OpenSnapshot, Snapshot, Template, Trust};
use crate::store::Store;
use crate::sys::Dir;

/// A directory, a snapshot, an archive or a manifest, to be compared.
#[derive(Debug)]
pub struct Side {
    pub(super) name: PathBuf,
    pub(super) contents: Contents,
}

#[derive(Debug)]
pub(super) enum Contents {
    Directory,
    Snapshot(Snapshot, Manifest),
    /// The task, the manifest of the whole tree, and the checkpoint that was laid over the task.
    Checkpoint(Snapshot, Manifest, Box<Changes>),
    Archive(Archive, Manifest),
    Manifest(Manifest),
}

#[derive(Debug)]
pub(super) struct Changes {
    checkpoint: OpenSnapshot,
    tree: Dir,
}

impl Side {
    /// A file is an archive or a manifest, and `-` is a manifest on stdin. A folder is a
    /// snapshot if [`Snapshot::is_at`] says so.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_within(path, Limits::NONE)
    }

    /// As [`Self::open`], but a bare manifest is refused at its first entry past `limits`.
    pub fn open_within(path: impl AsRef<Path>, limits: Limits) -> Result<Self> {
        let path = path.as_ref();
        if Archive::is_at(path) {
            return Self::from_archive(Archive::new(path));
        } else if path == Path::new("-") || !path.is_dir() {
            let input = paths::open_input(path)?;
            let manifest =
                Manifest::read_within(input, path, limits).map_err(|error| match error.code() {
                    Code::InvalidManifest => error.with_hint(
                        "name a directory, a snapshot, an archive, or a manifest made by scan",
                    ),
                    _ => error,
                })?;
            return Ok(Self::from_manifest(manifest, path));
        }
        if !Snapshot::is_at(path)? {
            return Ok(Self::from_directory(path));
        }
        Ok(Self { name: path.to_owned(), ..Self::from_snapshot(Snapshot::open(path)?)? })
    }

    /// A live tree, which is scanned when it is compared.
    pub fn from_directory(path: impl Into<PathBuf>) -> Self {
        Self { name: path.into(), contents: Contents::Directory }
    }

    /// What the snapshot's manifest says. Neither its signature nor its tree is verified.
    /// A checkpoint stands for the whole workspace, so its task must be in its store or the user's.
    pub fn from_snapshot(snapshot: Snapshot) -> Result<Self> {
        let name = snapshot.path().to_owned();
        let manifest = snapshot.manifest()?;
        if manifest.checkpoint.is_none() {
            return Ok(Self { name, contents: Contents::Snapshot(snapshot, manifest) });
        }
        let store = Store::of_snapshot(&snapshot).map_or_else(Store::from_env, Ok)?;
        let task = store.open_task_of(&snapshot, &manifest, &Control::new())?;
        Self::from_checkpoint(OpenSnapshot { id: manifest.id(), snapshot, manifest }, task)
    }

    pub(crate) fn from_checkpoint(checkpoint: OpenSnapshot, task: OpenSnapshot) -> Result<Self> {
        let name = checkpoint.snapshot.path().to_owned();
        let whole = checkpoint.manifest.with_base(task.manifest);
        let changes = Box::new(Changes { tree: checkpoint.snapshot.tree()?, checkpoint });
        Ok(Self { name, contents: Contents::Checkpoint(task.snapshot, whole, changes) })
    }

    pub(crate) fn from_template(Template { snapshot, manifest, .. }: Template) -> Result<Self> {
        let contents = Contents::Snapshot(snapshot.reopen()?, manifest.clone());
        Ok(Self { name: snapshot.path().to_owned(), contents })
    }

    /// What the archive's manifest says. It is unpacked into `TMPDIR` for a comparison that
    /// needs its files.
    pub fn from_archive(archive: Archive) -> Result<Self> {
        let manifest = archive.manifest(&Control::new())?;
        Ok(Self { name: archive.path().to_owned(), contents: Contents::Archive(archive, manifest) })
    }

    /// `name` stands for the manifest in messages.
    pub fn from_manifest(manifest: Manifest, name: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), contents: Contents::Manifest(manifest) }
    }

    pub(super) fn manifest(&self) -> Option<&Manifest> {
        match &self.contents {
            Contents::Directory => None,
            Contents::Snapshot(_, manifest)
            | Contents::Checkpoint(_, manifest, _)
            | Contents::Archive(_, manifest)
            | Contents::Manifest(manifest) => Some(manifest),
        }
    }

    pub(super) fn snapshot(&self) -> Option<&Snapshot> {
        match &self.contents {
            Contents::Snapshot(snapshot, _) | Contents::Checkpoint(snapshot, ..) => Some(snapshot),
            _ => None,
        }
    }

    /// A checkpoint and its tree, whose files take the place of those of [`Self::snapshot`].
    pub(super) fn changes(&self) -> Option<(Template<'_>, &Dir)> {
        let Contents::Checkpoint(.., changes) = &self.contents else { return None };
        Some((changes.checkpoint.template(), &changes.tree))
    }

    /// The directories that hold this side's files. The first that has a file has the right one.
    pub(super) fn trees(&self) -> Result<Vec<Dir>> {
        let changes = self.changes().map(|(checkpoint, _)| checkpoint.snapshot.tree());
        changes.into_iter().chain([self.open_files()]).collect()
    }

    /// An archive or a bare manifest cannot be laid over its task.
    pub(super) fn refuse_bare_checkpoint(&self) -> Result<()> {
        if self.manifest().is_none_or(|manifest| manifest.checkpoint.is_none()) {
            return Ok(());
        }
        Err(Error::about(
            Code::Usage,
            &self.name,
            "is of a checkpoint, which holds only an attempt's changes",
        )
        .with_hint("unpack it into the store that has its task, and name it there"))
    }

    /// The directory that holds this side's files.
    pub(super) fn open_files(&self) -> Result<Dir> {
        match &self.contents {
            Contents::Directory => paths::open_dir(&self.name),
            Contents::Snapshot(snapshot, _) | Contents::Checkpoint(snapshot, ..) => snapshot.tree(),
            Contents::Archive(..) | Contents::Manifest(_) => Err(Error::about(
                Code::Usage,
                &self.name,
                "is a manifest, and has no bytes to read",
            )
            .with_hint("name a snapshot or a directory")),
        }
    }

    fn with_files<T>(&self, control: &Control, job: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let Contents::Archive(archive, manifest) = &self.contents else { return job(self) };
        archive.with_snapshot(Trust::default().id(manifest.id()), env::temp_dir(), control, |it| {
            let unpacked = Self::from_snapshot(Snapshot::open(it.path())?)?;
            job(&Self { name: self.name.clone(), ..unpacked })
        })
    }

    /// A snapshot's files, if it still has them.
    pub(super) fn tree(&self) -> Option<Dir> {
        self.snapshot()?.tree().ok()
    }
}

/// Runs `job` on the sides, with each archive unpacked for the while.
pub(super) fn with_files<T>(
    [before, after]: [&Side; 2],
    control: &Control,
    job: impl FnOnce([&Side; 2]) -> Result<T>,
) -> Result<T> {
    before.with_files(control, |before| after.with_files(control, |after| job([before, after])))
}

/// Chooses the hash that needs the least reading. A bare manifest has no files to
/// hash again, so its own hash must be used.
pub(super) fn common_algorithm(sides: [&Side; 2]) -> Result<Algorithm> {
    let bare = sides.map(|side| match &side.contents {
        Contents::Manifest(manifest) => Some(manifest.algorithm()),
        _ => None,
    });
    if let [Some(first), Some(second)] = bare
        && first != second
    {
        let [before, after] = sides.map(|side| text::quote(&side.name));
        let message = format!(
            "{before} is hashed with {first} and {after} with {second}, \
             and a manifest has no bytes to read"
        );
        return Err(Error::new(Code::Usage, message)
            .with_paths(sides.map(|side| &side.name))
            .with_hint("name a snapshot or a directory, or scan again with --hash"));
    }
    let listed = sides.iter().filter_map(|side| Some(side.manifest()?.algorithm()));
    // Hashes of two directories never leave the process, so the faster one will do.
    Ok(bare.into_iter().flatten().chain(listed).next().unwrap_or(Algorithm::Blake3))
}
