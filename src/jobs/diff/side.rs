//! One side of a comparison, and how a path is told to be one kind or another.

use std::path::{Path, PathBuf};

use crate::base::{Code, Context, Error, Result, text};
use crate::fs::paths;
use crate::model::{Algorithm, Limits, Manifest};
use crate::snapshot::{MANIFEST, SIGNATURE, Snapshot, TREE};
use crate::sys::{Dir, Kind, ListBuffer};

/// A directory, a snapshot or a manifest, to be compared.
#[derive(Debug)]
pub struct Side {
    pub(super) name: PathBuf,
    pub(super) contents: Contents,
}

#[derive(Debug)]
pub(super) enum Contents {
    Directory,
    Snapshot(Snapshot, Manifest),
    Manifest(Manifest),
}

impl Side {
    /// A file, or `-` for stdin, is a manifest. A folder that holds a stillframe
    /// `manifest.json`, `tree` and at most a signature is a snapshot.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_within(path, Limits::NONE)
    }

    /// As [`Self::open`], but a bare manifest is refused at its first entry past `limits`.
    pub fn open_within(path: impl AsRef<Path>, limits: Limits) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") || !path.is_dir() {
            let input = paths::open_input(path)?;
            let manifest =
                Manifest::read_within(input, path, limits).map_err(|error| match error.code() {
                    Code::InvalidManifest => {
                        error.with_hint("name a directory, a snapshot, or a manifest made by scan")
                    }
                    _ => error,
                })?;
            return Ok(Self::from_manifest(manifest, path));
        }
        if !is_snapshot(path)? {
            return Ok(Self::from_directory(path));
        }
        Ok(Self { name: path.to_owned(), ..Self::from_snapshot(Snapshot::open(path)?)? })
    }

    /// A live tree, which is scanned when it is compared.
    pub fn from_directory(path: impl Into<PathBuf>) -> Self {
        Self { name: path.into(), contents: Contents::Directory }
    }

    /// What the snapshot's manifest says. Neither its signature nor its tree is verified.
    pub fn from_snapshot(snapshot: Snapshot) -> Result<Self> {
        let name = snapshot.path().to_owned();
        let manifest = snapshot.manifest()?;
        Ok(Self { name, contents: Contents::Snapshot(snapshot, manifest) })
    }

    /// `name` stands for the manifest in messages.
    pub fn from_manifest(manifest: Manifest, name: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), contents: Contents::Manifest(manifest) }
    }

    pub(super) fn manifest(&self) -> Option<&Manifest> {
        match &self.contents {
            Contents::Directory => None,
            Contents::Snapshot(_, manifest) | Contents::Manifest(manifest) => Some(manifest),
        }
    }

    pub(super) fn snapshot(&self) -> Option<&Snapshot> {
        match &self.contents {
            Contents::Snapshot(snapshot, _) => Some(snapshot),
            _ => None,
        }
    }

    /// The directory that holds this side's files.
    pub(super) fn open_files(&self) -> Result<Dir> {
        match &self.contents {
            Contents::Directory => paths::open_dir(&self.name),
            Contents::Snapshot(snapshot, _) => snapshot.tree(),
            Contents::Manifest(_) => Err(Error::about(
                Code::Usage,
                &self.name,
                "is a manifest, and has no bytes to read",
            )
            .with_hint("name a snapshot or a directory")),
        }
    }

    /// A snapshot's files, if it still has them.
    pub(super) fn tree(&self) -> Option<Dir> {
        self.snapshot()?.tree().ok()
    }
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

fn is_snapshot(path: &Path) -> Result<bool> {
    let dir = paths::open_dir(path)?;
    let mut parts = 0;
    let mut others = 0;
    let listed = dir.list(&mut ListBuffer::default(), |name, kind, _| match kind {
        Kind::Directory if name == TREE => parts += 1,
        Kind::File if name == MANIFEST => parts += 1,
        Kind::File if name == SIGNATURE => {}
        _ => others += 1,
    });
    // The scan reports a directory that cannot be listed, or opens it if it is a workspace.
    if listed.is_err() || (parts, others) != (2, 0) {
        return Ok(false);
    }
    // Other programs have a manifest.json too. Only the format's name is looked for,
    // so that a damaged manifest of ours is reported and not compared as a plain file.
    let origin = path.join(MANIFEST);
    Manifest::is_meant(&dir.open_file(MANIFEST).cannot("read", &origin)?, &origin)
}
