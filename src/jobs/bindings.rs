//! What a harness must bind, and where, to run in a workspace.

use std::path::Path;

use crate::base::{RelPath, text};
use crate::fs::paths;
use crate::jobs::materialize::Mount;
use crate::model::Root;
use crate::snapshot::{Snapshot, TREE};

pub(super) fn mount(snapshot: &Snapshot, root: &Root) -> Mount {
    let placed = |path: &RelPath| root.target.join(path.borrowed()).as_ref().to_owned();
    Mount {
        source: snapshot.path().join(TREE).join(&root.target).components().collect(),
        target: root.target.as_ref().to_owned(),
        scratch: root.scratch.iter().map(placed).collect(),
    }
}

pub(super) fn workdir_warning(workdir: &Path, dest: &Path) -> Option<String> {
    let shown = text::quote(workdir);
    (!paths::resolve(workdir).is_ok_and(|path| path == dest)).then(|| {
        format!("a run must see this workspace at {shown}, the snapshot's workdir; bind it there")
    })
}
