//! Git's objects: their ids, and what `cat-file` prints of them.

use sha2::Digest as _;

use super::{Stream, split_at_byte};
use crate::base::Result;

/// A whole object id, in lowercase hex digits.
pub(crate) type ObjectId = String;

pub(crate) fn object_id(bytes: &[u8]) -> Option<ObjectId> {
    let is_id = matches!(bytes.len(), 40 | 64) && bytes.iter().all(u8::is_ascii_hexdigit);
    is_id.then(|| String::from_utf8_lossy(bytes).into_owned())
}

/// The hash by which a repository names its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ObjectFormat {
    Sha1,
    Sha256,
}

pub(crate) enum ObjectHasher {
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

impl ObjectFormat {
    /// The format of the repository that has `commit`, or git's default.
    pub(crate) fn of_commit(commit: Option<&str>) -> Self {
        if commit.is_some_and(|commit| commit.len() == 64) { Self::Sha256 } else { Self::Sha1 }
    }

    /// The start of a config file for a repository in this format.
    pub(crate) fn config(self) -> String {
        let (version, extensions) = match self {
            Self::Sha1 => (0, ""),
            Self::Sha256 => (1, "[extensions]\n\tobjectformat = sha256\n"),
        };
        let core = "\tfilemode = true\n\tbare = false\n";
        format!("[core]\n\trepositoryformatversion = {version}\n{core}{extensions}")
    }

    pub(crate) fn id_bytes(self) -> usize {
        if self == Self::Sha1 { 20 } else { 32 }
    }

    pub(crate) fn hasher(self) -> ObjectHasher {
        match self {
            Self::Sha1 => ObjectHasher::Sha1(sha1::Sha1::new()),
            Self::Sha256 => ObjectHasher::Sha256(sha2::Sha256::new()),
        }
    }

    /// Gives the id of a blob of `size` bytes, once it has been fed those bytes.
    pub(crate) fn blob_hasher(self, size: u64) -> ObjectHasher {
        let mut hasher = self.hasher();
        hasher.update(format!("blob {size}\0").as_bytes());
        hasher
    }
}

impl ObjectHasher {
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    pub(crate) fn finish(self) -> Vec<u8> {
        match self {
            Self::Sha1(hasher) => hasher.finalize().to_vec(),
            Self::Sha256(hasher) => hasher.finalize().to_vec(),
        }
    }
}

/// What `git cat-file` says of an object.
pub(crate) struct Object {
    pub(crate) id: Vec<u8>,
    pub(crate) kind: Vec<u8>,
    pub(crate) size: u64,
}

/// Reads `ID KIND SIZE`. For a missing object, git prints `NAME missing` instead.
pub(crate) fn parse_header(line: &[u8]) -> Option<Object> {
    let (id, rest) = split_at_byte(line, b' ')?;
    let (kind, size) = split_at_byte(rest, b' ')?;
    Some(Object {
        id: id.into(),
        kind: kind.into(),
        size: str::from_utf8(size).ok()?.parse().ok()?,
    })
}

/// The output of `git cat-file --batch`.
pub(crate) struct Blobs<'a>(pub(crate) Stream<'a>);

impl Blobs<'_> {
    pub(crate) const ARGUMENTS: [&'static str; 3] = ["cat-file", "--batch", "--buffer"];

    /// Gives the next blob to `take` piece by piece, and returns its size. Returns `None`
    /// for a blob that the repository lacks, as a partial clone may.
    pub(crate) fn next_if_present(
        &mut self,
        take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<Option<u64>> {
        let Some(Object { size, .. }) = parse_header(&self.0.expect_record(b'\n')?) else {
            return Ok(None);
        };
        self.0.pieces(size, take)?;
        // Git finds damage in a large blob only at its end, and then omits this line break.
        if self.0.expect_record(b'\n')?.is_empty() { Ok(Some(size)) } else { Err(self.0.failure()) }
    }

    /// As [`Self::next_if_present`], for a blob that must be there and have `size` bytes.
    pub(crate) fn next(
        &mut self,
        size: u64,
        take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        if self.next_if_present(take)? == Some(size) { Ok(()) } else { Err(self.0.failure()) }
    }

    /// The whole of the next blob, which is known to be small.
    pub(crate) fn next_whole(&mut self, size: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.next(size, |_, piece| {
            bytes.extend(piece);
            Ok(())
        })?;
        Ok(bytes)
    }
}
