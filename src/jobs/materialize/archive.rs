//! Writes what a new directory would get as a tar archive.

use super::Delivery;
use crate::base::{Context, Result, pool};
use crate::formats::tar::TarWriter;
use crate::fs::{Existing, Output, output_mode};
use crate::jobs::bindings::{self, Mount};
use crate::model::{Entry, Modes, Totals};
use crate::snapshot::{Contents, Template};
use crate::workspace;

pub(super) fn write(delivery: &Delivery, output: Output) -> Result<Vec<Mount>> {
    let Template { snapshot, manifest, .. } = delivery.template;
    let control = delivery.control;
    let goal = delivery.goal(delivery.mount_mode(), workspace::new_checkout_time(manifest))?;
    let entries: Vec<_> = goal.entries().collect();
    control.expect_bytes(Totals::of(&entries).bytes);
    let tree = snapshot.tree()?;
    let contents = || Contents::new(snapshot, &tree, manifest, control);
    if matches!(output, Output::Stream(_)) {
        // What has gone down a pipe cannot be taken back, so every file is checked first.
        pool::each(control.readers(), &entries, contents, Contents::check)?;
    }
    let shown = output.shown();
    let is_private = entries.iter().any(Entry::is_private) || !snapshot.is_public()?;
    output.write_with_mode(Existing::Refuse, output_mode(is_private), control, |out| {
        let mut tar = TarWriter::new(out);
        if let Some(owner) = delivery.options.owner {
            tar = tar.owned_by(owner.user, owner.group);
        }
        let mut contents = contents();
        for entry in &entries {
            control.check()?;
            let name = entry.path.as_bytes();
            match entry.file() {
                // An empty file needs no source, and a mount point has none.
                Some(file) if file.size == 0 => {
                    tar.begin_file(name, file.mode, 0, file.mtime_on_disk())
                        .cannot("write", &shown)?;
                }
                _ => contents.archive(entry, (name, Modes::Thawed), &mut tar, &shown)?,
            }
        }
        tar.finish().map(drop).cannot("write", &shown)
    })?;
    Ok(bindings::mounts(snapshot, &goal.mount_points))
}
