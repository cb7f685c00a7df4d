//! Turns an archive or an image back into a snapshot: trust, take in, seal, publish.

mod archive;
mod checklist;
mod head;
mod intake;
mod spool;

use std::fs;
use std::io::Read;
use std::path::Path;

use serde::Serialize;

pub use self::archive::Archive;
pub(crate) use self::checklist::{Checklist, Fit};
use self::head::Head;
use self::intake::Intake;
use self::spool::Room;
use crate::base::{Code, Control, Error, Result};
use crate::formats::oci::{Image, Layers};
use crate::formats::tar::Members;
use crate::model::{Id, Limits};
use crate::snapshot::{Draft, Signer, Summary, Trust, Trusted};
use crate::store::{Base, Destination, Hold, NewSnapshot, Store, Tag};

/// Makes a snapshot from an archive or an image, checking every member against a trusted manifest.
///
/// Either may be a delta, whose base is found in a store by its id.
#[derive(Clone, Debug, Default)]
pub struct Unpack {
    destination: Option<Destination>,
    base_store: Option<Store>,
    trust: Trust,
    limits: Limits,
    tags: Vec<Tag>,
}

/// A snapshot that has arrived whole.
///
/// While this value or a clone of it lives, no process's [`Store::gc`] removes the snapshot.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unpacked {
    /// Which snapshot it is, and where.
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether the store had this snapshot already.
    pub reused: bool,
    /// For a delta, the snapshot that had the rest of the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<Id>,
    /// The system and the home that a built task needs, or a checkpoint's task. A
    /// warning names any that the store lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Id>,
    /// What a person should know.
    pub warnings: Vec<String>,
    #[serde(skip)]
    _hold: Hold,
}

impl Unpack {
    /// Unpacks into the user's own store, and trusts the user's own list of signers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets where the snapshot goes.
    pub fn destination(self, destination: Destination) -> Self {
        Self { destination: Some(destination), ..self }
    }

    /// Sets the store that has a delta's base, and takes what a task needs. By default that is the destination, if it
    /// is a store, and otherwise the user's own.
    pub fn base_store(self, store: Store) -> Self {
        Self { base_store: Some(store), ..self }
    }

    /// Sets whose snapshots are accepted.
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// Sets the most that the snapshot may hold.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Adds a tag for the snapshot, which must go to a store.
    pub fn tag(mut self, tag: Tag) -> Self {
        self.tags.push(tag);
        self
    }

    /// Reads a tar archive, plain or compressed with zstd or gzip.
    pub fn file(&self, path: impl AsRef<Path>, control: &Control) -> Result<Unpacked> {
        let path = path.as_ref();
        let mut file = fs::File::open(path).map_err(|cause| Error::input("open", path, cause))?;
        self.archive(&mut file, path, control)
    }

    /// As [`Self::file`], reading `input` once, to its end.
    pub fn stream(&self, mut input: impl Read, control: &Control) -> Result<Unpacked> {
        self.archive(&mut input, Path::new("-"), control)
    }

    /// Reads an image from an OCI layout.
    pub fn image(&self, image: &Image, control: &Control) -> Result<Unpacked> {
        let destination = self.resolved()?;
        let layers = Layers::open(image)?;
        layers.read_top(control, |top| {
            self.build(
                top,
                &destination,
                image.layout(),
                Some(image),
                control,
                |intake, root_count| {
                    layers.read_roots(root_count, control, |members| intake.take(members))
                },
            )
        })
    }

    fn archive(&self, input: &mut dyn Read, origin: &Path, control: &Control) -> Result<Unpacked> {
        let destination = self.resolved()?;
        let mut members = Members::new(input, origin, control)?;
        self.build(&mut members, &destination, origin, None, control, |_, _| Ok(()))
    }

    /// Finds a snapshot that a task needs in `store`, or unpacks it from beside the task's image.
    fn provide(
        &self,
        id: Id,
        store: Store,
        beside: Option<&Image>,
        control: &Control,
    ) -> Result<Option<Hold>> {
        if let Ok(found) = store.open_id(id)
            && found.tree().is_ok()
        {
            return Ok(Some(Hold::on(&found)));
        }
        let job = Self::new()
            .destination(Destination::Store(store))
            .trust(Trust::default().id(id))
            .limits(self.limits);
        match beside.map(|image| job.image(&image.of_need(id), control)).transpose() {
            Err(error) if error.code() == Code::NotFound => Ok(None),
            unpacked => Ok(unpacked?.map(|unpacked| unpacked._hold)),
        }
    }

