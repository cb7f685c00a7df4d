//! Hashes, and the ids and digests that are made of them.

use std::str::FromStr;
use std::{fmt, io};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::Digest as _;

use crate::base::{Code, Error, json};

/// The hash of a snapshot's contents. Both pick CPU instructions at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Algorithm {
    /// SHA-256, which `sha256sum` can check.
    #[default]
    Sha256,
    /// BLAKE3, which is faster on large files.
    Blake3,
}

impl Algorithm {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "sha256",
            Self::Blake3 => "blake3",
        }
    }

    pub(crate) fn hasher(self) -> Hasher {
        match self {
            Self::Sha256 => Hasher::Sha256(sha2::Sha256::new()),
            Self::Blake3 => Hasher::Blake3(Box::default()),
        }
    }

    pub(crate) fn hash(self, bytes: &[u8]) -> Hash {
        Hash(match self {
            Self::Sha256 => sha2::Sha256::digest(bytes).into(),
            Self::Blake3 => blake3::hash(bytes).into(),
        })
    }
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let mut known = [Self::Sha256, Self::Blake3].into_iter();
        known
            .find(|algorithm| algorithm.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| Error::about(Code::Usage, name, "is not sha256 or blake3"))
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

pub(crate) enum Hasher {
    Sha256(sha2::Sha256),
    Blake3(Box<blake3::Hasher>),
}

impl Hasher {
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(hasher) => hasher.update(bytes),
            Self::Blake3(hasher) => _ = hasher.update(bytes),
        }
    }

    pub(crate) fn finish(self) -> Hash {
        Hash(match self {
            Self::Sha256(hasher) => hasher.finalize().into(),
            Self::Blake3(hasher) => hasher.finalize().into(),
        })
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Hash(pub(crate) [u8; 32]);

impl Hash {
    pub(crate) fn from_hex(digits: &str) -> Option<Self> {
        // The length rules out a leading `0x`, which the crate would accept.
        const_hex::decode_to_array(digits).ok().filter(|_| digits.len() == 64).map(Self)
    }

    pub(crate) fn to_hex(self) -> String {
        const_hex::encode(self.0)
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        json::parsed(deserializer, "64 hex digits", Self::from_hex)
    }
}

/// Names content alone: it is the same under any umask, commit or mtime.
///
/// Parses in either case. Bare hex digits are taken as SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest {
    pub(crate) algorithm: Algorithm,
    pub(crate) hash: Hash,
}

/// Names a snapshot, all but its signer: the SHA-256 of its canonical manifest.
///
/// Parses in either case, with or without `sha256:`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub(crate) Hash);

impl Digest {
    /// The hash that the digest was made with.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    fn parse(text: &str) -> Option<Self> {
        let (algorithm, digits) = match text.trim().split_once(':') {
            Some((name, digits)) => (name.parse().ok()?, digits),
            None => (Algorithm::Sha256, text.trim()),
        };
        Some(Self { algorithm, hash: Hash::from_hex(digits)? })
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let expected = "is not a digest: 64 hex digits, after an optional sha256: or blake3:";
        Self::parse(text).ok_or_else(|| Error::about(Code::Usage, text, expected))
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let problem = match Digest::parse(text) {
            Some(Digest { algorithm: Algorithm::Sha256, hash }) => return Ok(Self(hash)),
            Some(_) => "is a digest, not an id: an id starts with sha256:",
            None => "is not a whole id: 64 hex digits, after an optional sha256:",
        };
        Err(Error::about(Code::Usage, text, problem))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm, self.hash.to_hex())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sha256:{}", self.0.to_hex())
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        json::parsed(deserializer, "a digest such as sha256: and 64 hex digits", Self::parse)
    }
}
