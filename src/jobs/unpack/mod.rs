//! Turns an archive or an image back into a snapshot: trust, take in, seal, publish.

mod intake;

use std::fs;
use std::io::Read;
use std::path::Path;

use serde::Serialize;
use tar::EntryType;

use self::intake::Intake;
use crate::base::{Code, Control, Error, Name, Result};
use crate::formats::oci::{Image, Layers};
use crate::formats::tar::{Member, Members, invalid};
use crate::model::{Algorithm, Limits, MAX_MANIFEST_BYTES, Manifest};
use crate::snapshot::refuse_unsound;
use crate::snapshot::{Draft, MANIFEST, MAX_SIGNATURE_BYTES, SIGNATURE, Summary, Trust, Trusted};
use crate::store::{self, Destination, Store};

/// Makes a snapshot from an archive or an image, of which only a trusted manifest is believed.
#[derive(Clone, Debug, Default)]
pub struct Unpack {
    destination: Option<Destination>,
    trust: Trust,
    limits: Limits,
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
        self.destination.as_ref().map_or_else(own_store, Destination::resolved)
    }

    /// Reads the manifest and the signature, and gives the member after them too.
    fn head(&self, members: &mut Members) -> Result<(Head, Option<Member>)> {
        let origin = members.origin;
        let first = members.next()?;
        let Some(bytes) = small_file(first.as_ref(), MANIFEST, MAX_MANIFEST_BYTES, members)? else {
            return Err(invalid(origin, "holds no snapshot: it does not start with manifest.json"));
        };
        let manifest = Manifest::parse_claims(&bytes, &origin.join(MANIFEST))?;
        let mut next = members.next()?;
        let signature = small_file(next.as_ref(), SIGNATURE, MAX_SIGNATURE_BYTES, members)?;
        let trusted = Trusted::new(manifest, signature.as_deref(), origin, &self.trust)?;
        refuse_unsound(signature.as_deref(), &trusted)?;
        if Algorithm::Sha256.hash(&bytes) != trusted.summary.id.0 {
            return Err(invalid(origin, "holds a manifest that is not in its canonical form"));
        }
        refuse_excess(&trusted, self.limits, origin)?;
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
        let mode = if intake.finish(origin)? { 0o777 & !tree.umask } else { 0o700 };
        if let Destination::Store(store) = destination {
            let entries: Vec<_> = manifest.entries.iter().collect();
            store::share(store, &entries, manifest.algorithm(), &tree)?;
        }
        let sealed = draft.seal(&manifest, mode, |_| Ok(signature.clone()))?;
        let (snapshot, is_new) = destination.publish(&sealed, &manifest, control)?;
        // A signature that nobody checked does not displace the one that is there.
        if let Destination::Store(store) = destination
            && summary.signer.is_some()
            && !snapshot.signature().is_ok_and(|stored| stored == signature)
        {
            store.set_signature(&snapshot, signature.as_deref(), control)?;
        }
        summary.path = snapshot.path().to_owned();
        Ok(Unpacked { summary, reused: !is_new, warnings: Vec::new() })
    }
}

/// The content of `member`, if it is the file `name`.
fn small_file(
    member: Option<&Member>,
    name: Name,
    limit: u64,
    members: &mut Members,
) -> Result<Option<Vec<u8>>> {
    match member.filter(|found| found.name == name.as_bytes() && found.kind == EntryType::Regular) {
        Some(member) if member.size > limit => {
            Err(invalid(members.origin, format!("holds {member} with over {limit} bytes")))
        }
        member => member.map(|member| members.content(member.size)).transpose(),
    }
}

fn refuse_excess(trusted: &Trusted, limits: Limits, origin: &Path) -> Result<()> {
    let Limits { max_bytes, max_entries, max_path_bytes } = limits;
    let (entries, bytes) = (&trusted.manifest.entries, trusted.summary.totals.bytes);
    let too_long = entries.iter().find(|entry| entry.path.as_bytes().len() > max_path_bytes);
    Err(if entries.len() as u64 > max_entries {
        let problem = format!("lists {} entries, which is over {max_entries}", entries.len());
        Error::about(Code::EntryLimit, origin, problem).with_hint("raise --max-entries")
    } else if bytes > max_bytes {
        let problem = format!("lists {bytes} bytes, which is over {max_bytes}");
        Error::about(Code::ByteLimit, origin, problem).with_hint("raise --max-bytes")
    } else if let Some(entry) = too_long {
        let problem = format!("is longer than {max_path_bytes} bytes");
        Error::about(Code::PathLimit, &entry.path, problem).with_hint("raise --max-path-bytes")
    } else {
        return Ok(());
    })
}
