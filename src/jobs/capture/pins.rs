//! Digests that a tree must have, or nothing is published.

use std::path::Path;

use crate::base::{Code, Error, RelPath, Result, text};
use crate::fs::paths;
use crate::live::Asset;
use crate::model::{self, Algorithm, Digest, Entry, Field, Manifest};
use crate::model::{Placed, Root};
use crate::snapshot::Snapshot;

const WAY_OUT: &str = "restore the files, or pin the new digest if the change is meant";

/// The content that a capture must find.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Expect {
    /// That of this digest.
    Digest(Digest),
    /// That of this manifest, which can also tell what drifted.
    Manifest(Manifest),
}

impl Expect {
    /// Takes `text` as a digest if it is one, and otherwise as the path of a
    /// manifest or a snapshot.
    pub fn parse(text: &Path) -> Result<Self> {
        let digest = text.to_str().unwrap_or_default().parse();
        let is_meant_as_digest =
            text.to_str().is_some_and(crate::store::Store::is_id_prefix) && !text.exists();
        if digest.is_ok() || is_meant_as_digest {
            digest.map(Self::Digest)
        } else if text.is_dir() {
            Snapshot::open(text)?.manifest().map(Self::Manifest)
        } else {
            Manifest::read(paths::open_input(text)?, text).map(Self::Manifest)
        }
    }

    fn digest(&self) -> Digest {
        match self {
            Self::Digest(digest) => *digest,
            Self::Manifest(manifest) => manifest.digest(),
        }
    }
}

pub(super) struct Pins<'a> {
    whole: Option<&'a Expect>,
    assets: Vec<Asset>,
}

impl<'a> Pins<'a> {
    pub(super) fn new(whole: Option<&'a Expect>, assets: Vec<Asset>) -> Self {
        Self { whole, assets }
    }

    /// The hash in which the pins can be checked. Bare digits read as SHA-256,
    /// so only a manifest or BLAKE3's prefix can contradict what was asked.
    pub(super) fn algorithm(&self, asked: Option<Algorithm>) -> Result<Algorithm> {
        let digests = self
            .assets
            .iter()
            .filter_map(|asset| asset.digest)
            .chain(self.whole.map(Expect::digest));
        let mut named = digests.map(|digest| digest.algorithm);
        let required = match self.whole {
            Some(Expect::Manifest(manifest)) => Some(manifest.algorithm()),
            _ => named.find(|&algorithm| algorithm != Algorithm::Sha256),
        };
        match (asked, required) {
            (Some(asked), Some(required)) if asked != required => Err(Error::new(
                Code::Usage,
                format!("a pinned digest is in {required}, but the hash asked for is {asked}"),
            )
            .with_hint("leave --hash out")),
            _ => Ok(asked.or(required).unwrap_or_default()),
        }
    }

    pub(super) fn check(&self, found: &Manifest) -> Result<()> {
        let drifted = self.assets.iter().filter_map(|asset| {
            let root = &found.roots[Root::find(&found.roots, &asset.target)?];
            Some((root, asset.digest.filter(|pin| pin.hash != root.digest.hash)?))
        });
        let drifted: Vec<_> = drifted.collect();
        if !drifted.is_empty() {
            let lines = drifted.iter().map(|(root, pin)| {
                format!(
                    "{} has the digest {}, not {pin}{}",
                    root.source,
                    root.digest,
                    mix_up(*pin, found)
                )
            });
            return Err(Error::new(
                Code::UnexpectedDigest,
                text::listing("roots have drifted", lines),
            )
            .with_paths(drifted.iter().map(|(root, _)| &root.source))
            .with_hint(WAY_OUT));
        }
        let Some(expect) = self.whole.filter(|expect| expect.digest().hash != found.digest().hash)
        else {
            return Ok(());
        };
        let pin = expect.digest();
        let message =
            format!("the tree has the digest {}, not {pin}{}", found.digest(), mix_up(pin, found));
        let error = Error::new(Code::UnexpectedDigest, message).with_hint(WAY_OUT);
        let Expect::Manifest(pinned) = expect else { return Err(error) };
        let mut differences = model::differences(pinned.content(), found.content());
        // Of the modes, only the owner's execute bit is in a digest.
        differences.retain(|difference| {
            let path = RelPath::parse(&difference.path).unwrap_or_default();
            difference.fields != [Field::Mode]
                || is_executable(pinned, &path) != is_executable(found, &path)
        });
        Err(error.with_differences(differences))
    }
}

fn is_executable(manifest: &Manifest, path: &RelPath) -> bool {
    let file =
        Entry::find(&manifest.entries, path).and_then(|index| manifest.entries[index].file());
    file.is_some_and(|file| file.mode & 0o100 != 0)
}

/// Says what `pin` is instead, if it is something else about this very tree.
fn mix_up(pin: Digest, found: &Manifest) -> String {
    if pin.hash == found.id().0 {
        ", which is the snapshot's id and not a digest".to_owned()
    } else if pin.hash == found.digest().hash {
        ", which is the digest of the whole tree".to_owned()
    } else if let Some(root) = found.roots.iter().find(|root| root.digest.hash == pin.hash) {
        format!(", which is the digest of the root {} alone", root.source)
    } else {
        String::new()
    }
}
