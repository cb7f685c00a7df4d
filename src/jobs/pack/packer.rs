//! Writes the members of a trusted snapshot, hashing each file on its way.

use std::io::Write;
use std::path::Path;

use crate::base::{Context, Control, Result, Timestamp};
use crate::formats::tar::{PUBLIC, TarWriter};
use crate::model::{Entry, Modes};
use crate::snapshot::{
    Contents, MANIFEST, SIGNATURE, Snapshot, TREE, Trust, Trusted, refuse_unsound,
};
use crate::sys::Dir;

pub(super) struct Packer<'a> {
    snapshot: &'a Snapshot,
    tree: Dir,
    signature: Option<Vec<u8>>,
    pub(super) trusted: Trusted,
    /// The mode bits that outputs may have. A private snapshot's are for their owner alone.
    pub(super) allowed_mode: u32,
    pub(super) control: &'a Control,
}

/// Whether a stream starts with the manifest, the signature and `tree/`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Metadata {
    Included,
    Omitted,
}

impl<'a> Packer<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, trust: &Trust, control: &'a Control) -> Result<Self> {
        let (trusted, signature) = snapshot.authenticate_with_signature(trust)?;
        refuse_unsound(signature.as_deref(), &trusted)?;
        control.expect_bytes(trusted.summary.totals.bytes);
        let tree = snapshot.tree()?;
        let mut allowed_mode = 0o777;
        for folder in [&snapshot.dir, &tree] {
            if folder.stat().cannot("stat", snapshot.path())?.identity.mode & PUBLIC != PUBLIC {
                allowed_mode = 0o700;
            }
        }
        Ok(Self { snapshot, tree, signature, trusted, allowed_mode, control })
    }

    /// Writes one whole tar stream. `shown` names it in errors.
    pub(super) fn write<'e>(
        &self,
        metadata: Metadata,
        entries: impl IntoIterator<Item = &'e Entry>,
        out: impl Write + Send,
        shown: &Path,
    ) -> Result<()> {
        let mut tar = TarWriter::new(out);
        if metadata == Metadata::Included {
            self.write_metadata(&mut tar).cannot("write", shown)?;
        }
        let mut contents =
            Contents::new(self.snapshot, &self.tree, &self.trusted.manifest, self.control);
        for entry in entries {
            self.control.check()?;
            let name = [TREE.as_bytes(), b"/", entry.path.as_bytes()].concat();
            contents.archive(entry, (&name, Modes::Frozen), &mut tar, shown)?;
        }
        tar.finish().cannot("write", shown).map(drop)
    }

    fn write_metadata(&self, tar: &mut TarWriter<impl Write>) -> std::io::Result<()> {
        let mut manifest = Vec::new();
        self.trusted.manifest.write_to(&mut manifest)?;
        let signature = self.signature.as_ref().map(|signature| (SIGNATURE, signature));
        for (name, content) in [(MANIFEST, &manifest)].into_iter().chain(signature) {
            let size = content.len() as u64;
            tar.begin_file(name.as_bytes(), 0o444 & self.allowed_mode, size, Timestamp::FIXED)?;
            tar.content(content)?;
            tar.end_file(size)?;
        }
        tar.directory(TREE.as_bytes(), 0o555 & self.allowed_mode)
    }
}
