//! What a capture would take, found without opening a file. It is of no one instant.

use super::survey::{Content, Record, Refusal};
use super::{Live, failure, manifest};
use crate::base::{Error, RelPath, Result};
use crate::model::{FileNode, Hash, Node, Part};
use crate::select::Omission;

#[derive(Default)]
pub(crate) struct Listing {
    /// Their files have no true hash.
    pub(crate) parts: Vec<Part>,
    /// By their paths in the source.
    pub(crate) left_out: Vec<(RelPath, Omission)>,
    /// Why a capture would fail.
    pub(crate) refusal: Option<Error>,
    pub(crate) warnings: Vec<String>,
}

/// A file in a listing, which has no use for a hash.
pub(crate) fn unhashed(mode: u32, size: u64) -> Node {
    Node::File(FileNode { mode, size, mtime: None, hash: Hash([0; 32]) })
}

impl Live {
    pub(crate) fn list(&mut self) -> Result<Listing> {
        let mut report = self.pass_for_listing()?;
        if report.refused.iter().any(|refused| matches!(refused.refusal, Refusal::MissingLog(_))) {
            // A log that a link leads to is known to be taken only once it has a record.
            report.refused = self.pass_for_listing()?.refused;
        }
        let mut left_out = report.left_out;
        let mut refused = report.refused;
        // With one of these, there is no whole listing to give.
        let is_fatal = refused.iter().any(|refused| refused.refusal <= Refusal::TooManyEntries);
        refused.iter_mut().for_each(|refused| refused.stands = true);
        left_out.extend(refused.iter().map(|refused| (refused.path.clone(), Omission::Refused)));
        let limits = &self.survey.plan.limits;
        let refusal = (!refused.is_empty()).then(|| failure::refusal(refused, limits));
        if let Some(error) = refusal.as_ref().filter(|_| is_fatal) {
            return Err(error.clone());
        }
        let is_mount_point =
            |record: &&Record| matches!(record.content, Content::MountPoint { .. });
        let mount_points = self.taken().map(|(_, record)| record).filter(is_mount_point);
        left_out.extend(mount_points.map(|at| (at.path.clone(), Omission::OtherFileSystem)));
        let parts = self.parts(|record| match record.content {
            Content::Pending | Content::Refused(_) => None,
            Content::File { .. } => {
                Some(unhashed(record.identity.permissions(), record.identity.size))
            }
            _ => Some(manifest::node(record, false)),
        });
        Ok(Listing { parts, left_out, refusal, warnings: self.selection_warnings() })
    }
}
