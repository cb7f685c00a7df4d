//! A capture whose output is an archive. The copy is confirmed in a hidden folder beside it,
//! since a tar stream cannot take back a file that has changed.

use std::path::Path;

use super::{CaptureContext, Held};
use crate::base::Result;
use crate::formats::tar::Compression;
use crate::fs::Output;
use crate::jobs::pack::Pack;
use crate::live::Trees;
use crate::snapshot::{Draft, Trust};

impl CaptureContext<'_> {
    pub(super) fn archive(
        &self,
        path: &Path,
        compression: Compression,
        trees: &mut Trees,
        draft: Draft,
    ) -> Result<Held> {
        let copied = self.copy(trees, &draft, &super::Earlier::default())?;
        let mode = copied.trees.openness(draft.stat()?.group);
        let described = draft.add_manifest(&copied.manifest)?;
        let id = described.id;
        let sealed = described.seal(mode, self.signer().sign(&copied.manifest, id)?.as_deref())?;
        let mut held = self.result(sealed.open()?, &copied, id, false);
        let pack = Pack::new().trust(Trust::default().id(id));
        pack.to_archive(&held.lock, Output::File(path.to_owned()), compression, self.control)?;
        held.captured.summary.path = path.to_owned();
        Ok(held)
    }
}
