//! Where a pass sends the files that it reads.

use crate::base::{RelPath, Result};
use crate::fs::{Input, Reader};
use crate::model::Hash;
use crate::sys::File;

/// Each thread of a pass has one.
pub(crate) trait Sink: Send {
    /// Reads `input` to its end. Returns `None` if it did not hold as many bytes as its size.
    fn take(&mut self, target: &RelPath, input: Input, reader: &mut Reader)
    -> Result<Option<Hash>>;

    /// The copy that it made of a file, if any, to compare a second reading with.
    fn copy_of(&mut self, _target: &RelPath) -> Option<File> {
        None
    }

    /// Drops whatever was made for an entry. Children go before their parent.
    fn discard(&mut self, target: &RelPath, is_directory: bool) -> Result<()>;
}

/// The sink of a survey that copies nothing.
pub(crate) struct HashOnly;

impl Sink for HashOnly {
    fn take(&mut self, _: &RelPath, input: Input, reader: &mut Reader) -> Result<Option<Hash>> {
        reader.hash(input)
    }

    fn discard(&mut self, _: &RelPath, _: bool) -> Result<()> {
        Ok(())
    }
}
