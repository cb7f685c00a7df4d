//! What a signature covers.

use std::io::{self, Write};

use crate::model::{Digest, Manifest};

/// A manifest, or the text of one that is too large to be parsed before it is trusted.
pub(crate) trait Signed: Sync {
    /// The digest that it claims.
    fn digest(&self) -> Digest;

    /// Writes the bytes that are signed.
    fn write_to(&self, out: &mut dyn Write) -> io::Result<()>;
}

impl Signed for Manifest {
    fn digest(&self) -> Digest {
        Manifest::digest(self)
    }

    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        Manifest::write_to(self, out)
    }
}
