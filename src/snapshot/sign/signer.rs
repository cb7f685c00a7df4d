//! Where a new snapshot's signature comes from.

use super::{Key, Signature};
use crate::base::Result;
use crate::model::{Id, Manifest};

#[derive(Clone, Copy)]
pub(crate) enum Signer<'a> {
    Nobody,
    Key(&'a Key),
    /// A signature that came with the snapshot, by a key that the caller trusts.
    Trusted(&'a [u8]),
    /// A sound signature that came with a snapshot which was accepted by its id.
    Unchecked(&'a [u8]),
}

impl Signer<'_> {
    pub(crate) fn sign(self, manifest: &Manifest, id: Id) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Nobody => Ok(None),
            Self::Key(key) => key.sign(manifest, id).map(Some),
            Self::Trusted(bytes) | Self::Unchecked(bytes) => Ok(Some(bytes.to_owned())),
        }
    }

    /// The [`Signature::identity`] that signing would give. This never asks for a passphrase.
    pub(crate) fn identity(self, manifest: &Manifest, id: Id) -> Option<String> {
        match self {
            Self::Nobody => None,
            Self::Key(key) => Some(key.identity()),
            Self::Trusted(bytes) | Self::Unchecked(bytes) => {
                Signature::check(bytes, manifest, id).ok().map(|sound| sound.identity())
            }
        }
    }
}