    fn resolved(&self) -> Result<Destination> {
        let own_store = || Store::from_env().map(Destination::Store);
        if matches!(self.destination, Some(Destination::Path(_))) && !self.tags.is_empty() {
            return Err(Error::new(Code::Usage, "a tag names a snapshot in a store")
                .with_hint("leave out -o or --tag"));
        }
        self.destination.as_ref().map_or_else(own_store, Destination::resolved)
    }

    /// `members` starts with the manifest. `take_rest` takes those of any other streams,
    /// and is told how many roots the snapshot has.
    fn build(
        &self,
        members: &mut Members,
        destination: &Destination,
        origin: &Path,
        image: Option<&Image>,
        control: &Control,
        take_rest: impl FnOnce(&mut Intake, usize) -> Result<()>,
    ) -> Result<Unpacked> {
        let stored = match destination {
            Destination::Store(store) => Some(store),
            Destination::Path(_) => None,
        };
        let base = head::open_base(members, self.base_store.as_ref().or(stored))?;
        let base = base.as_ref().map(Base::read).transpose()?;
        let room = Room::beside(destination);
        let Head { trusted: Trusted { manifest, mut summary }, signature } =
            Head::read(members, base.as_ref(), Some(&self.trust), self.limits, room, control)?;
        let needs = manifest.needs();
        // These keep what the task needs from any collection, until the task itself does.
        let mut held = Vec::new();
        let mut warnings = Vec::new();
        for &id in &needs {
            let store =
                stored.or(self.base_store.as_ref()).cloned().map_or_else(Store::from_env, Ok)?;
            match self.provide(id, store, image, control)? {
                Some(hold) => held.push(hold),
                None => warnings.push(format!(
                    "this snapshot needs {id}, which the store lacks; unpack that too"
                )),
            }
        }
        control.expect_bytes(summary.totals.bytes);
        let output_dir = destination.output_dir(control)?;
        let draft = Draft::begin(&output_dir, destination.path(), control)?;
        let tree = draft.tree();
        let mut intake = Intake::new(&manifest, &tree);
        intake.take(members)?;
        take_rest(&mut intake, manifest.roots.len())?;
        let from_base = base
            .as_ref()
            .map(|base| base.find(&manifest, |at| intake.checklist.lacks(at), control));
        let from_base = from_base.transpose()?;
        let widest_mode = if intake.finish(from_base.as_ref(), origin)? { 0o777 } else { 0o700 };
        let manifest = &manifest;
        let mode = widest_mode & (0o700 | !tree.umask);
        let signer = match (&signature, &summary.signer) {
            (Some(signature), Some(_)) => Signer::Trusted(signature),
            (Some(signature), None) => Signer::Unchecked(signature),
            (None, _) => Signer::Nobody,
        };
        warnings
            .extend(manifest.dangling_links_warning(None).filter(|_| manifest.sandbox.is_none()));
        let (snapshot, reused) = match destination {
            Destination::Path(path) => {
                from_base.iter().try_for_each(|files| files.copy(manifest, &tree))?;
                (draft.publish_at(path, manifest, mode, signer)?.0, false)
            }
            Destination::Store(store) => {
                let source = None;
                let previous = None;
                let new = NewSnapshot {
                    manifest,
                    signer,
                    mode,
                    widest_mode,
                    share: true,
                    written: Vec::new(),
                    source,
                    previous,
                };
                let stored = match &from_base {
                    Some(files) => store.insert_delta(draft, new, files)?,
                    None => store.insert(draft, new)?,
                };
                for tag in &self.tags {
                    warnings
                        .extend(store.tag_synced(tag, &stored.snapshot, None, control)?.warnings);
                }
                (stored.snapshot, stored.reused)
            }
        };
        summary.path = snapshot.path().to_owned();
        let base = base.as_ref().map(|base| base.id);
        Ok(Unpacked { summary, reused, base, needs, warnings, _hold: Hold::on(&snapshot) })
    }
}
