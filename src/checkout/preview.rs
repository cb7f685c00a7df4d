//! What a checkout would hold, found without reading a blob.

use std::env;

use super::scope::Scope;
use super::view::View;
use super::{CommitPlan, listing};
use crate::base::{Control, RelPath, Result};
use crate::fs::{OutputDir, paths};
use crate::git::tree::Mode;
use crate::live::{Listing, unhashed};
use crate::model::Part;
use crate::model::{Entry, Node, Role};
use crate::select::Omission;

const AS_IN_GIT: &str = "the checkout is listed as git stores it: without a made .git, \
    the files of submodules, or the content that Git LFS pointers stand for";

impl CommitPlan<'_> {
    pub(crate) fn list(&self, control: &Control) -> Result<Listing> {
        let folder = OutputDir::create(&paths::resolve(&env::temp_dir())?)?;
        let view =
            View::new(self.origin.repository.clone(), self.commit.clone(), &folder, control)?;
        let rows = listing::list(&view, &self.source.limits)?;
        let scope = Scope::new(self.source, &self.assets, &self.origin, control)?;
        let mut left_out: Vec<(RelPath, Omission)> = Vec::new();
        let mut taken = Vec::new();
        for row in &rows {
            let Some(path) = row.path.below(&scope.prefix).map(|rest| rest.to_path()) else {
                continue;
            };
            if path.is_root() || left_out.last().is_some_and(|(above, _)| path.is_within(above)) {
                continue;
            } else if scope.hidden.covers(&path) {
                left_out.push((path, Omission::Hidden));
            } else if scope.is_live(&path) {
                left_out.push((path, Omission::Replaced));
            } else if scope.takes_out(&path, matches!(row.mode, Mode::Directory | Mode::Submodule))
            {
                left_out.push((path, Omission::Excluded));
            } else {
                taken.push((path, row));
            }
        }
        let is_file = |mode| matches!(mode, Mode::File | Mode::Executable);
        let files = taken.iter().filter(|(_, row)| is_file(row.mode));
        let mut blobs = view.look_up(files.map(|(_, row)| &row.object))?.into_iter();
        let entry = |(path, row): (RelPath, &listing::CommitEntry)| {
            let node = match row.mode {
                Mode::Directory | Mode::Submodule => return Ok(Entry::supplied(path)),
                Mode::Link => Node::Symlink { link: Box::default() },
                Mode::File | Mode::Executable => match blobs.next().flatten() {
                    Some(blob) => unhashed(row.mode as u32 & 0o777, blob.size),
                    None => return Err(listing::missing_objects(&view, &[path])),
                },
            };
            Ok(Entry { path, node })
        };
        let entries = taken.into_iter().map(entry).collect::<Result<_>>()?;
        let parts = vec![Part::new(RelPath::root(), Role::Checkout, entries)];
        Ok(Listing { parts, left_out, refusal: None, warnings: vec![AS_IN_GIT.to_owned()] })
    }
}
