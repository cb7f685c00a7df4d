//! Turns an archive or an image back into a snapshot: trust, take in, seal, publish.

mod intake;

use std::fs;
use std::io::Read;
use std::path::Path;

use serde::Serialize;
use tar::EntryType;

use self::intake::Intake;
use crate::base::{Code, Control, Error, Name, Result};
use crate::formats::oci::{Image, Layers, Measured};
use crate::formats::tar::{Member, Members, invalid};
use crate::model::{Limits, MAX_MANIFEST_BYTES, Manifest};
use crate::snapshot::{Draft, MANIFEST, MAX_SIGNATURE_BYTES, SIGNATURE, Summary, Trust, Trusted};
use crate::snapshot::{Signer, refuse_unsound};
use crate::store::{Destination, NewSnapshot, Store, Tag};

/// Makes a snapshot from an archive or an image, checking every member against a trusted manifest.
#[derive(Clone, Debug, Default)]
pub struct Unpack {
    destination: Option<Destination>,
    trust: Trust,
    limits: Limits,
    tags: Vec<Tag>,
}

/// A snapshot that has arrived whole.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unpacked {
    /// Which snapshot it is, and where.
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether the store had this snapshot already.
    pub reused: bool,
    /// What a person should know.
    pub warnings: Vec<String>,
}

/// What comes before the tree, once it is trusted.
struct Head {
    trusted: Trusted,
    signature: Option<Vec<u8>>,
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
        let (destination, layers) = (self.resolved()?, Layers::open(image)?);
        layers.read_top(control, |top| {
            let (head, next) = self.head(top)?;
            self.build(head, &destination, image.layout(), control, |intake| {
                intake.take(next, top)?;
                layers.read_roots(control, |members| intake.take(members.next()?, members))
            })
        })
    }

    fn archive(&self, input: &mut dyn Read, origin: &Path, control: &Control) -> Result<Unpacked> {
        let destination = self.resolved()?;
        let mut members = Members::new(input, origin, control)?;
        let (head, next) = self.head(&mut members)?;
        self.build(head, &destination, origin, control, |intake| intake.take(next, &mut members))
    }

    fn resolved(&self) -> Result<Destination> {
        let own_store = || Store::from_env().map(Destination::Store);
        if matches!(self.destination, Some(Destination::Path(_))) && !self.tags.is_empty() {
            return Err(Error::new(Code::Usage, "a tag names a snapshot in a store")
                .with_hint("leave out -o or --tag"));
        }
        self.destination.as_ref().map_or_else(own_store, Destination::resolved)
    }

    /// Reads the manifest and the signature, and gives the member after them too.
    fn head(&self, members: &mut Members) -> Result<(Head, Option<Member>)> {
        let origin = members.origin;
        let first = members.next()?;
        let Some(size) = size_of_file(first.as_ref(), MANIFEST, MAX_MANIFEST_BYTES, origin)? else {
            return Err(invalid(origin, "holds no snapshot: it does not start with manifest.json"));
        };
        let mut text = Measured::new(members.reader(size));
        let manifest = Manifest::read_claims(&mut text, &origin.join(MANIFEST), self.limits)?;
        let (as_sent, _) = text.take_measure();
        members.end_content(size)?;
        let mut next = members.next()?;
        let signature = size_of_file(next.as_ref(), SIGNATURE, MAX_SIGNATURE_BYTES, origin)?;
        let signature = signature.map(|size| members.content(size)).transpose()?;
        let trusted = Trusted::new(manifest, signature.as_deref(), origin, &self.trust)?;
        refuse_unsound(signature.as_deref(), &trusted)?;
        if as_sent.hash != trusted.summary.id.0 {
            return Err(invalid(origin, "holds a manifest that is not in its canonical form"));
        }
        if signature.is_some() {
            next = members.next()?;
        }
        Ok((Head { trusted, signature }, next))
    }

    fn build(
        &self,
        Head { trusted: Trusted { manifest, mut summary }, signature }: Head,
        destination: &Destination,
        origin: &Path,
        control: &Control,
        fill: impl FnOnce(&mut Intake) -> Result<()>,
    ) -> Result<Unpacked> {
        control.expect_bytes(summary.totals.bytes);
        let output_dir = destination.output_dir()?;
        let draft = Draft::begin(&output_dir, destination.path(), true, control)?;
        let tree = draft.tree();
        let mut intake = Intake::new(&manifest, &tree);
        fill(&mut intake)?;
        let widest_mode = if intake.finish(origin)? { 0o777 } else { 0o700 };
        let (manifest, mode) = (&manifest, widest_mode & (0o700 | !tree.umask));
        let signer = match (&signature, &summary.signer) {
            (Some(signature), Some(_)) => Signer::Trusted(signature),
            (Some(signature), None) => Signer::Unchecked(signature),
            (None, _) => Signer::Nobody,
        };
        let mut warnings = Vec::new();
        let (snapshot, reused) = match destination {
            Destination::Path(path) => (draft.publish_at(path, manifest, mode, signer)?.0, false),
            Destination::Store(store) => {
                let (source, previous) = (None, None);
                let new = NewSnapshot {
                    manifest,
                    signer,
                    mode,
                    widest_mode,
                    share: true,
                    source,
                    previous,
                };
                let stored = store.insert(draft, new)?;
                for tag in &self.tags {
                    warnings.extend(store.tag(tag, &stored.snapshot, control)?.warnings);
                }
                (stored.snapshot, stored.reused)
            }
        };
        summary.path = snapshot.path().to_owned();
        Ok(Unpacked { summary, reused, warnings })
    }
}

/// The size of `member`, if it is the file `name`.
fn size_of_file(
    member: Option<&Member>,
    name: Name,
    limit: u64,
    origin: &Path,
) -> Result<Option<u64>> {
    match member.filter(|found| found.name == name.as_bytes() && found.kind == EntryType::Regular) {
        Some(member) if member.size > limit => {
            Err(invalid(origin, format!("holds {member} with over {limit} bytes")))
        }
        member => Ok(member.map(|member| member.size)),
    }
}
