//! Writes the members of a trusted snapshot, hashing each file on its way.

use std::io::Write;
use std::path::Path;

use super::PackedDelta;
use crate::base::{Context, Control, Result, Timestamp};
use crate::formats::delta::{self, HEADER, MANIFEST_DELTA};
use crate::formats::tar::TarWriter;
use crate::fs;
use crate::model::{Entry, Id, Modes, Totals};
use crate::snapshot::{
    Contents, MANIFEST, SIGNATURE, Snapshot, TREE, Trust, Trusted, refuse_unsound,
};
use crate::store::Base;
use crate::sys::Dir;

pub(super) struct Packer<'a> {
    snapshot: &'a Snapshot,
    tree: Dir,
    signature: Option<Vec<u8>>,
    pub(super) trusted: Trusted,
    base: Option<Against>,
    /// The mode bits that the manifest, the signature and `tree/` may have as members.
    allowed_mode: u32,
    /// The mode of an archive or a blob.
    pub(super) output_mode: u32,
    pub(super) control: &'a Control,
}

/// What a delta's writer knows of its base.
struct Against {
    id: Id,
    manifest: Vec<u8>,
    /// The indices of the files whose content it lacks.
    lacks: Vec<usize>,
}

/// Whether a stream starts with the manifest, the signature and `tree/`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Metadata {
    Included,
    Omitted,
}

impl<'a> Packer<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        base: Option<&Snapshot>,
        trust: &Trust,
        control: &'a Control,
    ) -> Result<Self> {
        let (trusted, signature) = snapshot.authenticate_with_signature(trust, control)?;
        refuse_unsound(signature.as_deref(), &trusted)?;
        let base = base.map(|base| Against::new(base, &trusted, control)).transpose()?;
        let tree = snapshot.tree()?;
        let is_public = snapshot.is_public()?;
        let allowed_mode = if is_public { 0o777 } else { 0o700 };
        let has_private = trusted.manifest.entries.iter().any(Entry::is_private);
        let output_mode = fs::output_mode(has_private || !is_public);
        let packer =
            Self { snapshot, tree, signature, trusted, base, allowed_mode, output_mode, control };
        control.expect_bytes(Totals::of(packer.entries()).bytes);
        Ok(packer)
    }

    /// The entries that get a member.
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        let is_sent = |index: &usize| {
            self.base.as_ref().is_none_or(|base| base.lacks.binary_search(index).is_ok())
        };
        let entries = &self.trusted.manifest.entries;
        (0..entries.len()).filter(is_sent).map(|index| &entries[index])
    }

    pub(super) fn delta(&self) -> Option<PackedDelta> {
        let base = self.base.as_ref()?.id;
        let Totals { files, bytes, .. } = Totals::of(self.entries());
        Some(PackedDelta { base, files, bytes })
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
        let described = match &self.base {
            None => vec![(MANIFEST, manifest)],
            Some(base) => vec![
                (HEADER, delta::header(base.id)),
                (MANIFEST_DELTA, delta::difference(&base.manifest, &manifest)),
            ],
        };
        let signature = self.signature.clone().map(|signature| (SIGNATURE, signature));
        for (name, content) in described.into_iter().chain(signature) {
            let size = content.len() as u64;
            tar.begin_file(name.as_bytes(), 0o444 & self.allowed_mode, size, Timestamp::FIXED)?;
            tar.content(&content)?;
            tar.end_file(size)?;
        }
        tar.directory(TREE.as_bytes(), 0o555 & self.allowed_mode)
    }
}

impl Against {
    fn new(base: &Snapshot, Trusted { manifest, .. }: &Trusted, control: &Control) -> Result<Self> {
        let base = Base::read(base)?;
        let found = base.find(manifest, |_| true, control)?;
        let is_lacking = |&at: &usize| manifest.entries[at].file().is_some() && !found.has(at);
        let lacks = (0..manifest.entries.len()).filter(is_lacking).collect();
        Ok(Self { id: base.id, manifest: base.text, lacks })
    }
}
